// The derivatives of views, scatters and copies. `as_strided` is left to the handler, since its
// derivative depends on its operand's strides.
#include <limpid/autograd/derivative.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/scatters.h>
#include "autograd/region.h"
#include "ops/creation/factories.h"

namespace limpid::autograd {
namespace {

using namespace ops;

template <class... Views>
void derive_by_inverse() {
  (derive<Views>({{{}, [](auto& b) { return view_gradient(b.op, b.sizes(0), b.grad()); }}}), ...);
}

template <class Scatter>
void derive_scatter() {
  derive<Scatter>({{{}, [](auto& b) { return call(b.op, b.grad(), b.zeros(1)); }},
                   {{}, [](auto& b) { return call(b.op.region(), b.grad()); }}});
}

// The engine's summing and casting is all that these need.
template <class... Ops>
void derive_as_identity() {
  (derive<Ops>({{{}, [](auto& b) { return b.grad(); }}}), ...);
}

}  // namespace

void install_views() {
  derive_by_inverse<View, T, Transpose, Permute, Select, Slice, Squeeze, SqueezeDim, Unsqueeze,
                    Diagonal, Unfold, Window>();
  derive_as_identity<Alias, Expand, Clone, ToCopy>();
  derive<Detach>({});
  derive<ViewDType>({});

  derive_scatter<SelectScatter>();
  derive_scatter<SliceScatter>();
  derive_scatter<DiagonalScatter>();
  derive_scatter<UnfoldScatter>();
  derive_scatter<WindowScatter>();

  derive<Copy>({{{}, [](auto& b) { return b.zeros(0); }}, {{}, [](auto& b) { return b.grad(); }}});
  derive<Fill>({{{}, [](auto& b) { return b.zeros(0); }}});
  derive<FullLike>({});
}

}  // namespace limpid::autograd
