#include "kernels/runtime/level.h"

#include <limpid/core/error.h>

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <string>

namespace limpid::kernels {
namespace {

constexpr std::array<std::string_view, 3> kNames{"baseline", "avx2", "avx512"};

Level supported(Level wanted) {
  if (wanted <= best_level()) return wanted;
  throw Error("this processor cannot run " + std::string(name(wanted)) +
              "; unset LIMPID_CPU, or set it to " + std::string(name(best_level())));
}

Level level_from_environment() {
  const char* text = std::getenv("LIMPID_CPU");
  if (text == nullptr || *text == '\0') return best_level();
  const auto* found = std::find(kNames.begin(), kNames.end(), text);
  if (found == kNames.end()) {
    throw Error("expected baseline, avx2 or avx512 in LIMPID_CPU, got " + std::string(text));
  }
  return supported(static_cast<Level>(found - kNames.begin()));
}

}  // namespace

std::string_view name(Level level) { return kNames[static_cast<int>(level)]; }

Level best_level() {
#ifdef __x86_64__
  // Highway asks the processor, and whether the system saves the wider registers. The levels are
  // compiled with no instruction that it does not ask about.
  const std::int64_t targets = hwy::SupportedTargets();
  if ((targets & HWY_AVX3) != 0) return Level::Avx512;
  if ((targets & HWY_AVX2) != 0) return Level::Avx2;
#endif
  return Level::Baseline;
}

constinit std::atomic<std::int8_t> chosen_level{-1};

Level choose_level() {
  set_level(level_from_environment());
  return level();
}

void set_level(Level level) { chosen_level = static_cast<std::int8_t>(supported(level)); }

}  // namespace limpid::kernels
