#include "autograd/node.h"

#include <limpid/dispatch/keys.h>
#include <limpid/ops/functions.h>
#include "autograd/accumulator.h"
#include "autograd/deferred_release.h"
#include "autograd/history.h"
#include "core/check.h"

#include <algorithm>

namespace limpid::autograd {
namespace {

std::uint64_t next_number() {
  static constinit std::atomic<std::uint64_t> count{1};
  return count.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

Node::Node(Edges inputs) : inputs_(std::move(inputs)), number_(next_number() | 1ULL << 63) {}

Node::Node(Last) : number_(next_number()) {}

Node::~Node() {
  DeferredRelease release;
  for (Edge& edge : inputs_) release.add(std::move(edge.node));
}

Edge Node::add_output(const Spec& spec) {
  outputs.emplace_back(spec);
  return {detail::Ref<Node>::share(this), static_cast<std::uint32_t>(outputs.size() - 1)};
}

Edge Node::add_output(const Tensor& like) {
  Edge edge = add_output(like.spec());
  outputs.back().place_like(like);
  return edge;
}

Tensor Node::gradient_or_zeros(Operands gradients, std::size_t output) const {
  require(output < gradients.size(), "asked for the gradient of result {}, but there are {}",
          output, gradients.size());
  if (gradients[output].defined()) return gradients[output];
  const Tensor& given = *std::ranges::find_if(gradients, &Tensor::defined);
  return zeros(outputs[output].sizes, given.options().dtype(outputs[output].dtype));
}

constinit BatchHooks batch_hooks{};
thread_local std::function<Tensor(const Tensor&)> before_saving;
constinit thread_local bool saves_copies = false, needs_linear_gradients = false;
constinit thread_local SaveInterceptor* save_interceptor = nullptr;

SavedTensor::SavedTensor(const Tensor& tensor) {
  if (!tensor.defined()) return;
  const NoGradGuard no_grad;
  const bool is_captured = detail::thread_state.included.has(Key::Capture);
  if (save_interceptor != nullptr && !is_captured) [[unlikely]] {
    save_interceptor->note_read(tensor);
    deferred_ = save_interceptor->defer(tensor);
    if (deferred_) return;
  }
  alias_ = (is_captured && before_saving ? before_saving(tensor) : tensor).detach();
  if (saves_copies && !(is_captured && before_saving)) alias_ = alias_.clone();
  version_ = alias_._version();
}

Tensor SavedTensor::unpack(Node* history, std::uint32_t output) const {
  require(!released_,
          "what it saved was freed by an earlier backward pass; set retain_graph in that one");
  if (deferred_) return deferred_->get().unpack(history, output);
  if (!alias_.defined()) return {};
  require(
      alias_._version() == version_,
      "a {} that it saved has since been overwritten (version {}, now {}); write to a clone, or "
      "after the backward pass",
      alias_.spec(), version_, alias_._version());
  if (history == nullptr || !GradMode::is_enabled()) return alias_;
  Tensor tensor = alias_.detach();
  set_history(tensor, {detail::Ref<Node>::share(history), output});
  return tensor;
}

void SavedTensor::release() {
  released_ |= alias_.defined() || deferred_;
  deferred_.reset();
  alias_ = Tensor();
}

}  // namespace limpid::autograd
