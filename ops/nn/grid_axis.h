// Which elements a point of `grid_sampler` reads along one dimension. X is a tensor of coordinates
// in the decomposition and a vector of them in the kernel, so the two choose the same elements.
#pragma once

#include "ops/nn/cubic.h"

#include <cstdint>

namespace limpid::ops {

struct GridAxis {
  enum Interpolation : std::uint8_t { kLinear, kNearest, kCubic };
  enum Padding : std::uint8_t { kZeros, kBorder, kReflection };

  std::int64_t size, interpolation, padding;
  bool align_corners;

  /// From [-1, 1] to a place among the elements.
  template <class X>
  X place_of(const X& coordinate) const {
    return align_corners ? (coordinate + 1) * 0.5 * (size - 1)
                         : ((coordinate + 1) * size - 1) * 0.5;
  }

  /// The edges that reflect lie at `first_edge` and `span` further on.
  [[gnu::always_inline]] double first_edge() const { return align_corners ? 0 : -0.5; }
  [[gnu::always_inline]] std::int64_t span() const { return align_corners ? size - 1 : size; }

  template <class X>
  X padded(const X& place) const {
    if (padding == kZeros) return place;
    if (padding == kBorder || span() == 0) return clamp(place, 0, size - 1);
    const X phase = remainder(abs(place - first_edge()), 2 * span()), back = 2 * span() - phase;
    return clamp(where(phase > span(), back, phase) + first_edge(), 0, size - 1);
  }

  /// Calls `tap(place, weight)` for each element that is read. The place may lie outside.
  template <class X, class Tap>
  void for_each_tap(const X& coordinate, const Tap& tap) const {
    const X place = interpolation == kCubic ? place_of(coordinate) : padded(place_of(coordinate));
    if (interpolation == kNearest) return tap(round(place), ones_like(place));
    const X before = floor(place), part = place - before;
    if (interpolation == kLinear) {
      tap(before, 1 - part);
      return tap(before + 1, part);
    }
    for (int step = -1; step <= 2; ++step) {
      const X weight = cubic_weight(step > 0 ? step - part : part - step);
      tap(padded(before + step), weight);
    }
  }
};

}  // namespace limpid::ops
