// What the allocator tries before it gives up: it empties its cache, then releases the thread's
// reserve. Only then does it throw an Error.
#pragma once

#include <cstddef>

namespace limpid::detail {

/// Aligned to a cache line, and neither cached nor counted. Release it with `std::free`.
void* allocate_uncached(std::size_t bytes);

/// Reserves memory for a series of writes that must not fail halfway, or throws before the first of
/// them. The pages are never touched, so they cost only address space.
class [[nodiscard]] MemoryReserve {
 public:
  explicit MemoryReserve(std::size_t bytes);
  MemoryReserve(const MemoryReserve&) = delete;
  MemoryReserve& operator=(const MemoryReserve&) = delete;
  ~MemoryReserve();

  /// Gives the memory back to the system early.
  void release();

 private:
  std::size_t bytes_;
  void* memory_ = nullptr;
  MemoryReserve* outer_;
};

}  // namespace limpid::detail
