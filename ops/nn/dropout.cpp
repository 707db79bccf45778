// The kin of dropout. Each draws its mask by dropping from a tensor of ones.
#include <limpid/ops/functions.h>
#include "ops/composite.h"
#include "ops/precision.h"

#include <cmath>

namespace limpid {

using namespace ops;

namespace {

enum class Unit : std::uint8_t { Element, Channel };

// 1 / (1 - p) for each unit that is kept, and 0 for the others.
Tensor factors(const Tensor& input, double p, Unit unit) {
  Dims sizes = input.sizes();
  if (unit == Unit::Channel) {
    require(input.dim() >= 2, "expected sizes [batch, channels, ...], got {}", sizes);
    std::fill(sizes.begin() + 2, sizes.end(), 1);
  }
  return dropout(input.new_ones(sizes), p, true);
}

// What is dropped becomes selu's lower limit, and a straight line then restores the moments.
Tensor saturated(const Tensor& input, double p, Unit unit) {
  constexpr double kLimit = -1.7580993408473766;
  const double slope = p < 1 ? 1 / std::sqrt((1 - p) * (1 + p * kLimit * kLimit)) : 0;
  return (input.masked_fill(factors(input, p, unit) == 0, kLimit) - p * kLimit) * slope;
}

Tensor zeroed(const Tensor& input, double p, Unit unit) { return input * factors(input, p, unit); }

struct Dropout {
  const char* name;
  Tensor (*drop)(const Tensor& input, double p, Unit unit);
  Unit unit;

  Tensor operator()(const Tensor& input, double p, bool train) const {
    return with_op_name(name, [&] {
      if (!train || p == 0) return dropout(input, p, false);
      return drop(precise_floats(input), p, unit).to(input.dtype());
    });
  }

  // What is saved for backward is the mask alone, so the write spoils nothing.
  const Tensor& in_place(const Tensor& self, double p, bool train) const {
    return with_op_name(std::string(name) + "_", [&]() -> const Tensor& {
      const Tensor result = (*this)(self, p, train);
      return result.is_same(self) ? self : self.copy_(result);
    });
  }
};

constexpr Dropout kPlain{"dropout", zeroed, Unit::Element};
constexpr Dropout kFeature{"feature_dropout", zeroed, Unit::Channel};
constexpr Dropout kAlpha{"alpha_dropout", saturated, Unit::Element};
constexpr Dropout kFeatureAlpha{"feature_alpha_dropout", saturated, Unit::Channel};

}  // namespace

const Tensor& dropout_(const Tensor& self, double p, bool train) {
  return kPlain.in_place(self, p, train);
}
Tensor feature_dropout(const Tensor& input, double p, bool train) {
  return kFeature(input, p, train);
}
const Tensor& feature_dropout_(const Tensor& self, double p, bool train) {
  return kFeature.in_place(self, p, train);
}
Tensor alpha_dropout(const Tensor& input, double p, bool train) { return kAlpha(input, p, train); }
const Tensor& alpha_dropout_(const Tensor& self, double p, bool train) {
  return kAlpha.in_place(self, p, train);
}
Tensor feature_alpha_dropout(const Tensor& input, double p, bool train) {
  return kFeatureAlpha(input, p, train);
}
const Tensor& feature_alpha_dropout_(const Tensor& self, double p, bool train) {
  return kFeatureAlpha.in_place(self, p, train);
}

std::tuple<Tensor, Tensor> native_dropout(const Tensor& input, double p,
                                          std::optional<bool> train) {
  return with_op_name("native_dropout", [&] {
    if (!train.value_or(true)) return std::tuple(input.clone(), ones_like(input, kBool));
    const Tensor x = precise_floats(input), kept = factors(x, p, Unit::Element);
    return std::tuple((x * kept).to(input.dtype()), kept != 0);
  });
}

void declare_dropout() {
  const std::string fresh = "(Tensor input, float p, bool train) -> Tensor";
  const std::string in_place = "_(Tensor! self, float p, bool train) -> Tensor";
  declare_composite("dropout" + in_place, dropout_);
  declare_composite("feature_dropout" + fresh, feature_dropout);
  declare_composite("feature_dropout" + in_place, feature_dropout_);
  declare_composite("alpha_dropout" + fresh, alpha_dropout);
  declare_composite("alpha_dropout" + in_place, alpha_dropout_);
  declare_composite("feature_alpha_dropout" + fresh, feature_alpha_dropout);
  declare_composite("feature_alpha_dropout" + in_place, feature_alpha_dropout_);
  declare_composite("native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)",
                    native_dropout);
}

}  // namespace limpid
