#include <limpid/graph/signature.h>

#include <limpid/core/check.h>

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
  const auto add = [&](const char* side, const auto& slots) {
    for (const auto& slot : slots) {
      lines += text("{} {}: {}{}{}\n", side, &slot - slots.data(), name(slot.kind),
                    slot.name.empty() ? "" : " ", slot.name);
    }
  };
  add("input", inputs);
  add("output", outputs);
  return lines;
}

std::ostream& operator<<(std::ostream& stream, const Signature& signature) {
  return stream << signature.str();
}

}  // namespace limpid
