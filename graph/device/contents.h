// What a user's storage on a device holds. Internal to the library.
//
// It is one value, which a write replaces. The tensors on the storage keep eager's geometry, and
// each is a view of that value, as under a FunctionalizeGuard.
#pragma once

#include "graph/compiler/recording/record.h"

namespace limpid::devices {

class Stream;

struct Contents final : detail::LayerState {
  Contents(Stream& stream, const Spec& layout) : stream(stream), layout(layout) {}

  Stream& stream;
  /// Where the value's elements lie in the storage, which they cover unless it has just grown.
  Spec layout;
  /// Undefined until the call that makes it has run, and for good if that failed.
  Tensor value;
  /// The storage's number in the stream's record, if it is there.
  recording::Index memory = recording::kNone;
};

inline Contents& contents_of(const detail::Storage& storage) {
  return static_cast<Contents&>(storage.device_contents());
}

}  // namespace limpid::devices
