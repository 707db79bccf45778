// The operators of bitwise.h. Their decompositions use arithmetic alone, which wraps around.
#include <limpid/ops/bitwise.h>

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/function_forms.h"
#include "ops/pointwise/promotion.h"

namespace limpid {

using namespace ops;

namespace {

void require_bits(DType dtype) {
  require(!is_floating(dtype), "expected integers or bools, got {}; convert with to()", dtype);
}

// Applies `step` to `x` once for each bit that `count` has, with the power of two that the bit
// stands for. A count outside [0, 64) shifts everything out.
Tensor shifted(Operands in, Tensor (*step)(const Tensor& x, int64_t factor)) {
  const DType dtype = result_type(in);
  const Tensor given = in[1].to(dtype).to(kInt64),
               count = where(given < 0, 127, given.clamp_max(127));
  Tensor x = in[0].to(dtype).to(kInt64);
  for (int64_t bit = 1; bit <= 64; bit *= 2) {
    const Tensor moved =
        bit < 64 ? step(x, int64_t{1} << bit) : step(step(x, int64_t{1} << 32), int64_t{1} << 32);
    x = where(count % (2 * bit) >= bit, moved, x);
  }
  return x.to(dtype);
}

}  // namespace

Spec detail::bitwise_result(Operands in, FormulaTraits traits) {
  require_bits(result_type(in));
  return pointwise_result(in, result_type(in), traits);
}

Tensor BitwiseAnd::decompose(Operands in) const {
  const DType dtype = result_type(in);
  if (dtype == kBool) return in[0].logical_and(in[1]);
  Tensor x = in[0].to(dtype), y = in[1].to(dtype);
  if (x.dim() > 0 && y.dim() > 0 && x.sizes() != y.sizes()) {
    const Dims sizes = broadcast_sizes(x.sizes(), y.sizes());
    x = expand_copy(x, sizes);
    y = expand_copy(y, sizes);
  }
  // The primitive, if that is what this has become.
  if (!x.is_same(in[0]) || !y.is_same(in[1])) return call(BitwiseAnd{}, x, y);
  Tensor shared = (x % 2) * (y % 2);
  for (int64_t bit = 1; bit < 8 * element_size(dtype); ++bit) {
    x = x.floor_divide(2);
    y = y.floor_divide(2);
    shared = shared + (x % 2) * (y % 2) * (int64_t{1} << bit);
  }
  return shared;
}

Tensor BitwiseOr::decompose(Operands in) const {
  return result_type(in) == kBool ? in[0].logical_or(in[1]) : in[0] + in[1] - (in[0] & in[1]);
}

Tensor BitwiseXor::decompose(Operands in) const {
  return result_type(in) == kBool ? in[0] != in[1] : in[0] + in[1] - (in[0] & in[1]) * 2;
}

Tensor LeftShift::decompose(Operands in) const {
  return shifted(in, [](const Tensor& x, int64_t factor) { return x * factor; });
}

Tensor RightShift::decompose(Operands in) const {
  return shifted(in, [](const Tensor& x, int64_t factor) { return x.floor_divide(factor); });
}

// The logical operators can be fused with their neighbours.
Tensor operator&(const Tensor& a, const Tensor& b) {
  const auto are_bools = [&] { return common_type(a, b) == kBool; };
  return with_op_name("bitwise_and", are_bools) ? logical_and(a, b) : bitwise_and(a, b);
}
Tensor operator|(const Tensor& a, const Tensor& b) {
  const auto are_bools = [&] { return common_type(a, b) == kBool; };
  return with_op_name("bitwise_or", are_bools) ? logical_or(a, b) : bitwise_or(a, b);
}
Tensor operator^(const Tensor& a, const Tensor& b) { return bitwise_xor(a, b); }
Tensor operator&(const Tensor& a, const Scalar& b) { return bitwise_and(a, b); }
Tensor operator|(const Tensor& a, const Scalar& b) { return bitwise_or(a, b); }
Tensor operator^(const Tensor& a, const Scalar& b) { return bitwise_xor(a, b); }
Tensor operator~(const Tensor& self) { return bitwise_not(self); }

// clang-format off
LIMPID_FORMS(bitwise_and, (const Tensor& other), (BitwiseAnd{}, self, other))
LIMPID_FORMS(bitwise_or, (const Tensor& other), (BitwiseOr{}, self, other))
LIMPID_FORMS(bitwise_xor, (const Tensor& other), (BitwiseXor{}, self, other))
LIMPID_FORMS(bitwise_left_shift, (const Tensor& other), (LeftShift{}, self, other))
LIMPID_FORMS(bitwise_right_shift, (const Tensor& other), (RightShift{}, self, other))
// clang-format on

Tensor bitwise_not(const Tensor& self) {
  return with_op_name("bitwise_not", [&] {
    require_bits(self.dtype());
    return self.dtype() == kBool ? self.logical_not() : -self - 1;
  });
}

Tensor bitwise_and(const Tensor& self, const Scalar& other) {
  return with_op_name("bitwise_and", [&] { return bitwise_and(self, beside(self, other)); });
}

Tensor bitwise_and(const Scalar& self, const Tensor& other) {
  return with_op_name("bitwise_and", [&] { return bitwise_and(other, self); });
}

Tensor bitwise_or(const Tensor& self, const Scalar& other) {
  return with_op_name("bitwise_or", [&] { return bitwise_or(self, beside(self, other)); });
}

Tensor bitwise_or(const Scalar& self, const Tensor& other) {
  return with_op_name("bitwise_or", [&] { return bitwise_or(other, self); });
}

Tensor bitwise_xor(const Tensor& self, const Scalar& other) {
  return with_op_name("bitwise_xor", [&] { return bitwise_xor(self, beside(self, other)); });
}

Tensor bitwise_xor(const Scalar& self, const Tensor& other) {
  return with_op_name("bitwise_xor", [&] { return bitwise_xor(other, self); });
}

Tensor bitwise_left_shift(const Tensor& self, const Scalar& other) {
  return with_op_name("bitwise_left_shift",
                      [&] { return bitwise_left_shift(self, beside(self, other)); });
}

Tensor bitwise_left_shift(const Scalar& self, const Tensor& other) {
  return with_op_name("bitwise_left_shift",
                      [&] { return bitwise_left_shift(beside(other, self), other); });
}

Tensor bitwise_right_shift(const Tensor& self, const Scalar& other) {
  return with_op_name("bitwise_right_shift",
                      [&] { return bitwise_right_shift(self, beside(self, other)); });
}

Tensor bitwise_right_shift(const Scalar& self, const Tensor& other) {
  return with_op_name("bitwise_right_shift",
                      [&] { return bitwise_right_shift(beside(other, self), other); });
}

void declare_bitwise() {
  using namespace signature;
  declare<BitwiseAnd, BitwiseOr, BitwiseXor, LeftShift, RightShift>();
  declare_composite("bitwise_not(Tensor self) -> Tensor | inplace", bitwise_not);
  declare_composite<Tensor, In, Number>(
      "bitwise_and.Scalar(Tensor self, Scalar other) -> Tensor | inplace", bitwise_and);
  declare_composite<Tensor, Number, In>(
      "bitwise_and.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", bitwise_and);
  declare_composite<Tensor, In, Number>(
      "bitwise_or.Scalar(Tensor self, Scalar other) -> Tensor | inplace", bitwise_or);
  declare_composite<Tensor, Number, In>(
      "bitwise_or.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", bitwise_or);
  declare_composite<Tensor, In, Number>(
      "bitwise_xor.Scalar(Tensor self, Scalar other) -> Tensor | inplace", bitwise_xor);
  declare_composite<Tensor, Number, In>(
      "bitwise_xor.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", bitwise_xor);
  declare_composite<Tensor, In, Number>(
      "bitwise_left_shift.Tensor_Scalar(Tensor self, Scalar other) -> Tensor | inplace",
      bitwise_left_shift);
  declare_composite<Tensor, Number, In>(
      "bitwise_left_shift.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", bitwise_left_shift);
  declare_composite<Tensor, In, Number>(
      "bitwise_right_shift.Tensor_Scalar(Tensor self, Scalar other) -> Tensor | inplace",
      bitwise_right_shift);
  declare_composite<Tensor, Number, In>(
      "bitwise_right_shift.Scalar_Tensor(Scalar self, Tensor other) -> Tensor",
      bitwise_right_shift);
}

}  // namespace limpid
