// Which tensors have a place in a view chain. Internal to the library.
//
// An empty one normally has none, and reads and writes nothing. With dynamic sizes it keeps the
// place that it has at other sizes, so that the graph stays the same: `x.slice(0, 0, n / 2).neg_()`
// is a slice, a neg and a slice_scatter even if n is 1.
#pragma once

#include "functionalize/dynamic_sizes.h"
#include "functionalize/scope.h"

namespace limpid::detail::functional {

inline bool has_node(const Tensor& tensor, const FunctionalStorage& storage) {
  if (tensor.numel() > 0) return true;
  if (!traces_dynamic_sizes) return false;
  const Wrapper* wrapper = wrapper_of(tensor);
  return wrapper != nullptr ? wrapper->node && storage.knows(*wrapper->node)
                            : !storage.is_adopted() && !storage.is_widened();
}

}  // namespace limpid::detail::functional
