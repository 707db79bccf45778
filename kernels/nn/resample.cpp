// The kernel of the interpolations.
#include <limpid/ops/resampling.h>

#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "kernels/matmul/matrices.h"
#include "kernels/runtime/parallel.h"

namespace limpid::kernels {
namespace {

// Each result's slice is summed a block at a time, whose fixed length lets the compiler vectorise.
template <int64_t kBlock, class T>
void sum_taps(const T* slices, int64_t inner, const int64_t* index, const T* weight, int64_t taps,
              T* result) {
  T sums[kBlock] = {};
  for (int64_t tap = 0; tap < taps; ++tap) {
    const T* slice = slices + index[tap] * inner;
    for (int64_t i = 0; i < kBlock; ++i) sums[i] += weight[tap] * slice[i];
  }
  std::copy_n(sums, kBlock, result);
}

template <class T>
void resample(Operands in, const int64_t* index, T* output) {
  constexpr int64_t kBlock = 16;
  const ReadAs<T> input(in[0]), weight(in[2]);
  const int64_t size = in[0].size(1), inner = in[0].size(2);
  const int64_t results = in[1].size(0), taps = in[1].size(1);
  const T *first_slice = input.data(), *weights = weight.data();
  parallel_for(in[0].size(0), grain_for(results * taps * inner), [&](int64_t begin, int64_t end) {
    for (int64_t outer = begin; outer < end; ++outer) {
      const T* slices = first_slice + outer * size * inner;
      T* result = output + outer * results * inner;
      for (int64_t r = 0; r < results; ++r, result += inner) {
        const int64_t row = r * taps;
        int64_t i = 0;
        for (; i + kBlock <= inner; i += kBlock) {
          sum_taps<kBlock>(slices + i, inner, index + row, weights + row, taps, result + i);
        }
        for (; i < inner; ++i) {
          sum_taps<1>(slices + i, inner, index + row, weights + row, taps, result + i);
        }
      }
    }
  });
}

}  // namespace

void install_upsampling() {
  set_kernel<ops::Resample>([](const ops::Resample&, Operands in, Operands out) {
    const ReadAs<int64_t> index(in[1]);
    for (const int64_t place : std::span(index.data(), in[1].numel())) {
      require(place >= 0 && place < in[0].size(1), "expected an index from 0 to {}, got {}",
              in[0].size(1) - 1, place);
    }
    with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
      write_as<T>(out[0], [&](T* output) { resample(in, index.data(), output); });
    });
  });
}

}  // namespace limpid::kernels
