// Turns a record into a pure graph, by replaying its calls in a functionalization scope.
//
// An outside tensor that is only read is a separate input, whatever its offset. A storage that is
// written through several geometries is one input, and they are views of it.
#pragma once

#include "graph/compiler/recording/record.h"
#include "graph/compiler/reinplace.h"

namespace limpid::recording {

/// What has varied between records of one structure, and so cannot be a constant of the graph.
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
  /// For each place, the place whose offset it must equal, which may be itself. kNone if the graph
  /// is valid only for its current offset.
  std::vector<Index> anchors;
};

/// Which storages are one input each, even if the record uses only a part.
enum class Inputs : std::uint8_t {
  Tensors,  ///< Only those that are written through several geometries.
  WrittenStorages,
  Storages,  ///< All, each in the geometry of its first place that covers it.
};

Lowered lower(const Record& record, const Changes& changes, Inputs inputs);

/// The attributes of the node that reads or writes a place whose offset changes.
BoundOp window_for(const Record& record, Lowered::Source source);

}  // namespace limpid::recording
