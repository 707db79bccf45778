// Zero-copy exchange of tensors with other libraries through DLPack.
//
//   at::Tensor theirs = at::fromDLPackVersioned(limpid::to_dlpack_versioned(ours));
//   limpid::Tensor back = limpid::from_dlpack(at::toDLPackVersioned(theirs));
#pragma once

#include <limpid/core/tensor.h>

// Defined by whichever copy of dlpack.h the other library uses.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace limpid {

struct DLPackOptions {
  /// Tells the receiver not to write the memory.
  bool read_only = false;
};

/// Uses the DLPack 1 struct. The memory stays valid until the receiver calls the deleter, once.
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor,
                                                            const DLPackOptions& options = {});

/// Likewise in the older struct, which has no read-only flag. NumPy treats it as read-only.
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor& tensor);

/// Takes ownership of `managed`, and calls its deleter when the tensor and all its views are gone.
/// On an error (another device, an unsupported dtype, a negative stride) the caller still owns it.
Tensor from_dlpack(DLManagedTensor* managed);

/// Likewise, but limpid has no read-only tensors, so memory that is flagged as read-only is copied
/// and its deleter called at once.
Tensor from_dlpack(DLManagedTensorVersioned* managed);

}  // namespace limpid
