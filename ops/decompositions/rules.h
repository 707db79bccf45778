// What the decompositions of the built-in operators share. A rule takes one step towards the
// primitives of ops/primitives.cpp: to simpler operators, or to a simpler form of its own.
//
// The results have elements, but an operand may have none. A rule may return a result in any sizes
// with the right number of elements, and in a wider dtype. It uses no float64 of its own accord.
#pragma once

#include <limpid/dispatch/read_operator.h>
#include <limpid/ops/functions.h>

namespace limpid::decompositions {

using X = const Tensor&;
/// The first result.
using Out = const Spec&;

/// The dtype that the primitives compute in for this one: float32, float64 or int64.
constexpr DType computed(DType dtype) {
  return is_floating(dtype) ? promote_types(dtype, kFloat32) : kInt64;
}
inline Tensor widened(X x) { return x.to(computed(x.dtype())); }

/// The number as the dtype holds it, wrapped around or rounded.
Scalar rounded(const Scalar& value, DType dtype);
/// The same as a 0-dim tensor.
Tensor number(const Scalar& value, DType dtype);

// These make no call if there is nothing to do.
Tensor reshaped(X x, const Dims& sizes);
Tensor expanded(X x, const Dims& sizes);
Tensor permuted(X x, const Dims& order);
Tensor sliced(X x, int64_t dim, int64_t start, int64_t count);
Tensor scaled(X x, const Scalar& factor);
/// Keeps the dimensions. An empty list names none.
Tensor summed(X x, const Dims& dims);

inline Tensor flat(X x) { return reshaped(x, x.numel()); }
inline Tensor with_a_dim(X x) { return x.dim() > 0 ? x : flat(x); }
/// The elements along one dimension of a tensor of that rank.
Tensor along(X x, int64_t dim, int64_t rank);
/// With one more slice, of this value, at the end of the dimension.
Tensor with_spare(X x, int64_t dim, const Scalar& value = 0);

/// The results of the fresh form, by the shape rule.
Specs specs_of(const Call& call);
/// The fresh form of the same operator on other operands.
Results call_again(const Call& call, Operands operands);

using Rule = std::function<Results(const Call& call, Out out)>;
void set_rule(Operator& op, Rule rule);
/// Applies the operator's rule, and gives the results their sizes and dtypes.
Results apply_rule(const Operator& op, const void* attributes, Operands operands);
/// A rule that first takes a call on 16-bit floats or narrow integers to one in `computed` dtypes.
Rule widening(Rule rule);

template <class Op>
void define_erased(Rule rule) {
  set_rule(*detail::declared<Op>, std::move(rule));
  detail::declared<Op>->decompose = [](const void* attributes, Operands in) {
    return apply_rule(*detail::declared<Op>, attributes, in);
  };
}

template <class Op, class Body>
Rule erased(Body body) {
  return [body](const Call& call, Out out) {
    return Results{body(detail::unerase<Op>(call.attributes), call.operands, out)};
  };
}

/// `body(const Op&, Operands, Out)` returns a tensor, or all the results.
template <class... Ops, class Body>
void define(Body body) {
  (define_erased<Ops>(erased<Ops>(body)), ...);
}

/// The same for a body that gets only bools and `computed` dtypes.
template <class... Ops, class Body>
void define_wide(Body body) {
  (define_erased<Ops>(widening(erased<Ops>(body))), ...);
}

void install_layout();
void install_pointwise();
void install_reductions();
void install_indexing();
void install_layers();
void install_images();

}  // namespace limpid::decompositions
