// Captures the bodies, calls one pure node, and writes back what they wrote.
#include "graph/control_flow/capture.h"

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "core/comma_list.h"
#include "core/layouts.h"
#include "dispatch/handlers.h"
#include "graph/control_flow/derivatives.h"
#include "graph/ir/compare.h"

namespace limpid::detail {
namespace {

using Repeats = BodyTracer::Repeats;

// The operands as the enclosing code sees them.
Tensors operands_of(std::initializer_list<const Leaves*> groups) {
  Tensors tensors;
  for (const Leaves* group : groups) {
    for (const Tensor& tensor : group->tensors) tensors.push_back(stand_in(tensor));
  }
  return tensors;
}

// Recorded while the tensors are still usable.
struct Outline {
  explicit Outline(const Leaves& leaves)
      : structure(leaves.structure()), tensors(summary(leaves)) {}

  void require_same(const Outline& other, std::string_view op, const char* what) const {
    if (tensors != other.tensors)
      throw Error(op, text("expected {}, got {} and {}", what, tensors, other.tensors));
    if (structure == other.structure) return;
    throw Error(op, text("expected {}, also in all but tensors, got ( {}) and ( {})", what,
                         structure, other.structure));
  }

  std::string structure, tensors;
};

/// The carried values of a loop. In the plain loop the first is the initial tensor itself, and each
/// later one is whatever tensor the body returned, which matters to those that are written.
class Carried {
 public:
  Carried(std::string_view op, const Leaves& initial, Operands operands)
      : op_(op), form_(initial), initial_(operands.first(initial.tensors.size())) {
    for (const Tensor& tensor : operands) {
      if (!tensor.defined()) throw Error(op, "expected tensors, got an undefined one");
    }
  }

  Tensors add_to(BodyTracer& tracer) const {
    Tensors stand_ins;
    for (const Tensor& tensor : initial_) stand_ins.push_back(tracer.add_carried(tensor));
    return stand_ins;
  }

  /// Takes what the body returned, and gives its tensors.
  Tensors advance(BodyTracer& tracer, const Leaves& returned) {
    form_.require_same(Outline(returned), op_, "the carried values to stay as they are");
    Tensors next;
    for (const Tensor& tensor : returned.tensors) next.push_back(tracer.lift(tensor));
    require_contiguous(tracer, next);
    places_.clear();
    for (std::size_t i = 0; i < next.size(); ++i) {
      Place& place = places_.emplace_back();
      place.stays = next[i].is_alias_of(tracer.stand_in(i)) &&
                    same_elements(next[i].spec(), tracer.stand_in(i).spec()) &&
                    next[i].requires_grad() == tracer.stand_in(i).requires_grad();
      for (std::size_t j = 0; j < next.size(); ++j) {
        place.is_shared |= j != i && next[i].is_alias_of(next[j]);
      }
      for (std::size_t j = 0; j < tracer.port_count() && !place.stays; ++j) {
        if (!next[i].is_alias_of(tracer.stand_in(j))) continue;
        place.is_shared = true;
        if (tracer.port(j).kind == Port::Kind::Outer) place.outer = tracer.port(j).outside;
      }
    }
    pass_on_writes(tracer);
    return next;
  }

  void pass_on_writes(BodyTracer& tracer) const {
    for (std::size_t i = 0; i < places_.size(); ++i) {
      if (!places_[i].stays && tracer.is_written(i)) tracer.pass_on_first_write(i);
    }
  }

  void require_unshared(const ControlState& state) const {
    for (std::size_t i = 0; i < places_.size(); ++i) {
      bool is_written = places_[i].is_shared && state.is_written(i);
      for (std::size_t j = state.carried(); j < state.size(); ++j) {
        is_written |= state.operands()[j].is_same(places_[i].outer);
      }
      require(!is_written,
              "cannot carry a write to carried value {} ({}), for the body returns a tensor there "
              "that shares memory with another; return a clone",
              i, initial_[i].spec());
    }
  }

  /// For `ControlState::write_back`, from the loop's last state.
  Tensors new_values(const ControlState& state, const Tensors& last) const {
    Tensors values(state.operands().size());
    for (std::size_t i = 0; i < state.size(); ++i) {
      if (i >= places_.size() || (places_[i].stays && state.is_written(i))) values[i] = last[i];
    }
    return values;
  }

 private:
  // The body was traced on contiguous values.
  void require_contiguous(BodyTracer& tracer, const Tensors& next) const {
    for (std::size_t i = 0; i < next.size() && tracer.layouts().matters(); ++i) {
      if (!initial_[i].impl()->is_contiguous() || !next[i].impl()->is_contiguous()) {
        throw Error(op_, text("cannot carry value {} ({}), which is not contiguous, since the body "
                              "depends on whether a reshape copies; call contiguous on it",
                              i, initial_[i].spec()));
      }
    }
  }

  struct Place {
    /// Whether the body returns the tensor that it was given.
    bool stays = false;
    bool is_shared = false;
    /// The outer tensor that the body returns here, or a view of.
    Tensor outer;
  };

  std::string_view op_;
  Outline form_;
  Operands initial_;
  std::vector<Place> places_;
};

/// Runs a body, and gives the tensors that it is to return.
using Trace = FunctionRef<Tensors(BodyTracer&)>;

Body trace_once(std::string_view op, Repeats repeats, Operands named, Trace trace) {
  EscapeCheck escapes;
  Body body = [&] {
    BodyTracer tracer(op, repeats, named, escapes);
    const Tensors results = trace(tracer);
    return with_op_name(op, [&] { return tracer.finish(results); });
  }();
  escapes.require_none(op);
  return body;
}

std::string difference(const Body& a, const Body& b) {
  const auto same_tensor = [](const Port& x, const Port& y) {
    return x.outside.is_same(y.outside);
  };
  if (!std::ranges::equal(a.ports, b.ports, same_tensor))
    return "in the tensors that it closes over";
  const std::string forward = ir::first_difference(a.graphs.forward, b.graphs.forward);
  return forward.empty() ? ir::first_difference(a.graphs.pullback, b.graphs.pullback) : forward;
}

// One graph serves every iteration, which is wrong if C++ state such as a counter changes the body.
// A second trace detects that.
Body trace_loop(std::string_view op, Repeats repeats, Operands named, Trace trace) {
  // The first trace has checked the inner loops; rechecking n nested ones would take 2^n traces.
  static constinit thread_local bool is_second_trace = false;
  Body body = trace_once(op, repeats, named, trace);
  if (is_second_trace) return body;
  const Setting<bool> second(is_second_trace, true);
  const std::string where = difference(body, trace_once(op, repeats, named, trace));
  if (where.empty()) return body;
  throw Error(op, text("C++ state changes the body from one iteration to the next, {}, and a graph "
                       "has one body for all; keep the state in a tensor, or use a C++ loop",
                       where));
}

ControlState gather(std::string_view op, std::initializer_list<const Body*> bodies,
                    Operands named) {
  return with_op_name(op, [&] { return ControlState(bodies, named); });
}

}  // namespace

std::string summary(const Leaves& leaves) {
  const auto spell = [](const Tensor& tensor) {
    return tensor.defined() ? to_string(tensor.spec()) : "undefined";
  };
  return "(" + comma_list(leaves.tensors, spell) + ")";
}

void require_predicate(std::string_view op, const Tensor& pred) {
  if (pred.defined() && pred.numel() == 1) return;
  throw Error(op, text("expected a predicate with one element, got {}", summary(leaves_of(pred))));
}

Tensors capture_cond(const Tensor& pred, FunctionRef<Leaves()> if_true,
                     FunctionRef<Leaves()> if_false, const Leaves& operands) {
  constexpr std::string_view kOp = "cond";
  const Tensor truth = pred.to(kBool);
  const Tensors named = operands_of({&operands});
  std::optional<Outline> form;
  const auto capture = [&](FunctionRef<Leaves()> branch) {
    return trace_once(kOp, Repeats::Never, named, [&](BodyTracer&) {
      const Leaves results = branch();
      if (!form) form.emplace(results);
      form->require_same(Outline(results), kOp, "the branches to agree in their results");
      return Tensors(results.tensors.begin(), results.tensors.end());
    });
  };
  const Body first = capture(if_true), second = capture(if_false);
  const ControlState state = gather(kOp, {&first, &second}, named);
  Tensors results = call_cond(truth, state, state.arrange(first, first.results),
                              state.arrange(second, first.results));
  with_op_name(kOp, [&] { state.write_back({results.begin() + first.results, results.end()}); });
  results.resize(first.results);
  return results;
}

Tensors capture_while_loop(FunctionRef<Tensor(Operands)> test, FunctionRef<Leaves(Operands)> body,
                           const Leaves& initial) {
  constexpr std::string_view kOp = "while_loop";
  const Tensors named = operands_of({&initial});
  Carried carried(kOp, initial, named);
  const Body step = trace_loop(kOp, Repeats::WithOthers, named, [&](BodyTracer& tracer) {
    return carried.advance(tracer, body(carried.add_to(tracer)));
  });
  const Body check = trace_loop(kOp, Repeats::WithOthers, named, [&](BodyTracer& tracer) {
    Tensors results = carried.add_to(tracer);
    const Tensor pred = test(results);
    require_predicate(kOp, pred);
    results.insert(results.begin(), pred.to(kBool));
    carried.pass_on_writes(tracer);
    return results;
  });
  const ControlState state = gather(kOp, {&step, &check}, named);
  with_op_name(kOp, [&] { carried.require_unshared(state); });
  Tensors last = call_while_loop(state, state.arrange(check, check.results),
                                 state.arrange(step, step.results));
  with_op_name(kOp, [&] { state.write_back(carried.new_values(state, last)); });
  last.resize(named.size());
  return last;
}

ScanResults capture_scan(std::string_view op, ScanBody body, const Leaves& initial,
                         const Leaves& xs, const Leaves& operands) {
  const Tensors named = operands_of({&initial, &xs, &operands});
  const std::size_t count = initial.tensors.size();
  const Operands rows = Operands(named).subspan(count, xs.tensors.size());
  Carried carried(op, initial, Operands(named).first(count + rows.size()));
  std::size_t stacked = 0;
  const auto trace = [&](BodyTracer& tracer) {
    Tensors parameters = carried.add_to(tracer);
    for (const Tensor& each : rows) parameters.push_back(tracer.add_row(each));
    const auto [next, ys] =
        body(Operands(parameters).first(count), Operands(parameters).subspan(count));
    Tensors results = carried.advance(tracer, next);
    results.insert(results.end(), ys.tensors.begin(), ys.tensors.end());
    stacked = ys.tensors.size();
    // A row that was written is stacked like a result, and the stack is written back.
    for (std::size_t i = count; i < parameters.size(); ++i) {
      if (tracer.is_written(i)) results.push_back(tracer.stand_in(i));
    }
    return results;
  };
  const Body step =
      (rows[0].size(0) > 1 ? trace_loop : trace_once)(op, Repeats::Alone, named, trace);
  const ControlState state = gather(op, {&step}, named);
  with_op_name(op, [&] { carried.require_unshared(state); });
  Tensors results = call_scan(state, state.arrange(step, count));
  Tensors values = carried.new_values(state, results);
  for (std::size_t i = state.size(), next = i + stacked; i < state.size() + rows.size(); ++i) {
    if (state.is_written(i)) values[i] = results[next++];
  }
  with_op_name(op, [&] { state.write_back(values); });
  const auto first_stacked = results.begin() + state.size();
  return {{results.begin(), results.begin() + count}, {first_stacked, first_stacked + stacked}};
}

Tensors empty_stacks(std::string_view op, ScanBody body, const Leaves& initial, const Leaves& xs) {
  const Tensors named = operands_of({&initial, &xs});
  std::vector<std::pair<Spec, bool>> results;
  try {
    EscapeCheck restoring;
    BodyTracer tracer(op, Repeats::Never, named, restoring);
    Tensors carried, rows;
    for (const Tensor& each : Operands(named).first(initial.tensors.size())) {
      carried.push_back(each.defined() ? tracer.add_carried(each) : each);
    }
    for (const Tensor& each : Operands(named).subspan(carried.size())) {
      rows.push_back(tracer.add_row(each));
    }
    for (const Tensor& y : body(carried, rows).second.tensors) {
      results.emplace_back(y.spec(), y.requires_grad());
    }
  } catch (Error& error) {
    if (!error.is_located()) {
      error.locate(text("in {}, which has no rows and traces its body for the result's sizes", op));
    }
    throw;
  }
  Tensors stacks;
  for (const auto& [spec, requires_grad] : results) {
    Dims sizes{0};
    sizes.append(spec.sizes);
    // A backward pass may start from it, and reaches nothing.
    const TensorOptions options = xs.tensors[0].options().dtype(spec.dtype);
    stacks.push_back(empty(sizes, options).requires_grad_(requires_grad).clone());
  }
  return stacks;
}

}  // namespace limpid::detail
