// The derivatives of every row of the table, against finite differences and against each other.
#include <cmath>

#include "check/table/sample.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

using Function = std::function<Tensors(const Tensors&)>;

/// Weights with no pattern that a wrong derivative could hide in.
Tensor weights_like(const Tensor& tensor, std::size_t seed) {
  return (arange(tensor.numel(), kFloat64) * 2.39 + seed + 0.5).sin().view(tensor.sizes());
}

Tensors as_leaves(Tensors tensors) {
  for (Tensor& tensor : tensors) {
    tensor = tensor.detach().clone().requires_grad_(tensor.dtype() == kFloat64);
  }
  return tensors;
}

/// The sample as a pure function, which gives the float64 results.
Function function_of(const Sample& sample) {
  return [sample](Tensors operands) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      operands[i] = (sample.is_constant(i) ? operands[i].detach() : operands[i]).clone();
    }
    manual_seed(1);
    Tensors results = sample(operands);
    std::erase_if(results, [](const Tensor& result) { return result.dtype() != kFloat64; });
    return results;
  };
}

/// A number that depends on every element of the results, and not linearly: so the gradients that
/// reach an operator have a history of their own, and each rule is differentiated by those too.
Tensor loss_of(const Tensors& results) {
  Tensor loss = zeros({}, kFloat64);
  for (std::size_t i = 0; i < results.size(); ++i) {
    loss = loss + (results[i] * weights_like(results[i], i) + results[i].square() / 8).sum();
  }
  return loss;
}

/// The function that gives the loss's gradient for each operand.
Function gradient_of(const Function& function) {
  return [function](const Tensors& operands) {
    const Tensor loss = loss_of(function(operands));
    Tensors gradients;
    for (const Tensor& operand : operands) {
      const Tensor gradient =
          loss.requires_grad() && operand.requires_grad()
              ? autograd::grad({loss}, {operand}, {}, true, true, /*allow_unused=*/true)[0]
              : Tensor();
      gradients.push_back(gradient.defined() ? gradient : zeros(operand.sizes(), kFloat64));
    }
    return gradients;
  };
}

/// Moves each operand in turn along a direction, and holds the loss's slope against its gradient.
void expect_slopes_match(const Sample& sample, const Function& function) {
  constexpr double kStep = 1e-6;
  const Tensors operands = sample.operands(kFloat64);
  const Tensors gradients = gradient_of(function)(as_leaves(operands));
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].dtype() != kFloat64 || sample.is_constant(i)) continue;
    const Tensor direction = weights_like(operands[i], 7 + i).cos() - 0.75;
    const auto loss_at = [&](double step) {
      Tensors moved = operands;
      moved[i] = moved[i] + direction * step;
      return loss_of(function(as_leaves(moved))).item<double>();
    };
    const double ahead = loss_at(kStep), slope = (ahead - loss_at(-kStep)) / (2 * kStep);
    EXPECT_NEAR((gradients[i] * direction).sum().item<double>(), slope,
                1e-7 * (1 + std::abs(slope) + std::abs(ahead)))
        << sample << ", operand " << i;
  }
}

std::vector<Sample> differentiable_samples() {
  std::vector<Sample> kept = samples();
  std::erase_if(kept,
                [](const Sample& sample) { return sample.has(kNoGradient | kUninitialised); });
  return kept;
}

TEST(Derivatives, ExistWhereverFloatsGiveFloats) {
  for (const Sample& sample : differentiable_samples()) {
    const Operator& op = sample.op();
    const Tensors operands = sample.operands(kFloat64);
    if (op.composite || op.has(kView) ||
        std::ranges::none_of(operands, &Tensor::is_floating_point) ||
        function_of(sample)(operands).empty()) {
      continue;
    }
    EXPECT_NE(op.entry<autograd::Derivative>(), nullptr) << sample;
  }
}

TEST(Derivatives, MatchFiniteDifferences) {
  for (const Sample& sample : differentiable_samples()) {
    EXPECT_EQ(refusal([&] { expect_slopes_match(sample, function_of(sample)); }), "no refusal")
        << sample;
  }
}

TEST(Derivatives, OfTheSecondOrderMatchFiniteDifferences) {
  for (const Sample& sample : differentiable_samples()) {
    const Function gradient = gradient_of(function_of(sample));
    EXPECT_EQ(refusal([&] { expect_slopes_match(sample, gradient); }), "no refusal") << sample;
  }
}

TEST(Derivatives, OfTheInPlaceAndCopyFormsAreThoseOfThePlainForm) {
  for (const Sample& sample : differentiable_samples()) {
    const Tensors operands = as_leaves(sample.operands(kFloat64));
    const Function plain = function_of(sample);
    const Tensors results = plain(operands);
    if (results.empty()) continue;
    const auto expect_same = [&](Form form) {
      EXPECT_EQ(difference(gradient_of(function_of(sample.in_form(form)))(operands),
                           gradient_of(plain)(operands), rounding_of(kFloat64)),
                "")
          << sample.in_form(form);
    };
    const Operator& op = sample.op();
    if (op.schema.has_copy) expect_same(Form::Fresh);
    if (op.schema.has_in_place && (op.has(kView) || results[0].sizes() == operands[0].sizes())) {
      expect_same(Form::InPlace);
    }
  }
}

TEST(Derivatives, NeedOnlyWhatTheySaveForEachOperandAlone) {
  for (const Sample& sample : differentiable_samples()) {
    const Function gradient = gradient_of(function_of(sample));
    const Tensors operands = sample.operands(kFloat64), together = gradient(as_leaves(operands));
    for (std::size_t i = 0; i < operands.size(); ++i) {
      Tensors one = operands;
      one[i] = as_leaves({one[i]})[0];
      EXPECT_EQ(difference({gradient(one)[i]}, {together[i]}, rounding_of(kFloat64)), "")
          << sample << ", operand " << i;
    }
  }
}

TEST(Derivatives, AreTheSameUnderAGuard) {
  for (const Sample& sample : differentiable_samples()) {
    const Function gradient = gradient_of(function_of(sample));
    const Tensors operands = as_leaves(sample.operands(kFloat64));
    for (const Remove remove : {Remove::Mutations, Remove::MutationsAndViews}) {
      EXPECT_EQ(difference(functionalize(gradient, remove)(operands), gradient(operands),
                           rounding_of(kFloat64)),
                "")
          << sample;
    }
  }
}

}  // namespace
}  // namespace limpid::test
