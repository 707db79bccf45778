#include "graph/compiler/recording/view_steps.h"

#include "core/dimension_order.h"
#include "core/layouts.h"
#include "ops/views/views.h"

#include <algorithm>

namespace limpid::recording {
namespace {

using Steps = std::vector<BoundOp>;

// The dimensions with a size above 1 and a nonzero stride, by decreasing stride.
Dims moving_dimensions(const Geometry& geometry) {
  Dims dims;
  for (int64_t d = 0; d < geometry.rank(); ++d) {
    if (geometry.sizes[d] > 1 && geometry.strides[d] > 0) dims.push_back(d);
  }
  std::ranges::sort(dims, std::greater(), [&](int64_t d) { return geometry.strides[d]; });
  return dims;
}

// A geometry, and the steps that have led to it.
struct Way {
  Spec spec;
  Steps steps;

  void take(const BoundOp& step) {
    step.op().view(step.attributes(), spec);
    steps.push_back(step);
  }
  void permute(const Dims& dims) {
    if (!std::ranges::is_sorted(dims)) take(ops::Permute{dims});
  }
  void reshape(const Dims& sizes) {
    if (spec.sizes == sizes) return;
    if (!steps.empty() && steps.back().op().is<ops::View>()) steps.pop_back();
    take(ops::View{sizes});
  }
};

// Views `whole` as row-major with these sizes.
Way reshaped(const Spec& whole, const Dims& sizes) {
  Way way{whole};
  if (!whole.is_contiguous()) {
    const Dims order = outermost_first(whole.strides);
    way.permute(order);
  }
  way.reshape(sizes);
  return way;
}

// The row-major sizes of `count` elements that have each of the part's strides, if there are any.
std::optional<Dims> sizes_with_strides_of(const Spec& part, int64_t count) {
  Dims sizes;
  for (const int64_t d : moving_dimensions(part)) {
    if (count % part.strides[d] != 0) return std::nullopt;
    sizes.push_back(count / part.strides[d]);
    count = part.strides[d];
  }
  if (count > 1) sizes.push_back(count);
  return sizes;
}

// Extends the steps to `part`, if each of its dimensions runs along one of `way`'s.
std::optional<Steps> cut_out(Way way, const Spec& part) {
  const Spec grid = way.spec;
  const Dims wanted = moving_dimensions(part);
  Dims starts = Dims::filled(grid.rank(), 0), along = Dims::filled(grid.rank(), -1);
  const int64_t* next = wanted.begin();
  int64_t rest = part.offset;
  for (const int64_t g : moving_dimensions(grid)) {
    starts[g] = rest / grid.strides[g];
    rest %= grid.strides[g];
    if (next == wanted.end() || part.strides[*next] < grid.strides[g]) continue;
    const int64_t d = along[g] = *next++, step = part.strides[d] / grid.strides[g];
    if (part.strides[d] % grid.strides[g] != 0 ||
        starts[g] + (part.sizes[d] - 1) * step >= grid.sizes[g]) {
      return std::nullopt;
    }
  }
  if (next != wanted.end()) return std::nullopt;

  Dims left;  // For each dimension that stays, which of the part's it is.
  for (int64_t g = 0; g < grid.rank(); ++g) {
    const int64_t d = along[g], dim = std::ssize(left);
    if (d < 0 && grid.sizes[g] > 1) {
      way.take(ops::Select{dim, starts[g]});
      continue;
    }
    left.push_back(d);
    if (d < 0 || part.sizes[d] == grid.sizes[g]) continue;
    const int64_t step = part.strides[d] / grid.strides[g];
    way.take(ops::Slice{dim, starts[g], starts[g] + (part.sizes[d] - 1) * step + 1, step});
  }
  // A dimension of size 1 may stay where it is.
  for (std::size_t i = 1; i < left.size(); ++i) left[i] = left[i] < 0 ? left[i - 1] : left[i];
  Dims order = all_dims(std::ssize(left));
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return left[i]; });
  way.permute(order);

  Dims unexpanded = part.sizes;
  for (int64_t d = 0; d < part.rank(); ++d)
    unexpanded[d] = part.strides[d] == 0 ? 1 : part.sizes[d];
  way.reshape(unexpanded);
  if (unexpanded != part.sizes) way.take(ops::Expand{part.sizes});
  return std::move(way.steps);
}

}  // namespace

bool covers(const Spec& spec, int64_t bytes) {
  return spec.offset == 0 && spec.numel() * element_size(spec.dtype) == bytes &&
         element_set(spec).is_contiguous() && spec.extent() == spec.numel();
}

std::optional<Steps> view_steps(const Spec& whole, const Spec& part) {
  if (whole.dtype != part.dtype) return std::nullopt;
  if (auto steps = cut_out({whole}, part)) return steps;
  if (const std::optional<Dims> sizes = sizes_with_strides_of(part, whole.numel())) {
    if (auto steps = cut_out(reshaped(whole, *sizes), part)) return steps;
  }
  return cut_out(reshaped(whole, {whole.numel()}), part);
}

Spec element_set(const Spec& spec) {
  Spec set(Dims(), spec.dtype);
  set.offset = spec.offset;
  for (const int64_t d : moving_dimensions(spec)) {
    if (set.rank() > 0 && set.strides.back() == spec.sizes[d] * spec.strides[d]) {
      set.sizes.back() *= spec.sizes[d];
      set.strides.back() = spec.strides[d];
    } else {
      set.sizes.push_back(spec.sizes[d]);
      set.strides.push_back(spec.strides[d]);
    }
  }
  return set;
}

}  // namespace limpid::recording
