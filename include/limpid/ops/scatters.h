// The inverses of the views that show only part of their base. Each gives `self` with `src` in
// place of one region, which it names by the view; all else about them follows from that.
#pragma once

#include <limpid/ops/views.h>

namespace limpid::ops {

Spec scatter_shape(const BoundOp& region, Operands in);

struct SelectScatter {
  static constexpr auto schema =
      "select_scatter(Tensor self, Tensor src, int dim, int index) -> Tensor";
  static constexpr Traits traits = kUpdate;
  int64_t dim, index;
  Select region() const { return {dim, index}; }
  Spec shape(Operands in) const { return scatter_shape(region(), in); }
};

struct SliceScatter {
  static constexpr auto schema =
      "slice_scatter(Tensor self, Tensor src, int dim=0, int? start=None, int? end=None, int "
      "step=1) -> Tensor";
  static constexpr Traits traits = kUpdate;
  int64_t dim;
  std::optional<int64_t> start, end;
  int64_t step;
  Slice region() const { return {dim, start, end, step}; }
  Spec shape(Operands in) const { return scatter_shape(region(), in); }
};

struct DiagonalScatter {
  static constexpr auto schema =
      "diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor";
  static constexpr Traits traits = kUpdate;
  int64_t offset, dim1, dim2;
  Diagonal region() const { return {offset, dim1, dim2}; }
  Spec shape(Operands in) const { return scatter_shape(region(), in); }
};

struct UnfoldScatter {
  static constexpr auto schema =
      "unfold_scatter(Tensor self, Tensor src, int dimension, int size, int step) -> Tensor";
  static constexpr Traits traits = kUpdate;
  int64_t dimension, size, step;
  Unfold region() const { return {dimension, size, step}; }
  Spec shape(Operands in) const { return scatter_shape(region(), in); }
};

struct WindowScatter {
  static constexpr auto schema =
      "window_scatter(Tensor flat, Tensor src, int[] size, int[] stride, int offset) -> Tensor";
  static constexpr Traits traits = kUpdate;
  Dims size, stride;
  int64_t offset;
  Window region() const { return {size, stride, offset}; }
  Spec shape(Operands in) const { return scatter_shape(region(), in); }
};

}  // namespace limpid::ops
