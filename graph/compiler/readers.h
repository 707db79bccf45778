// Tracks the remaining readers of each storage while a pass walks a graph. Internal to the library.
#pragma once

#include "graph/passes/storages.h"

#include <unordered_map>

namespace limpid::ir {

template <class... Ops>
bool is_any(const Node& node) {
  return ((node.as<Ops>() != nullptr) || ...);
}

/// Whether it is a scatter that replaces the same elements in every run.
inline bool has_fixed_region(const Node& node) {
  return node.op().region != nullptr && !node.changing;
}

/// For such a scatter: the elements of operand 0 that its source replaces.
std::optional<Spec> scattered_region(const Node& node);

class Readers {
 public:
  struct Read {
    Value* value;
    /// Null for an output.
    const Node* node;
  };

  /// Add each value when the walk passes its definition.
  void add(Values values);

  /// The reads after `writer` that need what `region` of `target` holds now.
  std::vector<Read> needing(const Node& writer, const Value* target, const Spec& region);

 private:
  struct Live {
    Value* value;
    /// How many of its first uses the walk has passed. A tensor that is written repeatedly gains a
    /// use each time.
    std::size_t passed = 0;

    std::span<const Use> uses() const { return value->uses().subspan(passed); }
  };

  /// Dead values are removed lazily.
  std::unordered_map<StorageId, std::vector<Live>> live_;
};

}  // namespace limpid::ir
