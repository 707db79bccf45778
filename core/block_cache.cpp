#include "core/block_cache.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace limpid::detail {
namespace {

constexpr std::size_t kCacheLine = 64, kHugePage = std::size_t{2} << 20;
constexpr std::size_t kCapacity = std::size_t{1} << 30, kLargestRequest = std::size_t{1} << 60;

// Sizes are rounded up to one of eight classes for each power of two, which wastes at most 1/8.
constexpr std::size_t kOctave = 8;

constexpr std::size_t class_of(std::size_t bytes) {
  const int shift = std::max(static_cast<int>(std::bit_width(bytes)) - 4, 6);
  return (shift - 6) * kOctave + ((std::max(bytes, kCacheLine) - 1) >> shift) + 1;
}

constexpr std::size_t bytes_of(std::size_t size_class) {
  const std::size_t octave = std::max(size_class / kOctave, std::size_t{1}) - 1;
  return (size_class - octave * kOctave) * kCacheLine << octave;
}

// A large block is a separate mapping, so releasing it returns the pages to the system. The cache
// line before it holds its size class.
constexpr bool is_large(std::size_t size_class) {
  return size_class >= class_of(BlockCache::kSmallestMapping);
}

std::size_t& recorded_class(void* large_block) {
  return static_cast<std::size_t*>(large_block)[-1];
}

std::size_t mapped_bytes(std::size_t size_class) { return bytes_of(size_class) + getpagesize(); }

void* from_system(std::size_t size_class) {
  if (!is_large(size_class)) return std::aligned_alloc(kCacheLine, bytes_of(size_class));
  const std::size_t length = mapped_bytes(size_class), slack = length > kHugePage ? kHugePage : 0;
  auto* start = static_cast<std::byte*>(map_pages(length + slack));
  if (start == nullptr) return nullptr;
  if (slack > 0) {  // Trims the mapping so that it starts on a huge page.
    const std::size_t before = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
    if (before > 0) munmap(start, before);
    start += before;
    munmap(start + length, slack - before);
#ifdef MADV_HUGEPAGE
    madvise(start, length, MADV_HUGEPAGE);
#endif
  }
  recorded_class(start + kCacheLine) = size_class;
  return start + kCacheLine;
}

void to_system(void* block, std::size_t size_class) {
  if (!is_large(size_class)) return std::free(block);
  munmap(static_cast<std::byte*>(block) - kCacheLine, mapped_bytes(size_class));
}

}  // namespace

void* map_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED ? pages : nullptr;
}

// Blocks to return to the system. Declared before the lock, so they are freed after unlocking.
class BlockCache::Evicted {
 public:
  ~Evicted() {
    while (Link* link = first_) {
      first_ = link->next;
      to_system(link, link->size_class);
    }
  }
  void add(Link* link) { link->next = std::exchange(first_, link); }

 private:
  Link* first_ = nullptr;
};

BlockCache::Link* BlockCache::pop(std::size_t size_class) {
  Link* link = lists_[size_class];
  if (link == nullptr) return nullptr;
  lists_[size_class] = link->next;
  bytes_ -= bytes_of(size_class);
  return link;
}

void BlockCache::evict_all(Evicted& evicted) {
  for (std::size_t size_class = 0; size_class < kClasses; ++size_class) {
    while (Link* link = pop(size_class)) evicted.add(link);
  }
}

void* BlockCache::allocate(std::size_t bytes) {
  static_assert(class_of(kLargestRequest) + kOctave <= kClasses);
  if (bytes > kLargestRequest) return nullptr;
  const std::size_t wanted = class_of(bytes);
  {
    Evicted outgrown;
    const std::lock_guard lock(mutex);
    const std::size_t end = wanted + (is_large(wanted) ? kOctave : 1);
    for (std::size_t size_class = wanted; size_class < end; ++size_class) {
      if (Link* link = pop(size_class)) return link;
    }
    // Only smaller blocks are evicted, so a loop over fixed sizes converges, largest size first.
    const std::size_t goal = bytes_ - std::min(bytes_, bytes);
    for (std::size_t smaller = wanted - std::min(wanted, kOctave); smaller < wanted; ++smaller) {
      while (bytes_ > goal && lists_[smaller] != nullptr) outgrown.add(pop(smaller));
    }
  }
  return from_system(wanted);
}

void BlockCache::free(void* block, std::size_t bytes) {
  const std::size_t asked = class_of(bytes);
  const std::size_t size_class = is_large(asked) ? recorded_class(block) : asked;
  if (bytes_of(size_class) > kCapacity / 2) return to_system(block, size_class);
  Evicted evicted;
  const std::lock_guard lock(mutex);
  // A full cache is emptied, so that blocks of sizes no longer in use cannot clog it.
  if (bytes_ + bytes_of(size_class) > kCapacity) evict_all(evicted);
  lists_[size_class] = new (block) Link{lists_[size_class], size_class};
  bytes_ += bytes_of(size_class);
}

void BlockCache::clear() {
  Evicted evicted;
  const std::lock_guard lock(mutex);
  evict_all(evicted);
}

std::size_t BlockCache::cached_bytes() {
  const std::lock_guard lock(mutex);
  return bytes_;
}

}  // namespace limpid::detail
