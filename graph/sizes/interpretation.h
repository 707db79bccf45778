// Calls a program with dynamic sizes without building a graph for those sizes. Internal to the
// library.
//
// Building, compiling and freeing a graph takes several microseconds a node, which is many small
// calls' worth. So this sends the program's one graph through the dispatcher, with the formulas'
// values for its numbers, at about eager mode's cost.
#pragma once

#include "graph/sizes/numbers.h"

namespace limpid::sizes {

/// For one call at a time.
class Interpretation {
 public:
  /// False for a program with a backward graph, with subgraphs or with writes in its graph.
  static bool is_possible(const detail::Program& program);

  /// `general` must outlive this. If it works `in_place`, an error may come after some writes.
  Interpretation(const detail::Program& general, bool in_place);
  Interpretation(const Interpretation&) = delete;

  /// Returns false, having changed nothing, if the call needs a graph of its own or would gain by
  /// one. That includes a call that is to be refused.
  bool call(const Point& point, Operands arguments, Results& results);

 private:
  /// For each number of a node or a constant, its formula if it has one.
  using Formulas = std::vector<std::optional<std::uint32_t>>;
  /// Stands for all the nodes whose attributes are equal at every size, as those of layers are.
  struct Changing {
    const ir::Node* node;
    Formulas formulas;
    BoundOp op;
  };
  /// What a call does differently at a node.
  struct Step {
    std::optional<std::size_t> changing;
    /// Whether it is among the updates that lead from a lent input to that input's new value.
    bool updates_input = false;
  };

  void find_updates();
  detail::Plan read_program();
  bool evaluate(const Point& point);
  void run_graph(Operands feeds, Results& outputs) const;

  const detail::Program& general_;
  /// By node id.
  std::vector<Step> steps_;
  std::vector<Changing> changing_;
  std::vector<Formulas> constant_formulas_;
  std::vector<std::pair<int64_t*, std::uint32_t>> plan_formulas_;
  /// The write-backs whose inputs are updated in their own memory.
  std::vector<detail::Plan::WriteBack> lent_;
  /// The bytes that a call allocates are a fixed part, and a multiple of each formula's value.
  double fixed_bytes_ = 0;
  std::vector<double> bytes_per_unit_;

  // Of the current call.
  std::vector<Scalar> values_;
  std::vector<Tensor> constants_;
  /// The plan, with `run_graph` in place of a graph.
  std::optional<detail::RunnableProgram> runnable_;
};

}  // namespace limpid::sizes
