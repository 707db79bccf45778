// Where memory comes from. Freed blocks are kept for reuse, up to a bound: small ones on lists of
// the freeing thread, large ones in a shared cache. Builds under a sanitizer keep nothing.
#pragma once

#include <cstddef>
#include <cstdint>

namespace limpid {

/// Returns the cached large blocks to the system.
void empty_cache();

/// The bytes that `empty_cache` would return.
std::int64_t bytes_cached();

/// The bytes that this thread has asked for to hold tensors' elements, in all. Tensors of at most
/// 64 bytes are not counted.
std::int64_t bytes_allocated();

namespace detail {

/// Aligned for any vector. Throws Error when memory has run out.
void* allocate_block(std::size_t bytes);
void free_block(void* block, std::size_t bytes) noexcept;

struct FreeList {
  void* head;
  int room;  // How many more it may take.
};

inline constexpr std::size_t kPoolStep = 32, kPoolLimit = 512, kPools = kPoolLimit / kPoolStep + 1;
extern constinit thread_local FreeList free_lists[kPools];

void* allocate_unpooled(std::size_t bytes);

/// A base for the small objects that calls make and drop all the time.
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
