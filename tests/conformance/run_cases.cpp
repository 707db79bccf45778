// `run_cases WAY < cases.jsonl` answers each case with a line of JSON.
#include <iostream>

#include "protocol.h"

namespace limpid::conformance {
namespace {

std::string answer(const Case& test, Way way) {
  const Inputs inputs = test.make_inputs();
  Outcome outcome;
  try {
    outcome = way(test, inputs.windows);
    if (inputs.has_gradients) run_backward(inputs, outcome.outputs);
  } catch (const Error& error) {
    return spell_refusal(error);
  }
  return spell_answer(inputs, outcome);
}

}  // namespace
}  // namespace limpid::conformance

int main(int argc, char** argv) {
  using namespace limpid::conformance;
  const Way way = chosen_way(argc, argv);
  for_each_case([&](const Case& test) { std::cout << answer(test, way) << '\n' << std::flush; });
}
