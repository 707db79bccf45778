// Cuts a failing program down, one piece at a time, for as long as it still fails.
#include <algorithm>

#include "phrase.h"

namespace limpid::fuzz {
namespace {

void erase_at(Variables& variables, std::size_t position) {
  if (position < variables.size()) variables.erase(variables.begin() + position);
}

void each_step(std::vector<Step>& steps, const std::function<void(Step&)>& visit) {
  for (Step& step : steps) {
    visit(step);
    for (Body& body : step.bodies) each_step(body.steps, visit);
  }
}

/// Makes one of all the cuts that a program has, which it counts in a fixed order.
class Cutter {
 public:
  Cutter(Program& program, std::size_t number) : program_(program), left_(number) {}

  /// False if there are not so many cuts.
  bool cut(std::vector<Step>& steps) {
    for (std::size_t i = steps.size(); i-- > 0;) {
      const auto at = steps.begin() + i;
      if (is_due()) return steps.erase(at), true;
      if (at->expression->has_block() && is_due()) {
        const std::vector<Step> inner = std::move(at->bodies[0].steps);
        steps.insert(steps.erase(at), inner.begin(), inner.end());
        return true;
      }
      if (cut_within(*at)) return true;
      if (at->results.size() == 1 && !at->operands.empty() && is_due()) {
        const Variable result = at->results[0], operand = at->operands[0];
        steps.erase(at);
        return rename(result, operand), true;
      }
    }
    return false;
  }

 private:
  bool is_due() { return left_-- == 0; }

  bool cut_within(Step& step) {
    const std::string_view text = step.expression->text;
    if (text.find("trial.observe") == 0 || text.find("loss_of(all)") == 0) {
      for (std::size_t i = step.operands.size(); i-- > 0;) {
        if (is_due()) return erase_at(step.operands, i), true;
      }
    }
    if (text.find("trial.wrap") != std::string_view::npos &&
        (cut_interface(step.bodies[0].results, &Step::results) ||
         cut_interface(step.bodies[0].parameters, &Step::operands))) {
      return true;
    }
    return std::ranges::any_of(step.bodies, [&](Body& body) { return cut(body.steps); });
  }

  // A parameter or a result of the function under test goes from its calls too.
  bool cut_interface(Variables& own, Variables Step::*in_calls) {
    for (std::size_t i = own.size(); i-- > 0;) {
      if (!is_due()) continue;
      erase_at(own, i);
      each_step(program_.steps, [&](Step& step) {
        if (step.expression->text == "f(all)") erase_at(step.*in_calls, i);
      });
      return true;
    }
    return false;
  }

  void rename(Variable from, Variable to) {
    each_step(program_.steps, [&](Step& step) {
      std::ranges::replace(step.operands, from, to);
      for (Body& body : step.bodies) std::ranges::replace(body.results, from, to);
    });
  }

  Program& program_;
  std::size_t left_;
};

}  // namespace

Program shrink(Program program, const std::function<bool(const Program&)>& fails) {
  for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
    for (std::size_t number = 0;;) {
      Program smaller = program;
      if (!Cutter(smaller, number).cut(smaller.steps)) break;
      if (fails(smaller)) {
        program = std::move(smaller);
        has_shrunk = true;
      } else {
        ++number;
      }
    }
  }
  return program;
}

}  // namespace limpid::fuzz
