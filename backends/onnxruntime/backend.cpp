// ONNX Runtime as a backend of `compile`. The CPU runs the nodes that the runtime cannot.
#include <limpid/graph/passes.h>
#include "backends/onnxruntime/runtime.h"
#include "core/check.h"
#include "dispatch/handlers.h"

#include <deque>

namespace limpid::onnxruntime {
namespace {

bool supports(Runtime& runtime, const ir::Node& node) {
  Results operands;
  for (const ir::Value* operand : node.operands())
    operands.push_back(operand ? operand->meta() : Tensor());
  Call call = node.call(operands);
  call.form = Form::Fresh;
  return runtime.supports(call);
}

std::vector<Tensor> run_session(Session& session, const Graph& graph,
                                const std::vector<Tensor>& inputs) {
  std::vector<Tensor> held, results;
  std::vector<Ort::Value> given, made;
  std::vector<const Ort::Value*> pointers;
  given.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    const Tensor& dense = held.emplace_back(detail::readable(input.contiguous()));
    pointers.push_back(&given.emplace_back(borrow(detail::data(dense), dense.spec())));
  }
  for (const ir::Value* output : graph.outputs()) {
    const Tensor& result =
        results.emplace_back(detail::allocate({output->spec().sizes, output->spec().dtype}));
    made.push_back(borrow(detail::data(result), result.spec()));
  }
  try {
    session.run_into(pointers, made);
  } catch (const Ort::Exception& error) {
    graph.run(inputs);  // If an index is bad, this says which.
    fail("ONNX Runtime failed: {}", error.what());
  }
  return results;
}

/// A graph of calls of subgraphs, each for the runtime or for the CPU.
class SplitProgram {
 public:
  SplitProgram(Runtime& runtime, Graph graph) {
    decompose(graph, [&](const Call& call) { return runtime.supports(call); });
    // A check of values whose result nothing reads would be pruned from a model.
    const auto is_for_runtime = [&](const ir::Node& node) {
      return supports(runtime, node) && !(node.has_effect() && node.result()->uses().empty());
    };
    std::vector<int64_t> parts(graph.id_limit());
    for (int64_t part = 0; const ir::Node* node : graph.nodes()) {
      parts[node->id()] = part += (part % 2 == 0) != is_for_runtime(*node);
    }
    graph_ = split_graph(graph, [&](const ir::Node& node) { return parts[node.id()]; });
    for (const ir::Node* node : graph_.nodes()) {
      const Subgraph body = node->subgraphs()[0];
      std::optional<Session>& session = sessions_.emplace_back();
      if (!body->outputs().empty() && is_for_runtime(*body->first()))
        session = runtime.compile(*body);
    }
  }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) {
    std::vector<Tensor> values(graph_.id_limit());
    const auto look_up = [&](ir::Values wanted) {
      std::vector<Tensor> found;
      for (const ir::Value* value : wanted) found.push_back(value ? values[value->id()] : Tensor());
      return found;
    };
    for (const ir::Value* input : graph_.inputs()) values[input->id()] = inputs[input->index()];
    for (const ir::Value* constant : graph_.constants())
      values[constant->id()] = constant->constant();
    for (auto session = sessions_.begin(); const ir::Node* node : graph_.nodes()) {
      const Subgraph body = node->subgraphs()[0];
      const std::vector<Tensor> operands = look_up(node->operands());
      const std::vector<Tensor> results =
          *session ? run_session(**session, *body, operands) : body->run(operands);
      for (const ir::Value* result : node->results())
        values[result->id()] = results[result->index()];
      ++session;
    }
    return look_up(graph_.outputs());
  }

 private:
  Graph graph_;
  std::deque<std::optional<Session>> sessions_;
};

}  // namespace

Backend backend(const Options& options) {
  const auto runtime =
      with_op_name("onnxruntime::backend", [&] { return std::make_shared<Runtime>(options); });
  return [runtime](const Graph& graph) {
    try {
      return [program = std::make_shared<SplitProgram>(*runtime, graph)](
                 const std::vector<Tensor>& inputs) { return program->run(inputs); };
    } catch (const Ort::Exception& error) {
      throw Error("compile", text("ONNX Runtime failed: {}", error.what()));
    }
  };
}

}  // namespace limpid::onnxruntime
