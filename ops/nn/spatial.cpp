#include "ops/nn/spatial.h"

#include <limpid/ops/functions.h>
#include "core/check.h"

namespace limpid::ops {
namespace {

// Small enough that no place in a padded image overflows.
constexpr int64_t kLargestStep = INT32_MAX;

// What each tap reads at each position, counting from the start of the padding.
Tensor places(const Slide& slide, int64_t positions, const Tensor& like) {
  const Tensor offsets = indexes(0, slide.taps, like).unsqueeze(1) * slide.dilation;
  return offsets.add(indexes(0, positions, like), slide.stride).flatten();
}

}  // namespace

Dims per_dimension(const char* name, const Dims& given, int64_t rank, int64_t least) {
  require(given.size() == 1 || rank > 1, "expected 1 number for `{}`, got {}", name, given);
  require(given.size() == 1 || std::ssize(given) == rank,
          "expected 1 or {} numbers for `{}`, got {}", rank, name, given);
  for (const int64_t number : given) {
    require(number >= least, "expected `{}` to be at least {}, got {}", name, least, given);
    require(number <= kLargestStep, "expected `{}` to be at most {}, got {}", name, kLargestStep,
            given);
  }
  return given.size() == 1 ? Dims::filled(rank, given[0]) : given;
}

void require_spatial(const Tensor& input, int64_t rank) {
  require(input.dim() == rank + 1 || input.dim() == rank + 2,
          "expected an input of {} dimensions, or {} with a batch, got sizes {}", rank + 1,
          rank + 2, input.sizes());
}

Tensor with_batch(const Tensor& input, int64_t rank) {
  require_spatial(input, rank);
  return input.dim() == rank + 1 ? input.unsqueeze(0) : input;
}

Tensor batched_like(const Tensor& result, const Tensor& input, int64_t rank) {
  return input.dim() == rank + 1 ? result.squeeze(0) : result;
}

Tensor indexes(int64_t start, int64_t end, const Tensor& like) {
  return arange(start, end, like.options().dtype(kInt64));
}

Tensor padded_along(const Tensor& x, int64_t dim, int64_t before, int64_t after) {
  if (before == 0 && after == 0) return x;
  Dims amounts = Dims::filled(2 * (x.dim() - 1 - dim), 0);
  amounts.append(Dims{before, after});
  return constant_pad_nd(x, amounts);
}

int64_t Slide::positions(int64_t size) const {
  const int64_t room = checked_sum(size, 2 * padding) - extent();
  require(room >= 0, "a window of {} with dilation {} does not fit in a size of {} with padding {}",
          taps, dilation, size, padding);
  return room / stride + 1;
}

Tensor Slide::gather(const Tensor& x, int64_t dim) const {
  const int64_t count = positions(x.size(dim));
  return padded_along(x, dim, padding, padding)
      .index_select(dim, places(*this, count, x))
      .unflatten(dim, {taps, count});
}

Tensor Slide::scatter(const Tensor& windows, int64_t dim, int64_t size) const {
  const Tensor terms = windows.flatten(dim, dim + 1);
  Dims sizes = terms.sizes();
  sizes[dim] = size + 2 * padding;
  const Tensor sums =
      terms.new_zeros(sizes).index_add_(dim, places(*this, windows.size(dim + 1), terms), terms);
  return padded_along(sums, dim, -padding, -padding);
}

std::vector<Slide> slides(int64_t rank, const Dims& kernel_size, const Dims& stride,
                          const Dims& padding, const Dims& dilation) {
  const Dims taps = per_dimension("kernel_size", kernel_size, rank, 1);
  const Dims steps = per_dimension("stride", stride, rank, 1);
  const Dims borders = per_dimension("padding", padding, rank, 0);
  const Dims gaps = per_dimension("dilation", dilation, rank, 1);
  std::vector<Slide> all(rank);
  for (int64_t d = 0; d < rank; ++d) all[d] = {taps[d], steps[d], borders[d], gaps[d]};
  return all;
}

}  // namespace limpid::ops
