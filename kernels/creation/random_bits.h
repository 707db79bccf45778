// Random words from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy
// as 1, 2, 3"). It is counter-based: any word of a stream can be had without those before it.
//
// Words come in groups. Word 16 j + i of group g is word j of the counter (16 g + i, draw), so that
// a group fills whole vectors in the same way at every instruction-set level.
#pragma once

#include "kernels/runtime/level.h"

namespace limpid::kernels {

struct RandomBits {
  static constexpr std::int64_t kGroup = 64;

  /// Writes the words of `groups` groups, from the one numbered `first`.
  void (*generate)(std::uint64_t key, std::uint64_t draw, std::int64_t first, std::int64_t groups,
                   std::uint32_t* words);
  /// Makes a standard normal number of each word.
  void (*to_normal)(const std::uint32_t* words, std::int64_t groups, float* numbers);

  template <Level>
  static const RandomBits& at();
};

}  // namespace limpid::kernels
