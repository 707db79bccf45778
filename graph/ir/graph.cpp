// Building and editing a graph.
#include <limpid/graph/graph.h>

#include <limpid/dispatch/registry.h>
#include "core/check.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"
#include "graph/ir/infer.h"

#include <algorithm>

namespace limpid {

using ir::Node;
using ir::Use;
using ir::Value;
using ir::Values;

namespace {

constexpr std::uint64_t kOrderGap = 1ULL << 32;

// In a capture, `is_meta` is false for every tensor.
bool is_on_meta(const Tensor& tensor) {
  return tensor.defined() && KeySet(tensor.impl()->keys()).has(Key::Meta);
}

}  // namespace

Argument Node::attribute(std::string_view wanted) const {
  for (std::size_t i = 0; const Schema::Parameter& parameter : op().schema.parameters) {
    if (parameter.is_tensor) continue;
    if (parameter.name == wanted) return op().encode(op_.attributes())[i];
    ++i;
  }
  throw Error(name(), text("there is no attribute `{}` in {}", wanted, op().schema.line));
}

bool Node::has_effect() const {
  if (writes() || op().has(kSideEffect)) return true;
  if (!results_.empty() && op().checks_values(result()->spec().dtype)) return true;
  if (!op().has(kHigherOrder)) return false;
  for (const Subgraph& subgraph : subgraphs()) {
    for (const Node* node : subgraph->nodes()) {
      if (node->has_effect()) return true;
    }
  }
  return false;
}

std::vector<Subgraph> Node::subgraphs() const {
  std::vector<Subgraph> graphs;
  if (!op().has(kHigherOrder)) return graphs;
  for (const Argument& attribute : op().encode(op_.attributes())) {
    if (const auto* graph = std::get_if<Subgraph>(&attribute.value())) graphs.push_back(*graph);
  }
  return graphs;
}

void ir::add_context(Error& error, const Node& node) {
  if (!node.op().has(kHigherOrder)) error.set_op_name(node.name());
  // An inner node's label already starts with that of the enclosing node.
  if (node.label && !error.is_located()) error.locate(text("in `{}`", *node.label));
}

Graph::Graph() = default;

Graph::Graph(const Graph& other) : Graph() {
  for (const Value* input : other.inputs_)
    add_input(input->meta(), other.input_names_[input->index()]);
  for (Value* output : splice(other, inputs_)) add_output(output);
}

Graph::Graph(Graph&& other) noexcept
    : inputs_(std::move(other.inputs_)),
      constants_(std::move(other.constants_)),
      outputs_(std::move(other.outputs_)),
      output_use_positions_(std::move(other.output_use_positions_)),
      input_names_(std::move(other.input_names_)),
      first_(std::exchange(other.first_, nullptr)),
      last_(std::exchange(other.last_, nullptr)),
      marked_(std::move(other.marked_)),
      erased_(std::move(other.erased_)),
      size_(std::exchange(other.size_, 0)),
      next_id_(other.next_id_) {}

Graph& Graph::operator=(Graph other) noexcept {
  std::destroy_at(this);
  return *std::construct_at(this, std::move(other));
}

Graph::~Graph() {
  for (Node* node : nodes()) {
    for (const Value* result : node->results_) delete result;
    delete node;
  }
  for (const Node* node : erased_) delete node;
  for (const Value* value : inputs_) delete value;
  for (const Value* value : constants_) delete value;
}

Value* Graph::new_value(const Tensor& meta, Node* producer, std::size_t index) {
  auto* value = new Value;
  value->meta_ = meta;
  value->producer_ = producer;
  value->index_ = index;
  value->id_ = next_id_++;
  return value;
}

Value* Graph::add_input(const Tensor& meta, std::string name) {
  if (!is_on_meta(meta)) return add_input(meta.spec(), std::move(name));
  input_names_.push_back(std::move(name));
  return inputs_.emplace_back(new_value(meta, nullptr, inputs_.size()));
}

Value* Graph::add_input(const Spec& spec, std::string name) {
  return add_input(detail::make_meta(spec), std::move(name));
}

Value* Graph::add_constant(const Tensor& tensor) {
  if (is_on_meta(tensor))
    throw Error("add_constant", "expected a tensor with elements, got a Meta one");
  detail::await_recorded(tensor.impl()->storage(), detail::Access::Read);
  Value* value = constants_.emplace_back(new_value(detail::make_meta(tensor.spec()), nullptr, 0));
  value->constant_ = tensor;
  return value;
}

std::size_t Graph::add_output(Value* value) {
  outputs_.push_back(nullptr);
  output_use_positions_.push_back(0);
  set_output(outputs_.size() - 1, value);
  return outputs_.size() - 1;
}

void Graph::set_output(std::size_t position, Value* value) {
  if (position >= outputs_.size())
    throw Error("set_output", text("there is no output {}", position));
  set_use({nullptr, static_cast<std::uint32_t>(position)}, value);
}

// Each use stores its index in its value's use list, so an edit takes constant time.
void Graph::set_use(Use use, Value* value) {
  const auto position_of = [&](Use of) -> std::uint32_t& {
    return of.node != nullptr ? of.node->use_positions_[of.index] : output_use_positions_[of.index];
  };
  Value*& slot = use.node != nullptr ? use.node->operands_[use.index] : outputs_[use.index];
  if (slot != nullptr) {
    const std::uint32_t position = position_of(use);
    position_of(slot->uses_[position] = slot->uses_.back()) = position;
    slot->uses_.pop_back();
  }
  slot = value;
  if (value == nullptr) return;
  position_of(use) = value->uses_.size();
  value->uses_.push_back(use);
}

void Graph::link(Node* node, Node* before) {
  node->next_ = before;
  node->previous_ = before != nullptr ? before->previous_ : last_;
  (node->previous_ != nullptr ? node->previous_->next_ : first_) = node;
  (before != nullptr ? before->previous_ : last_) = node;
  ++size_;
  // Renumbers the following nodes, taking more until their range exceeds the square of their count.
  const std::uint64_t start = node->previous_ != nullptr ? node->previous_->order_ : 0;
  std::uint64_t count = 2;
  const Node* end = before;
  for (; end != nullptr && end->order_ - start <= count * count; end = end->next_) ++count;
  const std::uint64_t gap = end != nullptr ? (end->order_ - start) / count : kOrderGap;
  std::uint64_t order = start;
  for (Node* moved = node; moved != end; moved = moved->next_) moved->order_ = order += gap;
}

void Graph::unlink(Node* node) {
  (node->previous_ != nullptr ? node->previous_->next_ : first_) = node->next_;
  (node->next_ != nullptr ? node->next_->previous_ : last_) = node->previous_;
  --size_;
}

Node* Graph::insert(const BoundOp& op, Form form, Values operands, Node* before) {
  const Results metas = ir::infer(op, form, operands);
  auto* node = new Node;
  node->op_ = op;
  node->form_ = form;
  node->id_ = next_id_++;
  node->operands_.resize(operands.size(), nullptr);
  node->use_positions_.resize(operands.size(), 0);
  link(node, before);
  for (std::uint32_t i = 0; i < operands.size(); ++i) set_use({node, i}, operands[i]);
  for (const Tensor& meta : metas) {
    node->results_.push_back(new_value(meta, node, node->results_.size()));
    node->results_.back()->owns_storage_ = !ir::aliases_any(meta, operands);
  }
  return node;
}

Node* Graph::add(const BoundOp& op, std::initializer_list<Value*> operands, Node* before) {
  return add_pure(op, op.op().has(kView) ? Form::View : Form::Fresh, operands, before);
}

Node* Graph::add(std::string_view name, const std::vector<Value*>& operands, Arguments attributes,
                 Node* before) {
  return with_op_name(name, [&] {
    const std::optional<NamedOperator> found = find_operator(name);
    require(
        found && !found->op->composite && (found->form == Form::Fresh || found->form == Form::View),
        "expected the name of a pure operator that is no composite");
    std::size_t count = 0;
    for (const Schema::Parameter& parameter : found->op->schema.parameters) {
      if (parameter.is_tensor || count++ < attributes.size()) continue;
      require(parameter.default_value.has_value(), "expected a value for `{}`", parameter.name);
      attributes.push_back(*parameter.default_value);
    }
    require(attributes.size() == count, "expected {} attributes, got {}", count, attributes.size());
    return add_pure(found->op->decode(attributes), found->form, operands, before);
  });
}

Node* Graph::add_pure(const BoundOp& op, Form form, Values operands, Node* before) {
  Node* node = insert(op, form, operands, before);
  if (const Node* neighbour = before != nullptr ? before : node->previous_) {
    node->grad_enabled = neighbour->grad_enabled;
  }
  return node;
}

Node* Graph::insert_like(const Node& model, Values operands, Node* before) {
  Node* node = insert(model.op_, model.form_, operands, before);
  node->label = model.label;
  node->grad_enabled = model.grad_enabled;
  node->changing = model.changing;
  return node;
}

std::vector<Value*> Graph::splice(const Graph& other, Values inputs, Node* before) {
  if (inputs.size() != other.inputs_.size() || &other == this) {
    throw Error("splice", text("expected another graph and its {} inputs, got {}",
                               other.inputs_.size(), inputs.size()));
  }
  std::vector<Value*> copies(other.id_limit());
  for (const Value* input : other.inputs_) copies[input->id()] = inputs[input->index()];
  for (const Value* constant : other.constants_)
    copies[constant->id()] = add_constant(constant->constant());
  std::vector<Value*> mapped;
  const auto map = [&](Values values) {
    mapped.clear();
    for (const Value* value : values)
      mapped.push_back(value != nullptr ? copies[value->id()] : nullptr);
  };
  for (const Node* node : other.nodes()) {
    map(node->operands());
    const Node* copy = insert_like(*node, mapped, before);
    for (const Value* result : node->results_) copies[result->id()] = copy->result(result->index());
  }
  map(other.outputs_);
  return mapped;
}

void Graph::set_operand(Node* node, std::size_t i, Value* value) {
  if (i >= node->operands_.size()) throw Error(node->name(), text("there is no operand {}", i));
  set_use({node, static_cast<std::uint32_t>(i)}, value);
  mark(node);
}

void Graph::set_call(Node* node, const BoundOp& op, Form form) {
  node->op_ = op;
  node->form_ = form;
  mark(node);
}

void Graph::set_subgraphs(Node* node, std::span<const Subgraph> subgraphs) {
  if (subgraphs.size() != node->subgraphs().size()) {
    throw Error(node->name(),
                text("expected {} subgraphs, got {}", node->subgraphs().size(), subgraphs.size()));
  }
  Arguments attributes = node->op().encode(node->op_.attributes());
  auto next = subgraphs.begin();
  for (Argument& attribute : attributes) {
    if (std::holds_alternative<Subgraph>(attribute.value())) attribute = *next++;
  }
  set_call(node, node->op().decode(attributes), node->form_);
}

void Graph::replace_uses(Value* from, Value* to) {
  if (from == to) return;
  for (std::size_t i = from->uses_.size(); i-- > 0;) {
    const Use use = from->uses_[i];
    if (use.node != nullptr && to != nullptr && use.node == to->producer_) continue;
    set_use(use, to);
    if (use.node != nullptr) mark(use.node);
  }
}

void Graph::move(Node* node, Node* before) {
  if (node == before) return;
  unlink(node);
  link(node, before);
}

void Graph::erase(Node* node) {
  if (std::ranges::any_of(node->results_,
                          [](const Value* result) { return !result->uses_.empty(); })) {
    throw Error(node->name(),
                "cannot erase a node whose result is in use; call replace_uses first");
  }
  for (std::uint32_t i = 0; i < node->operands_.size(); ++i) set_use({node, i}, nullptr);
  unlink(node);
  for (const Value* result : node->results_) delete result;
  node->results_.clear();
  if (std::exchange(node->dirty_, false)) {
    erased_.push_back(node);
  } else {
    delete node;
  }
}

void Graph::erase_unused_constants() {
  std::erase_if(constants_, [](const Value* constant) {
    const bool unused = constant->uses_.empty();
    if (unused) delete constant;
    return unused;
  });
}

}  // namespace limpid
