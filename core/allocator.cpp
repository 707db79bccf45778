#include <limpid/core/allocator.h>

#include "core/block_cache.h"
#include "core/check.h"
#include "core/out_of_memory.h"
#include "core/per_thread.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>

namespace limpid {
namespace detail {
namespace {

#if defined(__has_feature)  // Clang's way to detect a sanitizer.
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define LIMPID_SANITIZED
#endif
#endif

// A sanitizer detects a use after free only if the block is really freed.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(LIMPID_SANITIZED)
constexpr bool kKeepsBlocks = false;
#else
constexpr bool kKeepsBlocks = true;
#endif

constexpr int kListLength = 1024;
constexpr std::size_t kAlignment = 64;

constinit BlockCache cache;
constinit thread_local std::int64_t requested_bytes = 0;
constinit thread_local MemoryReserve* reserve = nullptr;

[[gnu::constructor(101)]] void handle_forks() {
  const auto unlock = [] { cache.mutex.unlock(); };
  pthread_atfork([] { cache.mutex.lock(); }, unlock, unlock);
}

// The free lists stay disabled until the thread has one of these to empty them when it exits.
struct FreeListOwner {
  FreeListOwner() {
    for (FreeList& list : free_lists) list.room = kKeepsBlocks ? kListLength : 0;
  }
  ~FreeListOwner() {
    for (FreeList& list : free_lists) {
      while (list.head != nullptr) {
        std::free(std::exchange(list.head, *static_cast<void**>(list.head)));
      }
      list.room = 0;
    }
  }
};

template <class Allocate>
void* allocate_or_throw(std::size_t bytes, const Allocate& allocate) {
  if (void* memory = allocate()) [[likely]] {
    return memory;
  }
  cache.clear();
  if (void* memory = allocate()) return memory;
  if (reserve != nullptr) reserve->release();
  void* memory = allocate();
  require(memory != nullptr, "out of memory: cannot allocate {} bytes", bytes);
  return memory;
}

void* allocate_unaligned(std::size_t bytes) {
  return allocate_or_throw(bytes, [&] { return std::malloc(bytes); });
}

}  // namespace

constinit thread_local FreeList free_lists[kPools]{};

void* allocate_unpooled(std::size_t bytes) {
  per_thread<FreeListOwner>();
  return allocate_unaligned((bytes + kPoolStep - 1) / kPoolStep * kPoolStep);
}

void Pooled::free_unpooled(void* object) noexcept { std::free(object); }

void* allocate_uncached(std::size_t bytes) {
  return allocate_or_throw(bytes, [&] {
    void* memory = nullptr;
    return posix_memalign(&memory, kAlignment, bytes) == 0 ? memory : nullptr;
  });
}

void* allocate_block(std::size_t bytes) {
  void* block = kKeepsBlocks ? allocate_or_throw(bytes, [&] { return cache.allocate(bytes); })
                             : allocate_uncached(bytes);
  requested_bytes += static_cast<std::int64_t>(bytes);
  return block;
}

void free_block(void* block, std::size_t bytes) noexcept {
  kKeepsBlocks ? cache.free(block, bytes) : std::free(block);
}

// A large reserve is mapped, like a large block, since `free` may not return memory to the system.
MemoryReserve::MemoryReserve(std::size_t bytes) : bytes_(bytes), outer_(reserve) {
  if (bytes >= BlockCache::kSmallestMapping) {
    memory_ = allocate_or_throw(bytes, [&] { return map_pages(bytes); });
  } else if (bytes > 0) {
    memory_ = allocate_unaligned(bytes);
  }
  reserve = this;
}

MemoryReserve::~MemoryReserve() {
  release();
  reserve = outer_;
}

void MemoryReserve::release() {
  void* memory = std::exchange(memory_, nullptr);
  if (memory == nullptr || bytes_ < BlockCache::kSmallestMapping) return std::free(memory);
  munmap(memory, bytes_);
}

}  // namespace detail

void empty_cache() { detail::cache.clear(); }

std::int64_t bytes_cached() { return static_cast<std::int64_t>(detail::cache.cached_bytes()); }

std::int64_t bytes_allocated() { return detail::requested_bytes; }

}  // namespace limpid
