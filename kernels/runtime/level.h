// The instruction-set levels that kernels are built for, and the choice among them at run time.
//
// Each source in simd/ is compiled once for every level and exports one table of function pointers:
//
//   struct Sums {                                       // in a header that needs no SIMD library
//     float (*add_up)(const float*, int64_t);
//     template <Level> static const Sums& at();
//   };
//   template <Level> const Sums& Sums::at() { ... }     // in simd/sums.cpp
//   template const Sums& Sums::at<Level::LIMPID_LEVEL>();
//
// Callers write `kernels::table<Sums>().add_up(...)`. All else in such a source has internal
// linkage, or the linker could hand AVX-512 code to a machine that lacks it.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace limpid::kernels {

enum class Level : std::uint8_t { Baseline, Avx2, Avx512 };

/// The name that LIMPID_CPU knows the level by.
std::string_view name(Level level);
/// The highest level that this processor runs.
Level best_level();

/// Refuses a level that the processor lacks.
void set_level(Level level);

/// Negative until a level is first needed.
extern std::atomic<std::int8_t> chosen_level;
Level choose_level();

/// The level in use: the best, unless LIMPID_CPU or `set_level` asks for another.
inline Level level() {
  const std::int8_t chosen = chosen_level.load(std::memory_order_relaxed);
  return chosen >= 0 ? static_cast<Level>(chosen) : choose_level();
}

template <class Table>
const Table& table() {
#if defined(__x86_64__) && !defined(LIMPID_BASELINE_ONLY)
  const Level chosen = level();
  if (chosen == Level::Avx512) return Table::template at<Level::Avx512>();
  if (chosen == Level::Avx2) return Table::template at<Level::Avx2>();
#endif
  return Table::template at<Level::Baseline>();
}

}  // namespace limpid::kernels
