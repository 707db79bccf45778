// Exposes a FunctionalizeGuard's state for a tensor.
#pragma once

#include <limpid/core/tensor.h>

#include <string>

namespace limpid::detail::functional {

struct Inspection {
  /// The value that all aliases share, without the pending updates. Undefined until one is needed.
  Tensor base;
  /// The views that lead from the base to the tensor, such as "select.int".
  std::vector<std::string> chain;
  /// How many writes to the storage are yet to be folded into the base, and how many there were.
  std::size_t pending_updates = 0;
  std::uint64_t generation = 0;
  /// Whether reading the tensor would emit nothing.
  bool up_to_date = false;
  /// Whether the base has become the flat storage.
  bool widened = false;
};

/// Emits no operator. Throws if the thread has no guard.
Inspection inspect(const Tensor& tensor);

}  // namespace limpid::detail::functional
