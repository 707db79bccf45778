#include "kernels/nn/pool.h"

#include "kernels/nn/conv_blocks.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace limpid::kernels {
namespace {

// The place of the first input in an output's window, which wins if nothing beats minus infinity.
// A dilated window may miss the input altogether, and is then given the nearest place.
int64_t first_place(const Window& w, int64_t i, int64_t j) {
  const auto first = [](const Axis& a, int64_t output) {
    return std::clamp<int64_t>(a.input_of(output, a.taps_of(output).begin), 0, a.in - 1);
  };
  return first(w.y, i) * w.x.in + first(w.x, j);
}

template <class T>
void max_pool_plane(const Window& w, const T* input, T* maxima, int64_t* places) {
  using Limits = std::numeric_limits<T>;
  for (int64_t i = 0; i < w.y.out; ++i) {
    const Axis::Range rows = w.y.taps_of(i);
    for (int64_t j = 0; j < w.x.out; ++j) {
      const Axis::Range cols = w.x.taps_of(j);
      T best = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
      int64_t winner = -1;
      for (int64_t tap_y = rows.begin; tap_y < rows.end; ++tap_y) {
        for (int64_t tap_x = cols.begin; tap_x < cols.end; ++tap_x) {
          const int64_t place = w.y.input_of(i, tap_y) * w.x.in + w.x.input_of(j, tap_x);
          if (input[place] > best || std::isnan(input[place])) {
            best = input[place];
            winner = place;
          }
        }
      }
      if (maxima != nullptr) *maxima++ = best;
      if (places != nullptr) *places++ = winner < 0 ? first_place(w, i, j) : winner;
    }
  }
}

void max_pool_with_vectors(const Window& w, int64_t planes, const float* input, float* maxima,
                           int64_t* places) {
  const ImageBlocks& blocks = table<ImageBlocks>();
  const PaddedPlane layout(w);
  const int64_t tap_count = w.y.taps * w.x.taps, outputs = w.y.out * w.x.out;
  const Workspace<int64_t> taps(tap_count), tap_places(tap_count);
  layout.locate_taps(1, taps.data());
  for (int64_t k = 0; k < tap_count; ++k) {
    tap_places.data()[k] = w.y.input_of(0, k / w.x.taps) * w.x.in + w.x.input_of(0, k % w.x.taps);
  }
  const Workspace<float> padded(layout.size), best(outputs + kMaxLanes);
  const Workspace<std::int32_t> winners(outputs + kMaxLanes);
  for (int64_t plane = 0; plane < planes; ++plane, input += w.y.in * w.x.in) {
    blocks.pad(layout, input, 1, -std::numeric_limits<float>::infinity(), padded.data());
    blocks.max_pool(layout, padded.data(), taps.data(), best.data(),
                    places != nullptr ? winners.data() : nullptr);
    if (maxima != nullptr) maxima = std::copy_n(best.data(), outputs, maxima);
    const std::int32_t* winner = winners.data();
    for (int64_t i = 0; places != nullptr && i < w.y.out; ++i) {
      for (int64_t j = 0, row = i * w.y.stride * w.x.in; j < w.x.out; ++j, ++winner) {
        *places++ =
            *winner < 0 ? first_place(w, i, j) : tap_places.data()[*winner] + row + j * w.x.stride;
      }
    }
  }
}

template <class Body>
void for_each_plane(const Averaging& shape, int64_t planes, const Body& body) {
  const int64_t inputs = shape.in_height * shape.in_width;
  const int64_t outputs = std::ssize(shape.rows) * std::ssize(shape.cols);
  parallel_for(planes, grain_for(2 * (inputs + outputs)), [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) body(plane * inputs, plane * outputs);
  });
}

template <class T>
int64_t place_of_maximum(const AdaptiveVolumes& shape, const T* input, const Span& slices,
                         const Span& rows, const Span& cols) {
  int64_t winner = (slices.begin * shape.height + rows.begin) * shape.width + cols.begin;
  T best = input[winner];
  for (int64_t z = slices.begin; z < slices.end; ++z) {
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const int64_t row = (z * shape.height + y) * shape.width;
      for (int64_t place = row + cols.begin; place < row + cols.end; ++place) {
        if (input[place] <= best) continue;
        if (std::isnan(input[place])) return place;
        best = input[place];
        winner = place;
      }
    }
  }
  return winner;
}

}  // namespace

template <class T>
void max_pool(const Window& w, int64_t planes, const T* input, T* maxima, int64_t* places) {
  const int64_t inputs = w.y.in * w.x.in, outputs = w.y.out * w.x.out;
  parallel_for(planes, grain_for(inputs + outputs), [&](int64_t begin, int64_t end) {
    const auto from = [&](auto* target, int64_t plane) {
      return target != nullptr ? target + plane * outputs : nullptr;
    };
    if constexpr (std::is_same_v<T, float>) {
      if (w.x.out > 1 && w.y.padding <= w.y.in && w.x.padding <= w.x.in) {
        return max_pool_with_vectors(w, end - begin, input + begin * inputs, from(maxima, begin),
                                     from(places, begin));
      }
    }
    for (int64_t plane = begin; plane < end; ++plane) {
      max_pool_plane(w, input + plane * inputs, from(maxima, plane), from(places, plane));
    }
  });
}

std::vector<Span> sliding_spans(const Axis& axis, bool counts_padding) {
  std::vector<Span> spans(axis.out);
  for (int64_t i = 0; i < axis.out; ++i) {
    const int64_t start = axis.input_of(i, 0);
    const int64_t stop = std::min(start + axis.taps, axis.in + axis.padding);
    const int64_t begin = std::max<int64_t>(start, 0), end = std::min(stop, axis.in);
    spans[i] = {begin, end, std::max<int64_t>(counts_padding ? stop - start : end - begin, 1)};
  }
  return spans;
}

std::vector<Span> adaptive_spans(int64_t in, int64_t out) {
  std::vector<Span> spans(out);
  for (int64_t i = 0; i < out; ++i) {
    const int64_t begin = i * in / out, end = ceil_div((i + 1) * in, out);
    spans[i] = {begin, end, end - begin};
  }
  return spans;
}

template <class T>
void adaptive_max_pool(const AdaptiveVolumes& shape, const T* input, int64_t* places) {
  const int64_t inputs = shape.depth * shape.height * shape.width;
  const int64_t outputs =
      std::ssize(shape.slices) * std::ssize(shape.rows) * std::ssize(shape.cols);
  parallel_for(shape.count, grain_for(4 * (inputs + outputs)), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin, *place = places + begin * outputs; i < end; ++i) {
      for (const Span& slices : shape.slices) {
        for (const Span& rows : shape.rows) {
          for (const Span& cols : shape.cols)
            *place++ = place_of_maximum(shape, input + i * inputs, slices, rows, cols);
        }
      }
    }
  });
}

// A window's rows are added first, a whole line at a time, which the compiler vectorises.
template <class T>
void average_pool(const Averaging& shape, int64_t planes, const T* input, T* output) {
  using Sum = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  const int64_t width = shape.in_width;
  for_each_plane(shape, planes, [&](int64_t in, int64_t out) {
    const Workspace<Sum> sums(width);
    Sum* line = sums.data();
    for (const Span& rows : shape.rows) {
      std::fill_n(line, width, Sum{0});
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        for (int64_t x = 0; x < width; ++x) line[x] += input[in + y * width + x];
      }
      for (const Span& cols : shape.cols) {
        Sum sum = 0;
        for (int64_t x = cols.begin; x < cols.end; ++x) sum += line[x];
        const int64_t divisor = rows.divisor * cols.divisor;
        // The lowest integer cannot be divided by -1, but can be negated as unsigned.
        output[out++] = divisor == -1 ? static_cast<T>(-sum) : static_cast<T>(sum) / divisor;
      }
    }
  });
}

template <class T>
void average_pool_backward(const Averaging& shape, int64_t planes, const T* output_grad,
                           T* input_grad) {
  const int64_t width = shape.in_width;
  for_each_plane(shape, planes, [&](int64_t in, int64_t out) {
    const Workspace<T> shares(width);
    T* line = shares.data();
    std::fill_n(input_grad + in, shape.in_height * width, T{0});
    for (const Span& rows : shape.rows) {
      std::fill_n(line, width, T{0});
      for (const Span& cols : shape.cols) {
        const T share = output_grad[out++] / (rows.divisor * cols.divisor);
        for (int64_t x = cols.begin; x < cols.end; ++x) line[x] += share;
      }
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        for (int64_t x = 0; x < width; ++x) input_grad[in + y * width + x] += line[x];
      }
    }
  });
}

template void max_pool(const Window&, int64_t, const float*, float*, int64_t*);
template void max_pool(const Window&, int64_t, const double*, double*, int64_t*);
template void max_pool(const Window&, int64_t, const int64_t*, int64_t*, int64_t*);
template void adaptive_max_pool(const AdaptiveVolumes&, const float*, int64_t*);
template void adaptive_max_pool(const AdaptiveVolumes&, const double*, int64_t*);
template void adaptive_max_pool(const AdaptiveVolumes&, const int64_t*, int64_t*);
template void average_pool(const Averaging&, int64_t, const float*, float*);
template void average_pool(const Averaging&, int64_t, const double*, double*);
template void average_pool(const Averaging&, int64_t, const int64_t*, int64_t*);
template void average_pool_backward(const Averaging&, int64_t, const float*, float*);
template void average_pool_backward(const Averaging&, int64_t, const double*, double*);

}  // namespace limpid::kernels
