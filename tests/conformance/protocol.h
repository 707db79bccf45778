// Cases and their answers as lines of JSON.
#pragma once

#include "ways.h"

namespace limpid::conformance {

/// Calls `body` with each case on standard input. Exits if one is malformed or names an unknown
/// operator, or if `body` throws.
void for_each_case(Device device, const std::function<void(const Case&)>& body);

/// The inputs' geometry and the storages' elements.
std::string spell_state(const Inputs& inputs);
/// That, with the outputs, the gradients and the operators that were seen.
std::string spell_answer(const Inputs& inputs, const Outcome& outcome);
std::string spell_refusal(const Error& error);

}  // namespace limpid::conformance
