// A program's tensors to records and back, with all that `bind` can tell about them.
#include "autograd/history.h"
#include "interop/io/file_errors.h"
#include "interop/program/record.h"

#include <algorithm>

namespace limpid::detail::record {
namespace {

using History = HeldTensor::History;

class LostHistory final : public autograd::Node {
 public:
  LostHistory() : Node(autograd::Edges()) {}
  std::string name() const override { return "load_program"; }
  void apply(Operands, std::span<const bool>, autograd::Gradients&) override {
    fail(
        "the program closes over a computed tensor, whose history is not in its file; compute it "
        "inside the function, or detach it before the export");
  }
};

History history_of(const Tensor& tensor) {
  if (autograd::is_tracked_leaf(tensor)) return History::Leaf;
  const Tensor base(Ref<TensorImpl>::share(autograd::base_of(tensor)));
  const bool follows_base = autograd::needs_gradient(base) && !tensor.impl()->viewed_without_grad;
  return autograd::needs_gradient(tensor) && !follows_base ? History::Computed : History::None;
}

struct Collector {
  Index add(const Tensor& tensor, int depth) {
    if (!tensor.defined()) return kNone;
    if (const auto found = numbers.find(tensor.impl()); found != numbers.end())
      return found->second;
    require(depth < kMaxNesting, "a tensor is its own gradient, or that of its gradient");
    tensors.push_back({.elements = storages.add(tensor),
                       .base = add(Tensor(tensor.impl()->base), depth + 1),
                       .gradient = add(autograd::gradient_of(tensor), depth + 1),
                       .viewed_without_grad = tensor.impl()->viewed_without_grad,
                       .history = history_of(tensor)});
    return numbers[tensor.impl()] = static_cast<Index>(tensors.size() - 1);
  }

  std::vector<HeldTensor>& tensors;
  Storages& storages;
  std::unordered_map<const TensorImpl*, Index> numbers;
};

// What the hooks did is in the graph, and the tensors are loaded without them.
void forget_hooks(Plan& plan) {
  std::vector<bool> is_held(plan.slots.size());
  for (const auto& [kind, from, slot] : plan.routes) {
    using enum Plan::Route::Kind;
    if (slot == kNone) continue;
    if (kind == Held || ((kind == BaseOf || kind == GradientOf) && is_held[from])) {
      is_held[slot] = true;
      plan.slots[slot].hooks = std::min(plan.slots[slot].hooks, 0);
    }
  }
}

class Builder {
 public:
  explicit Builder(const Storages& storages) : storages_(storages) {}

  void add(const HeldTensor& held) {
    const Tensor tensor = storages_.tensor_at(held.elements);
    int depth = 0;
    const auto referred = [&](Index number) {
      if (number == kNone) return Tensor();
      const Tensor& found = at(number);
      depth = std::max(depth, depths_[number] + 1);
      return found;
    };
    const Tensor base = referred(held.base), gradient = referred(held.gradient);
    require(depth < kMaxNesting, "expected a chain of at most {} gradients", kMaxNesting);
    require(!base.defined() || !base.impl()->base, "expected a base that is not itself a view");
    require(held.history == History::None || is_floating(tensor.dtype()),
            "expected a floating-point tensor to require a gradient, got {}", tensor.dtype());
    tensor.impl()->base = Ref<TensorImpl>::share(base.impl());
    tensor.impl()->viewed_without_grad = held.viewed_without_grad;
    if (held.history == History::Leaf) autograd::make_leaf(tensor);
    if (held.history == History::Computed) {
      autograd::set_history(tensor, make_ref<LostHistory>()->add_output(tensor.spec()));
    }
    if (gradient.defined()) autograd::accumulator_of(tensor).reset(gradient);
    tensors_.push_back(tensor);
    depths_.push_back(depth);
  }

  const std::vector<Tensor>& tensors() const { return tensors_; }

 private:
  const Tensor& at(Index number) const {
    require(number >= 0 && number < std::ssize(tensors_), "there is no tensor {}", number);
    return tensors_[number];
  }

  const Storages& storages_;
  std::vector<Tensor> tensors_;
  std::vector<int> depths_;
};

}  // namespace

Elements Storages::add(const Tensor& tensor) {
  const Ref<Storage>& storage = tensor.impl()->shared_storage();
  require(!tensor.is_meta(), "expected a tensor with elements, got a Meta one");
  const auto [entry, is_new] = numbers_.emplace(storage.get(), bytes_.size());
  if (is_new)
    bytes_.emplace_back(make_ref<TensorImpl>(Spec(Dims{storage->size()}, kUInt8), storage));
  return {entry->second, tensor.spec()};
}

Tensor Storages::tensor_at(const Elements& elements) const {
  const auto& [number, spec] = elements;
  require(number >= 0 && number < std::ssize(bytes_), "there is no storage {}", number);
  const Ref<Storage>& storage = bytes_[number].impl()->shared_storage();
  require(spec.storage_bytes() <= storage->size(), "a {} needs {} bytes, but storage {} has {}",
          spec, spec.storage_bytes(), number, storage->size());
  return Tensor(make_ref<TensorImpl>(spec, storage));
}

// Where another dtype shares the storage the bytes are that one's, as after `view(kBool)`.
void Storages::settle_bools(std::span<const Program> records) const {
  std::vector<bool> has_bools(bytes_.size()), has_others(bytes_.size());
  const auto note = [&](const Elements& elements) {
    (tensor_at(elements).dtype() == kBool ? has_bools : has_others)[elements.storage] = true;
  };
  for (const Program& record : records) {
    for (const HeldTensor& tensor : record.tensors) note(tensor.elements);
    for (const Graph& graph : record.graphs) std::ranges::for_each(graph.constants, note);
  }
  for (std::size_t i = 0; i < bytes_.size(); ++i) {
    if (!has_bools[i] || has_others[i]) continue;
    const std::span<std::uint8_t> flags(data<std::uint8_t>(bytes_[i]), bytes_[i].numel());
    for (std::uint8_t& flag : flags) flag = flag != 0;
  }
}

std::vector<HeldTensor> add_held(std::span<const detail::Program* const> programs,
                                 std::span<Program> records, Storages& storages) {
  std::vector<HeldTensor> tensors;
  Collector collector{tensors, storages};
  for (std::size_t i = 0; i < programs.size(); ++i) {
    for (const auto& [kind, name, tensor] : programs[i]->held) {
      try {
        records[i].held.push_back({kind, name, collector.add(tensor, 0)});
      } catch (const Error& error) {
        fail("`{}`: {}", name, error.what());
      }
    }
    forget_hooks(records[i].plan);
  }
  return tensors;
}

std::vector<Tensor> build_tensors(std::span<const HeldTensor> records, const Storages& storages) {
  Builder builder(storages);
  for (const HeldTensor& tensor : records) builder.add(tensor);
  return builder.tensors();
}

}  // namespace limpid::detail::record
