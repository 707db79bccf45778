// `check_refusals WAY < cases.jsonl` takes cases whose last step is illegal. It checks that the
// error names that step's operator, and that the inputs are left as the earlier steps made them.
#include <iostream>

#include "protocol.h"

namespace limpid::conformance {
namespace {

std::string state_before_last_step(Case test) {
  test.steps.pop_back();
  test.outputs.clear();
  const Inputs inputs = test.make_inputs();
  test.program()(inputs.windows);
  return spell_state(inputs);
}

/// Empty if there is none.
std::string fault_of(const Case& test, const Way& way) {
  if (test.steps.empty()) return "it has no step to refuse";
  const std::string& op = test.steps.back().op;
  const Inputs inputs = test.make_inputs();
  try {
    way.run(test, inputs.windows);
    return "it was not refused";
  } catch (const Error& error) {
    const std::string message = error.what();
    if (!message.starts_with(op + ": ")) return "expected an error from " + op + ", got " + message;
  }
  const std::string expected = state_before_last_step(test), got = spell_state(inputs);
  return got == expected ? "" : "expected it to leave " + expected + ", got " + got;
}

}  // namespace
}  // namespace limpid::conformance

int main(int argc, char** argv) {
  using namespace limpid::conformance;
  const Way way = chosen_way(argc, argv);
  int passed = 0, failed = 0;
  for_each_case(way.device(), [&](const Case& test) {
    const std::string fault = fault_of(test, way);
    if (!fault.empty()) std::cout << test.name << ": " << fault << '\n';
    ++(fault.empty() ? passed : failed);
  });
  std::cout << passed << " passed, " << failed << " failed\n";
  return passed > 0 && failed == 0 ? 0 : 1;
}
