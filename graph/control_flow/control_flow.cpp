// Branches and loops as plain C++, wherever their predicates can be read.
#include <limpid/graph/control_flow.h>

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/handlers.h"
#include "graph/control_flow/capture.h"

namespace limpid::detail {
namespace {

bool is_capturing() { return thread_state.is_active(Key::Capture); }

// On Meta a predicate has no value, and under `vmap` one for each row.
bool is_unknown(const Tensor& pred) { return pred.is_meta() || keys_of(pred).has(Key::Batch); }

// A graph node cannot return an alias of its operand, and eager mode must match that.
Tensors fresh_copies(const Leaves& leaves) {
  Tensors copies;
  for (const Tensor& each : leaves.tensors) {
    copies.push_back(each.defined() ? alias_copy(each) : each);
  }
  return copies;
}

int64_t count_rows(const Leaves& xs) {
  require(!xs.tensors.empty(), "expected a tensor to take rows of");
  for (const Tensor& each : xs.tensors) {
    require(each.defined(), "expected tensors, got an undefined one");
    require(each.dim() > 0, "expected a tensor with rows, got a 0-dim one");
    if (each.size(0) == xs.tensors[0].size(0)) continue;
    fail("expected as many rows in each tensor, got {}", summary(xs));
  }
  return xs.tensors[0].size(0);
}

/// What each iteration of a scan returns, to be stacked.
class Stacks {
 public:
  void add(const Leaves& results) {
    if (!structure_) {
      structure_ = results.structure();
      rows_.resize(results.tensors.size());
    }
    require(results.structure() == *structure_,
            "expected each iteration to give results of one form, got ( {}) and ( {})", *structure_,
            results.structure());
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const Tensor& y = results.tensors[i];
      require(y.defined(), "expected a tensor as result {}, got an undefined one", i);
      // A later iteration may write to it, unless nothing else can see it.
      rows_[i].push_back(is_sole_handle(y) ? y : alias_copy(y));
    }
  }

  Tensors stacked() const {
    Tensors stacks;
    for (const Tensors& rows : rows_) stacks.push_back(stack(rows).contiguous());
    return stacks;
  }

 private:
  std::optional<std::string> structure_;
  std::vector<Tensors> rows_;
};

}  // namespace

Tensors cond_flat(const Tensor& pred, FunctionRef<Leaves()> if_true, FunctionRef<Leaves()> if_false,
                  const Leaves& operands) {
  require_predicate("cond", pred);
  if (is_capturing() || is_unknown(pred)) return capture_cond(pred, if_true, if_false, operands);
  return fresh_copies(pred.item<bool>() ? if_true() : if_false());
}

Tensors while_loop_flat(FunctionRef<Tensor(Operands)> test, FunctionRef<Leaves(Operands)> body,
                        const Leaves& carried) {
  if (is_capturing()) return capture_while_loop(test, body, carried);
  for (Leaves state = carried;; state = body(state.tensors)) {
    const Tensor pred = test(state.tensors);
    require_predicate("while_loop", pred);
    if (is_unknown(pred)) return capture_while_loop(test, body, state);
    if (!pred.item<bool>()) return fresh_copies(state);
  }
}

ScanResults scan_flat(std::string_view op, ScanBody body, const Leaves& carried, const Leaves& xs,
                      const Leaves& operands, bool stacks) {
  const int64_t count = with_op_name(op, [&] { return count_rows(xs); });
  if (count == 0) {
    return {fresh_copies(carried), stacks ? empty_stacks(op, body, carried, xs) : Tensors()};
  }
  if (is_capturing()) return capture_scan(op, body, carried, xs, operands);
  Leaves state = carried;
  Stacks results;
  for (int64_t i = 0; i < count; ++i) {
    Results rows;
    for (const Tensor& x : xs.tensors) rows.push_back(x.select(0, i));
    std::pair<Leaves, Leaves> next = body(state.tensors, rows);
    state = std::move(next.first);
    with_op_name(op, [&] { results.add(next.second); });
  }
  return {fresh_copies(state), with_op_name(op, [&] { return results.stacked(); })};
}

}  // namespace limpid::detail
