#include "kernels/loops/copy.h"

#include "kernels/loops/strided_loop.h"
#include "kernels/runtime/parallel.h"

#include <cstring>

namespace limpid::kernels {

using detail::data;

void copy(const Tensor& destination, const Tensor& source) {
  const detail::TensorImpl &to = *destination.impl(), &from = *source.impl();
  if (to.numel() == 0) return;
  if (to.is_contiguous() && from.is_contiguous() && to.numel() == from.numel() &&
      to.spec().dtype == from.spec().dtype && to.numel() < 2 * kGrain) {
    std::memmove(to.data(), from.data(), to.numel() * element_size(to.spec().dtype));
  } else {
    strided_copy(to.data(), layout_of(destination), from.data(), layout_of(source));
  }
}

void fill(const Tensor& destination, const Scalar& value) {
  if (destination.numel() == 0) return;
  visit_dtype(destination.dtype(), [&]<class T>(T) {
    const T element = value.to<T>();
    strided_copy(data(destination), layout_of(destination), &element, {dtype_of<T>});
  });
}

}  // namespace limpid::kernels
