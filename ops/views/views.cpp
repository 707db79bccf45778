// The public functions of the views.
#include "ops/views/views.h"

#include <limpid/ops/functions.h>
#include "dispatch/declare.h"
#include "dispatch/handlers.h"
#include "ops/function_forms.h"

namespace limpid {

using namespace ops;

namespace {

template <class Op>
[[gnu::always_inline]] inline Tensor view_of(const Tensor& source, const Op& attributes) {
  return detail::dispatch_view(operator_of<Op>(), &attributes, source);
}

}  // namespace

// A view's method, its copy form and its function.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define LIMPID_METHOD_AND_COPY(name, parameters, ...)                                          \
  Tensor Tensor::name parameters const { return view_of(*this, __VA_ARGS__); }                 \
  Tensor name##_copy(const Tensor& self LIMPID_THEN parameters) { return call_copy(__VA_ARGS__, self); }
#define LIMPID_VIEW(name, parameters, ...)                                                     \
  LIMPID_METHOD_AND_COPY(name, parameters, __VA_ARGS__)                                        \
  Tensor name(const Tensor& self LIMPID_THEN parameters) { return view_of(self, __VA_ARGS__); }
// NOLINTEND(bugprone-macro-parentheses)

LIMPID_VIEW(alias, (), Alias{})
LIMPID_VIEW(detach, (), Detach{})
LIMPID_VIEW(t, (), T{})
LIMPID_VIEW(transpose, (int64_t dim0, int64_t dim1), Transpose{dim0, dim1})
LIMPID_VIEW(permute, (const Dims& dims), Permute{dims})
LIMPID_VIEW(select, (int64_t dim, int64_t index), Select{dim, index})
LIMPID_VIEW(slice, (int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end, int64_t step),
            Slice{dim, start, end, step})
LIMPID_VIEW(squeeze, (), Squeeze{})
LIMPID_VIEW(squeeze, (int64_t dim), SqueezeDim{dim})
LIMPID_VIEW(unsqueeze, (int64_t dim), Unsqueeze{dim})
LIMPID_VIEW(diagonal, (int64_t offset, int64_t dim1, int64_t dim2), Diagonal{offset, dim1, dim2})

// The sizes are copied one by one, for a wider load would wait on the stores that just made them.
LIMPID_METHOD_AND_COPY(view, (const Dims& size), View{std::span(size)})
LIMPID_METHOD_AND_COPY(view, (DType dtype), ViewDType{dtype})
LIMPID_METHOD_AND_COPY(expand, (const Dims& size), Expand{size})
LIMPID_METHOD_AND_COPY(unfold, (int64_t dimension, int64_t size, int64_t step), Unfold{dimension, size, step})

LIMPID_IN_PLACE(t, (), (T{}, self))
LIMPID_IN_PLACE(transpose, (int64_t dim0, int64_t dim1), (Transpose{dim0, dim1}, self))
LIMPID_IN_PLACE(squeeze, (), (Squeeze{}, self))
LIMPID_IN_PLACE(squeeze, (int64_t dim), (SqueezeDim{dim}, self))
LIMPID_IN_PLACE(unsqueeze, (int64_t dim), (Unsqueeze{dim}, self))
LIMPID_IN_PLACE(resize, (const Dims& size), (Resize{size}, self))
LIMPID_IN_PLACE(set, (const Tensor& source), (Set{}, self, source))

LIMPID_FRESH(as_strided, (const Dims& size, const Dims& stride, std::optional<int64_t> storage_offset),
             (AsStrided{size, stride, storage_offset}, self))
LIMPID_IN_PLACE(as_strided, (const Dims& size, const Dims& stride, std::optional<int64_t> storage_offset),
                (AsStrided{size, stride, storage_offset}, self))
// clang-format on

Tensor as_strided_copy(const Tensor& self, const Dims& size, const Dims& stride,
                       std::optional<int64_t> storage_offset) {
  return call_copy(AsStrided{size, stride, storage_offset}, self);
}

Tensor window(const Tensor& flat, const Dims& size, const Dims& stride, int64_t offset) {
  return call(Window{size, stride, offset}, flat);
}

void declare_views() {
  declare<Alias, Detach, View, ViewDType, T, Transpose, Permute, Select, Slice, Expand, Squeeze,
          SqueezeDim, Unsqueeze, Diagonal, Unfold, AsStrided, Window, Resize, Set>();
}

}  // namespace limpid
