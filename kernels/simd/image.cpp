// Padding, gathering, Winograd's F(2x2, 3x3) transforms, and maxima over windows.
//
// A run is stored in whole vectors. What spills past its end is overwritten by the next run.

#include "kernels/nn/conv_blocks.h"
#include "kernels/simd/float_vectors.h"

#include <algorithm>

namespace limpid::kernels {
namespace {

using namespace vectors;

// Reads and writes exactly `count` elements.
HWY_INLINE void copy_strided(const float* source, int64_t step, int64_t count, float* target) {
  if (step == 1) return copy(source, count, target);
  int64_t done = 0;
  if (step == 2 && count > kLanes) {
    done = count - 1;  // A vector that held the last element would read the one after it.
    for (int64_t next = 0; next < done; next += kLanes) {
      const int64_t i = std::min(next, done - kLanes);
      Vector even, odd;
      hn::LoadInterleaved2(kFloats, source + 2 * i, even, odd);
      store(even, target + i);
    }
  }
  for (int64_t i = done; i < count; ++i) target[i] = source[i * step];
}

void pad(const PaddedPlane& layout, const float* planes, int64_t count, float fill, float* target) {
  const Axis y = layout.window.y, x = layout.window.x;
  const int64_t size = layout.size, row_stride = layout.row_stride;
  const Axis::Range rows = Axis{y.in, layout.rows, 1, 1, y.padding}.outputs_of(0);
  const Axis phases{x.in, layout.phase_stride, layout.phases, x.stride, x.padding};
  for (int64_t plane = 0; plane < count; ++plane, planes += y.in * x.in, target += size) {
    for (int64_t i = 0; i < size; i += kLanes) store(splat(fill), target + i);
    for (int64_t phase = 0; phase < layout.phases; ++phase) {
      const auto [begin, end] = phases.outputs_of(phase);
      float* first = target + phase * layout.phase_stride + begin;
      for (int64_t row = rows.begin; begin < end && row < rows.end; ++row) {
        copy_strided(planes + (row - y.padding) * x.in + phases.input_of(begin, phase), x.stride,
                     end - begin, first + row * row_stride);
      }
    }
  }
}

void gather(const float* padded, const int64_t* taps, int64_t tap_count, const Run* runs,
            int64_t run_count, float* target, int64_t stride) {
  for (int64_t k = 0; k < tap_count; ++k) {
    const float* tap = padded + taps[k];
    float* next = target + k * stride;
    for (int64_t r = 0; r < run_count; ++r) {
      const auto [source, length] = runs[r];
      for (int64_t i = 0; i < length; i += kLanes) store(load(tap + source + i), next + i);
      next += length;
    }
    store(hn::Zero(kFloats), next);
  }
}

// ---- Winograd ----------------------------------------------------------------------------------

// In one dimension, with inputs d0..d3 and filter g0..g2, the four products
//   m0 = (d0 - d2) g0    m1 = (d1 + d2) (g0 + g1 + g2) / 2
//   m3 = (d1 - d3) g2    m2 = (d2 - d1) (g0 - g1 + g2) / 2
// give the outputs m0 + m1 + m2 and m1 - m2 - m3. Each depends only on inputs in its own window.

struct Four {
  Vector at[4];
};

HWY_INLINE Four filter_points(Vector g0, Vector g1, Vector g2) {
  const Vector half = splat(0.5F), ends = (g0 + g2) * half;
  return {{g0, hn::MulAdd(g1, half, ends), hn::NegMulAdd(g1, half, ends), g2}};
}

HWY_INLINE Four input_points(Vector d0, Vector d1, Vector d2, Vector d3) {
  return {{d0 - d2, d1 + d2, d2 - d1, d1 - d3}};
}

HWY_INLINE void store_row(const Four& points, float*& target, int64_t point_stride) {
#pragma GCC unroll 4
  for (int j = 0; j < 4; ++j, target += point_stride) store(points.at[j], target);
}

HWY_INLINE void transform_filter_vector(const float* filters, float* target, int64_t point_stride) {
  Vector g[9];
  load_columns(filters + 5, 9, g + 5);
  load_columns(filters + 4, 9, g + 4);
  load_columns(filters, 9, g);
  const Four left = filter_points(g[0], g[3], g[6]), middle = filter_points(g[1], g[4], g[7]),
             right = filter_points(g[2], g[5], g[8]);
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    store_row(filter_points(left.at[i], middle.at[i], right.at[i]), target, point_stride);
  }
}

void transform_filters(const float* filters, int64_t count, float* target, int64_t point_stride) {
  int64_t c = 0;
  for (; c + kLanes <= count; c += kLanes) {
    transform_filter_vector(filters + 9 * c, target + c, point_stride);
  }
  if (c == count) return;
  float rest[9 * kLanes] = {};
  copy(filters + 9 * c, 9 * (count - c), rest);
  transform_filter_vector(rest, target + c, point_stride);
}

void transform_inputs(const float* padded, const int64_t* taps, const Run* runs, int64_t run_count,
                      float* target, int64_t point_stride) {
  const int64_t odd = taps[1], down = taps[4];
  for (int64_t r = 0; r < run_count; ++r) {
    const auto [source, length] = runs[r];
    for (int64_t t = 0; t < length; t += kLanes) {
      Four rows[4];
      const float* row = padded + source + t;
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i, row += down) {
        rows[i] = input_points(load(row), load(row + odd), load(row + 1), load(row + odd + 1));
      }
      float* next = target + t;
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        float* column = next + j * point_stride;
        store_row(input_points(rows[0].at[j], rows[1].at[j], rows[2].at[j], rows[3].at[j]), column,
                  4 * point_stride);
      }
    }
    target += length;
  }
  for (int64_t p = 0; p < kWinogradPoints; ++p) store(hn::Zero(kFloats), target + p * point_stride);
}

bool transform_outputs(const float* sums, int64_t point_stride, float bias, const TileRun* runs,
                       int64_t run_count, float* out, int64_t out_stride) {
  int64_t tiles = 0;
  for (int64_t r = 0; r < run_count; ++r) tiles += runs[r].tiles;
  HWY_ALIGN float lines[2][128];
  Vector total = hn::Zero(kFloats);  // Stays zero unless an output is infinite or NaN.
  for (int64_t t = 0; t < tiles; t += kLanes) {
    Vector halves[2][4];
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      const auto m = [&](int i) { return load(sums + (4 * i + j) * point_stride + t); };
      halves[0][j] = m(0) + m(1) + m(2);
      halves[1][j] = m(1) - m(2) - m(3);
    }
#pragma GCC unroll 2
    for (int i = 0; i < 2; ++i) {
      const Vector* m = halves[i];
      const Vector left = m[0] + m[1] + m[2] + splat(bias),
                   right = m[1] - m[2] - m[3] + splat(bias);
      total = hn::MulAdd(left + right, hn::Zero(kFloats), total);
      hn::StoreInterleaved2(left, right, kFloats, lines[i] + 2 * t);
    }
  }
  for (int64_t r = 0, t = 0; r < run_count; t += runs[r++].tiles) {
    for (int64_t i = 0; i < runs[r].rows; ++i) {
      copy(lines[i] + 2 * t, runs[r].cols, out + runs[r].target + i * out_stride);
    }
  }
  return sum_of(total) == 0;
}

// ---- Single planes -----------------------------------------------------------------------------

void filter(const PaddedPlane& layout, const float* padded, const int64_t* taps,
            const float* weights, float bias, float* target) {
  const Axis y = layout.window.y, x = layout.window.x;
  const int64_t tap_count = y.taps * x.taps;
  for (int64_t i = 0; i < y.out; ++i, padded += layout.output_row_stride, target += x.out) {
    for (int64_t j = 0; j < x.out; j += 2 * kLanes) {
      // Two sums hide each other's latency. At the end of a row they may be the same.
      const int64_t next = j + kLanes < x.out ? j + kLanes : j;
      Vector first = splat(bias), second = first;
      for (int64_t k = 0; k < tap_count; ++k) {
        first = hn::MulAdd(splat(weights[k]), load(padded + j + taps[k]), first);
        second = hn::MulAdd(splat(weights[k]), load(padded + next + taps[k]), second);
      }
      store(first, target + j);
      store(second, target + next);
    }
  }
}

void max_pool(const PaddedPlane& layout, const float* padded, const int64_t* taps, float* maxima) {
  const Axis y = layout.window.y, x = layout.window.x;
  const int64_t tap_count = y.taps * x.taps;
  for (int64_t i = 0; i < y.out; ++i, padded += layout.output_row_stride) {
    for (int64_t j = 0; j < x.out; j += kLanes) {
      Vector best = splat(-__builtin_inff());
      for (int64_t k = 0; k < tap_count; ++k) {
        const Vector value = load(padded + taps[k] + j);
        best = hn::IfThenElse(hn::Or(value > best, hn::IsNaN(value)), value, best);
      }
      store(best, maxima + i * x.out + j);
    }
  }
}

}  // namespace

template <Level>
const ImageBlocks& ImageBlocks::at() {
  static constexpr ImageBlocks kTable{kernels::pad,
                                      kernels::gather,
                                      kernels::transform_filters,
                                      kernels::transform_inputs,
                                      kernels::transform_outputs,
                                      kernels::filter,
                                      kernels::max_pool};
  return kTable;
}
template const ImageBlocks& ImageBlocks::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
