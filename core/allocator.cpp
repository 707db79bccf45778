#include <limpid/core/allocator.h>

#include "core/check.h"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>

namespace limpid {
namespace detail {
namespace {

#if defined(__has_feature)  // Clang's way of saying so.
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define LIMPID_SANITIZED
#endif
#endif

// A sanitizer sees a use after free only if the block really goes back.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(LIMPID_SANITIZED)
constexpr bool kKeepsBlocks = false;
#else
constexpr bool kKeepsBlocks = true;
#endif

constexpr int kListLength = 1024;
constexpr std::size_t kCacheBytes = std::size_t{1} << 30;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kAlignment = 64;

constinit thread_local std::int64_t requested_bytes = 0;

// The lists take nothing until a thread has one of these to empty them when it ends.
struct ListKeeper {
  ListKeeper() {
    for (FreeList& list : free_lists) list.room = kKeepsBlocks ? kListLength : 0;
  }
  ~ListKeeper() {
    for (FreeList& list : free_lists) {
      while (list.head != nullptr) {
        ::operator delete(std::exchange(list.head, *static_cast<void**>(list.head)));
      }
      list.room = 0;
    }
  }
};

// Sizes are rounded up to one of eight classes for each power of two, which wastes at most 1/8.
struct SizeClass {
  std::size_t index, bytes;

  explicit SizeClass(std::size_t wanted) {
    const int shift = std::max<int>(std::bit_width(wanted) - 4, 6);
    const std::size_t steps = (wanted >> shift) + (wanted % (std::size_t{1} << shift) != 0);
    index = (shift - 6) * std::size_t{8} + steps;
    bytes = steps << shift;
  }
};

class BlockCache {
 public:
  void* take(const SizeClass& size) {
    const std::lock_guard lock(mutex_);
    void*& head = heads_[size.index];
    if (head == nullptr) return nullptr;
    bytes_ -= size.bytes;
    return std::exchange(head, *static_cast<void**>(head));
  }

  // A full cache starts anew, so that blocks of sizes no longer in use cannot clog it.
  void keep(void* block, const SizeClass& size) {
    const std::lock_guard lock(mutex_);
    if (bytes_ + size.bytes > kCacheBytes) free_all();
    *static_cast<void**>(block) = std::exchange(heads_[size.index], block);
    bytes_ += size.bytes;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    free_all();
  }

 private:
  void free_all() {
    for (void*& head : heads_) {
      while (head != nullptr) std::free(std::exchange(head, *static_cast<void**>(head)));
    }
    bytes_ = 0;
  }

  std::mutex mutex_;
  std::array<void*, 512> heads_{};
  std::size_t bytes_ = 0;
};

constinit BlockCache cache;

void* from_system(std::size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, huge ? kHugePage : kAlignment, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (huge) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

}  // namespace

constinit thread_local FreeList free_lists[kPools]{};

void* allocate_unpooled(std::size_t bytes) {
  static thread_local const ListKeeper keeper;
  return ::operator new((bytes + kPoolStep - 1) / kPoolStep * kPoolStep);
}

void Pooled::free_unpooled(void* object) noexcept { ::operator delete(object); }

void* allocate_block(std::size_t bytes) {
  const SizeClass size(std::max(bytes, kAlignment));
  const std::size_t rounded = kKeepsBlocks ? size.bytes : bytes;
  void* block = cache.take(size);
  if (block == nullptr) block = from_system(rounded);
  if (block == nullptr) {
    cache.clear();
    block = from_system(rounded);
  }
  require(block != nullptr, "out of memory: cannot allocate {} bytes", bytes);
  requested_bytes += static_cast<std::int64_t>(bytes);
  return block;
}

void free_block(void* block, std::size_t bytes) noexcept {
  const SizeClass size(std::max(bytes, kAlignment));
  if (kKeepsBlocks && size.bytes <= kCacheBytes / 2) {
    cache.keep(block, size);
  } else {
    std::free(block);
  }
}

}  // namespace detail

void empty_cache() { detail::cache.clear(); }

std::int64_t bytes_allocated() { return detail::requested_bytes; }

}  // namespace limpid
