// The nodes that control flow becomes. Their subgraphs are pure and may be given tensors of any
// layout; what a body wrote has become carried state. The results are fresh and contiguous.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ops {

/// Runs one of two graphs on the operands that follow the predicate, a bool with one element.
struct Cond {
  static constexpr auto schema =
      "cond(graph if_true, graph if_false, Tensor pred, Tensor[] operands) -> Tensor[]";
  static constexpr Traits traits = kHigherOrder;
  Subgraph if_true, if_false;
  Specs shape(Operands in) const;
};

/// The first `carried` operands are the state, and the rest are the same in each iteration.
///
///   for (;;) {
///     go, state = test(state, rest)
///     if (!go) return state
///     state = body(state, rest)
///   }
struct WhileLoop {
  static constexpr auto schema =
      "while_loop(graph test, graph body, int carried, Tensor[] operands) -> Tensor[]";
  static constexpr Traits traits = kHigherOrder;
  Subgraph test, body;
  int64_t carried;
  Specs shape(Operands in) const;
};

/// The operands are `carried` state values, `scanned` tensors that give a row each, and the rest. A
/// `map` is a scan whose only state is what its body writes.
///
///   for (i in rows, from the last if `reverse`) state, ys[i] = body(state, xs[i], rest)
///   return state, ys
struct Scan {
  static constexpr auto schema =
      "scan(graph body, int carried, int scanned, bool reverse, Tensor[] operands) -> Tensor[]";
  static constexpr Traits traits = kHigherOrder;
  Subgraph body;
  int64_t carried, scanned;
  bool reverse;
  Specs shape(Operands in) const;
};

/// Runs a loop again, keeping the state that each iteration began with, and then runs `pullback`
/// for each from the last. The operands are the loop's, then the first values of the `sums`.
///
///   sums = last_pullback(state at the failed test, rest, sums)
///   for (each state, from the last) sums = pullback(state, rest, sums)
struct WhileLoopBackward {
  static constexpr auto schema =
      "while_loop_backward(graph test, graph body, graph pullback, graph last_pullback, "
      "int carried, Tensor[] operands) -> Tensor[]";
  static constexpr Traits traits = kHigherOrder;
  Subgraph test, body, pullback, last_pullback;
  int64_t carried;
  Specs shape(Operands in) const;
};

/// A gradient that eager mode has only if `present` is true, and that is zeros otherwise. If it is
/// `required`, a missing one is refused. See graph/passes/optional_gradients.h.
struct OptionalGradient {
  static constexpr auto schema =
      "optional_gradient(Tensor self, Tensor present, bool required) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  bool required;
  Spec shape(Operands in) const;
};

}  // namespace limpid::ops
