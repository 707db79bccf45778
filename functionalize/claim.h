// A scope's claim on the bytes of a storage that it has pending writes to. Until the write-back
// those bytes are stale, so any other thread or scope that uses them gets an error. The rest of the
// storage stays usable.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid::detail::functional {

/// A half-open range of a storage's bytes.
struct Bytes {
  int64_t begin = 0, end = 0;

  /// From the first element to the last.
  static Bytes of(const Spec& spec) {
    const int64_t size = element_size(spec.dtype);
    return {spec.offset * size, (spec.offset + spec.extent()) * size};
  }
  bool empty() const { return begin >= end; }
  bool meets(Bytes other) const { return begin < other.end && other.begin < end; }
  bool holds(Bytes other) const { return begin <= other.begin && other.end <= end; }
  /// The smallest range that contains both.
  Bytes with(Bytes other) const;
};

class Claim {
 public:
  explicit Claim(Storage& storage) : storage_(storage) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  bool empty() const { return bytes_.empty(); }
  void extend(Bytes bytes);
  /// Throws if another claim on the storage overlaps `spec`.
  void require_no_rival(const Spec& spec) const {
    if (storage_.claims.load(std::memory_order_relaxed) > (empty() ? 0U : 1U)) check_rivals(spec);
  }

 private:
  void check_rivals(const Spec& spec) const;

  Storage& storage_;
  Bytes bytes_;
};

[[noreturn]] void refuse_held_elsewhere();

}  // namespace limpid::detail::functional
