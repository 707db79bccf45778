// Graphs to records and back. A graph is rebuilt by the calls that any user would make, so each
// node passes its operator's shape rule, and the file has no say over a result's geometry.
#include <limpid/dispatch/registry.h>
#include "interop/io/file_errors.h"
#include "interop/program/record.h"

#include <algorithm>

namespace limpid::detail::record {
namespace {

struct Writer {
  Index add(const limpid::Graph& graph, int depth) {
    require(depth <= kMaxNesting, "expected subgraphs nested at most {} deep", kMaxNesting);
    Graph record;
    std::vector<Index> numbers(graph.id_limit());
    Index count = 0;
    std::unordered_map<const Storage*, Index> first_inputs;
    for (const ir::Value* input : graph.inputs()) {
      const Storage& storage = input->meta().impl()->storage();
      const Index first = first_inputs.emplace(&storage, count).first->second;
      record.inputs.push_back({graph.input_name(count), input->spec(), first, storage.size()});
      numbers[input->id()] = count++;
    }
    for (const ir::Value* constant : graph.constants()) {
      record.constants.push_back(storages.add(constant->constant()));
      numbers[constant->id()] = count++;
    }
    for (const ir::Node* node : graph.nodes()) {
      Node& call = record.nodes.emplace_back(call_of(*node, depth));
      for (const ir::Value* operand : node->operands()) {
        call.operands.push_back(operand != nullptr ? numbers[operand->id()] : kNone);
      }
      for (const ir::Value* result : node->results()) numbers[result->id()] = count++;
    }
    for (const ir::Value* output : graph.outputs()) {
      std::optional<Output>& slot = record.outputs.emplace_back();
      if (output != nullptr)
        slot = {numbers[output->id()], output->spec().dtype, output->spec().sizes};
    }
    graphs.push_back(std::move(record));
    return static_cast<Index>(graphs.size() - 1);
  }

  Node call_of(const ir::Node& node, int depth) {
    Node call{.op = node.op().name(node.op().plain_form),
              .form = node.form(),
              .results = static_cast<Index>(node.results().size()),
              .label = node.label ? std::optional(*node.label) : std::nullopt,
              .grad_enabled = node.grad_enabled};
    for (const Argument& attribute : node.op().encode(node.bound().attributes())) {
      const auto* subgraph = std::get_if<Subgraph>(&attribute.value());
      call.attributes.push_back(subgraph != nullptr ? Attribute{.graph = add(**subgraph, depth + 1)}
                                                    : Attribute{attribute});
    }
    return call;
  }

  std::vector<Graph>& graphs;
  Storages& storages;
};

class Reader {
 public:
  Reader(const std::vector<Graph>& records, const Storages& storages)
      : records_(records), storages_(storages), taken_(records.size()) {}

  // A graph that many nodes called could cost far more to check or print than the file's size.
  limpid::Graph take(Index number, int depth) {
    require(number >= 0 && number < std::ssize(records_) && !taken_[number],
            "there is no graph {}, or it is used twice", number);
    require(depth <= kMaxNesting, "expected subgraphs nested at most {} deep", kMaxNesting);
    taken_[number] = true;
    const Graph& record = records_[number];
    Draft draft;
    for (const Input& input : record.inputs) draft.add_input(input);
    for (const Elements& constant : record.constants) {
      draft.values.push_back(draft.graph.add_constant(storages_.tensor_at(constant)));
    }
    for (const Node& call : record.nodes) {
      const BoundOp op = bind_attributes(call, depth);
      try {
        draft.add_node(op, call);
      } catch (const Error& error) {
        fail("node {} of graph {}: {}", &call - record.nodes.data(), number, error.what());
      }
    }
    for (const std::optional<Output>& output : record.outputs) draft.add_output(output);
    return std::move(draft.graph);
  }

 private:
  struct Draft {
    ir::Value* at(Index number) const {
      require(number >= 0 && number < std::ssize(values), "value {} is used before it is made",
              number);
      return values[number];
    }

    void add_input(const Input& input) {
      const Ref<Storage> storage =
          input.aliases == std::ssize(values)
              ? make_ref<Storage>(Storage::NoBytes(), input.storage_bytes, KeySet(Key::Meta).bits())
              : at(input.aliases)->meta().impl()->shared_storage();
      require(input.spec.storage_bytes() <= storage->size(), "input {} reaches beyond its storage",
              values.size());
      values.push_back(
          graph.add_input(Tensor(make_ref<TensorImpl>(input.spec, storage)), input.name));
    }

    void add_node(const BoundOp& op, const Node& call) {
      std::vector<ir::Value*> operands;
      operands.reserve(call.operands.size());
      for (const Index operand : call.operands) {
        operands.push_back(operand != kNone ? at(operand) : nullptr);
      }
      ir::Node* node = graph.insert(op, call.form, operands);
      require(std::ssize(node->results()) == call.results, "expected {} results of {}, got {}",
              call.results, node->name(), node->results().size());
      node->grad_enabled = call.grad_enabled;
      if (call.label) node->label = std::make_shared<const std::string>(*call.label);
      values.insert(values.end(), node->results().begin(), node->results().end());
    }

    void add_output(const std::optional<Output>& output) {
      ir::Value* value = output ? at(output->value) : nullptr;
      if (output &&
          (value->spec().dtype != output->dtype || value->spec().sizes != output->sizes)) {
        fail("expected output {} to be a {}{}, got a {}", graph.outputs().size(), output->dtype,
             output->sizes, value->spec());
      }
      graph.add_output(value);
    }

    limpid::Graph graph;
    std::vector<ir::Value*> values;
  };

  BoundOp bind_attributes(const Node& call, int depth) {
    const std::optional<NamedOperator> found = find_operator(call.op);
    if (!found || found->op->decode == nullptr || found->form != found->op->plain_form) {
      fail("unknown operator `{}`; if it is a custom one, call register_operator first",
           excerpt(call.op));
    }
    const auto count =
        std::ranges::count(found->op->schema.parameters, false, &Schema::Parameter::is_tensor);
    require(std::ssize(call.attributes) == count, "expected {} attributes of {}, got {}", count,
            call.op, call.attributes.size());
    Arguments attributes;
    for (const auto& [value, graph] : call.attributes) {
      attributes.push_back(
          graph == kNone ? value : std::make_shared<const limpid::Graph>(take(graph, depth + 1)));
    }
    return with_op_name(call.op, [&] { return found->op->decode(attributes); });
  }

  const std::vector<Graph>& records_;
  const Storages& storages_;
  std::vector<bool> taken_;
};

}  // namespace

Index add_graph(const limpid::Graph& graph, std::vector<Graph>& graphs, Storages& storages) {
  return Writer{graphs, storages}.add(graph, 0);
}

void build_graphs(const Program& record, const Storages& storages, detail::Program& program) {
  Reader reader(record.graphs, storages);
  program.graph = reader.take(record.forward, 0);
  program.backward = reader.take(record.backward, 0);
}

}  // namespace limpid::detail::record
