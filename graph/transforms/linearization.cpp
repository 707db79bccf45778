// The transforms that differentiate, on the ordinary autograd engine.
//
// Forward mode needs no rules of its own. The backward pass is a linear function of the results'
// gradients, and differentiating it by those gives its transpose: the Jacobian times a tangent.
#include <limpid/graph/transforms.h>

#include <limpid/ops/functions.h>
#include "autograd/accumulator.h"
#include "autograd/history.h"
#include "core/check.h"
#include "dispatch/handlers.h"
#include "graph/transforms/written_argument.h"

#include <unordered_set>

namespace limpid::detail {
namespace {

using Tensors = std::vector<Tensor>;

bool has_history(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

// A leaf that no backward pass adds to, once its transform has run the function.
void retire(const Tensor& leaf) { autograd::accumulator_of(leaf).open = false; }

// Whether any of the tensors was computed from a leaf that still wants a gradient.
bool reach_a_leaf(Operands tensors) {
  std::vector<autograd::Edge> roots;
  std::vector<const autograd::Node*> waiting;
  std::unordered_set<const autograd::Node*> seen;
  const auto visit = [&](const autograd::Edge& edge) {
    if (edge && seen.insert(edge.node.get()).second) waiting.push_back(edge.node.get());
  };
  for (const Tensor& tensor : tensors)
    visit(roots.emplace_back(autograd::history(stand_in(tensor))));
  while (!waiting.empty()) {
    const autograd::Node* node = waiting.back();
    waiting.pop_back();
    const auto* leaf = dynamic_cast<const autograd::Accumulator*>(node);
    if (leaf != nullptr ? leaf->open.load() : node->inputs().empty()) return true;
    for (const autograd::Edge& edge : node->inputs()) visit(edge);
  }
  return false;
}

// The gradient of `ends` by each of `starts`, undefined where there is none.
Tensors differentiate(const Tensors& ends, const Tensors& starts, Operands directions, bool retain,
                      bool nest) {
  Tensors roots, seeds, targets, gradients(starts.size());
  for (std::size_t i = 0; i < ends.size(); ++i) {
    if (!has_history(ends[i]) || !directions[i].defined()) continue;
    roots.push_back(ends[i]);
    seeds.push_back(directions[i]);
  }
  std::ranges::copy_if(starts, std::back_inserter(targets), has_history);
  if (roots.empty() || targets.empty()) return gradients;
  Tensors found =
      autograd::grad(roots, targets, seeds, retain || nest, nest, /*allow_unused=*/true);
  for (std::size_t i = 0, next = 0; i < starts.size(); ++i) {
    if (has_history(starts[i])) gradients[i] = std::move(found[next++]);
  }
  return gradients;
}

// A tensor with this one's sizes and history, which no later write changes.
Tensor pinned(const Tensor& tensor) {
  Tensor blank = zeros({}, tensor.options()).expand(tensor.sizes()).detach();
  autograd::set_history(blank, autograd::history(stand_in(tensor)));
  return blank;
}

Tensor zeros_for(const Tensor& tensor) {
  return tensor.defined() ? zeros(tensor.sizes(), tensor.options()) : Tensor();
}

}  // namespace

Linearization::Linearization(const char* name, FlatBody body, Operands primals, Use use)
    : name_(name), use_(use) {
  const bool may_nest = GradMode::is_enabled();
  std::optional<AutoGradMode> enabled(true);
  Tensors leaves;
  Results arguments;
  std::vector<WrittenArgument> copies;
  for (const Tensor& primal : primals) {
    starts_.emplace_back();
    arguments.emplace_back();
    if (!primal.defined()) continue;
    if (!primal.is_floating_point()) {
      throw Error(name, text("expected floating-point tensors to differentiate by, got a {}",
                             primal.spec()));
    }
    const Tensor source = may_nest && primal.requires_grad()
                              ? primal.alias()
                              : leaves.emplace_back(primal.detach().requires_grad_());
    starts_.back() = pinned(source);
    arguments.back() =
        copies.emplace_back(primal, source.clone()).handle();  // The function may write it.
  }
  {
    const Setting<bool> whatever_is_written(autograd::saves_copies,
                                            autograd::saves_copies || use == Use::Forward);
    outputs_ = body(arguments);
  }
  for (const Tensor& leaf : leaves) retire(leaf);
  for (const Tensor& output : outputs_)
    ends_.push_back(has_history(output) ? pinned(output) : output);
  is_nested_ = may_nest && reach_a_leaf(outputs_);

  with_op_name(name, [&] {
    if (use == Use::Forward) {
      Tensors cotangents;
      for (const Tensor& end : ends_) {
        Tensor& cotangent = cotangents.emplace_back(zeros_for(end));
        if (has_history(end)) retire(cotangent.requires_grad_());
      }
      const Setting<bool> transposing(autograd::needs_linear_gradients, true);
      ends_ = differentiate(ends_, starts_, cotangents, true, true);
      for (std::size_t i = 0; i < ends_.size(); ++i) {
        if (!ends_[i].defined()) ends_[i] = zeros_for(starts_[i]);
      }
      starts_ = std::move(cotangents);
    }
    enabled.reset();
    WrittenArgument::write_back(copies, primals, [](const Tensor& value) {
      return reach_a_leaf({&value, 1}) ? value : value.detach();
    });
  });
}

Results Linearization::outputs() const {
  Results outputs;
  for (const Tensor& output : outputs_)
    outputs.push_back(has_history(output) && !is_nested_ ? output.detach() : output);
  return outputs;
}

Results Linearization::apply(Operands directions) const {
  return with_op_name(name_, [&] {
    const char* word = use_ == Use::Forward ? "tangent" : "cotangent";
    require(directions.size() == ends_.size(), "expected {} tensors as the {}, got {}",
            ends_.size(), word, directions.size());
    for (std::size_t i = 0; i < ends_.size(); ++i) {
      if (!directions[i].defined() || !ends_[i].defined()) continue;
      require(directions[i].sizes() == ends_[i].sizes(), "expected sizes {} for {} {}, got {}",
              ends_[i].sizes(), word, i, directions[i].sizes());
    }
    const bool nests = GradMode::is_enabled() && (is_nested_ || reach_a_leaf(directions));
    Tensors gradients = differentiate(ends_, starts_, directions, use_ != Use::BackwardOnce, nests);
    Results results;
    for (std::size_t i = 0; i < starts_.size(); ++i) {
      Tensor& gradient = gradients[i];
      // The engine may pass a gradient on as it is, or expanded.
      const bool is_own =
          gradient.defined() && gradient.impl()->use_count() == 1 &&
          !gradient.spec().overlaps_itself() &&
          std::ranges::none_of(
              directions,
              [&](const Tensor& each) { return each.defined() && each.is_alias_of(gradient); }) &&
          std::ranges::none_of(results, [&](const Tensor& each) {
            return each.defined() && each.is_alias_of(gradient);
          });
      results.push_back(is_own               ? std::move(gradient)
                        : gradient.defined() ? gradient.clone()
                                             : zeros_for(starts_[i]));
      if (!nests && has_history(results.back())) results.back() = results.back().detach();
    }
    return results;
  });
}

Results Linearization::gradient() const {
  if (ends_.empty() || !ends_[0].defined() || ends_[0].numel() != 1) {
    throw Error(name_,
                "expected the function to give a tensor with one element; sum it, or use jacrev");
  }
  Results directions;
  directions.resize(ends_.size());
  directions[0] = ones(ends_[0].sizes(), ends_[0].options());
  return apply(directions);
}

Results Linearization::jacobian() const {
  const bool is_forward = use_ == Use::Forward;
  Results blocks;
  blocks.resize(ends_.size() * starts_.size());
  for (std::size_t end = 0; end < ends_.size(); ++end) {
    if (!ends_[end].defined()) continue;
    const Tensor& tensor = ends_[end];
    Dims sizes{tensor.numel()};
    sizes.append(tensor.sizes());
    const Tensor basis = eye(tensor.numel(), tensor.options()).view(sizes);
    const auto one_row = [&](Operands direction) {
      Results directions;
      directions.resize(ends_.size());
      directions[end] = direction[0];
      Results results = apply(directions);
      return Tensors(std::make_move_iterator(results.begin()),
                     std::make_move_iterator(results.end()));
    };
    const Results rows =
        vmap_flat(one_row, {&basis, 1}, std::array<std::size_t, 1>{1}, 0, is_forward ? -1 : 0);
    for (std::size_t start = 0; start < rows.size(); ++start) {
      if (!rows[start].defined()) continue;
      Dims block = (is_forward ? starts_[start] : tensor).sizes();
      block.append((is_forward ? tensor : starts_[start]).sizes());
      blocks[is_forward ? start * ends_.size() + end : end * starts_.size() + start] =
          rows[start].reshape(block);
    }
  }
  return blocks;
}

}  // namespace limpid::detail
