#include "functionalize/inspect.h"

#include "core/check.h"
#include "functionalize/scope.h"

namespace limpid::detail::functional {

Inspection inspect(const Tensor& tensor) {
  return with_op_name("inspect", [&] {
    require(Scope::current() != nullptr, "expected a FunctionalizeGuard on this thread");
    const bool has_elements = tensor.numel() > 0;
    FunctionalStorage& storage = Scope::current()->storage_of(tensor);
    Inspection found{.up_to_date = true};
    if (has_elements) {
      const ViewNode& node = Scope::node_of(tensor, storage);
      const bool is_untouched = !node.parent && storage.generation() == 0 && storage.is_adopted();
      found.up_to_date = is_untouched || storage.current(node) != nullptr;
      for (const ViewNode* at = &node; at->parent; at = at->parent.get()) {
        found.chain.insert(found.chain.begin(), at->step.op().schema.name);
      }
    }
    found.base = storage.base();
    found.pending_updates = storage.pending();
    found.generation = storage.generation();
    found.widened = storage.is_widened();
    return found;
  });
}

}  // namespace limpid::detail::functional
