#include <limpid/ops/scatters.h>

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/function_forms.h"

namespace limpid {

using namespace ops;

Spec ops::scatter_shape(const BoundOp& region, Operands in) {
  Spec result(in[0].sizes(), in[0].dtype()), part = result;
  region.op().view(region.attributes(), part);
  require(in[1].sizes() == part.sizes, "expected a source of sizes {}, got {}", part.sizes,
          in[1].sizes());
  require(!region.op().has(kRepeats) || !part.overlaps_itself(),
          "cannot write to sizes {} with strides {}, where elements share memory", part.sizes,
          part.strides);
  return result;
}

// clang-format off
LIMPID_FRESH(select_scatter, (const Tensor& src, int64_t dim, int64_t index),
             (SelectScatter{dim, index}, self, src))
LIMPID_FRESH(slice_scatter, (const Tensor& src, int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end, int64_t step),
             (SliceScatter{dim, start, end, step}, self, src))
LIMPID_FRESH(diagonal_scatter, (const Tensor& src, int64_t offset, int64_t dim1, int64_t dim2),
             (DiagonalScatter{offset, dim1, dim2}, self, src))
// clang-format on

Tensor window_scatter(const Tensor& flat, const Tensor& src, const Dims& size, const Dims& stride,
                      int64_t offset) {
  return call(WindowScatter{size, stride, offset}, flat, src);
}

// The region is counted in `self`'s storage, so `self` is laid out as it is there, in a blank one.
Tensor as_strided_scatter(const Tensor& self, const Tensor& src, const Dims& size,
                          const Dims& stride, std::optional<int64_t> storage_offset) {
  return with_op_name("as_strided_scatter", [&] {
    const Spec& own = self.spec();
    // By way of a view of the storage, so that a capture knows that its size matters.
    const bool captured = detail::thread_state.is_active(Key::Capture);
    const Tensor located = captured ? self.as_strided({0}, {1}, 0) : self;
    const int64_t capacity = located.impl()->storage().size() / self.element_size();
    const int64_t offset = storage_offset.value_or(own.offset);
    if (self.is_contiguous() && self.numel() == capacity) {
      return window_scatter(self.view(-1), src, size, stride, offset).view_as(self).clone();
    }
    const Tensor flat =
        window_scatter(zeros(capacity, self.options()), self, own.sizes, own.strides, own.offset);
    return call_copy(Window{own.sizes, own.strides, own.offset},
                     window_scatter(flat, src, size, stride, offset));
  });
}

void declare_scatters() {
  declare<SelectScatter, SliceScatter, DiagonalScatter, UnfoldScatter, WindowScatter>();
  declare_composite(
      "as_strided_scatter(Tensor self, Tensor src, int[] size, int[] stride, int? "
      "storage_offset=None) -> Tensor",
      as_strided_scatter);
}

}  // namespace limpid
