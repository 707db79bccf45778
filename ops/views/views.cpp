// The public functions of the views.
#include "ops/views/views.h"

#include <limpid/ops/functions.h>
#include "dispatch/declare.h"
#include "dispatch/handlers.h"

namespace limpid {

using namespace ops;

namespace {

template <class Op>
[[gnu::always_inline]] inline Tensor view_of(const Tensor& source, const Op& attributes) {
  return detail::dispatch_view(operator_of<Op>(), &attributes, source);
}

}  // namespace

Tensor Tensor::alias() const { return view_of(*this, Alias{}); }
Tensor alias(const Tensor& self) { return self.alias(); }
Tensor alias_copy(const Tensor& self) { return call_copy(Alias{}, self); }

Tensor Tensor::detach() const { return view_of(*this, Detach{}); }
Tensor detach(const Tensor& self) { return self.detach(); }
Tensor detach_copy(const Tensor& self) { return call_copy(Detach{}, self); }

// The sizes are copied one by one, for a wider load would wait on the stores that just made them.
Tensor Tensor::view(const Dims& size) const { return view_of(*this, View{std::span(size)}); }
Tensor view_copy(const Tensor& self, const Dims& size) { return call_copy(View{size}, self); }

Tensor Tensor::view(DType dtype) const { return view_of(*this, ViewDType{dtype}); }
Tensor view_copy(const Tensor& self, DType dtype) { return call_copy(ViewDType{dtype}, self); }

Tensor Tensor::t() const { return view_of(*this, T{}); }
const Tensor& Tensor::t_() const { return call_in_place(T{}, *this); }
Tensor t(const Tensor& self) { return self.t(); }
Tensor t_copy(const Tensor& self) { return call_copy(T{}, self); }

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  return view_of(*this, Transpose{dim0, dim1});
}
const Tensor& Tensor::transpose_(int64_t dim0, int64_t dim1) const {
  return call_in_place(Transpose{dim0, dim1}, *this);
}
Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) {
  return self.transpose(dim0, dim1);
}
Tensor transpose_copy(const Tensor& self, int64_t dim0, int64_t dim1) {
  return call_copy(Transpose{dim0, dim1}, self);
}

Tensor Tensor::permute(const Dims& dims) const { return view_of(*this, Permute{dims}); }
Tensor permute(const Tensor& self, const Dims& dims) { return self.permute(dims); }
Tensor permute_copy(const Tensor& self, const Dims& dims) { return call_copy(Permute{dims}, self); }

Tensor Tensor::select(int64_t dim, int64_t index) const {
  return view_of(*this, Select{dim, index});
}
Tensor select(const Tensor& self, int64_t dim, int64_t index) { return self.select(dim, index); }
Tensor select_copy(const Tensor& self, int64_t dim, int64_t index) {
  return call_copy(Select{dim, index}, self);
}

Tensor Tensor::slice(int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end,
                     int64_t step) const {
  return view_of(*this, Slice{dim, start, end, step});
}
Tensor slice(const Tensor& self, int64_t dim, std::optional<int64_t> start,
             std::optional<int64_t> end, int64_t step) {
  return self.slice(dim, start, end, step);
}
Tensor slice_copy(const Tensor& self, int64_t dim, std::optional<int64_t> start,
                  std::optional<int64_t> end, int64_t step) {
  return call_copy(Slice{dim, start, end, step}, self);
}

Tensor Tensor::expand(const Dims& size) const { return view_of(*this, Expand{size}); }
Tensor expand_copy(const Tensor& self, const Dims& size) { return call_copy(Expand{size}, self); }

Tensor Tensor::squeeze() const { return view_of(*this, Squeeze{}); }
const Tensor& Tensor::squeeze_() const { return call_in_place(Squeeze{}, *this); }
Tensor squeeze(const Tensor& self) { return self.squeeze(); }
Tensor squeeze_copy(const Tensor& self) { return call_copy(Squeeze{}, self); }

Tensor Tensor::squeeze(int64_t dim) const { return view_of(*this, SqueezeDim{dim}); }
const Tensor& Tensor::squeeze_(int64_t dim) const { return call_in_place(SqueezeDim{dim}, *this); }
Tensor squeeze(const Tensor& self, int64_t dim) { return self.squeeze(dim); }
Tensor squeeze_copy(const Tensor& self, int64_t dim) { return call_copy(SqueezeDim{dim}, self); }

Tensor Tensor::unsqueeze(int64_t dim) const { return view_of(*this, Unsqueeze{dim}); }
const Tensor& Tensor::unsqueeze_(int64_t dim) const { return call_in_place(Unsqueeze{dim}, *this); }
Tensor unsqueeze(const Tensor& self, int64_t dim) { return self.unsqueeze(dim); }
Tensor unsqueeze_copy(const Tensor& self, int64_t dim) { return call_copy(Unsqueeze{dim}, self); }

Tensor Tensor::diagonal(int64_t offset, int64_t dim1, int64_t dim2) const {
  return view_of(*this, Diagonal{offset, dim1, dim2});
}
Tensor diagonal(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  return self.diagonal(offset, dim1, dim2);
}
Tensor diagonal_copy(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  return call_copy(Diagonal{offset, dim1, dim2}, self);
}

Tensor Tensor::unfold(int64_t dimension, int64_t size, int64_t step) const {
  return view_of(*this, Unfold{dimension, size, step});
}
Tensor unfold_copy(const Tensor& self, int64_t dimension, int64_t size, int64_t step) {
  return call_copy(Unfold{dimension, size, step}, self);
}

Tensor Tensor::as_strided(const Dims& size, const Dims& stride,
                          std::optional<int64_t> storage_offset) const {
  return call(AsStrided{size, stride, storage_offset}, *this);
}
const Tensor& Tensor::as_strided_(const Dims& size, const Dims& stride,
                                  std::optional<int64_t> storage_offset) const {
  return call_in_place(AsStrided{size, stride, storage_offset}, *this);
}
Tensor as_strided(const Tensor& self, const Dims& size, const Dims& stride,
                  std::optional<int64_t> storage_offset) {
  return self.as_strided(size, stride, storage_offset);
}
Tensor as_strided_copy(const Tensor& self, const Dims& size, const Dims& stride,
                       std::optional<int64_t> storage_offset) {
  return call_copy(AsStrided{size, stride, storage_offset}, self);
}

Tensor window(const Tensor& flat, const Dims& size, const Dims& stride, int64_t offset) {
  return call(Window{size, stride, offset}, flat);
}

const Tensor& Tensor::resize_(const Dims& size) const { return call_in_place(Resize{size}, *this); }
const Tensor& Tensor::set_(const Tensor& source) const {
  return call_in_place(Set{}, *this, source);
}

void declare_views() {
  declare<Alias, Detach, View, ViewDType, T, Transpose, Permute, Select, Slice, Expand, Squeeze,
          SqueezeDim, Unsqueeze, Diagonal, Unfold, AsStrided, Window, Resize, Set>();
}

}  // namespace limpid
