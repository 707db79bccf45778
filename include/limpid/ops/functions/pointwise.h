// Functions and C++ operators that work element by element, on operands that broadcast.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// The negative, the magnitude, and the sign as -1, 0 or 1.
Tensor neg(const Tensor& self);
const Tensor& neg_out(const Tensor& out, const Tensor& self);
Tensor abs(const Tensor& self);
const Tensor& abs_out(const Tensor& out, const Tensor& self);
Tensor sign(const Tensor& self);
const Tensor& sign_out(const Tensor& out, const Tensor& self);
/// Rounds down, up, or to the nearest with ties to even.
Tensor floor(const Tensor& self);
const Tensor& floor_out(const Tensor& out, const Tensor& self);
Tensor ceil(const Tensor& self);
const Tensor& ceil_out(const Tensor& out, const Tensor& self);
Tensor round(const Tensor& self);
const Tensor& round_out(const Tensor& out, const Tensor& self);
/// `1 / x`, the square root, and 1 over that.
Tensor reciprocal(const Tensor& self);
const Tensor& reciprocal_out(const Tensor& out, const Tensor& self);
Tensor sqrt(const Tensor& self);
const Tensor& sqrt_out(const Tensor& out, const Tensor& self);
Tensor rsqrt(const Tensor& self);
const Tensor& rsqrt_out(const Tensor& out, const Tensor& self);
/// The exponential, and that less 1.
Tensor exp(const Tensor& self);
const Tensor& exp_out(const Tensor& out, const Tensor& self);
Tensor expm1(const Tensor& self);
const Tensor& expm1_out(const Tensor& out, const Tensor& self);
/// The natural logarithm of `x`, and of `1 + x`.
Tensor log(const Tensor& self);
const Tensor& log_out(const Tensor& out, const Tensor& self);
Tensor log1p(const Tensor& self);
const Tensor& log1p_out(const Tensor& out, const Tensor& self);
/// The sine, the cosine and the hyperbolic tangent.
Tensor sin(const Tensor& self);
const Tensor& sin_out(const Tensor& out, const Tensor& self);
Tensor cos(const Tensor& self);
const Tensor& cos_out(const Tensor& out, const Tensor& self);
Tensor tanh(const Tensor& self);
const Tensor& tanh_out(const Tensor& out, const Tensor& self);
/// `1 / (1 + exp(-x))`.
Tensor sigmoid(const Tensor& self);
const Tensor& sigmoid_out(const Tensor& out, const Tensor& self);
/// The error function.
Tensor erf(const Tensor& self);
const Tensor& erf_out(const Tensor& out, const Tensor& self);
/// `max(x, 0)`.
Tensor relu(const Tensor& self);
const Tensor& relu_out(const Tensor& out, const Tensor& self);
/// `x * sigmoid(x)`.
Tensor silu(const Tensor& self);
const Tensor& silu_out(const Tensor& out, const Tensor& self);
/// Whether each element is zero.
Tensor logical_not(const Tensor& self);
const Tensor& logical_not_out(const Tensor& out, const Tensor& self);
/// `x * x`.
Tensor square(const Tensor& self);
/// Whether each element is NaN, infinite, or neither.
Tensor isnan(const Tensor& self);
Tensor isinf(const Tensor& self);
Tensor isfinite(const Tensor& self);
/// `x` above 0, else `x * negative_slope`.
Tensor leaky_relu(const Tensor& self, const Scalar& negative_slope = 0.01);
const Tensor& leaky_relu_out(const Tensor& out, const Tensor& self,
                             const Scalar& negative_slope = 0.01);
/// `x` times the normal distribution function, or an approximation of that with "tanh".
Tensor gelu(const Tensor& self, std::string_view approximate = "none");
const Tensor& gelu_out(const Tensor& out, const Tensor& self,
                       std::string_view approximate = "none");
/// `self + alpha * other`.
Tensor add(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
const Tensor& add_out(const Tensor& out, const Tensor& self, const Tensor& other,
                      const Scalar& alpha = 1);
Tensor add(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
const Tensor& add_out(const Tensor& out, const Tensor& self, const Scalar& other,
                      const Scalar& alpha = 1);
/// `self - alpha * other`.
Tensor sub(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
const Tensor& sub_out(const Tensor& out, const Tensor& self, const Tensor& other,
                      const Scalar& alpha = 1);
Tensor sub(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
const Tensor& sub_out(const Tensor& out, const Tensor& self, const Scalar& other,
                      const Scalar& alpha = 1);
/// The product.
Tensor mul(const Tensor& self, const Tensor& other);
const Tensor& mul_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor mul(const Tensor& self, const Scalar& other);
const Tensor& mul_out(const Tensor& out, const Tensor& self, const Scalar& other);
/// The quotient, in floating point.
Tensor div(const Tensor& self, const Tensor& other);
const Tensor& div_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor div(const Tensor& self, const Scalar& other);
const Tensor& div_out(const Tensor& out, const Tensor& self, const Scalar& other);
/// The remainder that has the sign of `other`.
Tensor remainder(const Tensor& self, const Tensor& other);
const Tensor& remainder_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor remainder(const Tensor& self, const Scalar& other);
const Tensor& remainder_out(const Tensor& out, const Tensor& self, const Scalar& other);
/// Compares: `==`, `!=`, `<`, `<=`, `>` and `>=`.
Tensor eq(const Tensor& self, const Tensor& other);
const Tensor& eq_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor eq(const Tensor& self, const Scalar& other);
const Tensor& eq_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor ne(const Tensor& self, const Tensor& other);
const Tensor& ne_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor ne(const Tensor& self, const Scalar& other);
const Tensor& ne_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor lt(const Tensor& self, const Tensor& other);
const Tensor& lt_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor lt(const Tensor& self, const Scalar& other);
const Tensor& lt_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor le(const Tensor& self, const Tensor& other);
const Tensor& le_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor le(const Tensor& self, const Scalar& other);
const Tensor& le_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor gt(const Tensor& self, const Tensor& other);
const Tensor& gt_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor gt(const Tensor& self, const Scalar& other);
const Tensor& gt_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor ge(const Tensor& self, const Tensor& other);
const Tensor& ge_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor ge(const Tensor& self, const Scalar& other);
const Tensor& ge_out(const Tensor& out, const Tensor& self, const Scalar& other);
/// The quotient, rounded by "trunc" or "floor".
Tensor div(const Tensor& self, const Tensor& other, std::optional<std::string_view> rounding_mode);
const Tensor& div_out(const Tensor& out, const Tensor& self, const Tensor& other,
                      std::optional<std::string_view> rounding_mode);
/// Raises to a power.
Tensor pow(const Tensor& self, const Tensor& exponent);
const Tensor& pow_out(const Tensor& out, const Tensor& self, const Tensor& exponent);
Tensor pow(const Tensor& self, const Scalar& exponent);
const Tensor& pow_out(const Tensor& out, const Tensor& self, const Scalar& exponent);
/// The larger, or smaller, of each pair. NaN wins.
Tensor maximum(const Tensor& self, const Tensor& other);
const Tensor& maximum_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor minimum(const Tensor& self, const Tensor& other);
const Tensor& minimum_out(const Tensor& out, const Tensor& self, const Tensor& other);
/// Brings each element within the bounds.
Tensor clamp(const Tensor& self, const std::optional<Scalar>& min,
             const std::optional<Scalar>& max = {});
const Tensor& clamp_out(const Tensor& out, const Tensor& self, const std::optional<Scalar>& min,
                        const std::optional<Scalar>& max = {});
Tensor clamp_min(const Tensor& self, const Scalar& min);
Tensor clamp_max(const Tensor& self, const Scalar& max);
/// `self + value * tensor1 * tensor2`, or with `/` for the second `*`.
Tensor addcmul(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value = 1);
const Tensor& addcmul_out(const Tensor& out, const Tensor& self, const Tensor& tensor1,
                          const Tensor& tensor2, const Scalar& value = 1);
Tensor addcdiv(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value = 1);
const Tensor& addcdiv_out(const Tensor& out, const Tensor& self, const Tensor& tensor1,
                          const Tensor& tensor2, const Scalar& value = 1);
/// `self + weight * (end - self)`.
Tensor lerp(const Tensor& self, const Tensor& end, const Scalar& weight);
const Tensor& lerp_out(const Tensor& out, const Tensor& self, const Tensor& end,
                       const Scalar& weight);
/// `value` where the mask is true.
Tensor masked_fill(const Tensor& self, const Tensor& mask, const Scalar& value);
/// Whether both, or either, is not zero.
Tensor logical_and(const Tensor& self, const Tensor& other);
const Tensor& logical_and_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor logical_or(const Tensor& self, const Tensor& other);
const Tensor& logical_or_out(const Tensor& out, const Tensor& self, const Tensor& other);
/// `other - alpha * self`.
Tensor rsub(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
/// `self` where the condition holds, else `other`.
Tensor where(const Tensor& condition, const Tensor& self, const Tensor& other);
Tensor where(const Tensor& condition, const Tensor& self, const Scalar& other);
Tensor where(const Tensor& condition, const Scalar& self, const Tensor& other);
Tensor where(const Tensor& condition, const Scalar& self, const Scalar& other);
const Tensor& where_out(const Tensor& out, const Tensor& condition, const Tensor& self,
                        const Tensor& other);
/// Raises a number to each power.
Tensor pow(const Scalar& self, const Tensor& exponent);
/// The same as the methods `relu_`, `maximum`, `minimum` and `div`.
const Tensor& relu_(const Tensor& self);
Tensor max(const Tensor& self, const Tensor& other);
Tensor min(const Tensor& self, const Tensor& other);
Tensor div(const Tensor& self, const Scalar& other, std::optional<std::string_view> rounding_mode);

/// Arithmetic and comparisons, by the functions above.
Tensor operator-(const Tensor& self);
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, const Scalar& b);
Tensor operator+(const Scalar& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Scalar& b);
Tensor operator-(const Scalar& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Scalar& b);
Tensor operator*(const Scalar& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Scalar& b);
Tensor operator/(const Scalar& a, const Tensor& b);
Tensor operator%(const Tensor& a, const Tensor& b);
Tensor operator%(const Tensor& a, const Scalar& b);
Tensor operator==(const Tensor& a, const Tensor& b);
Tensor operator==(const Tensor& a, const Scalar& b);
Tensor operator==(const Scalar& a, const Tensor& b);
Tensor operator!=(const Tensor& a, const Tensor& b);
Tensor operator!=(const Tensor& a, const Scalar& b);
Tensor operator!=(const Scalar& a, const Tensor& b);
Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<(const Tensor& a, const Scalar& b);
Tensor operator<(const Scalar& a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Scalar& b);
Tensor operator<=(const Scalar& a, const Tensor& b);
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, const Scalar& b);
Tensor operator>(const Scalar& a, const Tensor& b);
Tensor operator>=(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, const Scalar& b);
Tensor operator>=(const Scalar& a, const Tensor& b);

}  // namespace limpid
