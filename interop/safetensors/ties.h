// Names that share memory, which the safetensors format cannot say by itself. Internal to the
// library.
//
// Every name has its own bytes in the file, so any reader finds it. The metadata "limpid.ties" says
// which are the same tensor as another, or a view of a contiguous one:
//
//   {"head": {"to": "embedding"}, "first_column": {"to": "embedding", "offset": 0, "strides": [8]}}
#pragma once

#include <limpid/interop/safetensors.h>

namespace limpid::detail {

using Metadata = std::map<std::string, std::string>;

/// Adds the record of the tensors' ties to `metadata`, if there is anything to say.
void record_ties(const NamedTensors& tensors, Metadata& metadata);

/// Ties the tensors as the record says, and takes it out of the metadata. Another tool may have
/// changed the file and kept the record, so a tie holds only where the values agree. A file with no
/// record gets `restore_dropped_names`.
void restore_ties(Safetensors& contents);

/// `safetensors.torch.save_model` keeps one name of a shared tensor, and notes each of the others
/// in the metadata as "dropped name": "kept name". Gives the tensor those names again.
void restore_dropped_names(Safetensors& contents, const Metadata& metadata);

}  // namespace limpid::detail
