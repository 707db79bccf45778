// The freed blocks that all threads share, on a list for each size class.
//
// Recurring sizes are served without a system call. Drifting sizes, as of a tensor that `cat` keeps
// extending, must not leave a block behind in every class. So a large request may take a block of
// up to twice its size, and on a miss it releases the slightly smaller blocks that it has outgrown.
#pragma once

#include <array>
#include <cstddef>
#include <mutex>

namespace limpid::detail {

/// Fresh pages from the system, or null. Release them with `munmap`.
void* map_pages(std::size_t bytes);

class BlockCache {
 public:
  /// Smaller blocks come from the heap.
  static constexpr std::size_t kSmallestMapping = 128 << 10;

  /// Aligned to a cache line. Null if the system has no memory left.
  void* allocate(std::size_t bytes);
  /// `bytes` is what was asked for.
  void free(void* block, std::size_t bytes);

  void clear();
  std::size_t cached_bytes();

  /// A plain mutex, because it is taken too often for a Mutex. Hold it across `fork`.
  std::mutex mutex;

 private:
  static constexpr std::size_t kClasses = 512;

  struct Link {
    Link* next;
    std::size_t size_class;
  };
  class Evicted;

  Link* pop(std::size_t size_class);
  void evict_all(Evicted& evicted);

  std::array<Link*, kClasses> lists_{};
  std::size_t bytes_ = 0;
};

}  // namespace limpid::detail
