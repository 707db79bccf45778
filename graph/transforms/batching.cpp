#include "graph/transforms/batching.h"

#include <limpid/dispatch/device.h>
#include <limpid/ops/functions.h>
#include "autograd/node.h"
#include "core/check.h"
#include "core/dimension_order.h"
#include "core/log.h"
#include "dispatch/declare.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"
#include "dispatch/placement.h"
#include "graph/device/registry.h"

#include <algorithm>

namespace limpid {
namespace batching {
namespace {

using detail::thread_state;
using detail::VmapFrame;

constinit std::atomic<int64_t> vmaps_begun{0};
/// Whether the derivative that is running gives the gradient of a weight that all rows share.
constinit thread_local bool sums_products = false;

// A geometry that needs little memory, with the row's order of dimensions and a gap wherever that
// has one. So `contiguous` and `reshape` copy exactly when they would in the loop.
Spec compact(const Spec& row) {
  Spec spec(row.sizes, row.dtype);
  if (row.is_contiguous() || row.overlaps_itself()) return spec;
  Dims order = outermost_first(row.strides);
  std::ranges::reverse(order);
  for (int64_t theirs = 1, ours = 1; const int64_t d : order) {
    if (row.sizes[d] == 1) continue;
    spec.strides[d] = ours + (row.strides[d] != theirs ? 1 : 0);
    ours = spec.strides[d] * row.sizes[d];
    theirs = row.strides[d] * row.sizes[d];
  }
  return spec;
}

struct Enter {
  static constexpr auto schema = "_vmap_enter(Tensor self, int level) -> Tensor";
  int64_t level;
  Spec shape(Operands in) const {
    require(in[0].dim() > 0, "expected a tensor with rows, got a 0-dim one");
    const Spec& all = in[0].spec();
    return compact({{all.sizes.slice(1), all.strides.slice(1)}, all.dtype});
  }
};

struct Leave {
  static constexpr auto schema = "_vmap_leave(Tensor self, int level, int size) -> Tensor";
  int64_t level, size;
  Spec shape(Operands in) const { return {prefixed(size, in[0].sizes()), in[0].dtype()}; }
};

// No graph holds these two, and nobody calls them by name.
template <class Op>
void declare_unlisted() {
  detail::declared<Op> = detail::read_operator<Op>(0).release();
  detail::read_rules<Op>(*detail::declared<Op>);
}

Levels open_levels() {
  Levels levels;
  for (const VmapFrame* frame = thread_state.vmap; frame != nullptr; frame = frame->outer)
    levels = with(levels, frame->level);
  return levels;
}

bool is_open(Level level) {
  const VmapFrame* frame = thread_state.vmap;
  while (frame != nullptr && frame->level != level) frame = frame->outer;
  return frame != nullptr;
}

void require_not_escaped(const Levels& levels) {
  require(!levels || thread_state.in_backward || std::ranges::all_of(levels->sorted, is_open),
          "this tensor belongs to a vmap that has ended or is on another thread; return it from "
          "the function");
}

// The rows would all write one tensor, unless each has its own: it is mapped, or was made inside.
void require_own(const Tensor& target, const Levels& levels) {
  const detail::Storage& storage = target.impl()->storage();
  const Levels mapped = levels_of(storage);
  for (std::size_t i = 0; levels && i < levels->sorted.size(); ++i) {
    const Level level = levels->sorted[i];
    require(has(mapped, level) || std::cmp_greater_equal(storage.vmaps_begun, level.id),
            "every row of the vmap would write to the same {}; map that tensor, or return the new "
            "value",
            target.spec());
  }
}

Results noted_as_new(Results results) {
  for (const Tensor& result : results)
    result.impl()->storage().vmaps_begun = vmaps_begun.load(std::memory_order_relaxed);
  return results;
}

// ---- Fresh calls -------------------------------------------------------------------------------

Tensor run_enter(const Call& call) {
  const Tensor& all = call.operands[0];
  const Spec spec = call.as<Enter>()->shape(call.operands);
  const Level level{call.as<Enter>()->level, all.size(0)};
  const Levels outer = levels_of(all), levels = with(outer, level);
  return from_rows(outer ? fold_level(rows_of(all, outer), levels, level) : all.alias(), levels,
                   spec);
}

Tensor run_leave(const Call& call) {
  const Tensor& row = call.operands[0];
  const Level level{call.as<Leave>()->level, call.as<Leave>()->size};
  const Levels levels = with(levels_of(row), level), outer = without(levels, level);
  Tensor rows = rows_of(row, levels);
  if (outer) rows = unfold_level(rows, levels, level);
  // The handle here, and the one in the storage of `row`.
  const bool is_spare = call.reuse && rows.impl()->use_count() <= 2 &&
                        rows.impl()->storage().handles() == 1 &&
                        rows.impl()->storage().exposure() == detail::Access::None &&
                        rows.spec() == Spec(rows.sizes(), rows.dtype()) &&
                        rows.nbytes() == rows.impl()->storage().size();
  if (!is_spare) rows = alias_copy(rows);
  return outer ? from_rows(rows, outer, call.as<Leave>()->shape(call.operands)) : rows;
}

Results copy_view(const Batch& batch) {
  Tensor source = batch[0];
  const Operator& op = *batch.call.op;
  if (op.fits != nullptr && !op.fits(batch.call.attributes, source.spec())) {
    source = from_rows(batch.all(0), batch.levels, {source.sizes(), source.dtype()});
  }
  return {alias_copy(
      rows_of(detail::make_view({&op, batch.call.attributes, {&source, 1}}), batch.levels))};
}

Results decomposed(const Batch& batch) {
  Results results;
  {
    const detail::Setting<KeySet> again(thread_state.excluded, thread_state.excluded - Key::Batch);
    const IncludeGuard noting(Key::Batch);
    const detail::Setting<bool> each_row(sums_products, false);
    results = batch.call.op->decompose(batch.call.attributes, batch.call.operands);
  }
  for (Tensor& result : results) {
    const bool is_new = is_mapped(result) && result.impl()->storage().use_count() == 1;
    result = is_new ? rows_of(result, batch.levels) : alias_copy(rows_of(result, batch.levels));
  }
  return results;
}

// The state of a random operator is not mapped: each row draws after the one before.
Results row_by_row(const Batch& batch) {
  if (logs::enabled(logs::Topic::Fallback)) {
    logs::print(logs::Topic::Fallback, text("vmap runs {} row by row", batch.call.str()));
  }
  Results all, operands;
  operands.append(batch.call.operands);
  for (std::size_t i = 0; i < operands.size(); ++i)
    all.push_back(batch.maps(i) ? batch.all(i) : Tensor());
  std::vector<std::vector<Tensor>> rows(batch.results.size());
  const bool draws = batch.call.op->has(kRandom);
  for (int64_t row = 0; row < batch.rows(); ++row) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (all[i].defined()) operands[i] = all[i][row];
    }
    const Results results = redispatch({batch.call.op, batch.call.attributes, operands});
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].push_back(results[i]);
    if (draws) operands[0] = results.back();
  }
  Results stacked;
  for (const std::vector<Tensor>& each : rows) stacked.push_back(stack(each));
  if (draws) stacked.back() = operands[0];
  return stacked;
}

Results compute(const Batch& batch, Device device) {
  const Operator& op = *batch.call.op;
  // A rule may give a dimension to an operand that could stay on the CPU only while it was 0-dim.
  std::optional<detail::OnDevice> there;
  if (device.is_external()) there.emplace(device);
  const auto is_empty = [&](const Spec& spec) { return spec.numel() == 0; };
  const auto first = std::ranges::find_if(batch.call.operands, is_mapped);
  const Tensor model = first != batch.call.operands.end()
                           ? batch.all(first - batch.call.operands.begin())
                           : batch[0];
  if (batch.rows() == 0 ||
      (!op.has(kSideEffect | kChecksValues) && std::ranges::all_of(batch.results, is_empty))) {
    Results results;
    for (const Spec& spec : batch.results)
      results.push_back(model.new_empty(prefixed(batch.rows(), spec.sizes), spec.dtype));
    if (op.has(kRandom)) results.back() = batch[0];
    return results;
  }
  if (op.has(kView)) return copy_view(batch);
  if (Results results = apply_rule(batch); !results.empty()) return results;
  const bool has_empty = std::ranges::any_of(batch.results, is_empty) ||
                         std::ranges::any_of(batch.call.operands, [](const Tensor& each) {
                           return each.defined() && each.numel() == 0;
                         });
  if (op.decompose == nullptr || has_empty || is_primitive(batch.call)) return row_by_row(batch);
  return decomposed(batch);
}

// ---- The handler -------------------------------------------------------------------------------

Results handle(const Call& call) {
  const Operator& op = *call.op;
  if (op.is<Enter>() || op.is<Leave>())
    return noted_as_new({op.is<Enter>() ? run_enter(call) : run_leave(call)});
  Levels levels;
  for (const Tensor& operand : call.operands) levels = joined(levels, levels_of(operand));
  if (op.has(kView) && !detail::copies_view(call))
    return levels ? detail::apply_view(call) : redispatch(call);

  if (call.form == Form::Out) levels = joined(levels, levels_of(*call.out));
  require_not_escaped(levels);
  const auto written = call.written();
  if (op.has(kRandom)) {
    require(!is_mapped(call.operands[0]),
            "the rows of a vmap share one generator; got a mapped one");
    levels = joined(levels, open_levels());
  } else {
    for (const Tensor* target : written) require_own(*target, joined(levels, open_levels()));
  }
  if (!levels) return noted_as_new(redispatch(call));
  require(!op.has(kDataDependent),
          "the result's sizes may differ from row to row of the vmap; keep them fixed with where "
          "or masked_fill");

  Specs specs;
  if (op.has(kView)) {
    specs.push_back(detail::view_copy_spec(call));
  } else {
    detail::infer(call, specs);
  }
  const Call fresh{&op, call.attributes, call.operands, Form::Fresh, call.on_values};
  const Batch batch{fresh, levels, specs, sums_products};
  const Device device = detail::device_of(call);
  if (device.is_external()) devices::require_one_device(call, device);
  Results results = compute(batch, device);
  if (batch.is_summed) return noted_as_new(std::move(results));

  const std::size_t own = specs.size() - written.size(),
                    mapped = specs.size() - (op.has(kRandom) ? 1 : 0);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (i < own) {
      if (i < mapped) results[i] = from_rows(results[i], levels, specs[i]);
      continue;
    }
    const Tensor& target = *written[i - own];
    if (const auto spec = detail::resized_for(target, specs[i])) detail::resize(target, *spec);
    i < mapped ? write_rows(target, results[i], levels) : void(target.copy_(results[i]));
  }
  results.resize(own);
  return noted_as_new(std::move(results));
}

// ---- Backward passes ---------------------------------------------------------------------------

Levels levels_in(const autograd::Shape& shape) {
  return Levels::share(static_cast<LevelSet*>(shape.levels.get()));
}

// Inside a vmap each row has a gradient of its own. Afterwards, what the rows shared gets their
// sum. Each row of `computed` counts, even if the gradient is the same in all, as zeros are.
Tensor fitted(Tensor gradient, const Levels& computed, const Levels& kept) {
  const Levels levels = joined(levels_of(gradient), computed);
  for (std::size_t i = 0; levels && i < levels->sorted.size(); ++i) {
    const Level level = levels->sorted[i];
    if (is_open(level)) continue;
    if (!has(kept, level)) {
      gradient = leave(std::move(gradient), level).sum(0);
    } else if (!has(levels_of(gradient), level)) {
      gradient = enter(gradient.expand(prefixed(level.size, gradient.sizes())), level);
    }
  }
  return gradient;
}

void apply_node(autograd::Node& node, Operands gradients, std::span<const bool> wanted,
                autograd::Gradients& results) {
  const IncludeGuard noting(Key::Batch);
  const auto kept = [&](std::size_t i) {
    return levels_in(node.inputs()[i].node->outputs[node.inputs()[i].output]);
  };
  Levels levels;
  for (std::size_t i = 0; i < gradients.size(); ++i)
    levels = joined(levels, joined(levels_of(gradients[i]), levels_in(node.outputs[i])));
  // The derivatives of these end in one product for each operand, which can sum over the rows too.
  constexpr std::string_view kProducts[]{"matmul", "linear", "addmm", "conv2d"};
  const bool may_sum = thread_state.vmap == nullptr &&
                       std::ranges::count(kProducts, node.name()) > 0 &&
                       same(levels_of(gradients[0]), levels);
  const auto is_summed = [&](std::size_t i) { return may_sum && !kept(i); };
  for (const bool sums : {false, true}) {
    detail::SmallVector<bool, 8> now;
    for (std::size_t i = 0; i < wanted.size(); ++i)
      now.push_back(wanted[i] && sums == is_summed(i));
    const detail::Setting<bool> summing(sums_products, sums);
    if (!sums || std::ranges::count(now, true) > 0) node.apply(gradients, now, results);
  }
  // The derivative of an entry has stacked the rows itself.
  if (node.name() == operator_of<Enter>().schema.name) levels = Levels();
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] && results[i].defined())
      results[i] = fitted(std::move(results[i]), is_summed(i) ? Levels() : levels, kept(i));
  }
}

}  // namespace

Tensor enter(const Tensor& tensor, Level level) {
  const IncludeGuard key(Key::Batch);
  return call(Enter{level.id}, tensor);
}

Tensor leave(Tensor tensor, Level level) {
  const IncludeGuard key(Key::Batch);
  const Leave op{level.id, level.size};
  const bool is_last = tensor.impl()->use_count() == 1 && tensor.impl()->storage().use_count() == 1;
  // The rows may share its history. This node then sums their gradients, before any other is added.
  if (tensor.requires_grad()) tensor = tensor.alias();
  return dispatch({.op = &operator_of<Leave>(),
                   .attributes = &op,
                   .operands = {&tensor, 1},
                   .reuse = is_last})[0];
}

}  // namespace batching

detail::VmapFrame::VmapFrame(int64_t size) : level{++batching::vmaps_begun, size} {}

void declare_batching() {
  using namespace batching;
  declare_unlisted<Enter>();
  declare_unlisted<Leave>();
  autograd::derive<Enter>({{{}, [](auto& b) {
                              const Level level{b.op.level, b.sizes(0)[0]};
                              require(!is_open(level),
                                      "cannot differentiate inside a vmap with respect to what its "
                                      "arguments were made from");
                              return leave(b.grad(), level);
                            }}});
  autograd::derive<Leave>({{{}, [](auto& b) { return enter(b.grad(), {b.op.level, b.op.size}); }}});
  detail::set_handler(Key::Batch, {handle});
  autograd::batch_hooks = {[](const detail::Storage& storage) -> detail::Ref<detail::LayerState> {
                             return levels_of(storage);
                           },
                           apply_node};
}

}  // namespace limpid
