// Kernels of the operators that only move elements.
#include <limpid/dispatch/declare.h>
#include <limpid/dispatch/ops/copies.h>
#include <limpid/dispatch/ops/scatters.h>
#include <limpid/kernels/copy.h>

namespace limpid::kernels {
namespace {

template <class... Ops>
void copy_last_operand() {
  (set_kernel<Ops>([](const Ops&, Operands in, Operands out) { copy(out[0], in.back()); }), ...);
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
  copy_to_region<SelectScatter, SliceScatter, DiagonalScatter, UnfoldScatter, WindowScatter>();
  set_kernel<Fill>([](const Fill& op, Operands, Operands out) { fill(out[0], op.value); });
}

}  // namespace limpid::kernels
