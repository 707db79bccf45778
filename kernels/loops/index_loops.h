// The parts of indexing that wide vectors speed up.
#pragma once

#include "kernels/runtime/level.h"

namespace limpid::kernels {

struct IndexLoops {
  /// Has its sign set if any of the adjacent indexes is outside [0, size).
  std::uint64_t (*outside)(const std::uint64_t* index, std::int64_t count, std::int64_t size);
  /// Copies elements of 1, 2, 4 or 8 bytes, going down from `last`.
  void (*reverse[4])(void* to, const void* last, std::int64_t count);

  template <Level>
  static const IndexLoops& at();
};

}  // namespace limpid::kernels
