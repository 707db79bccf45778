// Mathematical functions of each element, beyond those of pointwise.h.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// Rounds towards zero.
Tensor trunc(const Tensor& self);
/// What `trunc` cuts off.
Tensor frac(const Tensor& self);
/// Rounds to so many digits after the point, or before it if `decimals` is negative.
Tensor round(const Tensor& self, int64_t decimals);
/// The same as `sign`.
Tensor sgn(const Tensor& self);
/// Converts angles.
Tensor deg2rad(const Tensor& self);
Tensor rad2deg(const Tensor& self);
/// `sin(pi x) / (pi x)`, and 1 at 0.
Tensor sinc(const Tensor& self);
/// The inverse of `sigmoid`. With `eps`, elements are first brought within `[eps, 1 - eps]`.
Tensor logit(const Tensor& self, std::optional<double> eps = {});
/// Replaces NaN and the infinities, by default with 0 and the dtype's extremes.
Tensor nan_to_num(const Tensor& self, std::optional<double> nan = {},
                  std::optional<double> posinf = {}, std::optional<double> neginf = {});
/// Whether each element is that infinity.
Tensor isposinf(const Tensor& self);
Tensor isneginf(const Tensor& self);
/// True everywhere, as no dtype is complex.
Tensor isreal(const Tensor& self);
/// Whether `|self - other| <= atol + rtol |other|`.
Tensor isclose(const Tensor& self, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);
/// Whether just one of the two is not zero.
Tensor logical_xor(const Tensor& self, const Tensor& other);
/// The remainder that has the sign of `self`, as in C.
Tensor fmod(const Tensor& self, const Tensor& other);
Tensor fmod(const Tensor& self, const Scalar& other);
/// `maximum` and `minimum` that prefer a number to NaN.
Tensor fmax(const Tensor& self, const Tensor& other);
Tensor fmin(const Tensor& self, const Tensor& other);
/// The magnitude of `self` with the sign of `other`.
Tensor copysign(const Tensor& self, const Tensor& other);
Tensor copysign(const Tensor& self, const Scalar& other);
/// 0 below zero, `values` at zero and 1 above it.
Tensor heaviside(const Tensor& self, const Tensor& values);
/// `self` times 2 to the power `other`.
Tensor ldexp(const Tensor& self, const Tensor& other);
/// `self * log(other)`, which is 0 where `self` is, unless `other` is NaN.
Tensor xlogy(const Tensor& self, const Tensor& other);
Tensor xlogy(const Tensor& self, const Scalar& other);
Tensor xlogy(const Scalar& self, const Tensor& other);
/// `log(exp(self) + exp(other))` without overflow, in base e or 2.
Tensor logaddexp(const Tensor& self, const Tensor& other);
Tensor logaddexp2(const Tensor& self, const Tensor& other);
/// `pow` in float64.
Tensor float_power(const Tensor& self, const Tensor& exponent);
Tensor float_power(const Tensor& self, const Scalar& exponent);
Tensor float_power(const Scalar& self, const Tensor& exponent);
/// Divides and rounds down.
Tensor floor_divide(const Tensor& self, const Tensor& other);
Tensor floor_divide(const Tensor& self, const Scalar& other);
/// The same as `div`.
Tensor true_divide(const Tensor& self, const Tensor& other);
Tensor true_divide(const Tensor& self, const Scalar& other);
/// `other - alpha * self`.
Tensor rsub(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
/// The remainder that has the sign of `other`.
Tensor remainder(const Scalar& self, const Tensor& other);
/// `self + weight * (end - self)`.
Tensor lerp(const Tensor& self, const Tensor& end, const Tensor& weight);
/// Brings each element within bounds of its own.
Tensor clamp(const Tensor& self, const Tensor& min, const Tensor& max = {});
Tensor clamp_min(const Tensor& self, const Tensor& min);
Tensor clamp_max(const Tensor& self, const Tensor& max);
/// The same as `clamp`.
Tensor clip(const Tensor& self, const std::optional<Scalar>& min,
            const std::optional<Scalar>& max = {});
/// The tangent, and the inverses of `sin`, `cos` and `tan`.
Tensor tan(const Tensor& self);
const Tensor& tan_out(const Tensor& out, const Tensor& self);
Tensor asin(const Tensor& self);
const Tensor& asin_out(const Tensor& out, const Tensor& self);
Tensor acos(const Tensor& self);
const Tensor& acos_out(const Tensor& out, const Tensor& self);
Tensor atan(const Tensor& self);
const Tensor& atan_out(const Tensor& out, const Tensor& self);
/// The hyperbolic functions and their inverses.
Tensor sinh(const Tensor& self);
const Tensor& sinh_out(const Tensor& out, const Tensor& self);
Tensor cosh(const Tensor& self);
const Tensor& cosh_out(const Tensor& out, const Tensor& self);
Tensor asinh(const Tensor& self);
const Tensor& asinh_out(const Tensor& out, const Tensor& self);
Tensor acosh(const Tensor& self);
const Tensor& acosh_out(const Tensor& out, const Tensor& self);
Tensor atanh(const Tensor& self);
const Tensor& atanh_out(const Tensor& out, const Tensor& self);
/// Powers of 2, and logarithms in base 2 and 10.
Tensor exp2(const Tensor& self);
const Tensor& exp2_out(const Tensor& out, const Tensor& self);
Tensor log2(const Tensor& self);
const Tensor& log2_out(const Tensor& out, const Tensor& self);
Tensor log10(const Tensor& self);
const Tensor& log10_out(const Tensor& out, const Tensor& self);
/// `1 - erf(self)`, accurate in the tail.
Tensor erfc(const Tensor& self);
const Tensor& erfc_out(const Tensor& out, const Tensor& self);
/// The angle of the point `(other, self)`, from -pi to pi.
Tensor atan2(const Tensor& self, const Tensor& other);
const Tensor& atan2_out(const Tensor& out, const Tensor& self, const Tensor& other);
/// `sqrt(self^2 + other^2)` without overflow.
Tensor hypot(const Tensor& self, const Tensor& other);
const Tensor& hypot_out(const Tensor& out, const Tensor& self, const Tensor& other);
/// Whether each element's sign bit is set, as that of -0.0 is.
Tensor signbit(const Tensor& self);
/// The logarithm of the gamma function's size, and its derivative.
Tensor lgamma(const Tensor& self);
Tensor digamma(const Tensor& self);
/// The `n`th derivative of `digamma`.
Tensor polygamma(int64_t n, const Tensor& self);
/// The logarithm of the gamma function of `p` dimensions.
Tensor mvlgamma(const Tensor& self, int64_t p);
/// The inverse of `erf`.
Tensor erfinv(const Tensor& self);
/// The standard normal distribution function, its logarithm and its inverse.
Tensor special_ndtr(const Tensor& self);
Tensor special_log_ndtr(const Tensor& self);
Tensor special_ndtri(const Tensor& self);
/// `-self * log(self)`, which is 0 at 0 and minus infinity below it.
Tensor special_entr(const Tensor& self);
/// `xlogy` with `log1p` for the logarithm.
Tensor special_xlog1py(const Tensor& self, const Tensor& other);

}  // namespace limpid
