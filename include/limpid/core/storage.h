// The bytes that a tensor and its aliases share. Two tensors are aliases if they have the same
// Storage. It may have a size but no bytes: on Meta, on a device, and inside a functionalization
// scope.
#pragma once

#include <limpid/core/device.h>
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
    Given,     ///< External; kept alive until we call its deleter.
    Borrowed,  ///< External; its owner decides how long it lives.
  };
  struct NoBytes {};

  /// Uninitialised bytes.
  explicit Storage(std::int64_t size) : size_(size) { allocate(); }
  Storage(NoBytes, std::int64_t size, std::uint16_t keys) : keys(keys), size_(size) {}
  /// On an external device, whose layer keeps the buffer in `contents`.
  Storage(Device device, std::int64_t size, std::uint16_t keys, Ref<LayerState> contents)
      : keys(keys), size_(size), keeper_(std::move(contents)), device_(device) {}
  /// External memory, which is borrowed if there is no deleter.
  Storage(void* data, std::int64_t size, std::function<void(void*)> deleter);

  std::byte* data() const { return data_; }
  std::int64_t size() const { return size_; }
  Origin origin() const { return origin_; }
  /// The CPU, unless the device is external.
  Device device() const { return device_; }
  LayerState& device_contents() const { return *keeper_; }

  /// Gives uninitialised bytes to a storage that has none.
  void allocate() {
    if (size_ <= kInlineBytes) {
      data_ = inline_bytes_;
    } else {
      allocate_block();
    }
  }
  /// Shares `other`'s bytes, or copies them if they are few enough to be stored inline.
  void share_bytes_of(const Storage& other);
  /// Points at `other`'s bytes, even inline ones, and never copies. `other` must outlive their use.
  void borrow_bytes_of(const Storage& other);
  /// Whether neither another storage nor an external owner shares these bytes.
  bool has_bytes_to_itself() const {
    return origin_ == Origin::Own && (!keeper_ || keeper_->use_count() == 1);
  }
  /// Grows to at least `size` bytes. The contents stay and the new bytes are zero.
  void reserve(std::int64_t size);

  /// The version counter. Threads that write disjoint parts may lose an increment, though it still
  /// changes. None is lost while a guard has a claim: it detects other threads' writes this way.
  std::uint32_t version() const { return version_.load(std::memory_order_relaxed); }
  void bump_version(std::uint32_t writes = 1) {
    note_write();
    if (claims.load(std::memory_order_relaxed) > 0) [[unlikely]] {
      version_.fetch_add(writes, std::memory_order_relaxed);
    } else {
      version_.store(version() + writes, std::memory_order_relaxed);
    }
  }

  /// Outdates what is `derived`. Every write does this, even one that the version does not count.
  void note_write() { derived_is_current.store(false, std::memory_order_relaxed); }

  /// The access that a pointer held outside the library may make at any time.
  Access exposure() const {
    return origin_ == Origin::Own ? exposure_.load(std::memory_order_relaxed) : Access::Write;
  }
  void expose(Access access) {
    if (access > exposure()) exposure_.store(access, std::memory_order_relaxed);
  }

  /// The reference count, excluding the references held by `compile`'s records.
  std::uint32_t handles() const { return use_count() - keys / kOneRecord; }

  /// How many functionalization scopes have pending writes to these bytes.
  std::atomic<std::uint32_t> claims{0};
  /// The low 16 bits hold the dispatch keys of every tensor on this storage. The higher bits,
  /// packed here to change atomically with it, hold how many of `compile`'s records write the
  /// storage, its index in the first record to use it, and how many records refer to it.
  std::atomic<std::uint64_t> keys{0};
  static constexpr std::uint64_t kOneWriter = 1ULL << 16, kOneRecord = 1ULL << 44;
  /// For outside memory, files, literals and stand-ins: the scope that they were made in, or 0.
  std::uint64_t wrapped_in_scope = 0;
  /// For a storage made inside a functionalization scope: the state that replaces its bytes.
  Ref<LayerState> functional;
  /// For a storage that differs from row to row of a `vmap`: the state that replaces its bytes.
  Ref<LayerState> rows;
  /// For a storage made inside a `vmap`: how many had begun by then.
  std::uint64_t vmaps_begun = 0;
  /// Other forms of the bytes that `compile` keeps, such as a packed weight.
  Ref<LayerState> derived;
  std::atomic<bool> derived_is_current{false};

 private:
  static constexpr std::int64_t kInlineBytes = 64;

  void allocate_block();

  std::byte* data_ = nullptr;
  std::int64_t size_;
  Ref<LayerState> keeper_;
  std::atomic<std::uint32_t> version_{0};
  Origin origin_ = Origin::Own;
  std::atomic<Access> exposure_{Access::None};
  Device device_;
  alignas(16) std::byte inline_bytes_[kInlineBytes];
};

}  // namespace limpid::detail
