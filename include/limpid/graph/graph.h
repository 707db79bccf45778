// A program as a list of operator calls in SSA form.
//
// Each value has a Meta tensor. It gives the value's geometry when the inputs are laid out like
// their own Meta tensors, and shares a storage with exactly the values that it aliases. Inputs and
// outputs are slots, which an edit can add or fill but never remove or reorder. So a reference to a
// slot, as in a Signature, stays valid through every pass.
#pragma once

#include <limpid/dispatch/call.h>

#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace limpid {
namespace ir {

class Node;

/// Operand `index` of `node`, or output `index` of the graph if `node` is null.
struct Use {
  Node* node;
  std::uint32_t index;
};

/// An input, a constant or a node's result.
class Value : public detail::Pooled {
 public:
  const Tensor& meta() const { return meta_; }
  const Spec& spec() const { return meta_.spec(); }
  /// Null for an input or a constant.
  Node* producer() const { return producer_; }
  /// Its position among its producer's results, or among the inputs.
  std::size_t index() const { return index_; }
  /// Undefined unless this is a constant. Nothing may write to it.
  const Tensor& constant() const { return constant_; }
  bool is_input() const { return producer_ == nullptr && !constant_.defined(); }
  /// In no particular order.
  std::span<const Use> uses() const { return uses_; }
  /// Unique in its graph and below `Graph::id_limit`, for indexing side tables.
  std::size_t id() const { return id_; }

 private:
  friend class limpid::Graph;

  Tensor meta_, constant_;
  Node* producer_ = nullptr;
  std::uint32_t index_ = 0, id_ = 0;
  bool owns_storage_ = true;
  detail::SmallVector<Use, 2> uses_;
};

/// A null value is an absent operand or an empty output slot.
using Values = std::span<Value* const>;

/// One call. An in-place node has the same results as its fresh form, but the new values of written
/// operands share those operands' memory.
class Node : public detail::Pooled {
 public:
  const BoundOp& bound() const { return op_; }
  const Operator& op() const { return op_.op(); }
  Form form() const { return form_; }
  /// "add.Tensor", "select_copy.int", "copy_".
  const std::string& name() const { return op().name(form_); }
  /// The attributes if this is a call of `Op`, else null.
  template <class Op>
  const Op* as() const {
    return op_.as<Op>();
  }
  bool writes() const { return form_ == Form::InPlace; }
  Values operands() const { return operands_; }
  Values results() const { return results_; }
  Value* operand(std::size_t i) const { return operands_[i]; }
  Value* result(std::size_t i = 0) const { return results_[i]; }
  /// A non-tensor argument, by its name in the schema. Throws if there is none.
  Argument attribute(std::string_view name) const;
  /// The graphs among its attributes, in order.
  std::vector<Subgraph> subgraphs() const;
  /// The call that it makes, on these tensors.
  Call call(Operands tensors) const {
    return {.op = &op(),
            .attributes = op_.attributes(),
            .operands = tensors,
            .form = form_,
            .on_values = true};
  }

  Node* previous() const { return previous_; }
  Node* next() const { return next_; }
  bool precedes(const Node& other) const { return order_ < other.order_; }
  /// As `Value::id`.
  std::size_t id() const { return id_; }

  /// The LabelGuard that it was captured under, or null.
  std::shared_ptr<const std::string> label;
  /// Whether the program had gradients on when it was captured.
  bool grad_enabled = true;
  /// If set, the node's numeric attributes change from run to run, and the stored ones are only an
  /// example. The value is an index into the attributes that `compile` passes to each run.
  std::optional<std::uint32_t> changing;
  /// Whether it, or a node of a subgraph, writes, has a side effect, or may throw because of its
  /// operands' values.
  bool has_effect() const;

 private:
  friend class limpid::Graph;

  BoundOp op_;
  Form form_ = Form::Fresh;
  bool dirty_ = false;
  std::uint32_t id_ = 0;
  std::uint64_t order_ = 0;
  Node *previous_ = nullptr, *next_ = nullptr;
  detail::SmallVector<Value*, 3> operands_;
  detail::SmallVector<std::uint32_t, 3> use_positions_;
  detail::SmallVector<Value*, 1> results_;
};

/// The nodes in order. A loop may erase the current node, and does not visit nodes that it inserts
/// next to that one.
struct Nodes {
  struct Iterator {
    Node *at, *next;
    explicit Iterator(Node* node) : at(node), next(node != nullptr ? node->next() : nullptr) {}
    Node* operator*() const { return at; }
    Iterator& operator++() { return *this = Iterator(next); }
    bool operator==(const Iterator& other) const { return at == other.at; }
  };
  Iterator begin() const { return Iterator(first); }
  Iterator end() const { return Iterator(nullptr); }
  Node* first;
};

}  // namespace ir

class Graph {
 public:
  Graph();
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph other) noexcept;
  ~Graph();

  ir::Values inputs() const { return inputs_; }
  ir::Values constants() const { return constants_; }
  ir::Values outputs() const { return outputs_; }
  const std::string& input_name(std::size_t i) const { return input_names_[i]; }
  ir::Nodes nodes() const { return {first_}; }
  ir::Node* first() const { return first_; }
  ir::Node* last() const { return last_; }
  /// The number of nodes, excluding subgraphs.
  std::size_t size() const { return size_; }
  std::size_t id_limit() const { return next_id_; }

  // Editing. Each method updates the use lists, and marks nodes whose Meta tensors may be stale.

  /// Inputs whose Meta tensors share a storage are aliases.
  ir::Value* add_input(const Tensor& meta, std::string name = {});
  ir::Value* add_input(const Spec& spec, std::string name = {});
  ir::Value* add_constant(const Tensor& tensor);
  /// Returns the slot's position.
  std::size_t add_output(ir::Value* value);
  void set_output(std::size_t position, ir::Value* value);

  /// Adds a call before `before`, or at the end. Throws if the shape rule does.
  ir::Node* insert(const BoundOp& op, Form form, ir::Values operands, ir::Node* before = nullptr);
  /// The same in the operator's pure form, which for a view is the view.
  ir::Node* add(const BoundOp& op, std::initializer_list<ir::Value*> operands,
                ir::Node* before = nullptr);
  /// The same by name. `attributes` are the non-tensor arguments in order; trailing defaults may be
  /// omitted: `add("add.Scalar", {x}, {2})`. Throws for a composite.
  ir::Node* add(std::string_view name, const std::vector<ir::Value*>& operands,
                Arguments attributes = {}, ir::Node* before = nullptr);
  /// Adds a copy of `model`, with its label, on other operands. `model` may be in another graph.
  ir::Node* insert_like(const ir::Node& model, ir::Values operands, ir::Node* before = nullptr);
  /// Adds copies of another graph's nodes, with `inputs` for its inputs. Returns its outputs.
  std::vector<ir::Value*> splice(const Graph& other, ir::Values inputs, ir::Node* before = nullptr);

  void set_operand(ir::Node* node, std::size_t i, ir::Value* value);
  /// The new call must have the same number of results.
  void set_call(ir::Node* node, const BoundOp& op, Form form);
  void set_subgraphs(ir::Node* node, std::span<const Subgraph> subgraphs);
  /// Also replaces outputs. The node that produces `to` keeps using `from`.
  void replace_uses(ir::Value* from, ir::Value* to);
  void move(ir::Node* node, ir::Node* before);
  /// Throws if one of its results is in use.
  void erase(ir::Node* node);
  void erase_unused_constants();

  /// Recomputes the marked nodes' Meta tensors, and propagates any change of geometry or storage to
  /// their users and into subgraphs. Returns how many nodes it recomputed.
  std::size_t update_meta();

  /// Throws unless uses and order are consistent, and every Meta tensor is what its rule gives.
  void verify() const;
  /// Runs each node through the dispatcher. An input's memory may be reused if the caller keeps no
  /// handle on it. A graph that writes needs its inputs laid out like their Meta tensors.
  std::vector<Tensor> run(std::vector<Tensor> inputs) const;
  std::string str() const;
  /// For Graphviz.
  std::string dot() const;

 private:
  ir::Value* new_value(const Tensor& meta, ir::Node* producer, std::size_t index);
  ir::Node* add_pure(const BoundOp& op, Form form, ir::Values operands, ir::Node* before);
  void link(ir::Node* node, ir::Node* before);
  void unlink(ir::Node* node);
  void set_use(ir::Use use, ir::Value* value);
  void mark(ir::Node* node);
  void mark_users(const ir::Value& value);
  std::size_t update_subgraphs(ir::Node& node);
  void recompute(ir::Node& node);

  std::vector<ir::Value*> inputs_, constants_, outputs_;
  std::vector<std::uint32_t> output_use_positions_;
  std::vector<std::string> input_names_;
  ir::Node *first_ = nullptr, *last_ = nullptr;
  /// The nodes marked since the last update, and those of them that have been erased.
  std::vector<ir::Node*> marked_, erased_;
  std::size_t size_ = 0;
  std::uint32_t next_id_ = 0;
};

std::ostream& operator<<(std::ostream& stream, const Graph& graph);

}  // namespace limpid
