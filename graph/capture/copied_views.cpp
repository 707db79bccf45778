#include "graph/capture/copied_views.h"

#include "core/check.h"

namespace limpid::detail {

void CopiedViews::add(const Tensor& copy, const Tensor& source) {
  const Ref<Storage> own = copy.impl()->shared_storage(), from = source.impl()->shared_storage();
  by_copy_.emplace(own.get(), Entry{own, from, from->version()});
}

void CopiedViews::check_read(const Tensor& tensor) const {
  // The source may be such a copy too.
  for (auto found = by_copy_.find(&tensor.impl()->storage()); found != by_copy_.end();
       found = by_copy_.find(found->second.source.get())) {
    require(found->second.source->version() == found->second.version,
            "in a capture, `index` with a 0-dim tensor gives a copy, which misses a later write to "
            "its source; index again after the write, or clone the result before it");
  }
}

void CopiedViews::check_write(const Tensor& tensor) const {
  require(
      !by_copy_.contains(&tensor.impl()->storage()),
      "in a capture, `index` with a 0-dim tensor gives a copy, so a write to it would not reach "
      "its source; use index_put_, or clone the result first");
}

}  // namespace limpid::detail
