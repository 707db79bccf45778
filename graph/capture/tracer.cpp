#include "graph/capture/tracer.h"

#include <limpid/autograd/engine.h>
#include <limpid/dispatch/ops/generator.h>
#include <limpid/ops/functions.h>
#include "autograd/history.h"
#include "autograd/reachability.h"
#include "core/check.h"
#include "dispatch/handlers.h"
#include "graph/ir/control_ops.h"
#include "kernels/loops/copy.h"
#include "ops/views/views.h"

namespace limpid::detail {
namespace {

constexpr int kDeepest = 64;

constinit thread_local Tracer* innermost = nullptr;

[[noreturn]] void refuse_escaped() {
  fail(
      "this tensor was made while a graph was captured, and has no elements; return it from the "
      "function, or copy_ it to a tensor from outside, and use it on no other thread");
}

Tracer& active() {
  if (innermost == nullptr) refuse_escaped();
  return *innermost;
}

class Boundary final : public autograd::Node {
 public:
  Boundary() : Node(autograd::Edges()) {}
  std::string name() const override { return "capture"; }
  void apply(Operands, std::span<const bool>, autograd::Gradients&) override {
    refuse_outside_history();
  }
};

bool addresses_storage(const Call& call) {
  const auto* reinterpreted = call.as<ops::ViewDType>();
  return call.op->has(kAddressesStorage) ||
         (reinterpreted != nullptr &&
          element_size(reinterpreted->dtype) != call.operands[0].element_size());
}

}  // namespace

void refuse_outside_history() {
  fail(
      "cannot run backward through the history that a tensor had before the capture; detach the "
      "tensor, use autograd::grad, or call backward outside");
}

Tracer::Tracer(bool reapply_views, EscapeCheck& escapes)
    : parent_(current()),
      escapes_(escapes),
      as_current_(innermost, this),
      fresh_state_(thread_state, {.included = Key::Capture | Key::Track | Key::Meta,
                                  .grad_enabled = thread_state.grad_enabled,
                                  .reapply_views = reapply_views}),
      scope_(*this),
      number_(thread_state.scope) {
  int depth = 0;
  for (const Tracer* around = parent_; around != nullptr; around = around->parent_) ++depth;
  if (depth >= kDeepest) {
    throw Error("capture", text("expected bodies nested at most {} deep; both branches of a cond "
                                "are traced, so write a recursion as a while_loop",
                                kDeepest));
  }
  autograd::capture_hooks = {[this](const auto& hook) { hooks_.push_back(hook); },
                             [this](const Tensor& gradient) { return require_gradient(gradient); }};
  escapes_.watch(this);
}

Tracer::~Tracer() {
  escapes_.watch(nullptr);
  // A hook that closes over its own tensor would keep that alive.
  for (const auto& hook : hooks_) hook->removed = true, hook->hook = nullptr;
  scope_.made().for_each([&](functional::FunctionalStorage& made) {
    made.storage().keys |= KeySet(Key::Capture).bits();
    escapes_.add_inside(Ref<Storage>::share(&made.storage()));
  });
  for (Ref<Storage>& storage : stand_in_storages_) escapes_.add_inside(std::move(storage));
}

Tracer* Tracer::current() { return thread_state.is_active(Key::Capture) ? innermost : nullptr; }

Ref<Storage> Tracer::make_storage(int64_t bytes) {
  // The Capture key rejects any use by another thread, or after the capture.
  auto storage = make_ref<Storage>(Storage::NoBytes(), bytes, (Key::Meta | Key::Capture).bits());
  storage->wrapped_in_scope = number_;
  return stand_in_storages_.emplace_back(std::move(storage));
}

Tensor Tracer::seen_outside(const Tensor& tensor) const {
  return parent_ != nullptr ? parent_->lift(tensor) : tensor;
}

bool Tracer::is_generator(const Tensor& outside) const {
  if (parent_ == nullptr) return outside.is_same(generator_state());
  return std::ranges::any_of(parent_->lifted_, [&](const auto& entry) {
    return entry.second.stand_in.is_same(outside) && parent_->is_generator(entry.second.outside);
  });
}

bool Tracer::owns(const Tensor& tensor) const {
  const Storage& storage = tensor.impl()->storage();
  const auto* made = static_cast<const functional::FunctionalStorage*>(storage.functional.get());
  return made != nullptr ? made->scope() == &scope_
                         : storage.wrapped_in_scope == number_ && keys_of(tensor).has(Key::Meta);
}

void Tracer::note_layout_query(const Tensor& tensor, bool offset) {
  if (owns(tensor)) offset ? note_addressed(tensor) : layouts_.depend_on(tensor);
  if (parent_ != nullptr) parent_->note_layout_query(tensor, offset);
}

Tensor Tracer::lift(const Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  copied_views_.check_read(tensor);
  if (owns(tensor)) return tensor;
  const bool stamped = tensor.impl()->storage().wrapped_in_scope == number_;
  if (parent_ == nullptr && keys_of(tensor).has(Key::Capture)) refuse_escaped();
  const Tensor outside = stamped ? tensor : seen_outside(tensor);
  if (const auto found = lifted_.find(outside.impl()); found != lifted_.end()) {
    return found->second.stand_in;
  }
  Tensor stand_in = stamped ? freeze(outside) : adopt(outside);
  lifted_.emplace(outside.impl(), Lifted{outside, stand_in});
  return stand_in;
}

// Literals, and memory that may be gone when the function returns, are part of the program.
Tensor Tracer::freeze(const Tensor& literal) {
  Tensor stand_in =
      wrap(literal.spec(), graph().add_constant(kernels::duplicate(literal, literal.dtype())));
  frozen_.insert(&stand_in.impl()->storage());
  return stand_in;
}

void Tracer::check(const Call& call) {
  if (read_ != nullptr) {
    for (const Tensor& operand : call.operands) {
      if (operand.defined()) read_->insert(&operand.impl()->storage());
    }
    require(
        !call.op->has(kSideEffect),
        "a captured backward pass cannot have a side effect; call backward inside the function");
  }
  has_optional_gradients_ |= call.op->has(kHigherOrder) || call.op->is<ops::OptionalGradient>();
  if (addresses_storage(call)) {
    note_addressed(call.operands[0]);
    layouts_.depend_on(call.operands[0]);
  }
  if (!call.writes() || call.op->has(kView)) return;
  for (const Tensor* written : call.written()) {
    copied_views_.check_write(*written);
    require(!frozen_.contains(&written->impl()->storage()),
            "cannot write to a tensor that was loaded, or wrapped with from_blob, inside a "
            "capture; do that before it, or clone the tensor");
  }
}

Results Tracer::handle(const Call& call) {
  try {
    Results operands;
    for (const Tensor& operand : call.operands) operands.push_back(lift(operand));
    const Tensor out = call.form == Form::Out ? lift(*call.out) : Tensor();
    Call inside = call;
    inside.operands = operands;
    inside.out = call.form == Form::Out ? &out : nullptr;
    inside.reuse = false;
    check(inside);
    const std::optional<Dims> sizes = out.defined() ? std::optional(out.sizes()) : std::nullopt;
    Results results = run(inside);
    if (sizes && *sizes != out.sizes()) note_addressed(out);
    if (read_ == nullptr) layouts_.note(inside, results);
    return results;
  } catch (Error& error) {
    if (current_label && !error.is_located()) {
      error.set_op_name(call.name());
      error.locate(text("in `{}`", *current_label));
    }
    throw;
  }
}

// The function continues as if the gradient exists, so the graph must check that it does.
Tensor Tracer::require_gradient(const Tensor& gradient) const {
  if (!has_optional_gradients_ || read_ != nullptr) return {};
  const ExcludeGuard untracked(Key::Autograd);
  Tensor checked = call(ops::OptionalGradient{true}, gradient, ones({}, kBool));
  if (const autograd::Edge edge = autograd::history(gradient)) autograd::set_history(checked, edge);
  return checked;
}

ir::Value* Tracer::value_of(const Tensor& tensor) {
  const ExcludeGuard beneath(KeySet::from(Key::Functionalize));
  return recorder_.find(scope_.value_of(tensor));
}

ir::Value* Tracer::value_of(functional::FunctionalStorage& storage) {
  const ExcludeGuard beneath(KeySet::from(Key::Functionalize));
  return recorder_.find(storage.value(*storage.root()));
}

void Tracer::give_history(const Tensor& stand_in) {
  autograd::set_history(stand_in, make_ref<Boundary>()->add_output(stand_in.spec()));
}

void Tracer::require_no_new_observers(const Tensor& stand_in, const autograd::Edge& first) const {
  if (!first || !first.node->observers) return;
  const auto& own = autograd::state_of(stand_in).hooks;
  const auto is_own = [&](const auto& hook) { return std::ranges::count(own, hook.observer) > 0; };
  require(
      first.node->observers->retainers.empty() &&
          std::ranges::none_of(first.node->observers->hooks, is_own),
      "cannot leave a hook or retain_grad on {}, which outlives the capture; do so outside, or on "
      "a view of it",
      name_of(stand_in));
}

Tracer::Pullback Tracer::differentiate(std::span<const autograd::Edge> outputs,
                                       std::span<const autograd::Edge> targets) {
  const auto tensor_at = [](const autograd::Edge& edge) {
    const autograd::Shape& shape = edge.node->outputs[edge.output];
    Tensor tensor = empty(shape.sizes, shape.dtype);
    autograd::set_history(tensor, edge);
    return tensor;
  };
  Pullback pullback{.refusals = std::vector<std::string>(outputs.size())};
  std::vector<Tensor> starts, ends, tangents;
  for (const autograd::Edge& edge : targets) ends.push_back(tensor_at(edge));
  for (const autograd::Edge& edge : outputs) {
    const Spec& spec = starts.emplace_back(tensor_at(edge)).spec();
    pullback.tangents.push_back(graph().add_input(spec, text("tangent{}", tangents.size())));
    tangents.push_back(wrap(spec, pullback.tangents.back()));
  }
  if (outputs.empty() || targets.empty()) {
    pullback.gradients.resize(targets.size());
    return pullback;
  }

  const Setting<ir::StorageSet*> noting(read_, &pullback.read);
  std::vector<std::shared_ptr<autograd::RemovableHook>> hooks;
  for (autograd::Node* node : nodes_behind(outputs)) {
    hooks.push_back(std::make_shared<autograd::RemovableHook>());
    hooks.back()->hook = [&, node](const Tensor&) {
      read_ = &pullback.read_by[node];
      return Tensor();
    };
    hooks.back()->is_internal = true;
    auto& on_node = autograd::observers_of(*node).hooks;
    for (std::uint32_t i = 0; i < node->outputs.size(); ++i) {
      on_node.insert(on_node.begin(), {i, hooks.back()});
    }
  }
  const auto pass = [&](const std::vector<Tensor>& from, const std::vector<Tensor>& seeds) {
    return autograd::grad(from, ends, seeds, true, false, true);
  };
  std::vector<Tensor> gradients;
  try {
    gradients = pass(starts, tangents);
  } catch (const Error&) {
    // Eager mode throws only if the backward pass is run, and only if it reaches the faulty node.
    for (std::size_t i = starts.size(); i-- > 0;) {
      try {
        pass({starts[i]}, {tangents[i]});
      } catch (const Error& error) {
        pullback.refusals[i] = error.what();
        starts.erase(starts.begin() + i);
        tangents.erase(tangents.begin() + i);
      }
    }
    gradients = pass(starts, tangents);
  }
  for (const auto& hook : hooks) hook->removed = true;
  for (const auto& [node, read] : pullback.read_by) pullback.read.insert(read.begin(), read.end());
  const NoGradGuard as_in_the_pass;
  for (const Tensor& gradient : gradients) {
    pullback.gradients.push_back(gradient.defined() ? value_of(lift(gradient)) : nullptr);
  }
  return pullback;
}

void install_capture() {
  note_copied_view = [](const Tensor& copy, const Tensor& source) {
    active().note_copied_view(copy, source);
  };
  note_layout_query = [](const Tensor& tensor, bool offset) {
    active().note_layout_query(tensor, offset);
  };
  set_handler(Key::Capture, {[](const Call& call) { return active().handle(call); },
                             [](const Tensor& tensor) { return active().lift(tensor); }});
}

}  // namespace limpid::detail
