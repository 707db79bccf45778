// A captured function: its graphs, the plan around them and the tensors that it closes over. Both
// ExportedProgram and compile stand on this. Internal to the library.
#pragma once

#include <limpid/graph/explanation.h>
#include <limpid/graph/export.h>
#include "graph/program/plan.h"

namespace limpid::detail {

struct Program {
  struct Held {
    InputKind kind;
    std::string name;
    Tensor tensor;
  };

  Graph graph;
  Signature signature;
  /// Empty unless the plan has tangents.
  Graph backward;
  Signature backward_signature;
  Plan plan;
  std::vector<Held> held;
};

/// Runs `function` once on stand-ins for the arguments' tensors, and changes nothing. The graphs
/// are pure and free of dead code; the options' passes other than the partitioner are not run.
Program capture(const FlatFunction& function, const Leaves& arguments,
                const ExportOptions& options);

/// Throws unless the graphs are sound and the plan fits them, so that a call stays within its
/// tables.
void verify(const Program& program);

/// The tensors of one call.
struct Frame {
  /// The plan's table; after `bind`, the slots.
  SmallVector<Tensor, 12> tensors;
  /// For each outside storage, by how many bytes its tensors lie further on than in the capture.
  SmallVector<int64_t, 12> shifts;
  /// Those of all the slots.
  KeySet keys;
};

/// The tensor's Plan::Tracking bits.
std::uint8_t tracking_of(const Tensor& tensor);

Plan::Index hook_count(const Tensor& tensor);

/// Whether the program holds for these arguments and the thread's grad mode. If not, and `why` is
/// not null, it says what differs. The plain values among the arguments are the caller's to check.
bool bind(const Program& program, Operands arguments, Frame& frame, std::string* why);

/// Runs one graph, with Autograd and Track excluded. It may return aliases of its inputs or of each
/// other, and must leave its inputs as they are but for the graph's own writes.
using Runner = std::function<void(Operands inputs, Results& outputs)>;
/// `forward` is null for a backward graph.
using RunnerFactory = std::function<Runner(const Graph& graph, const Plan* forward)>;

/// Interprets a graph, which must outlive the result.
Runner interpret(const Graph& graph, const Plan* forward);

/// The user's outputs that the epilogue has no need of, since it makes them as views.
std::vector<Plan::Index> spare_outputs(const Plan& plan);

class BackwardPass;

/// A program with the means to run its graphs. Threads may call it at once.
class RunnableProgram {
 public:
  /// The graphs that `factory` is given live as long as what it makes of them is in use.
  RunnableProgram(Program program, const RunnerFactory& factory);
  RunnableProgram(const RunnableProgram&) = delete;

  const Program& program() const { return program_; }
  std::span<const Plan::Index> spare_outputs() const { return spare_outputs_; }
  /// Null unless the plan has tangents.
  const std::shared_ptr<const BackwardPass>& backward() const { return backward_; }

  /// Does what the function did, for a frame that `bind` has accepted, and gives its tensors.
  void call(Frame& frame, Results& returned) const;

  /// If set, may be offered a call in place of `bind` and `call`, and says whether it took it.
  std::function<bool(Operands arguments, Results& returned)> short_cut;
  /// Set for a compiled program: its copies, and how a changed version of it is compiled.
  std::function<Explanation()> explain;
  std::function<std::shared_ptr<const RunnableProgram>(const Program&)> compile_like;

 private:
  Program program_;
  Runner run_;
  std::vector<Plan::Index> spare_outputs_;
  std::shared_ptr<const BackwardPass> backward_;
};

/// Leaves the write-backs in the graph as final `copy_` nodes. The epilogue then finds them done.
void keep_input_mutations(Program& program);

}  // namespace limpid::detail
