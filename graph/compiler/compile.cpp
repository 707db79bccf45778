// Compiles a program's graphs into runners.
#include <limpid/graph/compile.h>

#include <limpid/ops/copies.h>
#include "core/check.h"
#include "core/mutex.h"
#include "graph/compiler/executor/direct_call.h"
#include "graph/compiler/optimize.h"
#include "graph/passes/storages.h"
#include "graph/sizes/family.h"

namespace limpid::detail {
namespace {

// The write-backs that `keep_input_mutations` has left in the graph become outputs again.
void move_writes_out(Graph& graph) {
  for (ir::Node* node : graph.nodes()) {
    if (!node->writes()) continue;
    if (node->as<ops::Copy>() == nullptr)
      throw Error("compile", text("expected a pure graph, got one with {}", node->name()));
    graph.replace_uses(node->result(), node->operand(1));
    graph.erase(node);
  }
}

// The partitioner's copies of inputs, which the write-back or the caller may overwrite.
void note_saved_copies(const Graph& graph, const Plan& plan, Explanation& explanation) {
  const ir::StorageSet inputs = ir::storages_of(graph.inputs());
  for (const ir::Value* saved : graph.outputs().subspan(plan.first_saved)) {
    const ir::Node* node = saved->producer();
    if (node == nullptr || node->as<ops::Clone>() == nullptr ||
        !ir::any_lies_in(node->operands(), inputs))
      continue;
    explanation.copies.push_back(
        {node->name(), saved->meta().nbytes(),
         "the backward pass reads an input that may be overwritten by then"});
  }
}

// A backward graph is compiled by the thread that first needs it.
struct Compiled {
  detail::Mutex mutex;
  /// Null with a backend. It lives as long as the program, which a backward pass may outlive.
  const exec::Executor* forward = nullptr;
  Explanation forward_copies, backward_copies;

  // Each set of wanted gradients has a graph, and most of their copies are the same ones.
  void add_backward(const Explanation& more) {
    const std::lock_guard lock(mutex);
    const std::vector<Explanation::Copy> known = backward_copies.copies;
    for (const Explanation::Copy& copy : more.copies) {
      if (std::ranges::count(known, copy) == 0) backward_copies.copies.push_back(copy);
    }
  }

  Explanation explain() {
    Explanation all = forward_copies;
    const std::lock_guard lock(mutex);
    for (const auto& [op, bytes, reason] : backward_copies.copies) {
      all.copies.push_back({op + " in the backward pass", bytes, reason});
    }
    return all;
  }
};

struct Compiler {
  Runner operator()(const Graph& source, const Plan* forward) const {
    const auto graph = std::make_shared<Graph>(source);
    std::vector<ir::Destination> destinations;
    if (forward != nullptr) {
      move_writes_out(*graph);
      for (const auto& [output, input] : forward->write_backs) {
        destinations.push_back({static_cast<std::size_t>(output), static_cast<std::size_t>(input)});
      }
    }
    run_pass("inline_calls", inline_calls, *graph);
    if (options.backend) {
      return [graph, run = hand_to_backend(*graph, options)](Operands inputs, Results& outputs) {
        run(inputs, outputs);
      };
    }
    for (const Plan::Index spare :
         forward != nullptr ? spare_outputs(*forward) : std::vector<Plan::Index>()) {
      graph->set_output(spare, nullptr);
    }
    optimize(*graph, destinations, options);
    const auto executor = std::make_shared<exec::Executor>(*graph, destinations, options);
    if (forward != nullptr) {
      compiled->forward = executor.get();
      compiled->forward_copies = executor->explanation();
      note_saved_copies(*graph, *forward, compiled->forward_copies);
    } else {
      compiled->add_backward(executor->explanation());
    }
    return [graph, executor](Operands inputs, Results& outputs) { (*executor)(inputs, outputs); };
  }

  CompileOptions options;
  std::shared_ptr<Compiled> compiled = std::make_shared<Compiled>();
};

class CompiledRunnable final : public RunnableProgram {
 public:
  CompiledRunnable(Program source, Compiler compiler)
      : RunnableProgram(std::move(source), compiler), compiler_(std::move(compiler)) {
    const exec::Executor* executor = compiler_.compiled->forward;
    if (executor != nullptr && exec::can_call_directly(program().plan, *executor))
      direct_ = executor;
    if (!program().family) return;
    using enum Specializations::Interpreting;
    const CompileOptions& options = compiler_.options;
    specializations().interpret(options.backend ? Never : options.reinplace ? InPlace : Purely);
  }

  void call(Frame& frame, Results& returned) const override {
    if (direct_ == nullptr || frame.has_other_layout || exec::is_watched(frame.keys)) {
      return RunnableProgram::call(frame, returned);
    }
    exec::call_directly(program().plan, *direct_, frame, returned);
  }
  Explanation explain() const override { return compiler_.compiled->explain(); }
  std::shared_ptr<const RunnableProgram> with_program(Program other) const override {
    return std::make_shared<CompiledRunnable>(std::move(other), Compiler{compiler_.options});
  }

 private:
  Compiler compiler_;
  /// The forward graph's executor, if it leaves nothing to write back.
  const exec::Executor* direct_ = nullptr;
};

}  // namespace

std::shared_ptr<const RunnableProgram> compile_program(const Program& program,
                                                       const CompileOptions& options) {
  return std::make_shared<CompiledRunnable>(program, Compiler{options});
}

Explanation explain(const RunnableProgram& compiled) { return compiled.explain(); }

}  // namespace limpid::detail
