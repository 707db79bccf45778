#include "kernels/nn/conv_thin.h"

#include "kernels/simd/float_vectors.h"

namespace limpid::kernels {
namespace {

using namespace vectors;

struct Operands {
  const float *input, *filter;
  int64_t pitch;
  Vector bias;
  float* output;
};

// The sums of kCount outputs, from the patch's `first` on, stay in registers over all their taps.
template <int kCount>
HWY_INLINE void sum_taps(const Convolution& c, const Patch& patch, int64_t first,
                         const Operands& o) {
  const Axis &y = c.window.y, &x = c.window.x;
  const int64_t step = x.stride * o.pitch;
  Vector sums[kCount];
#pragma GCC unroll 8
  for (Vector& sum : sums) sum = o.bias;
  for (int64_t channel = 0; channel < c.in_channels; ++channel) {
    int64_t row = (channel * y.in * x.in + patch.input) * o.pitch + first * step;
    for (int64_t i = patch.down.begin; i < patch.down.end; ++i) {
      const float* weights = o.filter + (channel * y.taps + i) * x.taps * kLanes;
      for (int64_t j = patch.across.begin, at = row; j < patch.across.end; ++j) {
        const Vector weight = load(weights + j * kLanes);
#pragma GCC unroll 8
        for (int k = 0; k < kCount; ++k)
          sums[k] = hn::MulAdd(weight, load(o.input + at + k * step), sums[k]);
        at += x.dilation * o.pitch;
      }
      row += y.dilation * x.in * o.pitch;
    }
  }
#pragma GCC unroll 8
  for (int k = 0; k < kCount; ++k) store(sums[k], o.output + (patch.output + first + k) * kLanes);
}

// The last outputs overlap those before them.
template <int kCount = 7>
HWY_INLINE void sum_patch(const Convolution& c, const Patch& patch, const Operands& o) {
  if constexpr (kCount > 1) {
    if (patch.count < kCount) return sum_patch<kCount / 2>(c, patch, o);
  }
  for (int64_t first = 0; first < patch.count; first += kCount)
    sum_taps<kCount>(c, patch, HWY_MIN(first, patch.count - kCount), o);
}

void to_output(const Convolution& shape, const Patch* patch, const Patch* end, const float* input,
               int64_t pitch, const float* filter, const float* bias, float* output) {
  const Convolution c = shape;  // Copies, which no store can change.
  for (const Operands o{input, filter, pitch, load(bias), output}; patch != end; ++patch)
    sum_patch(c, Patch(*patch), o);
}

void to_input(const Stretch* stretch, const Stretch* end, int64_t step, float* input, float* filter,
              float* output) {
  for (; stretch != end; ++stretch) {
    const Vector weight = load(filter + stretch->tap * kLanes);
    float *in = input + stretch->input * kLanes, *out = output + stretch->output * kLanes;
#pragma GCC unroll 2
    for (int64_t left = stretch->count; left > 0; --left, in += step * kLanes, out += kLanes)
      store(hn::MulAdd(weight, load(out), load(in)), in);
  }
}

void to_filter(const Stretch* stretch, const Stretch* end, int64_t step, float* input,
               float* filter, float* output) {
  for (; stretch != end; ++stretch) {
    const float *in = input + stretch->input * kLanes, *out = output + stretch->output * kLanes;
    Vector even = hn::Zero(kFloats), odd = even;
    int64_t left = stretch->count;
    for (; left > 1; left -= 2, in += 2 * step * kLanes, out += 2 * kLanes) {
      even = hn::MulAdd(load(in), load(out), even);
      odd = hn::MulAdd(load(in + step * kLanes), load(out + kLanes), odd);
    }
    if (left == 1) even = hn::MulAdd(load(in), load(out), even);
    float* sum = filter + stretch->tap * kLanes;
    store(load(sum) + (even + odd), sum);
  }
}

}  // namespace

template <Level>
const ThinLoops& ThinLoops::at() {
  static constexpr ThinLoops kTable{kLanes, kernels::to_output, kernels::to_input,
                                    kernels::to_filter};
  return kTable;
}
template const ThinLoops& ThinLoops::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
