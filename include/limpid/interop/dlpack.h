// Tensors to and from other libraries through DLPack, with no copy: both sides see one memory.
//
//   at::Tensor theirs = at::fromDLPack(limpid::to_dlpack(ours));
//   limpid::Tensor back = limpid::from_dlpack(at::toDLPack(theirs));
#pragma once

#include <limpid/core/tensor.h>

// Defined by whichever copy of dlpack.h the other library uses.
struct DLManagedTensor;

namespace limpid {

/// The memory lasts until the receiver calls the result's deleter, as it must, once. The pointer is
/// writable, so this is refused inside a FunctionalizeGuard.
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor& tensor);

/// Takes `managed` over, and calls its deleter when the tensor and all its views are gone. If it is
/// refused (another device, a dtype that limpid lacks, a negative stride), it stays the caller's.
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace limpid
