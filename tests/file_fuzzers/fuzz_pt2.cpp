// Reads any bytes as a .pt2 file, prints what loads, and calls it on Meta.
//
// A zip archive's checksums would stop nearly every change to its JSON. So an input that is no zip
// archive is taken for the entries themselves: "NAME=CONTENTS", with "\n@" after each.
#include <limpid/interop/pt2.h>
#include <limpid/limpid.h>
#include "interop/pt2/archive.h"

#include <algorithm>
#include <cstring>
#include <random>

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

namespace {

using namespace limpid;

pt2::Model read(std::string_view bytes) {
  if (bytes.starts_with("PK"))
    return pt2::read_model(detail::ZipArchive(as_bytes(std::span(bytes))), bytes.size());
  return pt2::read_model([&](const std::string& name) -> std::unique_ptr<detail::ByteReader> {
    const std::size_t at = bytes.find(name + '=');
    if (at == std::string_view::npos) return nullptr;
    const std::string_view rest = bytes.substr(at + name.size() + 1),
                           entry = rest.substr(0, rest.find("\n@"));
    return detail::open_bytes(as_bytes(std::span(entry)));
  });
}

// The string or the number that is the next value after `from`.
std::string_view next_value(std::string_view json, std::size_t from) {
  for (std::size_t at = from; (at = json.find(": ", at)) != std::string_view::npos;) {
    const std::string_view rest = json.substr(at += 2);
    if (rest.starts_with('"')) return rest.substr(0, rest.find('"', 1) + 1);
    if (!rest.starts_with('{') && !rest.starts_with('['))
      return rest.substr(0, rest.find_first_of(",}"));
  }
  return json.substr(0, 0);
}

}  // namespace

// Mostly puts one of the file's values, or an extreme number, in the place of another.
extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  constexpr std::string_view kNumbers[]{"-1",
                                        "0",
                                        "1",
                                        "3",
                                        "65",
                                        "0.5",
                                        "null",
                                        "4611686018427387904",
                                        "9223372036854775807",
                                        "-9223372036854775808"};
  std::mt19937 random(seed);
  if (size == 0 || random() % 3 == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string_view file(data, size), old = next_value(file, random() % size);
  const std::string_view value = old.starts_with('"') ? next_value(file, random() % size)
                                                      : kNumbers[random() % std::size(kNumbers)];
  const std::string changed = std::string(file).replace(old.data() - data, old.size(), value);
  return changed.copy(data, most);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  const Pt2Program program(std::make_shared<pt2::Model>(read({data, size})));
  const auto is_small = [](const Tensor& tensor) {
    return tensor.numel() <= 4096 &&
           std::ranges::all_of(tensor.sizes(), [](int64_t length) { return length <= 4096; });
  };
  bool may_call = program.str().find("while_loop") == std::string::npos;
  for (const auto& [name, tensor] : program.state()) {
    may_call = may_call && is_small(tensor);
    if (is_small(tensor)) tensor.to_vector<double>();
  }
  const IncludeGuard meta(Key::Meta);
  const std::vector<Tensor> inputs = program.example_inputs();
  if (may_call && std::ranges::all_of(inputs, is_small)) program(inputs);
  return 0;
} catch (const Error&) {
  return 0;
}
