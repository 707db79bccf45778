// Kernels of the operators that only move elements.
#include <limpid/kernels/kernel.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/scatters.h>
#include "core/check.h"
#include "core/layouts.h"
#include "kernels/loops/copy.h"

namespace limpid::kernels {
namespace {

template <class... Ops>
void copy_last_operand() {
  (set_kernel<Ops>([](const Ops&, Operands in, Operands out) { copy(out[0], in.back()); }), ...);
}

bool copy_between_storages(const Call& call, Tensor& /*result*/) {
  const detail::TensorImpl &to = *call.operands[0].impl(), &from = *call.operands[1].impl();
  if (call.form != Form::InPlace || to.spec().sizes != from.spec().sizes ||
      share_bytes(to.storage(), from.storage()) ||
      (!to.is_contiguous() && to.spec().overlaps_itself())) {
    return false;
  }
  kernels::copy(call.operands[0], call.operands[1]);
  return true;
}

template <class Op>
void scatter(const Op& op, Operands in, Operands out) {
  Spec region = out[0].spec();
  op.region().view(region);
  copy(detail::restride(out[0], region), in[1]);
}

template <class... Ops>
void copy_to_region() {
  (set_kernel<Ops>(scatter<Ops>), ...);
}

}  // namespace

void install_copies() {
  using namespace ops;
  copy_last_operand<Clone, ToCopy, Copy>();
  detail::declared<Copy>->fast_path = copy_between_storages;
  copy_to_region<SelectScatter, SliceScatter, DiagonalScatter, UnfoldScatter, WindowScatter>();
  set_kernel<AssertAll>([](const AssertAll& op, Operands in, Operands out) {
    const Tensor flags = duplicate(in[1], kBool);
    const bool* first = detail::data<bool>(flags);
    require(std::count(first, first + flags.numel(), false) == 0, "{}", op.message);
    copy(out[0], in[0]);
  });
  set_kernel<Fill>([](const Fill& op, Operands, Operands out) { fill(out[0], op.value); });
}

}  // namespace limpid::kernels
