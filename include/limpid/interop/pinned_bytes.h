// Keeps a pointer into a tensor's memory valid, for those who hand one out.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid::detail {

/// Holding the tensor is not enough: `set_` gives it another storage, and `resize_` may give that
/// storage other bytes.
class PinnedBytes {
 public:
  explicit PinnedBytes(const Tensor& tensor)
      : storage_(tensor.impl()->shared_storage()),
        sharer_(make_ref<Storage>(Storage::NoBytes{}, storage_->size(), 0)) {
    sharer_->share_bytes_of(*storage_);
  }

 private:
  Ref<Storage> storage_;  // A few bytes lie within the storage itself.
  Ref<Storage> sharer_;   // More lie in a block, which this holds.
};

}  // namespace limpid::detail
