// The backward engine. A node's sequence number is higher than that of any node it points to. So
// the highest pending node has received all its gradients, and no dependency counts are needed.
#include <limpid/autograd/engine.h>

#include <limpid/ops/functions.h>
#include "autograd/history.h"
#include "autograd/pass_listener.h"
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/handlers.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

namespace limpid::autograd {

thread_local PassObserver pass_observer;
constinit std::atomic<std::unique_ptr<PassListener> (*)(const Leaves&)> listen_to_pass{nullptr};

namespace {

template <class T>
struct PoolAllocator {
  using value_type = T;
  PoolAllocator() = default;
  template <class U>
  PoolAllocator(const PoolAllocator<U>&) {}
  T* allocate(std::size_t n) {
    return static_cast<T*>(detail::Pooled::operator new(n * sizeof(T)));
  }
  void deallocate(T* p, std::size_t n) { detail::Pooled::operator delete(p, n * sizeof(T)); }
  bool operator==(const PoolAllocator&) const = default;
};

Tensor sum_to(const Tensor& gradient, const Dims& sizes) {
  require(broadcasts_to(sizes, gradient.sizes()), "expected a gradient of sizes {}, got {}", sizes,
          gradient.sizes());
  const int64_t added = gradient.dim() - std::ssize(sizes);
  Dims dims;
  for (int64_t d = 0; d < gradient.dim(); ++d) {
    if (d < added || sizes[d - added] != gradient.size(d)) dims.push_back(d);
  }
  const Tensor sum = gradient.sum(dims, added == 0);
  return sum.sizes() == sizes ? sum : sum.reshape(sizes);
}

// Only a contiguous sum, so that the layout is the same as an out-of-place sum's.
bool may_overwrite(const Tensor& sum, const Tensor& term) {
  const KeySet keys = detail::keys_of(sum) | detail::keys_of(term) | detail::thread_state.included;
  return !GradMode::is_enabled() && !keys.has(Key::Batch) && sum.impl()->is_contiguous() &&
         is_sole_owner(sum);
}

void run_hooks(const Observers& observers, Gradients& gradients) {
  const auto hooks = observers.hooks;  // A hook may add or remove hooks.
  for (const auto& [output, hook] : hooks) {
    Tensor& gradient = gradients[output];
    if (hook->removed || !gradient.defined()) continue;
    const Tensor changed = hook->hook(gradient);
    if (!changed.defined()) continue;
    require(changed.sizes() == gradient.sizes() && changed.dtype() == gradient.dtype(),
            "expected a hook to return a {}, got a {}", gradient.spec(), changed.spec());
    gradient = changed;
  }
}

class BackwardPass {
 public:
  BackwardPass(std::optional<bool> retain_graph, bool create_graph)
      : retain_(retain_graph.value_or(create_graph)), mode_(create_graph) {}

  void add_roots(Operands outputs, Operands gradients) {
    require(gradients.empty() || gradients.size() == outputs.size(),
            "expected a gradient for each of {} tensors, got {}", outputs.size(), gradients.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Tensor output = detail::stand_in(outputs[i]);
      Tensor gradient = gradients.empty() ? Tensor() : gradients[i];
      require(output.requires_grad(),
              "expected a tensor that requires a gradient, got a {} with no history; call "
              "requires_grad_ on what it is computed from, outside NoGradGuard",
              output.spec());
      if (!gradient.defined()) {
        require(output.numel() == 1,
                "expected a tensor of one element, got sizes {}; reduce it, or pass its gradient",
                output.sizes());
        gradient = ones(output.sizes(), output.options());
      }
      require(gradient.sizes() == output.sizes(), "expected a gradient of sizes {}, got {}",
              output.sizes(), gradient.sizes());
      send(history(output), std::move(gradient));
    }
  }

  /// Restricts the pass to the nodes that reach these tensors, and collects their gradients.
  void restrict_to(Operands inputs, bool allow_unused) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      require(inputs[i].requires_grad(), "input {} does not require a gradient", i);
      const Edge edge = history(detail::stand_in(inputs[i]));
      targets_.emplace(edge.node.get(), Target{edge, i});
    }
    collected.resize(inputs.size());
    mark_needed();
    for (const auto& [node, target] : targets_) {
      require(allow_unused || needed_.contains(node), kUnused, target.position);
    }
  }

  /// Null unless a higher layer wants to follow this pass.
  std::unique_ptr<PassListener> find_listener() {
    const auto listen = listen_to_pass.load();
    if (listen == nullptr) return nullptr;
    std::unordered_set<const Node*> seen;
    std::vector<const Node*> reached;
    const auto reach = [&](const Node* node) {
      if (!is_needed(node)) return;
      if (node->inputs().empty()) ++leaves_[node];
      if (seen.insert(node).second) reached.push_back(node);
    };
    for (const auto& entry : pending_) reach(entry.second.node.get());
    for (std::size_t done = 0; done < reached.size();) {
      for (const Edge& edge : reached[done++]->inputs()) reach(edge.node.get());
    }
    return listen(leaves_);
  }

  void run(PassListener* listener = nullptr) {
    while (!pending_.empty()) {
      const auto next = pending_.extract(pending_.begin());
      process(next.mapped());
      if (listener != nullptr && targets_.empty()) finish_leaves_of(*next.mapped().node, *listener);
    }
  }

  static constexpr auto kUnused =
      "the outputs do not depend on input {}; set allow_unused to get an undefined gradient for it";
  variable_list collected;

 private:
  struct Pending {
    detail::Ref<Node> node;
    Gradients gradients;
  };
  struct Target {
    Edge edge;
    std::size_t position;
  };

  bool is_needed(const Node* node) const {
    return node != nullptr && (targets_.empty() || needed_.at(node));
  }

  void process(Pending& entry) {
    try {
      if (is_needed(entry.node.get())) visit(*entry.node, entry.gradients);
    } catch (Error& error) {
      error.set_op_name(entry.node->name());
      error.locate("in the backward pass");
      throw;
    }
  }

  void finish_leaves_of(const Node& node, PassListener& listener) {
    for (const Edge& edge : node.inputs()) {
      const auto leaf = leaves_.find(edge.node.get());
      if (leaf == leaves_.end() || --leaf->second > 0) continue;
      if (const auto entry = pending_.extract(edge.node->number())) process(entry.mapped());
      listener.on_leaf_done(*edge.node);
    }
  }

  void mark_needed() {
    std::vector<const Node*> reached;
    const auto reach = [&](const Node* node) {
      if (node != nullptr && needed_.emplace(node, false).second) reached.push_back(node);
    };
    for (const auto& entry : pending_) reach(entry.second.node.get());
    for (std::size_t done = 0; done < reached.size();) {
      for (const Edge& edge : reached[done++]->inputs()) reach(edge.node.get());
    }
    if (pass_observer) {
      std::vector<const Node*> targets;
      for (const auto& entry : targets_) targets.push_back(entry.first);
      pass_observer(reached, targets);
    }
    std::ranges::sort(reached, {}, &Node::number);
    for (const Node* node : reached) {
      needed_[node] =
          targets_.contains(node) || std::ranges::any_of(node->inputs(), [&](const Edge& edge) {
            return is_needed(edge.node.get());
          });
    }
  }

  void visit(Node& node, Gradients& gradients) {
    if (node.observers) {
      run_hooks(*node.observers, gradients);
      for (const auto& [output, accumulator] : node.observers->retainers) {
        if (targets_.empty() && gradients[output].defined()) {
          accumulator->apply({&gradients[output], 1}, {}, gradients);
        }
      }
    }
    detail::SmallVector<bool, 8> wanted;
    for (const Edge& edge : node.inputs()) wanted.push_back(is_needed(edge.node.get()));
    if (!targets_.empty()) {
      for (auto [at, end] = targets_.equal_range(&node); at != end; ++at) {
        node.require_whole_gradient(gradients, at->second.edge.output);
        collected[at->second.position] = gradients[at->second.edge.output];
      }
      if (std::ranges::count(wanted, true) == 0) return;
    }
    if (wanted.size() == 1 && wanted[0] && add_to_part(node, gradients[0])) return;
    Gradients results;
    results.resize(wanted.size());
    const auto is_batched = [](const Tensor& each) {
      return each.defined() && each.impl()->storage().rows;
    };
    if (std::ranges::any_of(gradients, is_batched) || node.outputs[0].levels) [[unlikely]] {
      batch_hooks.apply(node, gradients, wanted, results);
    } else {
      node.apply(gradients, wanted, results);
    }
    if (!retain_) node.release_saved();
    gradients.clear();  // So that a gradient that was passed through can be accumulated in place.
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] && results[i].defined()) send(node.inputs()[i], std::move(results[i]));
    }
  }

  bool add_to_part(const Node& node, const Tensor& gradient) {
    const Edge& edge = node.inputs()[0];
    const auto found = pending_.find(edge.node->number());
    if (found == pending_.end()) return false;
    const Tensor& total = found->second.gradients[edge.output];
    const Tensor part = total.defined() && gradient.defined() && may_overwrite(total, gradient)
                            ? node.part_of(total)
                            : Tensor();
    if (part.defined()) part.add_(gradient);
    return part.defined();
  }

  void send(const Edge& edge, Tensor gradient) {
    const Shape& shape = edge.node->outputs[edge.output];
    if (gradient.sizes() != shape.sizes) gradient = sum_to(gradient, shape.sizes);
    if (gradient.dtype() != shape.dtype) gradient = gradient.to(shape.dtype);
    if (gradient.impl()->storage().device() != shape.device && !gradient.is_meta())
      gradient = gradient.to(shape.device);
    Pending& entry = pending_[edge.node->number()];
    if (!entry.node) {
      entry.node = edge.node;
      entry.gradients.resize(edge.node->outputs.size());
    }
    Tensor& total = entry.gradients[edge.output];
    if (!total.defined()) {
      total = std::move(gradient);
    } else if (may_overwrite(total, gradient)) {
      total.add_(gradient);
    } else {
      total = total + gradient;
    }
  }

  bool retain_;
  AutoGradMode mode_;
  detail::Setting<bool> in_backward_{detail::thread_state.in_backward, true};
  std::map<std::uint64_t, Pending, std::greater<>,
           PoolAllocator<std::pair<const std::uint64_t, Pending>>>
      pending_;
  // Both are empty in a pass that goes to every leaf.
  std::unordered_multimap<const Node*, Target> targets_;
  std::unordered_map<const Node*, bool> needed_;
  // For a listener: the edges that have yet to bring each leaf a gradient.
  Leaves leaves_;
};

// A lazy device runs what it has recorded, so that each step of training is the same program.
void end_step(Operands outputs) {
  for (const Tensor& output : outputs) {
    if (detail::keys_of(output).has(Key::Device))
      detail::synchronize(Key::Device, output.impl()->storage(), detail::Access::Read);
  }
}

void accumulate(Operands outputs, Operands gradients, std::optional<bool> retain_graph,
                bool create_graph, Operands inputs) {
  with_op_name("backward", [&] {
    require(detail::thread_state.vmap == nullptr,
            "the rows of a vmap cannot each add to a tensor's grad; use func::grad, or call "
            "backward outside");
    BackwardPass pass(retain_graph, create_graph);
    pass.add_roots(outputs, gradients);
    if (!inputs.empty()) pass.restrict_to(inputs, true);
    const auto listener = pass.find_listener();
    pass.run(listener.get());
    std::vector<const Accumulator*> served;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Accumulator& accumulator = accumulator_of(detail::stand_in(inputs[i]));
      if (!pass.collected[i].defined() || std::ranges::count(served, &accumulator) > 0) continue;
      accumulator.add(pass.collected[i]);
      served.push_back(&accumulator);
    }
    if (listener) listener->finish();
    end_step(outputs);
  });
}

}  // namespace

void backward(const variable_list& tensors, const variable_list& grad_tensors,
              std::optional<bool> retain_graph, bool create_graph, const variable_list& inputs) {
  accumulate(tensors, grad_tensors, retain_graph, create_graph, inputs);
}

variable_list grad(const variable_list& outputs, const variable_list& inputs,
                   const variable_list& grad_outputs, std::optional<bool> retain_graph,
                   bool create_graph, bool allow_unused) {
  return with_op_name("grad", [&] {
    require(!inputs.empty(), "expected at least one input");
    BackwardPass pass(retain_graph, create_graph);
    pass.add_roots(outputs, grad_outputs);
    pass.restrict_to(inputs, allow_unused);
    pass.run();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      require(allow_unused || pass.collected[i].defined(), BackwardPass::kUnused, i);
      if (!pass.collected[i].defined() || !detail::thread_state.is_active(Key::Capture)) continue;
      const Tensor checked = capture_hooks.on_first_gradient(pass.collected[i]);
      if (checked.defined()) pass.collected[i] = checked;
    }
    end_step(outputs);
    return std::move(pass.collected);
  });
}

}  // namespace limpid::autograd

void limpid::Tensor::backward(const Tensor& gradient, std::optional<bool> retain_graph,
                              bool create_graph) const {
  autograd::accumulate({this, 1}, {&gradient, 1}, retain_graph, create_graph, {});
}

void limpid::Tensor::backward(const Tensor& gradient, std::optional<bool> retain_graph,
                              bool create_graph, const std::vector<Tensor>& inputs) const {
  autograd::backward({*this}, {gradient}, retain_graph, create_graph, inputs);
}
