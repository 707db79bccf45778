// The pointwise functions that are written in terms of others.
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/pointwise.h>
#include "core/check.h"
#include "ops/composite.h"
#include "ops/pointwise/promotion.h"

#include <cmath>
#include <numbers>

namespace limpid {

using namespace ops;
using std::numbers::ln2, std::numbers::pi;

namespace {

using X = const Tensor&;

// The gap between two equal infinities counts as 0.
Tensor log_of_sum(X x, X y) {
  const Tensor first = x >= y, high = where(first, x, y), low = where(first, y, x);
  return high + where((x == y) & x.isinf(), 0, low - high).exp().log1p();
}

// The sign is a factor, since `abs` would give no gradient at 0.
Tensor float_fmod(X x, X y) {
  const Tensor sign = where(x.signbit(), -1, 1).to(x.dtype());
  return (x * sign).remainder(y.abs()) * sign;
}

}  // namespace

Tensor trunc(const Tensor& self) {
  return with_op_name("trunc", [&] {
    return self.is_floating_point() ? where(self < 0, self.ceil(), self.floor()) : self.floor();
  });
}

Tensor frac(const Tensor& self) {
  return with_op_name("frac", [&] { return floats_only([](X x) { return x - x.trunc(); }, self); });
}

Tensor round(const Tensor& self, int64_t decimals) {
  return with_op_name("round", [&] {
    const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
    const auto rounded = [&](X x) {
      return decimals < 0 ? (x / scale).round() * scale : (x * scale).round() / scale;
    };
    return floats_only(rounded, self);
  });
}

Tensor sgn(const Tensor& self) {
  return with_op_name("sgn", [&] { return self.sign(); });
}

Tensor deg2rad(const Tensor& self) {
  return with_op_name("deg2rad", [&] { return self * (pi / 180); });
}

Tensor rad2deg(const Tensor& self) {
  return with_op_name("rad2deg", [&] { return self * (180 / pi); });
}

Tensor sinc(const Tensor& self) {
  return with_op_name("sinc", [&] {
    const auto formula = [](X x) {
      const Tensor is_zero = x == 0, angle = where(is_zero, 1, x) * pi;
      return where(is_zero, 1, angle.sin() / angle);
    };
    return as_floats(formula, self);
  });
}

Tensor logit(const Tensor& self, std::optional<double> eps) {
  return with_op_name("logit", [&] {
    const auto formula = [&](X x) {
      const Tensor p =
          eps && *eps >= 0 ? where(x < *eps, *eps, where(x > 1 - *eps, 1 - *eps, x)) : x;
      return (p / (1 - p)).log();
    };
    return as_floats(formula, self);
  });
}

Tensor nan_to_num(const Tensor& self, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  return with_op_name("nan_to_num", [&] {
    if (!self.is_floating_point()) return self.clone();
    const double largest = detail::info(self.dtype()).largest;
    // A number beyond the dtype's range is not refused, but becomes an infinity.
    const auto rounded = [&](double number) {
      return visit_dtype(self.dtype(),
                         [&]<class T>(T) { return Scalar(Scalar(number).to<T>()).toDouble(); });
    };
    Tensor result = call(NanToNum{rounded(nan.value_or(0)), largest}, self);
    if (posinf) result = where(self.isposinf(), rounded(*posinf), result);
    return neginf ? where(self.isneginf(), rounded(*neginf), result) : result;
  });
}

Tensor isposinf(const Tensor& self) {
  return with_op_name("isposinf", [&] { return self == HUGE_VAL; });
}

Tensor isneginf(const Tensor& self) {
  return with_op_name("isneginf", [&] { return self == -HUGE_VAL; });
}

Tensor isreal(const Tensor& self) {
  return with_op_name("isreal", [&] { return ones_like(self, kBool); });
}

Tensor isclose(const Tensor& self, const Tensor& other, double rtol, double atol, bool equal_nan) {
  return with_op_name("isclose", [&] {
    require(self.dtype() == other.dtype(), "expected tensors of one dtype, got {} and {}",
            self.dtype(), other.dtype());
    require(rtol >= 0 && atol >= 0, "expected tolerances of at least 0, got rtol {} and atol {}",
            rtol, atol);
    const NoGradGuard no_grad;
    const DType dtype = self.is_floating_point() ? promote_types(self.dtype(), kFloat32) : kFloat64;
    const Tensor a = self.to(dtype), b = other.to(dtype), error = (a - b).abs();
    const Tensor close = (error.isfinite() & (error <= b.abs() * rtol + atol)) | (self == other);
    return equal_nan ? close | (a.isnan() & b.isnan()) : close;
  });
}

Tensor logical_xor(const Tensor& self, const Tensor& other) {
  return with_op_name("logical_xor", [&] { return self.to(kBool) != other.to(kBool); });
}

Tensor fmod(const Tensor& self, const Tensor& other) {
  return with_op_name("fmod", [&] {
    const DType dtype = common_type(self, other);
    const Tensor x = self.to(dtype), y = other.to(dtype);
    return is_floating(dtype) ? float_fmod(x, y) : x - x.div(y, "trunc") * y;
  });
}

Tensor fmod(const Tensor& self, const Scalar& other) {
  return with_op_name("fmod", [&] { return fmod(self, beside(self, other)); });
}

Tensor fmax(const Tensor& self, const Tensor& other) {
  return with_op_name("fmax", [&] { return where((self >= other) | other.isnan(), self, other); });
}

Tensor fmin(const Tensor& self, const Tensor& other) {
  return with_op_name("fmin", [&] { return where((self <= other) | other.isnan(), self, other); });
}

Tensor copysign(const Tensor& self, const Tensor& other) {
  return with_op_name("copysign", [&] {
    return as_floats([](X x, X y) { return where(x.signbit() == y.signbit(), x, -x); }, self,
                     other);
  });
}

Tensor copysign(const Tensor& self, const Scalar& other) {
  return with_op_name("copysign", [&] {
    return copysign(self, beside(self, std::copysign(1.0, other.toDouble())));
  });
}

Tensor heaviside(const Tensor& self, const Tensor& values) {
  return with_op_name("heaviside", [&] {
    require(self.dtype() == values.dtype(), "expected values of {}, got {}", self.dtype(),
            values.dtype());
    return where(self == 0, values, (self > 0).to(self.dtype()));
  });
}

Tensor ldexp(const Tensor& self, const Tensor& other) {
  return with_op_name("ldexp", [&] {
    return as_floats([](X x, X y) { return x.to(kFloat64) * y.to(kFloat64).exp2(); }, self, other);
  });
}

Tensor xlogy(const Tensor& self, const Tensor& other) {
  return with_op_name("xlogy", [&] {
    const auto formula = [](X x, X y) {
      return x * where((x == 0) & ((y <= 0) | y.isinf()), 1, y).log();
    };
    return as_floats(formula, self, other);
  });
}

Tensor xlogy(const Tensor& self, const Scalar& other) {
  return with_op_name("xlogy", [&] { return xlogy(self, beside(self, other)); });
}

Tensor xlogy(const Scalar& self, const Tensor& other) {
  return with_op_name("xlogy", [&] { return xlogy(beside(other, self), other); });
}

Tensor logaddexp(const Tensor& self, const Tensor& other) {
  return with_op_name("logaddexp", [&] { return floats_only(log_of_sum, self, other); });
}

Tensor logaddexp2(const Tensor& self, const Tensor& other) {
  return with_op_name("logaddexp2", [&] {
    const auto formula = [](X x, X y) {
      // Taken out first, since a large number would lose digits on the way to base e.
      const Tensor larger = x.detach().maximum(y.detach());
      const Tensor shift = where(larger.isfinite(), larger, 0), first = (x - shift) * ln2;
      return log_of_sum(first, (y - shift) * ln2) / ln2 + shift;
    };
    return floats_only(formula, self, other);
  });
}

Tensor float_power(const Tensor& self, const Tensor& exponent) {
  return with_op_name("float_power", [&] { return self.to(kFloat64).pow(exponent.to(kFloat64)); });
}

Tensor float_power(const Tensor& self, const Scalar& exponent) {
  return with_op_name("float_power", [&] { return self.to(kFloat64).pow(exponent); });
}

Tensor float_power(const Scalar& self, const Tensor& exponent) {
  return with_op_name("float_power", [&] { return pow(self, exponent.to(kFloat64)); });
}

Tensor floor_divide(const Tensor& self, const Tensor& other) {
  return with_op_name("floor_divide", [&] { return self.div(other, "floor"); });
}

Tensor floor_divide(const Tensor& self, const Scalar& other) {
  return with_op_name("floor_divide", [&] { return self.div(other, "floor"); });
}

Tensor true_divide(const Tensor& self, const Tensor& other) {
  return with_op_name("true_divide", [&] { return self / other; });
}

Tensor true_divide(const Tensor& self, const Scalar& other) {
  return with_op_name("true_divide", [&] { return self / other; });
}

Tensor rsub(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return with_op_name("rsub", [&] { return other.sub(self, alpha); });
}

Tensor remainder(const Scalar& self, const Tensor& other) {
  return with_op_name("remainder", [&] { return beside(other, self).remainder(other); });
}

Tensor lerp(const Tensor& self, const Tensor& end, const Tensor& weight) {
  return with_op_name("lerp", [&] {
    require(self.dtype() == end.dtype(), "expected an end of {}, got {}", self.dtype(),
            end.dtype());
    require(self.dtype() == weight.dtype() || weight.dim() == 0, "expected a weight of {}, got {}",
            self.dtype(), weight.dtype());
    const auto formula = [](X from, X to, X share) { return call(LerpEach{}, from, to, share); };
    return floats_only(formula, self, end, weight.to(self.dtype()));
  });
}

Tensor clamp(const Tensor& self, const Tensor& min, const Tensor& max) {
  return with_op_name("clamp", [&] {
    require(min.defined() || max.defined(),
            "expected a lower bound, an upper bound or both, got neither");
    const Tensor raised = min.defined() ? self.maximum(min) : self;
    return max.defined() ? raised.minimum(max) : raised;
  });
}

Tensor clamp_min(const Tensor& self, const Tensor& min) {
  return with_op_name("clamp_min", [&] { return self.maximum(min); });
}

Tensor clamp_max(const Tensor& self, const Tensor& max) {
  return with_op_name("clamp_max", [&] { return self.minimum(max); });
}

Tensor clip(const Tensor& self, const std::optional<Scalar>& min,
            const std::optional<Scalar>& max) {
  return with_op_name("clip", [&] { return self.clamp(min, max); });
}

void declare_pointwise_math() {
  using namespace signature;
  declare_composite("trunc(Tensor self) -> Tensor | inplace", trunc);
  declare_composite("frac(Tensor self) -> Tensor | inplace", frac);
  declare_composite<Tensor, In, int64_t>(
      "round.decimals(Tensor self, int decimals) -> Tensor | inplace", round);
  declare_composite("deg2rad(Tensor self) -> Tensor | inplace", deg2rad);
  declare_composite("rad2deg(Tensor self) -> Tensor | inplace", rad2deg);
  declare_composite("sinc(Tensor self) -> Tensor | inplace", sinc);
  declare_composite("logit(Tensor self, float? eps=None) -> Tensor | inplace", logit);
  declare_composite(
      "nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor "
      "| inplace",
      nan_to_num);
  declare_composite("isposinf(Tensor self) -> Tensor", isposinf);
  declare_composite("isneginf(Tensor self) -> Tensor", isneginf);
  declare_composite("isreal(Tensor self) -> Tensor", isreal);
  declare_composite(
      "isclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool "
      "equal_nan=False) -> Tensor",
      isclose);
  declare_composite("logical_xor(Tensor self, Tensor other) -> Tensor | inplace", logical_xor);
  declare_composite<Tensor, In, In>("fmod.Tensor(Tensor self, Tensor other) -> Tensor | inplace",
                                    fmod);
  declare_composite<Tensor, In, Number>(
      "fmod.Scalar(Tensor self, Scalar other) -> Tensor | inplace", fmod);
  declare_composite("fmax(Tensor self, Tensor other) -> Tensor", fmax);
  declare_composite("fmin(Tensor self, Tensor other) -> Tensor", fmin);
  declare_composite<Tensor, In, In>(
      "copysign.Tensor(Tensor self, Tensor other) -> Tensor | inplace", copysign);
  declare_composite<Tensor, In, Number>(
      "copysign.Scalar(Tensor self, Scalar other) -> Tensor | inplace", copysign);
  declare_composite("heaviside(Tensor self, Tensor values) -> Tensor | inplace", heaviside);
  declare_composite("ldexp.Tensor(Tensor self, Tensor other) -> Tensor | inplace", ldexp);
  declare_composite<Tensor, In, In>("xlogy.Tensor(Tensor self, Tensor other) -> Tensor | inplace",
                                    xlogy);
  declare_composite<Tensor, In, Number>(
      "xlogy.Scalar_Other(Tensor self, Scalar other) -> Tensor | inplace", xlogy);
  declare_composite<Tensor, Number, In>("xlogy.Scalar_Self(Scalar self, Tensor other) -> Tensor",
                                        xlogy);
  declare_composite("logaddexp(Tensor self, Tensor other) -> Tensor", logaddexp);
  declare_composite("logaddexp2(Tensor self, Tensor other) -> Tensor", logaddexp2);
  declare_composite<Tensor, In, In>(
      "float_power.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor", float_power);
  declare_composite<Tensor, In, Number>(
      "float_power.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor", float_power);
  declare_composite<Tensor, Number, In>(
      "float_power.Scalar(Scalar self, Tensor exponent) -> Tensor", float_power);
  declare_composite<Tensor, In, In>("floor_divide(Tensor self, Tensor other) -> Tensor | inplace",
                                    floor_divide);
  declare_composite<Tensor, In, Number>(
      "floor_divide.Scalar(Tensor self, Scalar other) -> Tensor | inplace", floor_divide);
  declare_composite<Tensor, In, In, Number>(
      "rsub.Tensor(Tensor self, Tensor other, Scalar alpha=1) -> Tensor", rsub);
  declare_composite<Tensor, Number, In>(
      "remainder.Scalar_Tensor(Scalar self, Tensor other) -> Tensor", remainder);
  declare_composite<Tensor, In, In, In>(
      "lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor | inplace", lerp);
  declare_composite<Tensor, In, In, In>(
      "clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor | inplace", clamp);
  declare_composite<Tensor, In, In>("clamp_min.Tensor(Tensor self, Tensor min) -> Tensor | inplace",
                                    clamp_min);
  declare_composite<Tensor, In, In>("clamp_max.Tensor(Tensor self, Tensor max) -> Tensor | inplace",
                                    clamp_max);
  declare_composite(
      "div.Scalar_mode(Tensor self, Scalar other, str? rounding_mode) -> Tensor | inplace",
      +[](In self, Number other, std::optional<std::string_view> rounding_mode) {
        return self.div(other, rounding_mode);
      });
  declare_composite(
      "masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor | inplace",
      +[](In self, In mask, In value) { return self.masked_fill(mask, value); });
  declare_composite<Tensor, Number, In>("pow.Scalar(Scalar self, Tensor exponent) -> Tensor", pow);
  declare_composite<Tensor, In, Number, In>(
      "where.ScalarSelf(Tensor condition, Scalar self, Tensor other) -> Tensor", where);
  declare_composite<Tensor, In, In, Number>(
      "where.ScalarOther(Tensor condition, Tensor self, Scalar other) -> Tensor", where);
  declare_composite<Tensor, In, Number, Number>(
      "where.Scalar(Tensor condition, Scalar self, Scalar other) -> Tensor", where);
}

}  // namespace limpid
