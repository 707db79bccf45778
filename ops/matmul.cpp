#include "ops/matmul.h"

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/function_forms.h"

namespace limpid {

using namespace ops;

namespace {

void require_ranks(const Tensor& a, const Tensor& b, int64_t a_rank, int64_t b_rank) {
  require(a.dim() == a_rank && b.dim() == b_rank,
          "expected operands with {} and {} dimensions, got sizes {} and {}; matmul takes others",
          a_rank, b_rank, a.sizes(), b.sizes());
}

void require_factors(const Tensor& a, const Tensor& b) {
  require(a.dtype() == b.dtype(),
          "expected operands of one dtype, got {} and {}; convert one with to", a.dtype(),
          b.dtype());
  require(a.dtype() != kBool, "expected numbers, got bool; convert with to");
}

void require_addend(const Tensor& addend, const Spec& result) {
  require(addend.dtype() == result.dtype,
          "expected to add {} to the product, got {}; convert it with to", result.dtype,
          addend.dtype());
  require(broadcasts_to(addend.sizes(), result.sizes),
          "cannot add sizes {} to a product of sizes {}", addend.sizes(), result.sizes);
}

// `matmul` for operands of exactly these ranks, which do not broadcast.
Tensor strict_product(const char* name, const Tensor& a, const Tensor& b, int64_t a_rank,
                      int64_t b_rank, const Tensor* out = nullptr) {
  return with_op_name(name, [&] {
    require_ranks(a, b, a_rank, b_rank);
    require(a_rank < 3 || a.size(0) == b.size(0),
            "expected batches of one size, got sizes {} and {}; matmul broadcasts", a.sizes(),
            b.sizes());
    return out != nullptr ? matmul_out(*out, a, b) : matmul(a, b);
  });
}

}  // namespace

Spec Matmul::shape(Operands in) const {
  const Tensor &a = in[0], &b = in[1];
  require_factors(a, b);
  require(a.dim() > 0 && b.dim() > 0,
          "expected at least 1 dimension each, got sizes {} and {}; use mul", a.sizes(), b.sizes());
  const int64_t depth = b.size(b.dim() > 1 ? -2 : 0);
  require(a.sizes().back() == depth, "cannot multiply sizes {} by {}: {} columns meet {} rows",
          a.sizes(), b.sizes(), a.sizes().back(), depth);
  Dims sizes = broadcast_sizes(batch_sizes(a), batch_sizes(b));
  if (a.dim() > 1) sizes.push_back(a.size(-2));
  if (b.dim() > 1) sizes.push_back(b.size(-1));
  return {sizes, a.dtype()};
}

Spec Addmm::shape(Operands in) const {
  require_ranks(in[1], in[2], 2, 2);
  Spec result = Matmul{}.shape(in.subspan(1));
  require_addend(in[0], result);
  return result;
}

Tensor ops::as_rows(const Tensor& tensor) {
  if (tensor.dim() == 2) return tensor;
  return tensor.reshape({product(tensor.sizes().slice(0, tensor.dim() - 1)), tensor.size(-1)});
}

Spec Linear::shape(Operands in) const {
  const Tensor &input = in[0], &weight = in[1], &bias = in[2];
  require(weight.dim() == 2 || (weight.dim() == 1 && !bias.defined()),
          "expected a weight of sizes [out, in], got {}", weight.sizes());
  require(input.dim() > 0 && input.sizes().back() == weight.sizes().back(),
          "expected an input whose last size is {}, for a weight of sizes {}, got sizes {}",
          weight.sizes().back(), weight.sizes(), input.sizes());
  require_factors(input, weight);
  Dims sizes = input.sizes();
  sizes.pop_back();
  if (weight.dim() == 2) sizes.push_back(weight.size(0));
  Spec result(sizes, input.dtype());
  if (bias.defined()) require_addend(bias, result);
  return result;
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return call(Linear{}, input, weight, bias);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define LIMPID_STRICT_PRODUCT(name, ...)                                                       \
  Tensor name(const Tensor& self, const Tensor& other) {                                       \
    return strict_product(#name, self, other, __VA_ARGS__);                                    \
  }                                                                                            \
  Tensor Tensor::name(const Tensor& other) const { return limpid::name(*this, other); }        \
  const Tensor& name##_out(const Tensor& out, const Tensor& self, const Tensor& other) {       \
    strict_product(#name ".out", self, other, __VA_ARGS__, &out);                              \
    return out;                                                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

LIMPID_STRICT_PRODUCT(dot, 1, 1)
LIMPID_STRICT_PRODUCT(mv, 2, 1)
LIMPID_STRICT_PRODUCT(mm, 2, 2)
LIMPID_STRICT_PRODUCT(bmm, 3, 3)
LIMPID_FRESH(matmul, (const Tensor& other), (Matmul{}, self, other))
LIMPID_OUT(matmul, (const Tensor& other), (Matmul{}, self, other))
LIMPID_FORMS(addmm, (const Tensor& mat1, const Tensor& mat2, const Scalar& beta, const Scalar& alpha),
             (Addmm{beta, alpha}, self, mat1, mat2))
// clang-format on

void declare_products() {
  declare<Matmul, Addmm, Linear>();
  declare_composite("dot(Tensor self, Tensor tensor) -> Tensor | out", dot);
  declare_composite("mv(Tensor self, Tensor vec) -> Tensor | out", mv);
  declare_composite("mm(Tensor self, Tensor mat2) -> Tensor | out", mm);
  declare_composite("bmm(Tensor self, Tensor mat2) -> Tensor | out", bmm);
}

}  // namespace limpid
