// A captured function: its graphs, the plan around them and the tensors that it closes over. Both
// ExportedProgram and compile stand on this. Internal to the library.
#pragma once

#include <limpid/graph/explanation.h>
#include <limpid/graph/export.h>
#include "graph/program/plan.h"

#include <map>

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
  /// By slot, the hooks that the graph has run in place of their tensor. No file holds them.
  std::map<Plan::Index, std::vector<std::weak_ptr<const void>>> hooks;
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
  /// Whether a tensor's elements lie in another order than in the capture.
  bool has_other_layout = false;
};

/// Whether the two, which have the same sizes, have the same strides wherever there is a second
/// element to step to.
inline bool same_layout(const Geometry& a, const Geometry& b) {
  for (std::size_t d = 0; d < a.sizes.size(); ++d) {
    if (a.strides[d] != b.strides[d] && a.sizes[d] != 1) return false;
  }
  return true;
}

/// The tensor's Plan::Tracking bits.
std::uint8_t tracking_of(const Tensor& tensor);

Plan::Index hook_count(const Tensor& tensor);
/// For a slot whose hooks the graph has run: whether the tensor has just those.
bool has_captured_hooks(const Program& program, Plan::Index slot, const Tensor& tensor);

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

/// The user's outputs that the write-back has no need of, since it makes them as views.
std::vector<Plan::Index> spare_outputs(const Plan& plan);

class BackwardPass;

/// A program with the means to run its graphs. Threads may call it at once.
class RunnableProgram {
 public:
  /// The graphs that `factory` is given live as long as what it makes of them is in use.
  explicit RunnableProgram(Program program, const RunnerFactory& factory = interpret);
  RunnableProgram(const RunnableProgram&) = delete;
  virtual ~RunnableProgram() = default;

  const Program& program() const { return program_; }
  std::span<const Plan::Index> spare_outputs() const { return spare_outputs_; }
  /// Null unless the plan has tangents.
  const std::shared_ptr<const BackwardPass>& backward() const { return backward_; }

  /// Does what the function did, for a frame that `bind` has accepted, and gives its tensors.
  virtual void call(Frame& frame, Results& returned) const;
  /// The copies that it makes. Throws unless it is compiled.
  virtual Explanation explain() const;
  /// Another program that runs in the same way.
  virtual std::shared_ptr<const RunnableProgram> with_program(Program program) const;

 private:
  Program program_;
  Runner run_;
  std::vector<Plan::Index> spare_outputs_;
  std::shared_ptr<const BackwardPass> backward_;
};

/// Moves the versions of the storages that the function writes.
void bump_versions(const Plan& plan, const Frame& frame);

/// Leaves the write-backs in the graph as final `copy_` nodes. The call then finds them done.
void keep_input_mutations(Program& program);

}  // namespace limpid::detail
