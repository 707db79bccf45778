// Captures a whole function. Internal to the library.
//
// Its stand-ins match the outside tensors in everything that the function can observe: geometry,
// shared storages and bases, and autograd state. So whatever eager mode would do to those tensors
// is done to the stand-ins, and the plan is built from their final state.
#pragma once

#include "graph/capture/tracer.h"
#include "graph/program/program.h"

#include <deque>

namespace limpid::detail {

class ProgramTracer final : public Tracer {
 public:
  ProgramTracer(const ExportOptions& options, EscapeCheck& escapes);
  ~ProgramTracer() override;

  // Making the stand-ins (inputs.cpp)

  /// Returns the stand-ins for the arguments. Also registers the parameters and buffers.
  std::vector<Tensor> begin(const Leaves& arguments);
  void note_addressed(const Tensor& tensor) override;
  std::string name_of(const Tensor& tensor) const override;

  // Collecting what the function did (outputs.cpp)

  /// If the plan has tangents, the joint forward and backward graph is left in `joint`.
  Program finish(const std::vector<Tensor>& returned, JointGraph& joint);

 private:
  using Index = Plan::Index;
  using Route = Plan::Route;

  /// Parallel to `Plan::Slot`.
  struct Placeholder {
    Tensor outside, stand_in;
    /// The stand-in's initial history and base.
    autograd::Edge history;
    Index base = Plan::kNone;
    /// Whether the function has used it, other than as a view's base.
    bool is_direct = false;
    /// Whether the program holds it. An argument may be a tensor that is closed over, too.
    bool is_held = false;
    /// Set once its `grad` has been read.
    std::optional<Tensor> gradient;
  };
  /// Parallel to `Plan::Storage`.
  struct Memory {
    Ref<Storage> stand_in;
    /// The Meta storage that its graph inputs share.
    Ref<Storage> meta;
    std::vector<Index> slots;
    std::unordered_map<Spec, ir::Value*, functional::SpecHash> inputs;
    /// The byte range that covers every direct slot.
    functional::Bytes hull;
    int widenings = 0;
    bool bases_matter = false, is_viewed = false;
  };

  Tensor adopt(const Tensor& outside) override;
  Results run(const Call& call) override;
  Tensor value(Storage& storage, const Spec& spec) override;
  bool offers(const Storage& storage, const Spec& spec) override;
  functional::Bytes reach(const Storage& storage, functional::Bytes needed) override;

  Index memory_for(const Storage& outside);
  Index slot_for(const Tensor& outside, const std::string& name);
  void copy_autograd_state(Index slot);
  void note_pass(std::span<const autograd::Node* const> behind,
                 std::span<const autograd::Node* const> targets);
  Index follow(Route::Kind kind, Index from, const Tensor& outside, Signature::Input input);
  void require_same_geometry(Index slot);
  Tensor hold(InputKind kind, const std::string& name, const Tensor& outside);
  ir::Value* add_input(Index memory, Plan::Feed feed, Signature::Input input);
  ir::Value* input_holding(Index memory, const Spec& spec);

  class PlanBuilder;

  const ExportOptions& options_;
  Program program_;
  Plan& plan_ = program_.plan;
  /// Deques, since they grow while references to their elements are in use.
  std::deque<Placeholder> placeholders_;
  std::deque<Memory> memories_;
  /// Keyed by both the outside object and its stand-in.
  std::unordered_map<const TensorImpl*, Index> slots_;
  std::unordered_map<const Storage*, Index> memory_numbers_;
  /// In the order of the plan's feeds.
  std::vector<ir::Value*> inputs_;
  std::size_t constants_ = 0;
  /// Fails the capture even if the function catches the error.
  std::string geometry_refusal_;
  bool has_refused_ = false, has_met_gradients_ = false;
};

}  // namespace limpid::detail
