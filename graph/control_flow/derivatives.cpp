// The backward pass of a control-flow node is another such node, built from the bodies' pullbacks
// (VJPs) once it is known which tangents are present. A pullback recomputes its body from the
// inputs.
#include "graph/control_flow/derivatives.h"

#include <limpid/graph/passes.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/pointwise.h>
#include "autograd/history.h"
#include "autograd/reachability.h"
#include "core/check.h"
#include "graph/ir/control_ops.h"
#include "graph/passes/absent_tangents.h"
#include "graph/passes/effects.h"
#include "graph/passes/optional_gradients.h"
#include "graph/program/backward_node.h"

namespace limpid::detail {
namespace {

using ir::Value;
using Flags = std::vector<bool>;
using Tensors = std::vector<Tensor>;
using ValueList = std::vector<Value*>;

Subgraph share(Graph graph) {
  remove_dead_code(graph);
  return std::make_shared<const Graph>(std::move(graph));
}

// For a graph that the backward pass runs.
Subgraph share_again(Graph graph) {
  ir::prepare_recomputation(graph);
  return std::make_shared<const Graph>(std::move(graph));
}

// Which outputs of the body, from `first` on, have history from an input that is `active`.
Flags spread(const BodyGraphs& body, const Flags& active, std::size_t first = 0) {
  Flags outputs;
  for (const auto& sources : std::span(body.sources).subspan(first)) {
    outputs.push_back(std::ranges::any_of(sources, [&](std::size_t i) { return active[i]; }));
  }
  return outputs;
}

// Which of the `active` inputs get a gradient from the outputs that are `present`.
Flags gather(const BodyGraphs& body, const Flags& present, const Flags& active,
             std::size_t first = 0) {
  Flags inputs(active.size());
  for (std::size_t output = 0; output < present.size(); ++output) {
    for (const std::size_t i : body.sources[first + output]) {
      if (!present[output] || !active[i]) continue;
      require(body.refusals[first + output].empty(), "{}", body.refusals[first + output]);
      inputs[i] = true;
    }
  }
  return inputs;
}

// Sets the first `count` flags that `more` has, or all. Returns whether that changed any.
bool include(Flags& flags, const Flags& more, std::size_t count = SIZE_MAX) {
  const Flags before = flags;
  for (std::size_t i = 0; i < std::min({count, flags.size(), more.size()}); ++i) {
    flags[i] = flags[i] || more[i];
  }
  return flags != before;
}

ValueList add_inputs_like(Graph& graph, ir::Values models) {
  ValueList inputs;
  for (const Value* model : models) {
    inputs.push_back(graph.add_input(Spec(model->spec().sizes, model->spec().dtype)));
  }
  return inputs;
}

// Adds the body's pullback to a graph. Tangents and gradients are null where there are none.
ValueList pull(Graph& graph, const BodyGraphs& body, ValueList inputs, const ValueList& tangents) {
  Graph pullback = body.pullback;
  Flags present;
  for (Value* tangent : tangents) present.push_back(inputs.emplace_back(tangent) != nullptr);
  drop_absent_tangents(pullback, present);
  return graph.splice(pullback, inputs);
}

Value* total(Graph& graph, Value* a, Value* b, const Spec& spec) {
  if (a != nullptr && b != nullptr) return graph.add(ops::Add{1}, {a, b})->result();
  if (a != nullptr || b != nullptr) return a != nullptr ? a : b;
  return add_missing_gradient(graph, spec);
}

class ControlNode : public SparseNode {
 public:
  ControlNode(std::string name, const ControlState& state, BodyGraphs first, BodyGraphs second = {})
      : SparseNode(histories(state.operands())),
        name_(std::move(name)),
        first_(std::move(first)),
        second_(std::move(second)),
        state_size_(state.size()) {
    for (const autograd::Edge& edge : inputs()) active_.push_back(static_cast<bool>(edge));
  }

  std::string name() const override { return name_; }
  Flags outputs_from(std::size_t input) const override {
    Flags active(inputs().size());
    active[input] = true;
    return activate(active);
  }
  void release_saved() override {
    for (autograd::SavedTensor& saved : saved_) saved.release();
  }
  void apply(Operands gradients, std::span<const bool> wanted, autograd::Gradients& results) final {
    Tensors saved;
    for (const autograd::SavedTensor& each : saved_) saved.push_back(each.unpack(nullptr, 0));
    Flags present;
    for (const Tensor& gradient : gradients) present.push_back(gradient.defined());
    Flags active(wanted.begin(), wanted.end());
    activate(active);
    {
      const ExcludeGuard untracked(Key::Autograd);
      pull_back(std::move(saved), gradients, present, active, results);
    }
    if (GradMode::is_enabled()) refuse_second_derivative(*this, gradients, results);
  }

 protected:
  /// Marks the state that comes to depend on the active operands. Returns which outputs do.
  virtual Flags activate(Flags& active) const = 0;
  virtual void pull_back(Tensors saved, Operands gradients, Flags present, const Flags& active,
                         autograd::Gradients& results) const = 0;

  bool is_needed() const { return GradMode::is_enabled() && std::ranges::count(active_, true) > 0; }
  void save(const Tensor& tensor) { saved_.emplace_back(tensor); }
  // The caller may write to a tensor that eager mode would not have saved, so that is cloned.
  void save_operand(const ControlState& state, std::size_t i) {
    const Tensor& operand = state.operands()[i];
    const ExcludeGuard untracked(Key::Autograd);
    save(state.can_be_saved(i) ? operand : operand.clone());
  }
  void record(const Tensors& results) {
    const Flags has_history = activate(active_);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const autograd::Edge edge = add_output(results[i].spec());
      if (has_history[i] && results[i].is_floating_point()) autograd::set_history(results[i], edge);
    }
  }
  template <class Op>
  static Tensors run(const Op& op, const Tensors& operands) {
    const ExcludeGuard untracked(Key::Autograd);
    const Results results = call_all(op, Operands(operands));
    return {results.begin(), results.end()};
  }

  /// The sums that a loop's backward pass carries: the state's tangents, and the gradients of what
  /// is the same in each iteration.
  struct Sums {
    std::vector<std::size_t> positions;
    Tensors initial;
  };
  Sums start_sums(const Flags& live, Operands gradients, const Graph& forward) const {
    Sums sums;
    const Tensor& given = *std::ranges::find_if(gradients, &Tensor::defined);
    for (std::size_t i = 0; i < live.size(); ++i) {
      if (!live[i]) continue;
      const Spec& spec = forward.inputs()[i]->spec();
      sums.positions.push_back(i);
      sums.initial.push_back(i < state_size_ && gradients[i].defined()
                                 ? gradients[i]
                                 : call(ops::OptionalGradient{false},
                                        zeros(spec.sizes, given.options().dtype(spec.dtype)),
                                        zeros({}, kBool)));
    }
    return sums;
  }

  std::string name_;
  BodyGraphs first_, second_;
  std::size_t state_size_;

 private:
  static autograd::Edges histories(const Tensors& tensors) {
    autograd::Edges edges;
    for (const Tensor& tensor : tensors) {
      edges.push_back(GradMode::is_enabled() ? autograd::history(tensor) : autograd::Edge());
    }
    return edges;
  }

  Flags active_;
  std::vector<autograd::SavedTensor> saved_;
};

class CondNode final : public ControlNode {
 public:
  using ControlNode::ControlNode;

  Tensors call(const Tensor& pred, const ControlState& state) {
    Tensors operands = state.operands();
    operands.insert(operands.begin(), pred);
    Tensors results = run(ops::Cond{share(first_.forward), share(second_.forward)}, operands);
    if (!is_needed()) return results;
    save(pred.clone());
    for (std::size_t i = 0; i + 1 < operands.size(); ++i) save_operand(state, i);
    record(results);
    return results;
  }

 private:
  Flags activate(Flags& active) const override {
    Flags outputs = spread(first_, active);
    include(outputs, spread(second_, active));
    return outputs;
  }

  void pull_back(Tensors saved, Operands gradients, Flags present, const Flags& active,
                 autograd::Gradients& results) const override {
    Flags live = gather(first_, present, active);
    include(live, gather(second_, present, active));
    const auto backward = [&](const BodyGraphs& branch) {
      Graph graph;
      const ValueList inputs = add_inputs_like(graph, branch.forward.inputs());
      ValueList tangents;
      for (const Tensor& each : gradients) {
        tangents.push_back(each.defined() ? graph.add_input(Spec(each.sizes(), each.dtype()))
                                          : nullptr);
      }
      const ValueList pulled = pull(graph, branch, inputs, tangents);
      for (std::size_t i = 0; i < live.size(); ++i) {
        if (live[i]) graph.add_output(total(graph, pulled[i], nullptr, inputs[i]->spec()));
      }
      return share_again(std::move(graph));
    };
    std::ranges::copy_if(gradients, std::back_inserter(saved), &Tensor::defined);
    const Tensors computed = run(ops::Cond{backward(first_), backward(second_)}, saved);
    for (std::size_t i = 0, next = 0; i < live.size(); ++i) {
      if (live[i]) results[i] = computed[next++];
    }
  }
};

class WhileLoopNode final : public ControlNode {
 public:
  using ControlNode::ControlNode;

  Tensors call(const ControlState& state) {
    loop_ = {share(first_.forward), share(second_.forward), static_cast<int64_t>(state_size_)};
    Tensors results = run(loop_, state.operands());
    if (!is_needed()) return results;
    for (std::size_t i = 0; i < state.operands().size(); ++i) save_operand(state, i);
    record(results);
    return results;
  }

 private:
  // The test's outputs begin with its predicate.
  Flags activate(Flags& active) const override {
    while (include(active, spread(first_, active, 1)) || include(active, spread(second_, active))) {
    }
    return active;
  }

  void pull_back(Tensors saved, Operands gradients, Flags present, const Flags& active,
                 autograd::Gradients& results) const override {
    Flags live = present;
    live.resize(active.size());
    const auto state = [&] { return Flags(live.begin(), live.begin() + state_size_); };
    while (include(live, gather(first_, state(), active, 1)) ||
           include(live, gather(second_, state(), active))) {
    }
    const Sums sums = start_sums(live, gradients, first_.forward);
    const auto backward = [&](bool with_body) {
      Graph graph;
      const ValueList inputs = add_inputs_like(graph, first_.forward.inputs());
      ValueList running(inputs.size());
      for (const std::size_t i : sums.positions) running[i] = graph.add_input(inputs[i]->spec());
      const auto go_back = [&](const BodyGraphs& body, const ValueList& at) {
        ValueList tangents(running.begin(), running.begin() + state_size_);
        if (&body == &first_) tangents.insert(tangents.begin(), nullptr);
        const ValueList pulled = pull(graph, body, at, tangents);
        for (const std::size_t i : sums.positions) {
          running[i] =
              total(graph, i < state_size_ ? nullptr : running[i], pulled[i], inputs[i]->spec());
        }
      };
      if (with_body) {
        ValueList tested = inputs;
        const ValueList outputs = graph.splice(first_.forward, inputs);
        std::copy(outputs.begin() + 1, outputs.end(), tested.begin());
        go_back(second_, tested);
      }
      go_back(first_, inputs);
      for (const std::size_t i : sums.positions) graph.add_output(running[i]);
      return share_again(std::move(graph));
    };
    saved.insert(saved.end(), sums.initial.begin(), sums.initial.end());
    const Tensors computed =
        run(ops::WhileLoopBackward{share_again(*loop_.test), share_again(*loop_.body),
                                   backward(true), backward(false), loop_.carried},
            saved);
    for (std::size_t k = 0; k < computed.size(); ++k) results[sums.positions[k]] = computed[k];
  }

  ops::WhileLoop loop_;
};

class ScanNode final : public ControlNode {
 public:
  using ControlNode::ControlNode;

  // For the backward pass it also stacks the states that the pullback reads.
  Tensors call(const ControlState& state) {
    scanned_ = state.scanned();
    Graph body = first_.forward;
    const std::size_t count = body.outputs().size();
    for (std::size_t i = 0; is_needed() && i < state_size_; ++i) {
      if (is_read(i)) body.add_output(body.inputs()[i]);
    }
    Tensors results = run(ops::Scan{share(std::move(body)), static_cast<int64_t>(state_size_),
                                    static_cast<int64_t>(scanned_), false},
                          state.operands());
    if (!is_needed()) return results;
    rows_ = state.operands()[state_size_].size(0);
    for (const Tensor& stacked : std::span(results).subspan(count)) save(stacked);
    for (std::size_t i = state_size_; i < state.operands().size(); ++i) {
      if (is_read(i)) save_operand(state, i);
    }
    results.resize(count);
    record(results);
    return results;
  }

 private:
  bool is_read(std::size_t i) const { return !first_.pullback.inputs()[i]->uses().empty(); }
  bool is_row(std::size_t i) const { return i >= state_size_ && i < state_size_ + scanned_; }

  Flags activate(Flags& active) const override {
    while (include(active, spread(first_, active), state_size_)) {
    }
    Flags outputs = spread(first_, active);
    include(outputs, active, state_size_);
    return outputs;
  }

  void pull_back(Tensors saved, Operands gradients, Flags present, const Flags& active,
                 autograd::Gradients& results) const override {
    while (include(present, gather(first_, present, active), state_size_)) {
    }
    const Flags live = gather(first_, present, active);
    Flags summed = live;
    include(summed, present, state_size_);
    std::fill_n(summed.begin() + state_size_, scanned_, false);
    const Sums sums = start_sums(summed, gradients, first_.forward);

    Graph graph;
    const ir::Values models = first_.forward.inputs();
    ValueList inputs(models.size()), running(models.size()), tangents(present.size());
    for (const std::size_t i : sums.positions) running[i] = graph.add_input(models[i]->spec());
    std::copy_n(running.begin(), state_size_, tangents.begin());
    Tensors operands = sums.initial;
    // This operand gives the number of rows, even if there is nothing else to scan.
    operands.push_back(
        empty({rows_, 0}, std::ranges::find_if(gradients, &Tensor::defined)->options()));
    graph.add_input(Spec(Dims{0}, operands.back().dtype()));
    for (std::size_t i = state_size_; i < present.size(); ++i) {
      if (!present[i]) continue;
      tangents[i] = graph.add_input(Spec(gradients[i].sizes().slice(1), gradients[i].dtype()));
      operands.push_back(gradients[i]);
    }
    std::size_t scanned = operands.size() - sums.initial.size();
    for (std::size_t i = 0; i < models.size(); ++i) {
      if (!is_read(i)) continue;
      inputs[i] = graph.add_input(models[i]->spec());
      scanned += i < state_size_ + scanned_;
    }
    operands.insert(operands.end(), saved.begin(), saved.end());

    const ValueList pulled = pull(graph, first_, inputs, tangents);
    std::vector<std::size_t> positions = sums.positions;
    for (std::size_t i = 0; i < live.size(); ++i) {
      if (live[i] && is_row(i)) positions.push_back(i);
    }
    for (const std::size_t i : positions) {
      graph.add_output(
          total(graph, i < state_size_ ? nullptr : running[i], pulled[i], models[i]->spec()));
    }
    const Tensors computed = run(ops::Scan{share_again(std::move(graph)), std::ssize(sums.initial),
                                           static_cast<int64_t>(scanned), true},
                                 operands);
    for (std::size_t k = 0; k < computed.size(); ++k) results[positions[k]] = computed[k];
  }

  std::size_t scanned_ = 0;
  int64_t rows_ = 0;
};

}  // namespace

Tensors call_cond(const Tensor& pred, const ControlState& state, BodyGraphs if_true,
                  BodyGraphs if_false) {
  return make_ref<CondNode>("cond", state, std::move(if_true), std::move(if_false))
      ->call(pred, state);
}

Tensors call_while_loop(const ControlState& state, BodyGraphs test, BodyGraphs body) {
  return make_ref<WhileLoopNode>("while_loop", state, std::move(test), std::move(body))
      ->call(state);
}

Tensors call_scan(const ControlState& state, BodyGraphs body) {
  return make_ref<ScanNode>("scan", state, std::move(body))->call(state);
}

}  // namespace limpid::detail
