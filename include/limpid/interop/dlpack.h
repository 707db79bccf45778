// Tensors to and from other libraries through DLPack, with no copy: both sides see one memory.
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

/// The struct of DLPack 1. The memory lasts until the receiver calls the result's deleter, once.
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor,
                                                            const DLPackOptions& options = {});

/// Likewise in the older struct, which has no read-only flag. NumPy treats it as read-only.
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor& tensor);

/// Takes `managed` over, and calls its deleter when the tensor and all its views are gone. If it is
/// refused (another device, a dtype that limpid lacks, a negative stride), it stays the caller's.
Tensor from_dlpack(DLManagedTensor* managed);

/// Likewise, but since any tensor can be written, memory that is flagged as read-only is copied and
/// its deleter called at once.
Tensor from_dlpack(DLManagedTensorVersioned* managed);

}  // namespace limpid
