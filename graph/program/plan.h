// Everything around a program's graph, as plain data: which tensors a call uses, what it checks of
// them, and the write-back that turns the graph's outputs into results and side effects. Passes
// cannot change it. Internal to the library.
//
// A call has a table of tensors: first the slots, which are its distinct outside tensors, then
// those that the write-back makes. Offsets on an outside storage are those at capture; a call adds
// the shift that is common to all of that storage's tensors.
#pragma once

#include <limpid/core/geometry.h>

#include <string>
#include <vector>

namespace limpid::detail {

struct Plan {
  using Index = std::int32_t;
  static constexpr Index kNone = -1;

  // The tensors of a call

  /// How to find a slot's tensor. Routes are followed in order, and all to one slot must agree.
  struct Route {
    enum class Kind : std::uint8_t { Argument, Held, Generator, BaseOf, GradientOf };
    Kind kind;
    /// The argument's position, the held tensor's, or an earlier route's slot.
    Index from;
    /// kNone if the route must lead to no tensor.
    Index slot;
    bool operator==(const Route&) const = default;
  };

  /// A tensor's autograd state, as bits.
  enum Tracking : std::uint8_t {
    kRequiresGrad = 1,
    kLeaf = 2,
    kBaseRequiresGrad = 4,
    kBaseIsLeaf = 8,
    kCutFromBase = 16,
    kViewedWithoutGrad = 32
  };

  struct Slot {
    std::string name;
    Spec spec;
    Index storage;
    /// False for a base that is known by identity alone, or that no route leads to.
    bool checks_geometry;
    /// The Tracking bits that matter, and what they must be.
    std::uint8_t tracking_mask, tracking;
    /// If the function's own backward pass takes its gradient: how many hooks that pass ran on it.
    Index hooks;
    bool operator==(const Slot&) const = default;
  };

  /// One of the distinct storages that the slots lie on.
  struct Storage {
    /// The first slot on it whose geometry is checked.
    Index slot;
    /// Whether the function addresses it, as `as_strided` does, so its size and offsets matter.
    bool addressed;
    int64_t bytes, final_bytes;
    /// How much the function increments its version counter.
    std::uint32_t versions;
    bool written;
    /// Whether eager mode saves it for the backward pass, so that the caller may not write to it.
    bool saved;
    /// Whether the function leaves its tensors unchanged, so that in a call it may alias another
    /// read-only storage.
    bool read_only = false;
    /// Whether only its tensors' elements matter. They may have any strides, and need not share it.
    bool by_value = false;
    bool operator==(const Storage&) const = default;
  };

  /// What a graph input is given: a slot's tensor, or else a window on that tensor's storage.
  struct Feed {
    Index slot;
    std::optional<Spec> window;
    bool operator==(const Feed&) const = default;
  };

  /// Two slots such that the first's history must not reach the second. The function differentiates
  /// with respect to the second in a pass that reaches the first, where the graph ends.
  struct Separation {
    Index from, to;
    bool operator==(const Separation&) const = default;
  };

  /// The arguments' containers and plain values; see Leaves::structure.
  std::string structure;
  Index argument_count = 0;
  bool grad_enabled = true;
  /// False if nothing in the function has a gradient, so that the mode changes nothing.
  bool grad_mode_matters = true;
  std::vector<Route> routes;
  std::vector<Slot> slots;
  std::vector<Storage> storages;
  std::vector<Feed> feeds;
  std::vector<Separation> separations;

  // The write-back

  /// A graph output that is the new value of a graph input.
  struct WriteBack {
    Index output, input;
    bool operator==(const WriteBack&) const = default;
  };

  /// A storage that the function makes and that outlives it, filled by one graph output.
  struct NewStorage {
    Index output;
    Spec spec;
    int64_t bytes;
    bool saved;
    bool operator==(const NewStorage&) const = default;
  };

  /// A tensor that the function makes, or a slot whose geometry or history it changes.
  struct Outcome {
    enum class History : std::uint8_t { Unchanged, None, Leaf, Backward };
    Index tensor;
    /// An index into `storages` followed by `new_storages`. kNone if the geometry is unchanged.
    Index storage;
    Spec spec;
    /// This tensor's base, or a view of that base. A slot that keeps its base gives its own index.
    Index base;
    bool viewed_without_grad;
    History history;
    /// For History::Backward, the backward graph's tangent that its gradient becomes.
    Index tangent;
    bool operator==(const Outcome&) const = default;
  };

  struct NewGradient {
    Index tensor, gradient;  ///< kNone resets it.
    bool operator==(const NewGradient&) const = default;
  };

  std::vector<WriteBack> write_backs;
  std::vector<NewStorage> new_storages;
  /// A base comes before its views.
  std::vector<Outcome> outcomes;
  std::vector<NewGradient> new_gradients;
  /// The tensors that the function returns; kNone for an undefined one.
  std::vector<Index> returns;
  Index tensor_count = 0;

  // The backward pass. Its graph takes the forward graph's outputs from `first_saved` on, then the
  // tangents, and gives a gradient for each target.

  struct Tangent {
    Spec spec;
    /// If not empty, the error that an eager backward pass from here throws.
    std::string refusal;
    /// The targets that such a pass reaches, and the `saved` storages that it reads, indexed like
    /// `Outcome::storage`.
    std::vector<Index> targets, storages;
    /// The other tangents whose tensors this one's is computed from.
    std::vector<Index> passes_through;
    bool operator==(const Tangent&) const = default;
  };

  struct Target {
    Index tensor;
    /// Whether it is a leaf that the function makes, rather than a slot as it was before the call.
    bool is_new_leaf;
    bool operator==(const Target&) const = default;
  };

  Index first_saved = 0;
  std::vector<Tangent> tangents;
  std::vector<Target> targets;

  bool operator==(const Plan&) const = default;
};

}  // namespace limpid::detail
