#include "graph/program/backward_node.h"

#include <limpid/ops/functions.h>
#include "autograd/history.h"
#include "core/check.h"
#include "graph/ir/control_ops.h"
#include "graph/passes/absent_tangents.h"
#include "graph/passes/optional_gradients.h"

#include <algorithm>

namespace limpid::detail {
namespace {

class RefusingNode final : public autograd::Node {
 public:
  RefusingNode(std::string name, autograd::Edges inputs)
      : Node(std::move(inputs)), name_(std::move(name)) {}
  std::string name() const override { return name_; }
  void apply(Operands, std::span<const bool>, autograd::Gradients&) override {
    fail("it has no second derivative; take the first inside the function, with create_graph");
  }

 private:
  std::string name_;
};

// The gradient, or none if this run's branches and loops did not lead to its tensor.
Tensor if_present(const Tensor& gradient, const Tensor& flag) {
  if (thread_state.is_active(Key::Capture)) {
    const ExcludeGuard untracked(Key::Autograd);
    return call(ops::OptionalGradient{false}, gradient, flag);
  }
  return flag.is_meta() || flag.item<bool>() ? gradient : Tensor();
}

}  // namespace

void refuse_second_derivative(const autograd::Node& source, Operands tangents,
                              autograd::Gradients& gradients) {
  autograd::Edges inputs = source.inputs();
  for (const Tensor& tangent : tangents) inputs.push_back(autograd::history(tangent));
  const auto node = make_ref<RefusingNode>(source.name(), std::move(inputs));
  for (Tensor& gradient : gradients) {
    if (!gradient.defined()) continue;
    gradient = gradient.detach();
    autograd::set_history(gradient, node->add_output(gradient.spec()));
  }
}

BackwardNode::BackwardNode(std::shared_ptr<const BackwardPass> pass, autograd::Edges targets,
                           std::vector<autograd::SavedTensor> saved)
    : Node(std::move(targets)), pass_(std::move(pass)), saved_(std::move(saved)) {
  for (const Plan::Tangent& tangent : pass_->tangents) {
    outputs.emplace_back(tangent.spec);
  }
}

void BackwardNode::apply(Operands gradients, std::span<const bool> wanted,
                         autograd::Gradients& results) {
  if (observers) require_whole_where_watched(gradients);
  std::vector<bool> pattern;
  for (const Tensor& gradient : gradients) pattern.push_back(gradient.defined());
  pattern.resize(gradients.size() + wanted.size());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!pattern[i]) continue;
    const Plan::Tangent& tangent = pass_->tangents[i];
    bool is_whole = true, is_needed = false;
    for (const Plan::Index target : tangent.targets) {
      pattern[gradients.size() + target] = wanted[target];
      is_whole &= wanted[target];
      is_needed |= wanted[target];
    }
    if ((is_whole || is_needed) && !tangent.refusal.empty()) fail("{}", tangent.refusal);
    if (!is_whole || watched_.empty()) continue;
    for (const Plan::Index storage : tangent.storages) watched_[storage].unpack(nullptr, 0);
  }
  const BackwardPass::Pruned& backward = pass_->pruned_for(pattern);

  Results operands;
  for (const autograd::SavedTensor& saved : saved_) {
    const bool is_used = !backward.graph.inputs()[operands.size()]->uses().empty();
    operands.push_back(is_used ? saved.unpack(nullptr, 0) : Tensor());
  }
  operands.append(gradients);
  Results computed;
  {
    const ExcludeGuard untracked(Key::Autograd | Key::Track);
    backward.run(operands, computed);
  }
  std::move(computed.begin(), computed.begin() + results.size(), results.begin());
  // A gradient that is all zeros depends on no tangent in the graph, but eager mode has one.
  for (std::size_t i = 0; i < results.size(); ++i) {
    const ir::Value* whole = pass_->graph.outputs()[i];
    if (results[i].defined() || !pattern[gradients.size() + i] || whole == nullptr) continue;
    const Tensor& given = *std::ranges::find_if(gradients, &Tensor::defined);
    results[i] = zeros(whole->spec().sizes, given.options().dtype(whole->spec().dtype));
  }
  for (std::size_t i = 0; results.size() + i < computed.size(); ++i) {
    const Tensor& flag = computed[results.size() + i];
    if (flag.defined()) results[i] = if_present(results[i], flag);
  }
  if (GradMode::is_enabled()) refuse_second_derivative(*this, gradients, results);
}

void BackwardNode::require_whole_gradient(Operands gradients, std::uint32_t output) const {
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    require(
        !gradients[i].defined() || !std::ranges::binary_search(pass_->tangents[i].passes_through,
                                                               static_cast<Plan::Index>(output)),
        "one of its results is computed from another, whose gradient is not known outside the "
        "graph; register the hook, or take that gradient, inside the function");
  }
}

void BackwardNode::require_whole_where_watched(Operands gradients) const {
  for (const auto& [output, hook] : observers->hooks) {
    if (!hook->removed && !hook->is_internal) require_whole_gradient(gradients, output);
  }
  for (const auto& [output, retainer] : observers->retainers) {
    if (retainer->open) require_whole_gradient(gradients, output);
  }
}

void BackwardNode::release_saved() {
  for (autograd::SavedTensor& saved : saved_) saved.release();
  watched_.clear();
}

const BackwardPass::Pruned& BackwardPass::pruned_for(const std::vector<bool>& pattern) const {
  const std::lock_guard lock(mutex_);
  Pruned& backward = pruned_[pattern];
  if (backward.run) return backward;
  backward.graph = graph;
  const std::size_t count = tangents.size();
  for (std::size_t i = count; i < pattern.size(); ++i) {
    if (!pattern[i]) backward.graph.set_output(i - count, nullptr);
  }
  inline_calls(backward.graph);
  drop_absent_tangents(backward.graph, {pattern.begin(), pattern.begin() + count});
  flag_optional_gradients(backward.graph, count);
  backward.run = factory_(backward.graph, nullptr);
  return backward;
}

}  // namespace limpid::detail
