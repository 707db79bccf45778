// Runs a function on stand-ins and records what reaches the backend. Internal to the library.
//
// While a Tracer lives its thread has a fresh state: Capture swaps each outside tensor for a
// stand-in, Autograd and a new scope work as usual, and a mode beneath them builds the graph.
// Subclasses decide what a stand-in is: one for a whole program, one for a control-flow body.
#pragma once

#include <limpid/dispatch/mode.h>
#include <limpid/graph/graph.h>
#include "autograd/history.h"
#include "functionalize/scope.h"
#include "graph/capture/copied_views.h"
#include "graph/capture/escapes.h"
#include "graph/capture/graph_builder.h"
#include "graph/capture/layout_use.h"
#include "graph/passes/storages.h"

namespace limpid::detail {

/// Throws for a backward pass that would continue outside the capture.
[[noreturn]] void refuse_outside_history();

class Tracer : protected functional::Outside {
 public:
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  /// Afterwards, any use of a tensor from inside throws.
  ~Tracer() override;

  /// The thread's innermost, or null.
  static Tracer* current();
  /// Whether the tensor is from inside: a stand-in, or made from them.
  bool owns(const Tensor& tensor) const;
  /// The tensor itself if it is from inside, else its stand-in.
  Tensor lift(const Tensor& tensor);
  /// Records that the function depends on this tensor's position in its storage.
  virtual void note_addressed(const Tensor& tensor) = 0;
  /// A stand-in's name in error messages; empty for any other tensor.
  virtual std::string name_of(const Tensor& tensor) const = 0;
  void note_copied_view(const Tensor& copy, const Tensor& source) {
    copied_views_.add(copy, lift(source));
  }
  void note_layout_query(const Tensor& tensor, bool offset);
  LayoutUse& layouts() { return layouts_; }
  /// The Capture key.
  Results handle(const Call& call);

 protected:
  Tracer(bool reapply_views, EscapeCheck& escapes);

  /// Makes the stand-in for a tensor as the code around the capture sees it.
  virtual Tensor adopt(const Tensor& outside) = 0;
  /// Runs a call whose tensors are all from inside.
  virtual Results run(const Call& call) { return redispatch(call); }

  /// The tensor as the code around the capture sees it, which may be another capture.
  Tensor seen_outside(const Tensor& tensor) const;
  /// Whether `outside` is the thread's random state, as the enclosing code sees it.
  bool is_generator(const Tensor& outside) const;
  /// A storage on which stand-ins may be made.
  Ref<Storage> make_storage(int64_t bytes);
  /// The tensor that stands for a value beneath the scope.
  const Tensor& beneath(ir::Value* value) { return recorder_.admit(value); }
  /// A tensor in the scope, on a storage of its own, that holds the value.
  Tensor wrap(const Spec& spec, ir::Value* value) { return scope_.wrap(spec, beneath(value)); }
  /// What a tensor from inside now holds.
  ir::Value* value_of(const Tensor& tensor);
  /// What the root of a storage now holds.
  ir::Value* value_of(functional::FunctionalStorage& storage);

  /// Gives a stand-in a history of one terminal node, in place of the one that it has outside.
  static void give_history(const Tensor& stand_in);

  /// Throws if the function left a hook or `retain_grad` on a stand-in's initial history.
  void require_no_new_observers(const Tensor& stand_in, const autograd::Edge& first) const;

  struct Pullback {
    /// For each output: a new graph input, and the error, if any, of a pass that starts there.
    std::vector<ir::Value*> tangents;
    std::vector<std::string> refusals;
    /// Null for a target that no output depends on.
    std::vector<ir::Value*> gradients;
    /// The storages that the pass read, which are those that eager mode saves.
    ir::StorageSet read;
    /// The same, by the node that read them.
    std::unordered_map<const autograd::Node*, ir::StorageSet> read_by;
  };
  /// Records the backward pass from `outputs` to `targets`.
  Pullback differentiate(std::span<const autograd::Edge> outputs,
                         std::span<const autograd::Edge> targets);

  Tracer* parent() const { return parent_; }
  Graph& graph() { return recorder_.graph; }
  functional::Scope& scope() { return scope_; }

 private:
  struct Lifted {
    Tensor outside, stand_in;
  };

  Tensor freeze(const Tensor& literal);
  void check(const Call& call);
  Tensor require_gradient(const Tensor& gradient) const;

  Tracer* const parent_;
  EscapeCheck& escapes_;
  Setting<Tracer*> as_current_;
  Setting<ThreadState> fresh_state_;
  Setting<std::function<Tensor(const Tensor&)>> plain_saving_{autograd::before_saving, nullptr};
  Setting<autograd::PassObserver> unobserved_{autograd::pass_observer, nullptr};
  Setting<autograd::CaptureHooks> capture_hooks_{autograd::capture_hooks, {}};
  GraphBuilder recorder_;
  functional::Scope scope_;
  const std::uint64_t number_;
  std::unordered_map<const TensorImpl*, Lifted> lifted_;
  std::vector<Ref<Storage>> stand_in_storages_;
  /// The hooks that the function has registered.
  std::vector<std::shared_ptr<autograd::RemovableHook>> hooks_;
  LayoutUse layouts_;
  bool has_optional_gradients_ = false;

  /// The storages of stand-ins for literals, and for memory that `from_blob` wrapped inside.
  ir::StorageSet frozen_;
  CopiedViews copied_views_;
  /// Set during `differentiate`: where the storages that it reads are noted.
  ir::StorageSet* read_ = nullptr;
};

}  // namespace limpid::detail
