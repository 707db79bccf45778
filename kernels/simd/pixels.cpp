// Loops along the channels of a few pixels. A last vector may overlap the one before it.

#include "kernels/nn/channels_last.h"
#include "kernels/simd/float_vectors.h"

#include <algorithm>

namespace limpid::kernels {
namespace {

using namespace vectors;

void copy_runs(const float* source, int64_t source_stride, int64_t count, int64_t length,
               float* target, int64_t stride) {
  if (length < kLanes || length > 4 * kLanes) {
    for (int64_t i = 0; i < count; ++i)
      copy(source + i * source_stride, length, target + i * stride);
    return;
  }
  for (int64_t next = 0; next < length; next += kLanes) {
    const int64_t c = std::min(next, length - kLanes);
    for (int64_t i = 0; i < count; ++i)
      store(load(source + i * source_stride + c), target + i * stride + c);
  }
}

// The transforms are those that image.cpp derives.
void transform_inputs(const float* const* pixels, int64_t channels, float* target,
                      int64_t point_stride) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vector rows[4][4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const auto d = [&](int j) { return load(pixels[4 * i + j] + c); };
      rows[i][0] = d(0) - d(2), rows[i][1] = d(1) + d(2);
      rows[i][2] = d(2) - d(1), rows[i][3] = d(1) - d(3);
    }
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      const auto put = [&](int i, Vector v) { store(v, target + (4 * i + j) * point_stride + c); };
      put(0, rows[0][j] - rows[2][j]), put(1, rows[1][j] + rows[2][j]);
      put(2, rows[2][j] - rows[1][j]), put(3, rows[1][j] - rows[3][j]);
    }
  }
}

bool transform_outputs(const float* sums, int64_t point_stride, const float* bias, int64_t channels,
                       float* const* pixels) {
  Vector total = hn::Zero(kFloats);  // Stays zero unless an output is infinite or NaN.
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vector halves[2][4];
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      const auto m = [&](int i) { return load(sums + (4 * i + j) * point_stride + c); };
      halves[0][j] = m(0) + m(1) + m(2);
      halves[1][j] = m(1) - m(2) - m(3);
    }
#pragma GCC unroll 2
    for (int64_t i = 0; i < 2; ++i) {
      const Vector* m = halves[i];
      const Vector left = m[0] + m[1] + m[2] + load(bias + c),
                   right = m[1] - m[2] - m[3] + load(bias + c);
      total = hn::MulAdd(left + right, hn::Zero(kFloats), total);
      store(left, pixels[2 * i] + c);
      store(right, pixels[2 * i + 1] + c);
    }
  }
  return sum_of(total) == 0;
}

void weigh(const float* const* pixels, const float* weights, int64_t taps, const float* bias,
           int64_t channels, float* out) {
  for (int64_t next = 0; next < channels; next += 2 * kLanes) {
    const int64_t c = std::min(next, channels - kLanes);
    const int64_t d = std::min(next + kLanes, channels - kLanes);
    Vector first = load(bias + c), second = load(bias + d);
    for (int64_t t = 0; t < taps; ++t) {
      first = hn::MulAdd(load(weights + t * channels + c), load(pixels[t] + c), first);
      second = hn::MulAdd(load(weights + t * channels + d), load(pixels[t] + d), second);
    }
    store(first, out + c);
    store(second, out + d);
  }
}

}  // namespace

template <Level>
const PixelBlocks& PixelBlocks::at() {
  static constexpr PixelBlocks kTable{kernels::copy_runs, kernels::transform_inputs,
                                      kernels::transform_outputs, kernels::weigh};
  return kTable;
}
template const PixelBlocks& PixelBlocks::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
