// The CPU key. It turns each form of a call into the one thing that a kernel does, filling results,
// and sees to it that a write acts as if its operands had been read first.

#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"
#include "dispatch/track.h"
#include "kernels/loops/copy.h"

namespace limpid::kernels {
namespace {

using detail::allocate;
using detail::data;

// By address, which also sees two storages over the same outside memory.
bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto end = [](const Tensor& tensor) {
    const int64_t extent = tensor.is_contiguous() ? tensor.numel() : tensor.spec().extent();
    return data(tensor) + extent * tensor.element_size();
  };
  if (!b.defined() || !share_bytes(a.impl()->storage(), b.impl()->storage())) return false;
  return (data(a) < data(b) ? data(b) < end(a) : data(a) < end(b));
}

bool coincide(const Tensor& a, const Tensor& b) {
  return a.is_same(b) || (a.is_alias_of(b) && same_elements(a.spec(), b.spec()));
}

// Whether the kernel can fill `target` itself, without changing an operand that is yet to be read.
// In add_(x, t(x)), writing x[0][1] would change what is still to be read as t(x)[1][0].
bool can_fill(const Call& call, const Tensor& target, const Spec& result) {
  if (target.dtype() != result.dtype || target.sizes() != result.sizes) return false;
  const bool pointwise = call.op->has(kPointwise), update = call.op->has(kUpdate);
  if (update && !target.is_same(call.operands[0])) return false;
  if (!pointwise && !update &&
      !same_elements(target.spec(),
                     {{result.sizes, result.strides, target.storage_offset()}, result.dtype})) {
    return false;
  }
  for (const Tensor& operand : call.operands.subspan(update ? 1 : 0)) {
    if (may_overlap(target, operand) && !(pointwise && coincide(target, operand))) return false;
  }
  return true;
}

// Whether a scatter's source already lies where it is to go, having been updated there.
bool is_in_place(const Call& call) {
  if (call.op->region == nullptr || !call.operands[0].is_alias_of(call.operands[1])) return false;
  const BoundOp region = call.op->region(call.attributes);
  Spec spec = call.operands[0].spec();
  region.op().view(region.attributes(), spec);
  return same_elements(spec, call.operands[1].spec());
}

[[gnu::always_inline]] inline void run_fresh(const Call& call, const Specs& specs,
                                             Results& results) {
  for (const Spec& spec : specs) results.emplace_result_of([&] { return allocate(spec); });
  if (call.op->has(kUpdate)) copy(results[0], call.operands[0]);
  run_kernel(*call.op, call.attributes, call.operands, results);
}

void run_into(const Call& call, const Specs& specs, const Tensor& target) {
  if (can_fill(call, target, specs[0])) {
    return run_kernel(*call.op, call.attributes, call.operands, {&target, 1});
  }
  Results results;
  run_fresh(call, specs, results);
  if (const auto spec = detail::resized_for(target, results[0].spec()))
    detail::resize(target, *spec);
  copy(target, results[0]);
}

bool can_reuse(const Call& call, const Specs& specs) {
  return call.reuse && specs.size() == 1 && call.op->has(kPointwise | kUpdate) &&
         !call.operands[0].spec().overlaps_itself() &&
         (is_in_place(call) || can_fill(call, call.operands[0], specs[0]));
}

// The kernel of such an operator writes its operands as they are given. So the fresh form gives it
// copies to write, and the other form copies of what it reads, where that overlaps what it writes.
Results run_writer(const Call& call, const Specs& specs) {
  Call writing = call;
  writing.form = Form::InPlace;
  const auto written = writing.written();
  Results results, operands;
  operands.append(call.operands);
  for (std::size_t i = 0; i < specs.size() - written.size(); ++i)
    results.push_back(allocate(specs[i]));
  const std::size_t own = results.size();
  for (const Tensor* target : written) {
    Tensor& operand = operands[target - call.operands.data()];
    if (call.form == Form::Fresh) {
      if (!call.reuse || target != call.operands.data() || target->spec().overlaps_itself()) {
        operand = allocate(specs[results.size()]);
        copy(operand, *target);
      }
      results.push_back(operand);
      if (!operand.is_same(*target)) continue;
    }
    for (Tensor& other : operands) {
      const auto position = static_cast<std::size_t>(&other - operands.data());
      if (may_overlap(*target, other) &&
          !call.op->schema.parameter_of(position, operands.size()).is_written) {
        other = duplicate(other, other.dtype());
      }
    }
  }
  run_kernel(*call.op, call.attributes, operands, Operands(results).first(own));
  return results;
}

Results run_view(const Call& call) {
  if (!detail::copies_view(call)) return detail::apply_view(call);
  const Tensor& source = call.operands[0];
  const bool fits = call.op->fits == nullptr || call.op->fits(call.attributes, source.spec());
  if (fits && call.reuse) return {detail::make_view(call)};
  const Tensor result = allocate(detail::view_copy_spec(call));
  const auto [from, to] =
      detail::view_copy_between(*call.op, call.attributes, source.spec(), result.spec());
  copy(detail::restride(result, to), detail::restride(source, from));
  return {result};
}

Results compute(const Call& call) {
  Specs specs;
  detail::infer(call, specs);
  Results results;
  if (call.op->writes_operands) {
    results = run_writer(call, specs);
  } else if (call.form != Form::Fresh) {
    const Tensor& target = detail::destination(call);
    if (call.form == Form::Out || !is_in_place(call)) run_into(call, specs, target);
  } else if (can_reuse(call, specs)) {
    results.push_back(call.operands[0]);
    if (!is_in_place(call)) run_kernel(*call.op, call.attributes, call.operands, results);
  } else {
    run_fresh(call, specs, results);
  }
  detail::note_writes(call);
  return results;
}

Results run_on_cpu(const Call& call) {
  return call.op->has(kView) ? run_view(call) : compute(call);
}

}  // namespace

void run_decomposition(const Operator& op, const void* attributes, Operands operands,
                       Operands results) {
  require(op.decompose != nullptr, "there is no kernel for the CPU");
  const detail::BackendGuard backend;
  const Results values = op.decompose(attributes, operands);
  for (std::size_t i = 0; i < results.size(); ++i) copy(results[i], values[i]);
}

void install_backend() { detail::set_handler(Key::CPU, {run_on_cpu}); }

}  // namespace limpid::kernels
