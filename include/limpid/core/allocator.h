// The memory allocator. Freed blocks are cached for reuse, up to a limit: small ones on the freeing
// thread's free lists, large ones in a shared cache. Sanitizer builds cache nothing.
#pragma once

#include <cstddef>
#include <cstdint>

namespace limpid {

/// Returns the cached large blocks to the system.
void empty_cache();

/// The bytes that `empty_cache` would return.
std::int64_t bytes_cached();

/// The total bytes that this thread has allocated for tensor data. Tensors of at most 64 bytes are
/// not counted.
std::int64_t bytes_allocated();

namespace detail {

/// Aligned for any SIMD width. Throws Error when out of memory.
void* allocate_block(std::size_t bytes);
void free_block(void* block, std::size_t bytes) noexcept;

struct FreeList {
  void* head;
  int room;  // How many more blocks the list may take.
};

inline constexpr std::size_t kPoolStep = 32, kPoolLimit = 512, kPools = kPoolLimit / kPoolStep + 1;
extern constinit thread_local FreeList free_lists[kPools];

void* allocate_unpooled(std::size_t bytes);

/// A base class for small, short-lived objects, which are allocated from the free lists.
struct Pooled {
  static void* operator new(std::size_t bytes) {  // NOLINT(misc-new-delete-overloads)
    if (bytes <= kPoolLimit) {
      FreeList& list = free_lists[(bytes + kPoolStep - 1) / kPoolStep];
      if (void* object = list.head) [[likely]] {
        list.head = *static_cast<void**>(object);
        ++list.room;
        return object;
      }
    }
    return allocate_unpooled(bytes);
  }
  static void operator delete(void* object, std::size_t bytes) noexcept {
    if (bytes <= kPoolLimit) {
      FreeList& list = free_lists[(bytes + kPoolStep - 1) / kPoolStep];
      if (list.room > 0) [[likely]] {
        *static_cast<void**>(object) = list.head;
        list.head = object;
        --list.room;
        return;
      }
    }
    free_unpooled(object);
  }

 private:
  static void free_unpooled(void* object) noexcept;
};

}  // namespace detail
}  // namespace limpid
