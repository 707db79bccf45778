// Which values of a graph share memory, as their Meta tensors say. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>

#include <algorithm>
#include <unordered_set>

namespace limpid::ir {

using StorageId = const detail::Storage*;
using StorageSet = std::unordered_set<StorageId>;

inline StorageId storage_of(const Value* value) { return &value->meta().impl()->storage(); }

inline StorageSet storages_of(Values values) {
  StorageSet storages;
  for (const Value* value : values) {
    if (value != nullptr) storages.insert(storage_of(value));
  }
  return storages;
}

inline StorageSet written_storages(const Graph& graph) {
  StorageSet storages;
  for (const Node* node : graph.nodes()) {
    if (node->writes()) storages.merge(storages_of(node->results()));
  }
  return storages;
}

inline bool any_lies_in(Values values, const StorageSet& storages) {
  return !storages.empty() && std::ranges::any_of(values, [&](const Value* value) {
    return value != nullptr && storages.contains(storage_of(value));
  });
}

inline bool is_unused(const Node& node) {
  return std::ranges::all_of(node.results(),
                             [](const Value* result) { return result->uses().empty(); });
}

/// An absent value's is undefined.
inline Results metas_of(Values values) {
  Results metas;
  for (const Value* value : values) metas.push_back(value != nullptr ? value->meta() : Tensor());
  return metas;
}

inline int64_t bytes_of(const Value* value) { return value->meta().nbytes(); }

}  // namespace limpid::ir
