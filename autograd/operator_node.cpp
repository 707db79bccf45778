#include "autograd/operator_node.h"

#include <limpid/dispatch/keys.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "ops/views/views.h"

#include <algorithm>

namespace limpid::autograd {
namespace {

Slots slots_to_save(const Call& call, const Edges& inputs) {
  const Derivative* derivative = call.op->entry<Derivative>();
  if (derivative == nullptr) return {};
  Slots wanted, saves;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    wanted |= in(i);
    if (i < derivative->partials.size()) saves |= derivative->partials[i].saves;
  }
  if (!derivative->joint) return saves;
  saves = derivative->joint_saves(call.attributes, wanted);
  for (std::size_t i = 0; saves.has(in_list()) && i < inputs.size(); ++i) {
    saves |= in(i).when(call.op->schema.parameter_of(i, inputs.size()).is_list);
  }
  return saves;
}

bool is_written(const Call& call, const Tensor& operand) {
  return call.writes() && std::ranges::count(call.written(), &operand) > 0;
}

}  // namespace

Derivative& reset_derivative(Operator* op, std::string_view schema) {
  if (op == nullptr) detail::refuse_unregistered(schema);
  return op->set_entry(Derivative());
}

OperatorNode::OperatorNode(const Call& call, Edges inputs)
    : Node(std::move(inputs)),
      op_(call.bound()),
      form_(call.form),
      saves_(slots_to_save(call, this->inputs())) {
  for (std::uint32_t i = 0; i < call.operands.size(); ++i) {
    const Tensor& operand = call.operands[i];
    if (!operand.defined()) {
      operands_.emplace_back();
      continue;
    }
    if (save_interceptor != nullptr && !is_written(call, operand) &&
        !detail::thread_state.included.has(Key::Capture)) [[unlikely]] {
      save_interceptor->note_read(operand);
    }
    operands_.emplace_back(operand.spec()).present = true;
    operands_.back().column_major =
        !operand.impl()->is_contiguous() && operand.dim() == 2 && operand.spec().strides[0] == 1;
    if (saves_.has(in(i))) {
      saved_.push_back({SavedTensor(is_written(call, operand) ? operand.clone() : operand), i});
    }
  }
}

Edge OperatorNode::add_result(const Tensor& result) {
  const std::size_t i = outputs.size();
  if (saves_.has(out(i))) {
    saved_.push_back({SavedTensor(result), static_cast<std::uint32_t>(operands_.size() + i)});
  }
  Edge edge = add_output(result);
  return has_history(i) ? std::move(edge) : Edge();
}

bool OperatorNode::has_history(std::size_t result) const {
  return is_floating(outputs[result].dtype) &&
         !(derivative() != nullptr && derivative()->constants.has(out(result)));
}

const SavedTensor* OperatorNode::find_saved(std::size_t slot) const {
  const auto* found = std::ranges::lower_bound(saved_, slot, {}, &Saved::slot);
  return found != saved_.end() && found->slot == slot ? &found->tensor : nullptr;
}

void OperatorNode::apply(Operands gradients, std::span<const bool> wanted, Gradients& results) {
  const Derivative* rules = derivative();
  require(rules != nullptr, "it has no derivative; detach its operands");
  const SavedCall call(*this, gradients, wanted);
  if (rules->joint) return rules->joint(op_.attributes(), call, results);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i]) continue;
    results[i] = rules->run_partial(rules->partials[i].gradient, op_.attributes(), call);
  }
}

Tensor OperatorNode::part_of(const Tensor& whole) const {
  const Operator& op = op_.op();
  const bool shows_part = op.is<ops::Select>() || op.is<ops::Slice>() || op.is<ops::Diagonal>();
  if (!shows_part || whole.sizes() != operands_[0].sizes) return {};
  return detail::dispatch_one(op, op_.attributes(), {&whole, 1}, Form::View);
}

void OperatorNode::release_saved() {
  for (Saved& saved : saved_) saved.tensor.release();
}

Tensor SavedCall::grad(std::size_t i) const { return node_.gradient_or_zeros(gradients_, i); }

Tensor SavedCall::in(std::size_t i) const {
  if (!is_present(i)) return {};
  const SavedTensor* saved = node_.find_saved(i);
  require(saved != nullptr, "its derivative reads operand {0}, but does not save in({0})", i);
  return saved->unpack(node_.inputs()[i].node.get(), node_.inputs()[i].output);
}

Tensor SavedCall::out(std::size_t i) const {
  const SavedTensor* saved = node_.find_saved(operand_count() + i);
  require(saved != nullptr, "its derivative reads result {0}, but does not save out({0})", i);
  return saved->unpack(node_.has_history(i) ? const_cast<OperatorNode*>(&node_) : nullptr, i);
}

bool SavedCall::is_present(std::size_t i) const {
  return i < operand_count() && node_.operands_[i].present;
}

const Dims& SavedCall::sizes(std::size_t i) const {
  require(is_present(i), "its derivative asks about operand {}, which is absent", i);
  return node_.operands_[i].sizes;
}

DType SavedCall::dtype(std::size_t i) const {
  sizes(i);
  return node_.operands_[i].dtype;
}

bool SavedCall::is_column_major(std::size_t i) const {
  return is_present(i) && node_.operands_[i].column_major;
}

Tensor SavedCall::zeros(std::size_t i) const {
  const Tensor& given = *std::ranges::find_if(gradients_, &Tensor::defined);
  return limpid::zeros(sizes(i), given.options().dtype(dtype(i)));
}

}  // namespace limpid::autograd
