// The bytes that a tensor and its aliases share. A storage's identity is what makes two tensors
// aliases, and it may have a size but no bytes: on Meta, and inside a functionalization scope.
#pragma once

#include <limpid/core/ref.h>

#include <cstddef>
#include <cstdint>
#include <functional>

namespace limpid::detail {

enum class Access : std::uint8_t { None, Read, Write };

class Storage final : public Counted {
 public:
  enum class Origin : std::uint8_t {
    Own,       ///< From our allocator.
    Given,     ///< Someone else's, kept alive until we call its deleter.
    Borrowed,  ///< Someone else's, for as long as they please.
  };
  struct NoBytes {};

  /// Uninitialised bytes.
  explicit Storage(std::int64_t size) : size_(size) { allocate(); }
  Storage(NoBytes, std::int64_t size, std::uint8_t keys) : keys(keys), size_(size) {}
  /// Outside memory; borrowed if there is no deleter.
  Storage(void* data, std::int64_t size, std::function<void(void*)> deleter);

  std::byte* data() const { return data_; }
  std::int64_t size() const { return size_; }
  Origin origin() const { return origin_; }

  /// Gives uninitialised bytes to a storage that has none.
  void allocate() {
    if (size_ <= kInlineBytes) {
      data_ = inline_bytes_;
    } else {
      allocate_block();
    }
  }
  /// Makes `other`'s bytes this storage's too. Only a few are copied; more are shared.
  void share_bytes_of(const Storage& other);
  /// Makes `other`'s very bytes this storage's, however few. `other` must outlive their use.
  void borrow_bytes_of(const Storage& other);
  /// Whether no other storage and nobody outside can see these bytes.
  bool has_bytes_to_itself() const {
    return origin_ == Origin::Own && (!keeper_ || keeper_->use_count() == 1);
  }
  /// Grows to at least `size` bytes. The contents stay and the new bytes are zero.
  void reserve(std::int64_t size);

  /// How many writes there have been. Threads that write disjoint parts may lose a count, which
  /// still leaves it changed; but not beside a guard, which tells others' writes by the count.
  std::uint32_t version() const { return version_.load(std::memory_order_relaxed); }
  void bump_version(std::uint32_t writes = 1) {
    if (claims.load(std::memory_order_relaxed) > 0) [[unlikely]] {
      version_.fetch_add(writes, std::memory_order_relaxed);
    } else {
      version_.store(version() + writes, std::memory_order_relaxed);
    }
  }

  /// What a pointer from outside the library may do to these bytes at any time.
  Access exposure() const {
    return origin_ == Origin::Own ? exposure_.load(std::memory_order_relaxed) : Access::Write;
  }
  void expose(Access access) {
    if (access > exposure()) exposure_.store(access, std::memory_order_relaxed);
  }

  /// How many references there are, but for those of `compile`'s records.
  std::uint32_t handles() const { return use_count() - keys / kOneRecord; }

  /// How many functionalization scopes have writes to these bytes yet to make.
  std::atomic<std::uint32_t> claims{0};
  /// The low byte has the dispatch keys of every tensor on this storage. Above it, so that they
  /// change together: how many records of `compile` write the storage, its number in the first of
  /// them, and how many refer to it.
  std::atomic<std::uint64_t> keys{0};
  static constexpr std::uint64_t kOneWriter = 1ULL << 8, kOneRecord = 1ULL << 36;
  /// For borrowed memory, literals and stand-ins: the functionalization scope they were made in, or
  /// 0.
  std::uint64_t wrapped_in_scope = 0;
  /// For a storage made inside a functionalization scope: what stands in for its bytes.
  Ref<LayerState> functional;

 private:
  static constexpr std::int64_t kInlineBytes = 64;

  void allocate_block();

  std::byte* data_ = nullptr;
  std::int64_t size_;
  Ref<LayerState> keeper_;
  std::atomic<std::uint32_t> version_{0};
  Origin origin_ = Origin::Own;
  std::atomic<Access> exposure_{Access::None};
  alignas(16) std::byte inline_bytes_[kInlineBytes];
};

}  // namespace limpid::detail
