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

// `swapped` are the arguments with which a number on the left calls another overload.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define LIMPID_BITWISE(name, Op, swapped)                                                      \
  LIMPID_FORMS(name, (const Tensor& other), (Op{}, self, other))                               \
  Tensor name(const Tensor& self, const Scalar& other) {                                       \
    return with_op_name(#name, [&] { return name(self, beside(self, other)); });               \
  }                                                                                            \
  Tensor name(const Scalar& self, const Tensor& other) {                                       \
    return with_op_name(#name, [&] { return name swapped; });                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

LIMPID_BITWISE(bitwise_and, BitwiseAnd, (other, self))
LIMPID_BITWISE(bitwise_or, BitwiseOr, (other, self))
LIMPID_BITWISE(bitwise_xor, BitwiseXor, (other, self))
LIMPID_BITWISE(bitwise_left_shift, LeftShift, (beside(other, self), other))
LIMPID_BITWISE(bitwise_right_shift, RightShift, (beside(other, self), other))
// clang-format on

Tensor bitwise_not(const Tensor& self) {
  return with_op_name("bitwise_not", [&] {
    require_bits(self.dtype());
    return self.dtype() == kBool ? self.logical_not() : -self - 1;
  });
}

void declare_bitwise() {
  using namespace signature;
  declare<BitwiseAnd, BitwiseOr, BitwiseXor, LeftShift, RightShift>();
  declare_composite("bitwise_not(Tensor self) -> Tensor | inplace", bitwise_not);
  const auto with_numbers = [](const char* name, const char* overload, Tensor (*right)(In, Number),
                               Tensor (*left)(Number, In)) {
    declare_composite(text("{}.{}(Tensor self, Scalar other) -> Tensor | inplace", name, overload),
                      right);
    declare_composite(text("{}.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", name), left);
  };
  with_numbers("bitwise_and", "Scalar", bitwise_and, bitwise_and);
  with_numbers("bitwise_or", "Scalar", bitwise_or, bitwise_or);
  with_numbers("bitwise_xor", "Scalar", bitwise_xor, bitwise_xor);
  with_numbers("bitwise_left_shift", "Tensor_Scalar", bitwise_left_shift, bitwise_left_shift);
  with_numbers("bitwise_right_shift", "Tensor_Scalar", bitwise_right_shift, bitwise_right_shift);
}

}  // namespace limpid
