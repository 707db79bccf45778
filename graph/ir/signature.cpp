#include <limpid/graph/signature.h>

#include "core/check.h"

#include <array>
#include <ostream>

namespace limpid {

std::string_view name(InputKind kind) {
  constexpr std::array<std::string_view, 9> kNames{"user input", "parameter", "buffer",
                                                   "constant",   "generator", "gradient",
                                                   "storage",    "saved",     "tangent"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string_view name(OutputKind kind) {
  constexpr std::array<std::string_view, 6> kNames{
      "user output", "new value of user input", "new value of buffer", "gradient of", "storage",
      "saved"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string Signature::str() const {
  std::string lines;
  const auto add = [&](const char* side, std::ptrdiff_t i, std::string_view kind,
                       const std::string& name) {
    lines += text("{} {}: {}{}{}\n", side, i, kind, name.empty() ? "" : " ", name);
  };
  for (const Input& input : inputs)
    add("input", &input - inputs.data(), name(input.kind), input.name);
  for (const Output& output : outputs) {
    const std::string kind = output.input
                                 ? text("new value of {}", name(inputs.at(*output.input).kind))
                                 : std::string(name(output.kind));
    add("output", &output - outputs.data(), kind, output.name);
  }
  return lines;
}

std::ostream& operator<<(std::ostream& stream, const Signature& signature) {
  return stream << signature.str();
}

}  // namespace limpid
