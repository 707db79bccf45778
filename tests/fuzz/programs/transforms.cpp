// Runs random programs under vmap and jvp, against the plain loop and finite differences.
//
// A program is taken up to the first call of its function, as a function from the tensors that it
// makes from nothing to all its variables.
#include <limpid/graph/transforms.h>

#include <algorithm>

#include "checks.h"
#include "ingredients.h"
#include "nudging.h"
#include "program.h"

namespace limpid::fuzz {
namespace {

bool mentions(const std::string& source, std::initializer_list<const char*> words) {
  return std::ranges::any_of(
      words, [&](const char* word) { return source.find(word) != std::string::npos; });
}

bool is_input(const Step& step) {
  return step.operands.empty() && step.bodies.empty() && step.results.size() == 1;
}

// With no `inputs`, it fills them in.
Tensors run_on(const Program& program, Tensors& inputs) {
  Trial trial({});
  Machine machine(trial);
  machine.variables.resize(program.variable_count);
  for (std::size_t next = 0; const Step& step : program.steps) {
    machine.run(step);
    if (!is_input(step) || !machine.variables[step.results[0]].defined()) continue;
    Tensor& made = machine.variables[step.results[0]];
    if (next == inputs.size()) inputs.push_back(made.clone());
    made.copy_(inputs[next++]);
  }
  if (const std::string refusal = trial.record.last_refusal(); !refusal.empty())
    throw Error(refusal);
  std::erase_if(machine.variables, [](const Tensor& each) { return !each.defined(); });
  return machine.variables;
}

Tensor wave(const Tensor& x, int seed) {
  return (arange(x.numel(), kFloat64) * 2.39 + seed).sin().view(x.sizes());
}

Tensors two_rows(Tensors inputs, int seed) {
  for (Tensor& x : inputs) {
    x = stack({x, x.is_floating_point() ? (x + wave(x, seed)).to(x.dtype())
                                        : x.flatten().flip(0).view(x.sizes())});
  }
  return inputs;
}

Function looped(const Function& function) {
  return [=](const Tensors& all) {
    Tensors rows[2];
    for (const Tensor& each : all) rows[0].push_back(each[0]), rows[1].push_back(each[1]);
    Tensors results = function(rows[0]);
    const Tensors second = function(rows[1]);
    if (second.size() != results.size()) throw Error("the rows give other variables");
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = stack({results[i], second[i]});
    return results;
  };
}

/// The derivative along one direction: by jvp if `step` is 0, and else by a one-sided difference.
Function slope(const Function& function, int seed, double step) {
  return [=](const Tensors& inputs) {
    const auto along = [&](const Tensor& distance) {
      Tensors moved = inputs;
      for (Tensor& x : moved) x = x.dtype() == kFloat64 ? x + wave(x, seed) * distance : x;
      Tensors results = function(moved);
      std::erase_if(results, [](const Tensor& each) { return each.dtype() != kFloat64; });
      return results;
    };
    const Tensor zero = zeros({}, kFloat64);
    if (step == 0) return func::jvp(along, zero, zero + 1).second;
    Tensors slopes = along(zero + step);
    const Tensors here = along(zero);
    if (here.size() != slopes.size()) throw Error("the function jumps");
    for (std::size_t i = 0; i < here.size(); ++i) slopes[i] = (slopes[i] - here[i]) / step;
    return slopes;
  };
}

bool agree(const Tensors& a, const Tensors& b, double tolerance, bool with_nans = true) {
  return std::ranges::equal(a, b, [&](const Tensor& x, const Tensor& y) {
    const double loosest = std::max(tolerance, x.element_size() == 2   ? 2e-2
                                               : x.dtype() == kFloat32 ? 1e-4
                                                                       : 0);
    return x.sizes() == y.sizes() && x.dtype() == y.dtype() &&
           x.to(kFloat64).allclose(y.to(kFloat64), loosest, loosest, with_nans);
  });
}

/// Whether the function's result holds when its operators round otherwise.
bool is_steady(const Function& function, const Tensors& inputs, const Tensors& result,
               double tolerance) try {
  for (unsigned seed = 0; seed < kNudgedRuns; ++seed) {
    const Nudging nudging(seed, /*moves_pointwise=*/true);
    if (!agree(function(inputs), result, tolerance / 2)) return false;
  }
  return true;
} catch (const std::exception&) {
  return false;
}

struct Comparer {
  /// `expected` holds functions that must all agree. Gives whether they did.
  bool operator()(const char* way, const Function& got, const std::vector<Function>& expected,
                  const Tensors& inputs, double tolerance) const {
    Tensors wanted;
    try {
      wanted = expected[0](inputs);
      for (std::size_t i = 1; i < expected.size(); ++i) {
        if (!agree(wanted, expected[i](inputs), tolerance / 4, false))
          return tally.note_early_end(way, "the program is not smooth there"), false;
      }
    } catch (const std::exception&) {
      return tally.note_early_end(way, "the reference is refused"), false;
    }
    try {
      if (agree(got(inputs), wanted, tolerance)) {
        tally.note_agreement(way);
      } else if (is_steady(expected[0], inputs, wanted, tolerance)) {
        tally.note_mismatch(way, "other values\n" + source);
      } else {
        tally.note_early_end(way, "rounding decides the result");
      }
    } catch (const std::exception& error) {
      tally.note_early_end(way, "refused: " + gist(error.what()));
    }
    return true;
  }

  Tally& tally;
  const std::string& source;
};

// These make a derivative differ from the slope, by design or by rounding.
bool has_other_derivative(const std::string& source) {
  const auto is_unfit = [&](const Row& row) {
    return (row.has(test::kNoGradient | test::kReadsPrecision) ||
            std::ranges::any_of(row.recipes(), &test::Recipe::is_constant)) &&
           source.find('"' + row.name + "\", " + std::to_string(row.nth) + ',') !=
               std::string::npos;
  };
  return mentions(source, {"detach", "with_grad", "view(k", "view_copy", "Float16", "Float32",
                           "batch_norm(", "describe("}) ||
         std::ranges::any_of(table(), is_unfit);
}

}  // namespace

void check_transforms(std::uint64_t seed, Tally& tally) {
  Program program = generate(seed);
  const auto is_function = [](const Step& step) {
    return step.operands.empty() && !step.bodies.empty() && !step.bodies[0].parameters.empty();
  };
  program.steps.erase(std::ranges::find_if(program.steps, is_function) + 2, program.steps.end());
  const std::string source = program.as_test("Seed" + std::to_string(seed), {});
  // The rows may not add to a `grad`, and draw other numbers than a loop's.
  if (program.has_state ||
      mentions(source, {"manual_seed", "requires_grad", "backward(", "gradient(", "attempt"}))
    return;
  const Tensor generator = generator_state().clone();
  Tensors inputs;
  try {
    run_on(program, inputs);
  } catch (const std::exception&) {
    return;
  }
  if (inputs.empty() || !generator_state().equal(generator)) return;

  const Comparer compare{tally, source};
  const Function function = [&](Tensors given) { return run_on(program, given); };
  const Function mapped = func::vmap(function);
  const Tensors rows = two_rows(inputs, 1);
  if (!compare("vmap", mapped, {looped(function)}, rows, 1e-9)) return;
  compare("vmap of vmap", func::vmap(mapped), {looped(looped(function))}, two_rows(rows, 2), 1e-9);

  if (has_other_derivative(source)) return;
  for (Tensor& x : inputs) x = x.dtype() == kFloat64 ? x + wave(x, 3) / 8 : x;
  const auto differences = [](const Function& of, int seed) {
    return std::vector{slope(of, seed, 1e-7), slope(of, seed, -1e-7), slope(of, seed, 1e-6)};
  };
  const Function first = slope(function, 4, 0);
  compare("jvp", first, differences(function, 4), inputs, 1e-3);
  compare("jvp of jvp", slope(first, 5, 0), differences(first, 5), inputs, 1e-3);
  compare("vmap of jvp", func::vmap(first), {looped(first)}, two_rows(inputs, 6), 1e-9);
  compare("jvp of vmap", slope(mapped, 4, 0), {slope(looped(function), 4, 0)}, two_rows(inputs, 6),
          1e-9);
}

}  // namespace limpid::fuzz
