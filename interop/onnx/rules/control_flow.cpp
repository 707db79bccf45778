// The rules of the operators that call graphs. A call is inlined, `cond` becomes If, and each loop
// becomes Loop. What stays the same in every iteration is read from the block around.
#include "core/check.h"
#include "graph/ir/control_ops.h"
#include "interop/onnx/translate.h"

namespace limpid::to_onnx {
namespace {

using S = const Site&;
using List = std::span<const Value>;

Values joined(std::initializer_list<List> lists) {
  Values all;
  for (const List list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Values run(S s, const Subgraph& graph, std::initializer_list<List> inputs) {
  return translate(s.builder, *graph, joined(inputs));
}

Value predicate(const Value& x) { return reshape(x, {}); }

Values cond(S s) {
  const auto& op = s.op<ops::Cond>();
  const auto branch = [&](const Subgraph& graph) {
    return s.builder.block({},
                           [&](const Values&) { return run(s, graph, {List(s.in).subspan(1)}); });
  };
  const std::shared_ptr<Block> if_true = branch(op.if_true), if_false = branch(op.if_false);
  return s.builder.node("If", {predicate(s.in[0])}, if_true->outputs,
                        {{"then_branch", if_true}, {"else_branch", if_false}});
}

struct Iteration {
  /// Absent if the loop goes on until its count.
  Value go;
  /// The new state, and then any rows to be stacked.
  Values results;
};

// Runs `count` times or while `go` holds, whichever is present. Gives the state, then the stacks.
Values loop(S s, const Value& count, const Value& go, const Values& state,
            detail::FunctionRef<Iteration(const Value& iteration, List state)> body) {
  const Values counters{like(kInt64, {}), like(kBool, {})}, limits{count, go};
  const auto block = s.builder.block(joined({counters, state}), [&](const Values& in) {
    const Iteration step = body(in[0], List(in).subspan(2));
    return joined({Values{step.go ? predicate(step.go) : in[1]}, step.results});
  });
  Values results(block->outputs.begin() + 1, block->outputs.end());
  for (std::size_t i = state.size(); i < results.size(); ++i)
    results[i].sizes.insert_at(0, kUnknown);
  return s.builder.node("Loop", joined({limits, state}), results, {{"body", block}});
}

Iteration tested(S s, const Subgraph& test, List state, List rest) {
  const Values results = run(s, test, {state, rest});
  return {predicate(results[0]), joined({List(results).subspan(1)})};
}

// Loop tests after its body, so the first test comes before it.
Values while_loop(S s) {
  const auto& op = s.op<ops::WhileLoop>();
  const List rest = List(s.in).subspan(op.carried);
  const Iteration first = tested(s, op.test, List(s.in).first(op.carried), rest);
  return loop(s, {}, first.go, first.results, [&](const Value&, List state) {
    return tested(s, op.test, run(s, op.body, {state, rest}), rest);
  });
}

Value row_of(const Value& x, const Value& row) {
  const Dims sizes = x.sizes.slice(1);
  return product(sizes) > 0 ? take(x, 0, row) : filled(*x.builder, sizes, 0, x.dtype);
}

Values scan(S s) {
  const auto& op = s.op<ops::Scan>();
  const List in = s.in, xs = in.subspan(op.carried, op.scanned);
  const int64_t rows = xs[0].sizes[0];
  Values results = joined({in.first(op.carried)});
  if (rows > 0) {
    results = loop(s, s.builder.number(rows, kInt64), {}, results, [&](const Value& i, List state) {
      Values taken;
      for (const Value& x : xs) taken.push_back(row_of(x, op.reverse ? rows - 1 - i : i));
      return Iteration{{}, run(s, op.body, {state, taken, in.subspan(op.carried + op.scanned)})};
    });
  }
  for (std::size_t i = op.carried; i < results.size(); ++i) {
    results[i].sizes[0] = rows;
    if (op.reverse) results[i] = slice(results[i], 0, rows - 1, rows, -1);
  }
  results.resize(s.node.results().size());
  return results;
}

// The first loop carries a count and the state from before and after each test, and stacks the
// state from before. The second goes back through that stack.
Values while_loop_backward(S s) {
  const auto& op = s.op<ops::WhileLoopBackward>();
  const std::size_t n = op.carried, summed = s.node.results().size();
  const List in = s.in, rest = in.subspan(n, in.size() - n - summed);
  const Iteration first = tested(s, op.test, in.first(n), rest);
  const Values start = joined({Values{s.builder.number(0, kInt64)}, in.first(n), first.results});
  const Values ran = loop(s, {}, first.go, start, [&](const Value& i, List state) {
    const Values before = run(s, op.body, {state.last(n), rest});
    const Iteration after = tested(s, op.test, before, rest);
    return Iteration{after.go, joined({Values{i + 1}, before, after.results, state.subspan(1, n)})};
  });
  const Value& count = ran[0];
  const Values sums = run(s, op.last_pullback, {List(ran).subspan(1, n), rest, in.last(summed)});
  return loop(s, count, {}, sums, [&](const Value& i, List so_far) {
    Values state;
    for (const Value& stack : List(ran).last(n)) state.push_back(row_of(stack, count - 1 - i));
    return Iteration{{}, run(s, op.pullback, {state, rest, so_far})};
  });
}

// ONNX has no assertion. For the rare loop that runs no iteration, an index that is out of range
// stands in for one. A branch is there to be skipped, so its refusal must come with the cause.
Values optional_gradient(S s) {
  if (!s.op<ops::OptionalGradient>().required) return {s.in[0]};
  const ir::Node* source = s.node.operand(1)->producer();
  require(source == nullptr || source->as<ops::Cond>() == nullptr,
          "a model cannot leave the gradient of an untaken branch's parameter undefined; give the "
          "parameters gradients of zero first, and use zero_grad(false)");
  Dims sizes = s.in[0].sizes;
  sizes.insert_at(0, 1);
  return {take(reshape(s.in[0], sizes), 0, cast(~s.in[1], kInt64))};
}

constexpr Rule kRules[]{
    {"call with_grad_mode", [](S s) { return run(s, s.node.subgraphs()[0], {s.in}); }},
    {"cond", cond},
    {"while_loop", while_loop},
    {"scan", scan},
    {"while_loop_backward", while_loop_backward},
    {"optional_gradient", optional_gradient},
};

}  // namespace

Rules control_rules() { return kRules; }

}  // namespace limpid::to_onnx
