// What the pointwise, reduction and indexing composites give, above all at NaN, infinities and
// ties.
#include <cmath>

#include "check/table/sample.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

constexpr double kInf = HUGE_VAL, kNan = NAN;

Tensor reals(const std::vector<double>& numbers) { return tensor(numbers, kFloat64); }

Tensor gradient_of(const std::function<Tensor(const Tensor&)>& function, const Tensor& at) {
  const Tensor leaf = at.clone().requires_grad_();
  function(leaf).sum().backward();
  return leaf.grad();
}

// ---- Pointwise ---------------------------------------------------------------------------------

TEST(SpecialFunctions, DecomposeToWhatTheirKernelsGive) {
  const Tensor edges = reals(
      {-kInf, -1e200, -710, -1, -0.5, -0.0, 0, 1e-200, 0.3, 1, 1.5, 8, 710, 1e200, kInf, kNan});
  for (const std::string name : {"tan", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh",
                                 "exp2", "log2", "log10", "signbit", "atan2", "hypot"}) {
    const Operator& op = *find_operator(name)->op;
    Tensors operands{edges};
    if (op.schema.parameters.size() == 2) operands.push_back(edges.unsqueeze(1));
    const Tensor expected = call_by_name(name, Arguments(operands.begin(), operands.end()))[0];
    const Tensor got = op.decompose(op.decode({}).attributes(), operands)[0];
    EXPECT_TRUE(got.allclose(expected, 1e-14, 0, true)) << name << got << expected;
  }
}

TEST(Gamma, GivesKnownValuesAndPoles) {
  constexpr double kEuler = 0.5772156649015329, kPi = 3.141592653589793,
                   kZeta3 = 1.2020569031595942;
  EXPECT_THAT(reals({1, 5, -0.5, 0}).lgamma(),
              HasValues({0, std::log(24), std::log(4 * kPi) / 2, kInf}, 1e-14));
  EXPECT_THAT(reals({1, -0.5, 0, -1}).digamma(),
              HasValues({-kEuler, 2 - kEuler - std::log(4), -kInf, kNan}, 1e-14));
  EXPECT_THAT(reals({1, -0.5}).polygamma(1), HasValues({kPi * kPi / 6, kPi * kPi / 2 + 4}, 1e-13));
  EXPECT_THAT(reals({1}).polygamma(2), HasValues({-2 * kZeta3}, 1e-14));
}

TEST(ErrorFunctions, AreInvertedFarIntoTheTails) {
  const Tensor y = reals({-0.999999, -0.3, 1e-30, 0.7}), p = reals({1e-300, 1e-20, 0.2, 0.5, 0.99});
  EXPECT_TRUE(y.erfinv().erf().allclose(y, 1e-14, 0));
  EXPECT_TRUE(special_ndtr(special_ndtri(p)).allclose(p, 1e-11, 0));
  EXPECT_TRUE(special_log_ndtr(special_ndtri(p)).allclose(p.log(), 1e-12, 0));
  EXPECT_THAT(reals({-1, 0, 1, 2}).erfinv(), HasValues({-kInf, 0, kInf, kNan}));
}

TEST(Statistics, OfSmallSamples) {
  const Tensor x = reals({3, 1, 3, 1, 2});
  const auto [value, index] = x.mode();
  EXPECT_THAT(value, HasValues({1}));
  EXPECT_THAT(index, HasValues({3}));
  EXPECT_THAT(x.histc(2), HasValues({2, 3}));
  EXPECT_THAT(x.histc(2, 0, 2), HasValues({0, 3}));
  EXPECT_THAT(x.cov(), HasValues({1}));
  EXPECT_THAT(reals({3, 1, 2}).cov(1, tensor({2, 2, 1})), HasValues({1}));
  EXPECT_THAT(stack({x, 1 - 2 * x}).corrcoef(), HasValues({1, -1, -1, 1}, 1e-15));
  EXPECT_THAT(cumulative_trapezoid(x, reals({0, 1, 3, 4, 6})), HasValues({2, 6, 8, 11}));
}

TEST(Windows, ArePeriodicUnlessToldOtherwise) {
  EXPECT_THAT(hann_window(4), HasValues({0, 0.5, 1, 0.5}, 1e-6));
  EXPECT_THAT(bartlett_window(5, false), HasValues({0, 0.5, 1, 0.5, 0}));
}

TEST(Decompositions, GiveWhatTheKernelsGiveOnEveryRow) {
  for (const Sample& sample : samples()) {
    const Operator& op = sample.op();
    if (op.decompose == nullptr || sample.has(kUninitialised | kReadsLayout)) continue;
    const Tensors operands = sample.operands(kFloat64);
    // The pass that applies decompositions sees to empty tensors.
    const Tensors expected = sample.in_form(Form::Fresh)(operands);
    const auto has_empty = [](const Tensors& tensors) {
      return std::ranges::count(tensors, 0, &Tensor::numel) > 0;
    };
    if (has_empty(operands) || has_empty(expected)) continue;
    Arguments attributes;
    Tensors all;
    for (std::size_t i = 0; const Argument& argument : sample.arguments(operands)) {
      const Schema::Parameter& parameter = op.schema.parameters[i++];
      if (!parameter.is_tensor) {
        attributes.push_back(argument);
      } else if (parameter.is_list) {
        for (const Tensor& item : argument.to<Tensors>()) all.push_back(item);
      } else {
        all.push_back(argument.to<Tensor>());
      }
    }
    const Results got = op.decompose(op.decode(attributes).attributes(), all);
    EXPECT_EQ(difference({got.begin(), got.end()}, expected, 1e-11), "") << sample;
  }
}

TEST(Bits, OfIntegersAreTwosComplement) {
  const Tensor x = tensor({12, -3}, kInt8), y = tensor({10, 5}, kInt8);
  EXPECT_THAT(stack({x & y, x | y, x ^ y, ~x}), HasValues({8, 5, 14, -3, 6, -8, -13, 2}));
  EXPECT_THAT(bitwise_left_shift(x, 4), HasValues({-64, -48}));
  EXPECT_THAT(bitwise_right_shift(x, tensor({2, 100})), HasValues({3, -1}));
  EXPECT_THAT(refusal([] { ones({2}) & ones({2}); }),
              HasSubstr("bitwise_and.Tensor: expected integers or bools, got float32"));
}

TEST(Pointwise, CompositesKeepToCAtNanInfinitiesAndZeros) {
  const Tensor x = reals({-kInf, -2.5, 0, 2.5, kInf, kNan});
  EXPECT_THAT(x.trunc(), HasValues({-kInf, -2, 0, 2, kInf, kNan}));
  EXPECT_THAT(x.fmod(-2), HasValues({kNan, -0.5, 0, 0.5, kNan, kNan}));
  EXPECT_THAT(tensor({-7, 7}).fmod(3), HasValues({-1, 1}));
  EXPECT_THAT(x.copysign(-0.0), HasValues({-kInf, -2.5, 0, -2.5, -kInf, kNan}));
  EXPECT_THAT(x.fmax(reals({1})), HasValues({1, 1, 1, 2.5, kInf, 1}));
  EXPECT_THAT(x.nan_to_num(7, 8, 9), HasValues({9, -2.5, 0, 2.5, 8, 7}));
  EXPECT_THAT(x.to(kFloat16).nan_to_num(-1e6, 1e6),
              HasValues({-65504, -2.5, 0, 2.5, INFINITY, -INFINITY}));
  EXPECT_THAT(xlogy(0, x), HasValues({0, 0, 0, 0, 0, kNan}));
  EXPECT_THAT(x.logaddexp(x) - std::log(2.0), HasValues({-kInf, -2.5, 0, 2.5, kInf, kNan}, 1e-12));
  EXPECT_THAT(tensor({8, 1 << 29}).log2(), HasValues({3, 29}));
}

TEST(Activations, HaveFiniteGradientsFarFromZeroAndTheRightOnesAtIt) {
  const Tensor x = reals({-1000, 0, 1000});
  EXPECT_THAT(gradient_of([](auto& t) { return elu(t, 2); }, x), HasValues({0, 2, 1}));
  EXPECT_THAT(gradient_of([](auto& t) { return softplus(t); }, x), HasValues({0, 0.5, 1}));
  EXPECT_THAT(gradient_of(log_sigmoid, x), HasValues({1, 0.5, 0}));
  EXPECT_THAT(gradient_of(mish, x), HasValues({0, 0.6, 1}, 1e-12));
  EXPECT_THAT(gradient_of([](auto& t) { return mish_(t * 1); }, x), HasValues({0, 0.6, 1}, 1e-12));
  EXPECT_THAT(hardswish(reals({-4, 1.5, 4})), HasValues({0, 1.125, 4}));
}

// ---- Reductions --------------------------------------------------------------------------------

TEST(Products, HaveGradientsAtZeros) {
  const Tensor x = reals({2, 0, 3, 5, 7});
  EXPECT_THAT(x.cumprod(0), HasValues({2, 0, 0, 0, 0}));
  EXPECT_THAT(gradient_of([](auto& t) { return t.prod(); }, x), HasValues({0, 210, 0, 0, 0}));
  EXPECT_THAT(empty({0, 2}).prod(0), HasValues({1, 1}));
}

TEST(Cummax, PointsToTheLastOfEqualElementsAndKeepsNan) {
  const auto [values, indices] = reals({1, 3, 2, 3, kNan, 9}).cummax(0);
  EXPECT_THAT(values, HasValues({1, 3, 3, 3, kNan, kNan}));
  EXPECT_THAT(indices, HasValues({0, 1, 1, 3, 4, 4}));
}

TEST(OrderStatistics, SpreadNanUnlessNamedForIt) {
  const Tensor x = reals({4, 1, 3, 2, 4, kNan, 1, 2}).view({2, 4});
  EXPECT_THAT(std::get<0>(x.median(1)), HasValues({2, kNan}));
  EXPECT_THAT(std::get<1>(x.nanmedian(1)), HasValues({3, 3}));
  EXPECT_THAT(x.quantile(reals({0.5, 1}), 1), HasValues({2.5, kNan, 4, kNan}));
  EXPECT_THAT(x.nanquantile(0.75, 1), HasValues({3.25, 3}));
  EXPECT_THAT(x.nanmean(1), HasValues({2.5, 7.0 / 3}, 1e-12));
  EXPECT_EQ(refusal([&] { x.quantile(1.5); }), "quantile: expected each q from 0 to 1");
}

// ---- Searching and indexing --------------------------------------------------------------------

TEST(Searching, PlacesValuesOnEitherSideOfEqualOnes) {
  const Tensor sorted = reals({1, 2, 2, 5, 7}), values = reals({0, 2, 7, kNan});
  EXPECT_THAT(searchsorted(sorted, values), HasValues({0, 1, 4, 5}));
  EXPECT_THAT(bucketize(values, sorted, false, true), HasValues({0, 3, 5, 5}));
  EXPECT_THAT(isin(values, sorted), HasValues({0, 1, 1, 0}));
}

TEST(Unique, GivesSortedElementsTheirInverseAndCounts) {
  const Tensor x = tensor({3, 1, 1, 3, 2});
  const auto [values, inverse, counts] = _unique2(x, true, true, true);
  EXPECT_THAT(cat({values, inverse, counts}), HasValues({1, 2, 3, 2, 0, 0, 2, 1, 2, 1, 2}));
  EXPECT_THAT(std::get<0>(unique_consecutive(x)), HasValues({3, 1, 3, 2}));
  EXPECT_THAT(x.bincount(), HasValues({0, 2, 1, 2}));
  EXPECT_EQ(std::get<2>(_unique2(empty({0}), true, true, true)).numel(), 0);
}

TEST(ScatterReduce, LeavesOutSelfOnlyWhereSomethingIsWritten) {
  const Tensor self = reals({10, 20, 30}), index = tensor({0, 0, 2}), src = reals({1, 3, 5});
  EXPECT_THAT(self.scatter_reduce(0, index, src, "amax", false), HasValues({3, 20, 5}));
  EXPECT_THAT(self.scatter_reduce(0, index, src, "mean", false), HasValues({2, 20, 5}));
  EXPECT_THAT(self.scatter_reduce(0, index, src, "prod"), HasValues({30, 20, 150}));
}

TEST(Composites, RefuseBadValuesAndChangeNothing) {
  const Tensor x = zeros({3});
  EXPECT_THAT(refusal([&] { x.masked_scatter_(x == 0, ones({2})); }),
              HasSubstr("masked_scatter_: expected an element of the source"));
  EXPECT_THAT(refusal([&] {
                x.repeat_interleave(tensor({1, 2, 3}), 0, 5);
              }),
              HasSubstr("add up to any output_size"));
  EXPECT_THAT(refusal([&] {
                x.fmod_(ones({2, 3}));
              }),
              HasSubstr("fmod_: cannot write a result of sizes [2, 3]"));
  EXPECT_THAT(x, HasValues({0, 0, 0}));
}

// ---- Layouts and names -------------------------------------------------------------------------

TEST(MemoryFormat, ChannelsLastPutsDimensionOneInnermost) {
  const Tensor x = arange(120).view({2, 3, 4, 5}), y = x.contiguous(MemoryFormat::ChannelsLast);
  EXPECT_EQ(y.strides(), (Dims{60, 1, 15, 3}));
  EXPECT_TRUE(y.equal(x));
  EXPECT_TRUE(y.is_contiguous(MemoryFormat::ChannelsLast));
  EXPECT_FALSE(x.is_contiguous(MemoryFormat::ChannelsLast));
  EXPECT_TRUE(y.to(MemoryFormat::ChannelsLast).is_same(y));
  EXPECT_EQ(y.clone(MemoryFormat::Preserve).strides(), y.strides());
  EXPECT_EQ(y.clone(MemoryFormat::Contiguous).strides(), x.strides());
  EXPECT_EQ(x.to(kFloat32, false, false, MemoryFormat::ChannelsLast).strides(), y.strides());
  EXPECT_EQ(empty({1, 2, 3, 4, 5}, {}, MemoryFormat::ChannelsLast3d).strides(),
            (Dims{120, 1, 40, 10, 2}));
  EXPECT_THAT(refusal([&] { x[0].clone(MemoryFormat::ChannelsLast); }),
              HasSubstr("clone: expected 4 dimensions"));
}

TEST(Synonyms, NameEveryOverloadAndTheInPlaceForm) {
  const auto own_name = [](std::string_view name) {
    const std::optional<NamedOperator> found = find_operator(name);
    return found ? found->op->name(found->form) : "unknown";
  };
  EXPECT_EQ(own_name("clip"), "clamp");
  EXPECT_EQ(own_name("clip_.Tensor"), "clamp_.Tensor");
  EXPECT_EQ(own_name("__iand__.Scalar"), "bitwise_and_.Scalar");
  EXPECT_EQ(own_name("max.other"), "maximum");
  EXPECT_EQ(own_name("clip.Other"), "unknown");
}

}  // namespace
}  // namespace limpid::test
