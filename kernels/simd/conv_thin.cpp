#include "kernels/nn/conv_thin.h"

#include "kernels/simd/float_vectors.h"

namespace limpid::kernels {
namespace {

using namespace vectors;

template <bool kToInput>
void add_weighted(const Stretch* stretch, const Stretch* end, int64_t step, float* input,
                  float* filter, float* output) {
  for (; stretch != end; ++stretch) {
    const Vector weight = load(filter + stretch->tap * kLanes);
    float *in = input + stretch->input * kLanes, *out = output + stretch->output * kLanes;
#pragma GCC unroll 2
    for (int64_t left = stretch->count; left > 0; --left, in += step * kLanes, out += kLanes) {
      float* target = kToInput ? in : out;
      store(hn::MulAdd(weight, load(kToInput ? out : in), load(target)), target);
    }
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
  static constexpr ThinLoops kTable{kLanes, add_weighted<true>, kernels::to_filter,
                                    add_weighted<false>};
  return kTable;
}
template const ThinLoops& ThinLoops::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
