#include "ops/decompositions/rules.h"

#include "dispatch/forms.h"

#include <algorithm>

namespace limpid::decompositions {

Scalar rounded(const Scalar& value, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(T) { return Scalar(value.to<T>()); });
}

Tensor number(const Scalar& value, DType dtype) { return full({}, rounded(value, dtype), dtype); }

Tensor reshaped(X x, const Dims& sizes) { return x.sizes() == sizes ? x : view_copy(x, sizes); }

Tensor expanded(X x, const Dims& sizes) {
  return x.numel() == product(sizes) ? reshaped(x, sizes) : expand_copy(x, sizes);
}

Tensor permuted(X x, const Dims& order) {
  Dims sizes, moved;
  for (const int64_t dim : order) {
    sizes.push_back(x.size(dim));
    if (x.size(dim) != 1) moved.push_back(dim);
  }
  return std::ranges::is_sorted(moved) ? reshaped(x, sizes) : permute_copy(x, order);
}

Tensor sliced(X x, int64_t dim, int64_t start, int64_t count) {
  return count == x.size(dim) ? x : slice_copy(x, dim, start, start + count);
}

Tensor scaled(X x, const Scalar& factor) {
  if (factor.toDouble() == 1) return x;
  return x * (x.is_floating_point() ? factor : rounded(factor, x.dtype()));
}

Tensor summed(X x, const Dims& dims) { return dims.empty() ? x : x.sum(dims, true); }

Tensor along(X x, int64_t dim, int64_t rank) {
  Dims sizes = Dims::filled(rank, 1);
  sizes[dim] = x.numel();
  return reshaped(x, sizes);
}

Tensor with_spare(X x, int64_t dim, const Scalar& value) {
  Dims sizes = x.sizes();
  sizes[dim] = 1;
  return cat({x, full(sizes, value, x.dtype())}, dim);
}

Specs specs_of(const Call& call) {
  const Call fresh{call.op, call.attributes, call.operands, Form::Fresh, /*on_values=*/true};
  if (call.op->has(kView)) return {detail::view_copy_spec(fresh)};
  Specs specs;
  detail::infer(fresh, specs);
  return specs;
}

Results call_again(const Call& call, Operands operands) {
  return dispatch({call.op, call.attributes, operands});
}

void set_rule(Operator& op, Rule rule) { op.set_entry(std::move(rule)); }

Results apply_rule(const Operator& op, const void* attributes, Operands operands) {
  const Call call{&op, attributes, operands};
  const Specs specs = specs_of(call);
  Results results = (*op.entry<Rule>())(call, specs[0]);
  for (std::size_t i = 0; i < specs.size(); ++i) {
    results[i] = reshaped(results[i].to(specs[i].dtype), specs[i].sizes);
  }
  return results;
}

Rule widening(Rule rule) {
  return [rule = std::move(rule)](const Call& call, Out out) {
    const auto is_narrow = [](X x) {
      return x.defined() && x.dtype() != kBool && x.dtype() != computed(x.dtype());
    };
    if (std::ranges::none_of(call.operands, is_narrow)) return rule(call, out);
    Results wide;
    for (X x : call.operands) wide.push_back(is_narrow(x) ? widened(x) : x);
    return call_again(call, wide);
  };
}

void install() {
  install_layout();
  install_pointwise();
  install_reductions();
  install_indexing();
  install_layers();
  install_images();
}

}  // namespace limpid::decompositions
