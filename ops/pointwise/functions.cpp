// The functions, methods and C++ operators through which pointwise operators are called.
#include <limpid/ops/functions.h>
#include <limpid/ops/pointwise.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/creation/factories.h"
#include "ops/function_forms.h"
#include "ops/pointwise/promotion.h"

#include <cmath>

namespace limpid {

using namespace ops;

// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define LIMPID_BINARY(name, Op)                                                                \
  LIMPID_FORMS(name, (const Tensor& other), (Op{}, self, other))                               \
  LIMPID_FORMS(name, (const Scalar& other), (Op##Scalar{other}, self))
#define LIMPID_INFIX(symbol, name)                                                             \
  Tensor operator symbol(const Tensor& a, const Tensor& b) { return name(a, b); }              \
  Tensor operator symbol(const Tensor& a, const Scalar& b) { return name(a, b); }
#define LIMPID_ARITHMETIC(symbol, assigning, name)                                             \
  LIMPID_INFIX(symbol, name)                                                                   \
  const Tensor& Tensor::operator assigning(const Tensor& other) const { return name##_(other); } \
  const Tensor& Tensor::operator assigning(const Scalar& other) const { return name##_(other); }
#define LIMPID_COMPARISON(symbol, name, Op, mirrored)                                          \
  LIMPID_BINARY(name, Op)                                                                      \
  LIMPID_INFIX(symbol, name)                                                                   \
  Tensor operator symbol(const Scalar& a, const Tensor& b) { return mirrored(b, a); }
// NOLINTEND(bugprone-macro-parentheses)

LIMPID_UNARY(neg, Neg)
LIMPID_UNARY(abs, Abs)
LIMPID_UNARY(sign, Sign)
LIMPID_UNARY(floor, Floor)
LIMPID_UNARY(ceil, Ceil)
LIMPID_UNARY(round, Round)
LIMPID_UNARY(reciprocal, Reciprocal)
LIMPID_UNARY(sqrt, Sqrt)
LIMPID_UNARY(rsqrt, Rsqrt)
LIMPID_UNARY(exp, Exp)
LIMPID_UNARY(expm1, Expm1)
LIMPID_UNARY(log, Log)
LIMPID_UNARY(log1p, Log1p)
LIMPID_UNARY(sin, Sin)
LIMPID_UNARY(cos, Cos)
LIMPID_UNARY(tanh, Tanh)
LIMPID_UNARY(sigmoid, Sigmoid)
LIMPID_UNARY(erf, Erf)
LIMPID_UNARY(relu, Relu)
LIMPID_UNARY(silu, Silu)
LIMPID_UNARY(logical_not, LogicalNot)

LIMPID_BINARY(mul, Mul)
LIMPID_BINARY(div, Div)
LIMPID_BINARY(remainder, Remainder)
LIMPID_BINARY(pow, Pow)

LIMPID_FORMS(add, (const Tensor& other, const Scalar& alpha), (Add{alpha}, self, other))
LIMPID_FORMS(add, (const Scalar& other, const Scalar& alpha), (AddScalar{other, alpha}, self))
LIMPID_FORMS(sub, (const Tensor& other, const Scalar& alpha), (Sub{alpha}, self, other))
LIMPID_FORMS(sub, (const Scalar& other, const Scalar& alpha), (SubScalar{other, alpha}, self))
LIMPID_FORMS(logical_and, (const Tensor& other), (LogicalAnd{}, self, other))
LIMPID_FORMS(logical_or, (const Tensor& other), (LogicalOr{}, self, other))
LIMPID_FORMS(lerp, (const Tensor& end, const Scalar& weight), (Lerp{weight}, self, end))
LIMPID_FORMS(leaky_relu, (const Scalar& negative_slope), (LeakyRelu{negative_slope}, self))
LIMPID_FORMS(gelu, (std::string_view approximate), (Gelu{std::string(approximate)}, self))
LIMPID_FORMS(div, (const Tensor& other, std::optional<std::string_view> rounding_mode),
             (DivMode{std::optional<std::string>(rounding_mode)}, self, other))
LIMPID_FORMS(clamp, (const std::optional<Scalar>& min, const std::optional<Scalar>& max),
             (Clamp{min, max}, self))
LIMPID_FORMS(addcmul, (const Tensor& tensor1, const Tensor& tensor2, const Scalar& value),
             (Addcmul{value}, self, tensor1, tensor2))
LIMPID_FORMS(addcdiv, (const Tensor& tensor1, const Tensor& tensor2, const Scalar& value),
             (Addcdiv{value}, self, tensor1, tensor2))

LIMPID_FRESH(isnan, (), (IsNan{}, self))
LIMPID_FRESH(square, (), (PowScalar{2}, self))
LIMPID_FRESH(maximum, (const Tensor& other), (Maximum{}, self, other))
LIMPID_FRESH(minimum, (const Tensor& other), (Minimum{}, self, other))
LIMPID_FRESH(clamp_min, (const Scalar& min), (Clamp{min, {}}, self))
LIMPID_FRESH(clamp_max, (const Scalar& max), (Clamp{{}, max}, self))
LIMPID_FRESH(masked_fill, (const Tensor& mask, const Scalar& value), (MaskedFill{value}, self, mask))
LIMPID_IN_PLACE(clamp_min, (const Scalar& min), (Clamp{min, {}}, self))
LIMPID_IN_PLACE(clamp_max, (const Scalar& max), (Clamp{{}, max}, self))
LIMPID_IN_PLACE(masked_fill, (const Tensor& mask, const Scalar& value), (MaskedFill{value}, self, mask))
LIMPID_OUT(maximum, (const Tensor& other), (Maximum{}, self, other))
LIMPID_OUT(minimum, (const Tensor& other), (Minimum{}, self, other))

LIMPID_ARITHMETIC(+, +=, add)
LIMPID_ARITHMETIC(-, -=, sub)
LIMPID_ARITHMETIC(*, *=, mul)
LIMPID_ARITHMETIC(/, /=, div)
LIMPID_INFIX(%, remainder)

LIMPID_COMPARISON(==, eq, Eq, eq)
LIMPID_COMPARISON(!=, ne, Ne, ne)
LIMPID_COMPARISON(<, lt, Lt, gt)
LIMPID_COMPARISON(<=, le, Le, ge)
LIMPID_COMPARISON(>, gt, Gt, lt)
LIMPID_COMPARISON(>=, ge, Ge, le)

Tensor where(const Tensor& condition, const Tensor& self, const Tensor& other) {
  return call(Where{}, condition, self, other);
}
// clang-format on

const Tensor& where_out(const Tensor& out, const Tensor& condition, const Tensor& self,
                        const Tensor& other) {
  return call_out(out, Where{}, condition, self, other);
}

Tensor where(const Tensor& condition, const Tensor& self, const Scalar& other) {
  return with_op_name("where", [&] { return where(condition, self, beside(self, other)); });
}

Tensor where(const Tensor& condition, const Scalar& self, const Tensor& other) {
  return with_op_name("where", [&] { return where(condition, beside(other, self), other); });
}

Tensor where(const Tensor& condition, const Scalar& self, const Scalar& other) {
  const DType dtype = promote_types(default_dtype(self), default_dtype(other));
  return with_op_name("where", [&] {
    const TensorOptions options = condition.options().dtype(dtype);
    const Tensor first = scalar_tensor(self, options);
    return where(condition, first, scalar_tensor(other, options));
  });
}

Tensor Tensor::div(const Scalar& other, std::optional<std::string_view> rounding_mode) const {
  return with_op_name("div", [&] { return div(beside(*this, other), rounding_mode); });
}

Tensor rsub(const Tensor& self, const Scalar& other, const Scalar& alpha) {
  return with_op_name("rsub", [&] { return sub(beside(self, other), self, alpha); });
}

Tensor pow(const Scalar& self, const Tensor& exponent) {
  return with_op_name("pow", [&] { return pow(beside(exponent, self), exponent); });
}

Tensor isinf(const Tensor& self) {
  return with_op_name("isinf", [&] {
    return self.is_floating_point() ? self.abs() == HUGE_VAL : zeros_like(self, kBool);
  });
}

Tensor isfinite(const Tensor& self) {
  return with_op_name("isfinite", [&] {
    return self.is_floating_point() ? self.abs() < HUGE_VAL : ones_like(self, kBool);
  });
}

Tensor Tensor::isinf() const { return limpid::isinf(*this); }
Tensor Tensor::isfinite() const { return limpid::isfinite(*this); }

Tensor operator-(const Tensor& self) { return neg(self); }
Tensor operator+(const Scalar& a, const Tensor& b) { return add(b, a); }
Tensor operator-(const Scalar& a, const Tensor& b) {
  // libtorch cuts `a` to an integer here, and Python does not.
  if (a.is_floating() && b.defined() && is_integer(b.dtype())) {
    throw Error("operator-", text("expected an integer to subtract a tensor of {} from, got {}; "
                                  "use rsub, or convert the tensor with to()",
                                  b.dtype(), a));
  }
  return rsub(b, a);
}
Tensor operator*(const Scalar& a, const Tensor& b) { return mul(b, a); }
Tensor operator/(const Scalar& a, const Tensor& b) {
  return with_op_name("div", [&] { return div(beside(b, a.to<double>()), b); });
}

void declare_pointwise_composites() {
  using namespace signature;
  declare_composite("square(Tensor self) -> Tensor | inplace", square);
  declare_composite("isinf(Tensor self) -> Tensor", isinf);
  declare_composite("isfinite(Tensor self) -> Tensor", isfinite);
  declare_composite<Tensor, In, Number>("clamp_min(Tensor self, Scalar min) -> Tensor | inplace",
                                        clamp_min);
  declare_composite<Tensor, In, Number>("clamp_max(Tensor self, Scalar max) -> Tensor | inplace",
                                        clamp_max);
  declare_composite<Tensor, In, Number, Number>(
      "rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor", rsub);
}

}  // namespace limpid
