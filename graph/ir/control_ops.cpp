// The shape rules of the control-flow nodes, and kernels that interpret their subgraphs.
#include "graph/ir/control_ops.h"

#include <limpid/kernels/kernel.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "dispatch/forms.h"
#include "graph/ir/call_ops.h"
#include "kernels/loops/copy.h"
#include "ops/value_checks.h"

namespace limpid {
namespace {

using Tensors = std::vector<Tensor>;

void require_predicate(const Spec& pred) {
  require(pred.dtype == DType::Bool && pred.numel() == 1,
          "expected a bool predicate with one element, got a {}", pred);
}

void require_state(std::span<const Spec> given, Operands state) {
  require(given.size() >= state.size(), "expected {} carried values, got {}", state.size(),
          given.size());
  for (std::size_t i = 0; i < state.size(); ++i) {
    require(given[i].dtype == state[i].dtype() && given[i].sizes == state[i].sizes(),
            "expected carried value {} to stay a {}, got a {}", i, state[i].spec(), given[i]);
  }
}

Operands first(Operands in, int64_t count) {
  require(count >= 0 && count <= std::ssize(in), "expected at least {} operands, got {}", count,
          in.size());
  return in.first(count);
}

Tensors joined(Tensors state, Operands rest, Operands more = {}) {
  state.insert(state.end(), rest.begin(), rest.end());
  state.insert(state.end(), more.begin(), more.end());
  return state;
}

void deliver(Operands out, const Tensors& results) {
  for (std::size_t i = 0; i < results.size(); ++i) kernels::copy(out[i], results[i]);
}

// Calls `before_test` with each state that the test is given.
template <class Loop, class Visit>
Tensors iterate(const Loop& op, Operands in, Operands rest, const Visit& before_test) {
  Tensors state(in.begin(), in.begin() + op.carried);
  while (true) {
    before_test(state);
    state = op.test->run(joined(std::move(state), rest));
    const bool go = state.front().template item<bool>();
    state.erase(state.begin());
    if (!go) return state;
    state = op.body->run(joined(std::move(state), rest));
  }
}

void run_cond(const ops::Cond& op, Operands in, Operands out) {
  const Graph& taken = in[0].item<bool>() ? *op.if_true : *op.if_false;
  deliver(out, taken.run(joined({}, in.subspan(1))));
}

void run_while_loop(const ops::WhileLoop& op, Operands in, Operands out) {
  deliver(out, iterate(op, in, in.subspan(op.carried), [](const Tensors&) {}));
}

void run_scan(const ops::Scan& op, Operands in, Operands out) {
  const Operands xs = in.subspan(op.carried, op.scanned);
  const int64_t rows = xs[0].size(0);
  Tensors state(in.begin(), in.begin() + op.carried);
  for (int64_t step = 0; step < rows; ++step) {
    const int64_t row = op.reverse ? rows - 1 - step : step;
    for (const Tensor& x : xs) state.push_back(x.select(0, row));
    state = op.body->run(joined(std::move(state), in.subspan(op.carried + op.scanned)));
    for (std::size_t i = op.carried; i < out.size(); ++i) {
      kernels::copy(out[i].select(0, row), state[i]);
    }
    state.resize(op.carried);
  }
  deliver(out, state);
}

void run_while_loop_backward(const ops::WhileLoopBackward& op, Operands in, Operands out) {
  const Operands rest = in.subspan(op.carried, in.size() - op.carried - out.size());
  std::vector<Tensors> states;
  iterate(op, in, rest, [&](const Tensors& state) { states.push_back(state); });
  Tensors sums = joined({}, in.last(out.size()));
  for (const Graph* step = op.last_pullback.get(); !states.empty(); step = op.pullback.get()) {
    sums = step->run(joined(std::move(states.back()), rest, sums));
    states.pop_back();
  }
  deliver(out, sums);
}

void run_optional_gradient(const ops::OptionalGradient& op, Operands in, Operands out) {
  require(
      !op.required || in[1].item<bool>(),
      "only an untaken branch, or a loop with no iterations, uses a tensor whose gradient the "
      "function takes, and a graph cannot leave that undefined; give the tensor a grad of zeros "
      "first, or call backward outside");
  kernels::copy(out[0], in[0]);
}

}  // namespace

Specs ops::Cond::shape(Operands in) const {
  require_predicate(in[0].spec());
  Specs results = results_of(if_true, in.subspan(1));
  const Specs others = results_of(if_false, in.subspan(1));
  require(results.size() == others.size(), "expected as many results of each branch, got {} and {}",
          results.size(), others.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    require(results[i] == others[i],
            "expected the branches to agree in result {}, got a {} and a {}", i, results[i],
            others[i]);
  }
  return results;
}

Specs ops::WhileLoop::shape(Operands in) const {
  const Operands state = first(in, carried);
  const Specs tested = results_of(test, in);
  Specs results = results_of(body, in);
  require(tested.size() == state.size() + 1 && results.size() == state.size(),
          "expected the test and the body to give the {} carried values", carried);
  require_predicate(tested[0]);
  require_state(std::span<const Spec>(tested).subspan(1), state);
  require_state(results, state);
  return results;
}

Specs ops::Scan::shape(Operands in) const {
  const Operands state = first(in, carried), xs = first(in.subspan(carried), scanned);
  require(!xs.empty(), "expected a tensor to take rows of");
  Results stand_ins;
  stand_ins.append(in);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    require(xs[i].dim() > 0, "expected rows, got a 0-dim tensor");
    require(xs[i].size(0) == xs[0].size(0), "expected as many rows in each tensor, got {} and {}",
            xs[0].size(0), xs[i].size(0));
    stand_ins[carried + i] = detail::make_meta({xs[i].sizes().slice(1), xs[i].dtype()});
  }
  Specs results = results_of(body, stand_ins);
  require_state(results, state);
  for (Spec& stacked : std::span<Spec>(results).subspan(carried)) {
    Dims sizes{xs[0].size(0)};
    sizes.append(stacked.sizes);
    stacked = Spec(sizes, stacked.dtype);
  }
  return results;
}

Specs ops::WhileLoopBackward::shape(Operands in) const {
  require(test != nullptr, "expected a subgraph");
  const Operands loop = first(in, std::ssize(test->inputs())), sums = in.subspan(loop.size());
  WhileLoop{test, body, carried}.shape(loop);
  Specs results = results_of(pullback, in);
  require(results.size() == sums.size() && results == results_of(last_pullback, in),
          "expected each pullback to give the {} sums", sums.size());
  require_state(results, sums);
  return results;
}

Spec ops::OptionalGradient::shape(Operands in) const {
  require(in[1].dtype() == kBool && in[1].dim() == 0, "expected a 0-dim bool, got a {}",
          in[1].spec());
  return {in[0].sizes(), in[0].dtype()};
}

void declare_branches_and_loops() {
  declare<ops::Cond, ops::WhileLoop, ops::Scan, ops::WhileLoopBackward, ops::OptionalGradient>();
  kernels::set_kernel<ops::Cond>(run_cond);
  kernels::set_kernel<ops::WhileLoop>(run_while_loop);
  kernels::set_kernel<ops::Scan>(run_scan);
  kernels::set_kernel<ops::WhileLoopBackward>(run_while_loop_backward);
  kernels::set_kernel<ops::OptionalGradient>(run_optional_gradient);
  detail::declared<ops::OptionalGradient>->decompose = [](const void* op, Operands in) -> Results {
    const bool required = detail::unerase<ops::OptionalGradient>(op).required;
    return {required ? assert_all(in[0], in[1], "a gradient is missing") : in[0].clone()};
  };
}

}  // namespace limpid
