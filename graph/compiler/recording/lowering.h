// Turns a record into a pure graph, by making its calls again in a functionalization scope.
//
// An outside tensor that is only read is an input of its own, wherever in its storage it lies. A
// storage that is written through several geometries is one input, of which they are views.
#pragma once

#include "graph/compiler/recording/record.h"
#include "graph/compiler/reinplace.h"

namespace limpid::recording {

/// What has been seen to change between records of one structure, and so is no constant of a graph.
struct Changes {
  /// For each entry, and for each place.
  std::vector<bool> attributes, offsets;
};

struct Lowered {
  struct Input {
    Index memory;
    /// The place whose offset it has, or kNone if it is the whole storage.
    Index place;
  };
  /// The graph's output for a storage that is written and kept.
  struct Output {
    Index memory;
    Spec spec;
    /// For a storage from outside: the input that it replaces, and the parts that the record writes
    /// at offsets that do not change.
    Index input = kNone;
    std::vector<Spec> written;
  };
  /// Where a run finds the attributes of a changing node.
  struct Source {
    enum class Kind : std::uint8_t { Entry, ReadOfPlace, WriteOfPlace };
    Kind kind;
    Index index;
  };

  Graph graph;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// By `Node::changing`.
  std::vector<Source> sources;
  /// For each place, the one whose offset it must have, which may be itself. kNone if the graph
  /// holds only for the offset that it has now.
  std::vector<Index> anchors;
};

/// With `whole_storages`, even a storage that is written through one geometry is a whole input.
Lowered lower(const Record& record, const Changes& changes, bool whole_storages);

/// The attributes of the node that reads or writes a place whose offset changes.
BoundOp window_for(const Record& record, Lowered::Source source);

}  // namespace limpid::recording
