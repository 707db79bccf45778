// A captured function: its graphs, the plan around them and the tensors that it closes over. Both
// ExportedProgram and frozen functions are built on this. Internal to the library.
#pragma once

#include <limpid/graph/explanation.h>
#include <limpid/graph/export.h>
#include "graph/program/plan.h"

#include <map>

namespace limpid::detail {

struct SizeFamily;
class Specializations;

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
  /// By slot, the tensor's hooks that were traced into the graph. They are not saved to a file.
  std::map<Plan::Index, std::vector<std::weak_ptr<const void>>> hooks;
  /// Null unless it has dynamic sizes: how to make it for others than its own.
  std::shared_ptr<const SizeFamily> family;
};

/// Runs `function` once on stand-ins for the arguments' tensors, and changes nothing. The graphs
/// are pure and free of dead code; the options' passes other than the partitioner are not run.
Program capture(const FlatFunction& function, const Leaves& arguments,
                const ExportOptions& options);

/// Throws unless the graphs are valid and the plan matches them, so that a call never indexes out
/// of bounds.
void verify(const Program& program);

/// The tensors of one call.
struct Frame {
  /// The plan's table; after `bind`, the slots.
  SmallVector<Tensor, 12> tensors;
  /// For each outside storage, how many bytes its tensors have shifted since the capture.
  SmallVector<int64_t, 12> shifts;
  /// The union of the slots' keys.
  KeySet keys;
  /// Whether a tensor's elements lie in another order than in the capture.
  bool has_other_layout = false;
};

/// For two geometries of equal sizes: whether their strides match, ignoring dimensions of size 1.
inline bool same_layout(const Geometry& a, const Geometry& b) {
  for (std::size_t d = 0; d < a.sizes.size(); ++d) {
    if (a.strides[d] != b.strides[d] && a.sizes[d] != 1) return false;
  }
  return true;
}

/// The tensor's Plan::Tracking bits.
std::uint8_t tracking_of(const Tensor& tensor);

Plan::Index hook_count(const Tensor& tensor);
/// For a slot whose hooks were traced into the graph: whether the tensor has exactly those hooks.
bool has_captured_hooks(const Program& program, Plan::Index slot, const Tensor& tensor);

/// Whether the program is valid for these arguments and the thread's grad mode. If not, and `why`
/// is not null, it says what differs. The caller must check the non-tensor arguments.
bool bind(const Program& program, Operands arguments, Frame& frame, std::string* why);

/// Runs one graph, with Autograd and Track excluded. It may return aliases of its inputs or of each
/// other, and must leave its inputs as they are but for the graph's own writes.
using Runner = std::function<void(Operands inputs, Results& outputs)>;
/// `forward` is null for a backward graph.
using RunnerFactory = std::function<Runner(const Graph& graph, const Plan* forward)>;

/// Interprets a graph, which must outlive the result.
Runner interpret(const Graph& graph, const Plan* forward);

/// The user outputs that the write-back ignores, since it recreates them as views.
std::vector<Plan::Index> spare_outputs(const Plan& plan);

class BackwardPass;

/// A program with the means to run its graphs. Threads may call it at once.
class RunnableProgram {
 public:
  /// The graphs passed to `factory` outlive the runners that it returns.
  explicit RunnableProgram(Program program, const RunnerFactory& factory = interpret);
  RunnableProgram(const RunnableProgram&) = delete;
  virtual ~RunnableProgram() = default;

  const Program& program() const { return program_; }
  std::span<const Plan::Index> spare_outputs() const { return spare_outputs_; }
  /// Null unless the plan has tangents.
  const std::shared_ptr<const BackwardPass>& backward() const { return backward_; }
  /// For a program with dynamic sizes, those that calls have needed.
  Specializations& specializations() const { return *specializations_; }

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
  std::shared_ptr<Specializations> specializations_;
};

/// Increments the version counters of the storages that the function writes.
void bump_versions(const Plan& plan, const Frame& frame);

/// Leaves the write-backs in the graph as final `copy_` nodes. The call then finds them done.
void keep_input_mutations(Program& program);

}  // namespace limpid::detail
