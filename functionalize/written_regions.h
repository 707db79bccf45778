// The parts of an adopted storage whose new contents are in its base value. The write-back copies
// these and no others: another thread may own the bytes in between.
#pragma once

#include <limpid/core/tensor.h>

#include <unordered_set>

namespace limpid::detail::functional {

struct SpecHash {
  std::size_t operator()(const Spec& spec) const;
};

class WrittenRegions {
 public:
  bool empty() const { return regions_.empty() && !mask_.defined(); }
  /// Once the list would be larger than the storage, a byte mask replaces it.
  void add(const Spec& region, const Storage& storage);
  /// Copies the regions from `value`, which holds the elements of `root`, to the storage.
  void copy(const Tensor& value, const Spec& root, Storage& storage) const;

 private:
  std::unordered_set<Spec, SpecHash> regions_;
  Tensor mask_;
};

/// Copies a value to where `spec` lies in the storage.
void store(const Tensor& value, const Spec& spec, Storage& storage);

}  // namespace limpid::detail::functional
