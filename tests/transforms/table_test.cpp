// Every row of the table of operators, under vmap and jvp, against the plain loop and finite
// differences.
#include <limpid/graph/transforms.h>

#include "check/table/sample.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

using Function = std::function<Tensors(const Tensors&)>;

/// The results, and then the operands, which the sample may have written.
Function function_of(const Sample& sample) {
  return [sample](Tensors operands) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      operands[i] = (sample.is_constant(i) ? operands[i].detach() : operands[i]).clone();
    }
    Tensors results = sample(operands);
    results.insert(results.end(), operands.begin(), operands.end());
    return results;
  };
}

/// Two rows that the operator takes. Their elements lie in another order where any order will do.
Tensor two_rows(const Tensor& operand, const Recipe& recipe, double factor) {
  const bool is_free = recipe.adjust == nullptr;
  const Tensor other = is_free ? operand.flatten().flip(0).view(operand.sizes()) : operand;
  const bool may_shrink =
      is_free && operand.is_floating_point() && recipe.low <= 0 && !recipe.is_constant;
  return stack({operand, may_shrink ? other * factor : other});
}

/// Maps the operands whose bit is set. `how` is vmap or the loop.
Function mapping(const Function& function, unsigned bits, bool as_loop) {
  return [=](const Tensors& all) {
    Tensors mapped;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if ((bits >> i & 1) != 0) mapped.push_back(all[i]);
    }
    const auto on_row = [&](const Tensors& rows) {
      Tensors operands = all;
      for (std::size_t i = 0, next = 0; i < all.size(); ++i) {
        if ((bits >> i & 1) != 0) operands[i] = rows[next++];
      }
      return function(operands);
    };
    if (!as_loop) return func::vmap(on_row)(mapped);
    Tensors rows[2];
    for (const Tensor& each : mapped) rows[0].push_back(each[0]), rows[1].push_back(each[1]);
    Tensors results = on_row(rows[0]);
    for (std::size_t i = 0; const Tensor& second : on_row(rows[1])) {
      results[i] = stack({results[i], second});
      ++i;
    }
    return results;
  };
}

Tensors with_rows(Tensors operands, const Sample& sample, unsigned bits, double factor = 0.75) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if ((bits >> i & 1) != 0) operands[i] = two_rows(operands[i], sample.recipes()[i], factor);
  }
  return operands;
}

bool draws(const Sample& sample) {
  const Tensor before = generator_state().clone();
  refusal([&] { sample(sample.operands(kFloat64)); });
  return !generator_state().equal(before);
}

/// Those with operands, whose results are a function of the operands' values.
std::vector<Sample> plain_samples() {
  std::vector<Sample> kept = samples();
  std::erase_if(kept, [](const Sample& sample) {
    return sample.has(kUninitialised | kSizedByValues | kReadsLayout) || sample.recipes().empty() ||
           sample.op().has(kRandom) || draws(sample);
  });
  return kept;
}

void expect_same(const Sample& sample, const Function& got, const Function& expected,
                 const Tensors& operands, double tolerance) {
  Tensors wanted;
  // Not every operator takes integers.
  if (const std::string message = refusal([&] { wanted = expected(operands); });
      message != "no refusal") {
    EXPECT_TRUE(std::ranges::count(operands, kInt32, &Tensor::dtype) > 0)
        << sample << ": " << message;
    return;
  }
  std::string found;
  EXPECT_EQ(refusal([&] { found = difference(got(operands), wanted, tolerance); }), "no refusal")
      << sample;
  EXPECT_EQ(found, "") << sample;
}

TEST(VmapOfTheTable, EqualsTheLoopWhicheverOperandsAreMapped) {
  for (const Sample& sample : plain_samples()) {
    const unsigned count = sample.recipes().size(), all = (1U << count) - 1;
    for (const DType dtype : {kFloat64, kInt32}) {
      for (unsigned bits = all; bits > 0;
           bits = bits == all ? (1U << count) / 2 * (count > 1) : bits / 2) {
        SCOPED_TRACE(testing::Message() << dtype << ", mapping " << bits);
        expect_same(sample, mapping(function_of(sample), bits, false),
                    mapping(function_of(sample), bits, true),
                    with_rows(sample.operands(dtype), sample, bits), 1e-10);
      }
    }
  }
}

TEST(VmapOfTheTable, NestsWithOtherOperandsAtEachLevel) {
  for (const Sample& sample : plain_samples()) {
    const unsigned inner = 1, outer = sample.recipes().size() > 1 ? 2 : 1;
    const auto nested = [&](bool as_loop) {
      return mapping(mapping(function_of(sample), inner, as_loop), outer, as_loop);
    };
    expect_same(sample, nested(false), nested(true),
                with_rows(with_rows(sample.operands(kFloat64), sample, inner), sample, outer, 0.5),
                1e-10);
  }
}

Tensor direction_for(const Tensor& x, int seed) {
  return (arange(x.numel(), kFloat64) * 2.39 + seed).sin().view(x.sizes());
}

/// The function's derivative along a direction in its float64 operands: by jvp, or if `step` is not
/// 0 by central differences. Its results are the float64 ones.
Function slope_of(const Function& function, int seed, double step) {
  return [=](const Tensors& operands) {
    Tensors primals, tangents;
    for (const Tensor& each : operands) {
      if (each.dtype() == kFloat64)
        primals.push_back(each), tangents.push_back(direction_for(each, seed + primals.size()));
    }
    const auto at = [&](const Tensors& moved) {
      Tensors all = operands;
      for (std::size_t next = 0; Tensor & each : all)
        each = each.dtype() == kFloat64 ? moved[next++] : each;
      Tensors results = function(all);
      std::erase_if(results, [](const Tensor& result) { return result.dtype() != kFloat64; });
      return results;
    };
    if (step == 0) return func::jvp(at, primals, tangents).second;
    Tensors ahead = primals, behind = primals;
    for (std::size_t i = 0; i < primals.size(); ++i) {
      ahead[i] = primals[i] + tangents[i] * step;
      behind[i] = primals[i] - tangents[i] * step;
    }
    Tensors slopes = at(ahead);
    for (std::size_t i = 0; const Tensor& low : at(behind)) {
      slopes[i] = (slopes[i] - low) / (2 * step);
      ++i;
    }
    return slopes;
  };
}

TEST(JvpOfTheTable, MatchesFiniteDifferencesAndNests) {
  for (const Sample& sample : plain_samples()) {
    if (sample.has(kNoGradient)) continue;
    const Tensors operands = sample.operands(kFloat64);
    // Constant operands stay where they are.
    const Function function = [&](Tensors moved) {
      for (std::size_t i = 0; i < moved.size(); ++i)
        moved[i] = sample.is_constant(i) ? operands[i] : moved[i];
      Tensors results = function_of(sample)(moved);
      results.resize(results.size() - moved.size());
      return results;
    };
    const Function first = slope_of(function, 1, 0);
    const auto expect_near = [&](const char* what, const Function& got, const Function& expected,
                                 const Tensors& at) {
      SCOPED_TRACE(what);
      const auto shifted =
          [](const Function& each) {  // So that the tolerance is not relative to 0.
            return [&each](const Tensors& in) {
              Tensors results = each(in);
              for (Tensor& result : results) result = result.abs() + result / 2 + 1;
              return results;
            };
          };
      expect_same(sample, shifted(got), shifted(expected), at, 1e-6);
    };
    expect_near("jvp", first, slope_of(function, 1, 1e-6), operands);
    expect_near("jvp of jvp", slope_of(first, 5, 0), slope_of(first, 5, 1e-6), operands);
    const Tensors rows = with_rows(operands, sample, 1);
    expect_near("vmap of jvp", mapping(first, 1, false), mapping(first, 1, true), rows);
    expect_near("jvp of vmap", slope_of(mapping(function, 1, false), 1, 0),
                slope_of(mapping(function, 1, true), 1, 0), rows);
  }
}

}  // namespace
}  // namespace limpid::test
