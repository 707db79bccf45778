#include "ops/matmul.h"

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/declare.h"
#include "ops/composite.h"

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

Tensor matmul(const Tensor& self, const Tensor& other) { return call(Matmul{}, self, other); }
Tensor dot(const Tensor& self, const Tensor& tensor) {
  return strict_product("dot", self, tensor, 1, 1);
}
Tensor mv(const Tensor& self, const Tensor& vec) { return strict_product("mv", self, vec, 2, 1); }
Tensor mm(const Tensor& self, const Tensor& mat2) { return strict_product("mm", self, mat2, 2, 2); }
Tensor bmm(const Tensor& self, const Tensor& mat2) {
  return strict_product("bmm", self, mat2, 3, 3);
}
Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
             const Scalar& alpha) {
  return call(Addmm{beta, alpha}, self, mat1, mat2);
}

const Tensor& matmul_out(const Tensor& out, const Tensor& self, const Tensor& other) {
  return call_out(out, Matmul{}, self, other);
}
const Tensor& dot_out(const Tensor& out, const Tensor& self, const Tensor& tensor) {
  strict_product("dot.out", self, tensor, 1, 1, &out);
  return out;
}
const Tensor& mv_out(const Tensor& out, const Tensor& self, const Tensor& vec) {
  strict_product("mv.out", self, vec, 2, 1, &out);
  return out;
}
const Tensor& mm_out(const Tensor& out, const Tensor& self, const Tensor& mat2) {
  strict_product("mm.out", self, mat2, 2, 2, &out);
  return out;
}
const Tensor& bmm_out(const Tensor& out, const Tensor& self, const Tensor& mat2) {
  strict_product("bmm.out", self, mat2, 3, 3, &out);
  return out;
}
const Tensor& addmm_out(const Tensor& out, const Tensor& self, const Tensor& mat1,
                        const Tensor& mat2, const Scalar& beta, const Scalar& alpha) {
  return call_out(out, Addmm{beta, alpha}, self, mat1, mat2);
}

Tensor Tensor::matmul(const Tensor& other) const { return limpid::matmul(*this, other); }
Tensor Tensor::dot(const Tensor& tensor) const { return limpid::dot(*this, tensor); }
Tensor Tensor::mv(const Tensor& vec) const { return limpid::mv(*this, vec); }
Tensor Tensor::mm(const Tensor& mat2) const { return limpid::mm(*this, mat2); }
Tensor Tensor::bmm(const Tensor& mat2) const { return limpid::bmm(*this, mat2); }
Tensor Tensor::addmm(const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
                     const Scalar& alpha) const {
  return limpid::addmm(*this, mat1, mat2, beta, alpha);
}
const Tensor& Tensor::addmm_(const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
                             const Scalar& alpha) const {
  return call_in_place(Addmm{beta, alpha}, *this, mat1, mat2);
}

void declare_products() {
  declare<Matmul, Addmm, Linear>();
  declare_composite("dot(Tensor self, Tensor tensor) -> Tensor | out", dot);
  declare_composite("mv(Tensor self, Tensor vec) -> Tensor | out", mv);
  declare_composite("mm(Tensor self, Tensor mat2) -> Tensor | out", mm);
  declare_composite("bmm(Tensor self, Tensor mat2) -> Tensor | out", bmm);
}

}  // namespace limpid
