// The kernels of the interpolations.
#include <limpid/ops/resampling.h>

#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "kernels/loops/interleave.h"
#include "kernels/matmul/matrices.h"
#include "kernels/nn/resample_loops.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

namespace limpid::kernels {
namespace {

using namespace ops;

template <class T>
const FilterLoops<T>& filter_loops() {
  if constexpr (std::is_same_v<T, float>) {
    return table<ResampleLoops>().floats;
  } else {
    return table<ResampleLoops>().doubles;
  }
}

// From [outer, from, inner] to [outer, to, inner]. Slices narrower than a vector are widened by
// taking several outer rows side by side.
template <class T>
void resample(const Filter<T>& filter, bool scatters, const Dims& sizes, const T* input, int64_t to,
              T* output) {
  constexpr int64_t kLanes = 16, kLongestRow = 1 << 16;
  const int64_t outer = sizes[0], from = sizes[1], inner = sizes[2];
  const auto apply = [&](int64_t width, const T* source, T* target) {
    if (scatters) std::fill_n(target, to * width, T{0});
    (scatters ? filter_loops<T>().scatter : filter_loops<T>().gather)(filter, width, source,
                                                                      target);
  };
  const int64_t work = filter.results * filter.taps * inner;
  if (inner >= 8 || outer < 4 || from == 0 || (from + to) * inner > kLongestRow) {
    return parallel_for(outer, grain_for(work), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        apply(inner, input + i * from * inner, output + i * to * inner);
    });
  }
  parallel_for(ceil_div(outer, kLanes), grain_for(work * kLanes), [&](int64_t begin, int64_t end) {
    const Workspace<T> source(from * inner * kLanes), target(to * inner * kLanes);
    for (int64_t first = begin * kLanes; first < end * kLanes; first += kLanes) {
      const int64_t count = std::min(kLanes, outer - first);
      Interleaving<T>{count, from * inner, kLanes}.interleave(input + first * from * inner,
                                                              source.data());
      apply(inner * kLanes, source.data(), target.data());
      Interleaving<T>{count, to * inner, kLanes}.separate(target.data(),
                                                          output + first * to * inner);
    }
  });
}

template <class Op>
void resampling(const Op&, Operands in, Operands out) {
  constexpr bool kScatters = std::is_same_v<Op, ResampleBackward>;
  const ReadAs<int64_t> index(in[1]);
  const int64_t size = (kScatters ? out[0] : in[0]).size(1);
  for (const int64_t place : std::span(index.data(), in[1].numel())) {
    require(place >= 0 && place < size, "expected an index from 0 to {}, got {}", size - 1, place);
  }
  if (out[0].numel() == 0) return;
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const ReadAs<T> input(in[0]), weight(in[2]);
    const Filter<T> filter{index.data(), weight.data(), in[1].size(0), in[1].size(1)};
    write_as<T>(out[0], [&](T* output) {
      resample(filter, kScatters, in[0].sizes(), input.data(), out[0].size(1), output);
    });
  });
}

void grid_sample(const GridSample& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Dims sides = in[0].sizes().slice(2);
  const int64_t size = product(sides), channels = in[0].size(1), rank = std::ssize(sides);
  if (out[0].dtype() == kFloat64 || size > INT32_MAX || std::ranges::max(sides) > 1 << 24) {
    return kernels::copy(out[0], op.decompose(in));
  }
  const ReadAs<float> input(in[0]), grid(in[1]);
  const int64_t points = product(out[0].sizes().slice(2));
  write_as<float>(out[0], [&](float* output) {
    parallel_for(
        in[0].size(0) * points, grain_for(8 * channels + 32), [&](int64_t begin, int64_t end) {
          Sampled image{nullptr, channels, rank};
          for (int64_t d = 0; d < rank; ++d)
            image.axes[d] = {sides[d], op.interpolation_mode, op.padding_mode, op.align_corners};
          while (begin < end) {
            const int64_t n = begin / points, first = begin % points,
                          count = std::min(points - first, end - begin);
            image.elements = input.data() + n * channels * size;
            table<ResampleLoops>().sample(image, grid.data() + begin * rank, count,
                                          output + n * channels * points + first, points);
            begin += count;
          }
        });
  });
}

}  // namespace

void install_upsampling() {
  set_kernel<Resample>(resampling<Resample>);
  set_kernel<ResampleBackward>(resampling<ResampleBackward>);
  set_kernel<GridSample>(grid_sample);
}

}  // namespace limpid::kernels
