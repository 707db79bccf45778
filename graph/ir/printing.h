// A graph as text, with other words for some of its numbers. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>

#include <map>

namespace limpid::ir {

struct Spellings {
  /// Items with commas between. Only one that `varies` is used.
  struct List {
    std::string words;
    bool varies = false;
  };

  /// The elements are those of a constant.
  std::map<const Value*, List> sizes, elements;
  /// By the position among the node's attributes.
  std::map<std::pair<const Node*, std::size_t>, List> attributes;
};

std::string to_text(const Graph& graph, const Spellings& spellings);

}  // namespace limpid::ir
