// Reads any bytes as an archive, loads a model, an optimiser, schedulers and samplers from it, and
// trains for a step.
#include <limpid/limpid.h>
#include "interop/safetensors/format.h"

#include <cmath>
#include <random>

#include "training.h"

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

namespace {

using namespace limpid;

// Gives one entry other elements, sizes, dtype or kind, or drops it.
void change_entry(Safetensors& contents, std::mt19937& random) {
  constexpr double kNumbers[]{0,       1,      -1,     0.5,   7,   0x1p31 - 1,
                              -0x1p31, 0x1p32, 0x1p62, 1e300, NAN, INFINITY};
  const auto pick = [&](auto& map) { return std::next(map.begin(), random() % map.size()); };
  if (contents.tensors.empty() || contents.metadata.empty()) return;
  const auto entry = pick(contents.tensors);
  const Tensor old = entry->second;
  const double number = kNumbers[random() % std::size(kNumbers)];
  switch (random() % 8) {
    case 0: contents.tensors.erase(entry); break;
    case 1: contents.metadata.erase(pick(contents.metadata)); break;
    case 2: pick(contents.metadata)->second = pick(contents.metadata)->second; break;
    case 3: entry->second = pick(contents.tensors)->second.clone(); break;
    case 4: entry->second = old.to(kAllDTypes[random() % std::size(kAllDTypes)]); break;
    case 5: entry->second = old.unsqueeze(0).repeat_interleave(random() % 3, -1).squeeze(0); break;
    default: entry->second = full(old.sizes(), number, old.dtype());
  }
}

}  // namespace

// Mostly leaves the file whole, since fuzz_safetensors has the rest.
extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most,
                                               unsigned seed) try {
  std::mt19937 random(seed);
  if (random() % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  Safetensors contents =
      detail::read_safetensors(*detail::open_bytes(as_bytes(std::span(data, size))));
  change_entry(contents, random);
  std::string file;
  detail::write_safetensors(contents, [&](std::string_view bytes) { file += bytes; });
  return file.copy(data, most);
} catch (const Error&) {
  return LLVMFuzzerMutate(data, size, most);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  serialize::InputArchive archive;
  archive.load_from(data, size);
  archive.keys();
  IValue kind;
  archive.read("kind", kind);
  test::Training training(kind.toInt());
  training.load(archive);
  training.step();
  return 0;
} catch (const Error&) {
  return 0;
}
