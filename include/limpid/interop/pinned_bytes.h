// Keeps a pointer into a tensor's memory valid, for code that hands one out.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid::detail {

/// Holding the tensor is not enough: `set_` replaces its storage, and `resize_` may reallocate it.
class PinnedBytes {
 public:
  explicit PinnedBytes(const Tensor& tensor)
      : storage_(tensor.impl()->shared_storage()),
        sharer_(make_ref<Storage>(Storage::NoBytes{}, storage_->size(), 0)) {
    sharer_->share_bytes_of(*storage_);
  }

 private:
  Ref<Storage> storage_;  // Small data is stored inline in the storage.
  Ref<Storage> sharer_;   // Larger data is in a block, which this keeps alive.
};

}  // namespace limpid::detail
