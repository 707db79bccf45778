// Tensors as the operands and results of the kernels that sum products on raw memory.
#pragma once

#include "core/layouts.h"
#include "kernels/loops/copy.h"
#include "kernels/matmul/gemm.h"

namespace limpid::kernels {

/// Calls `body(T{})` for the type in which sums of the dtype are taken.
template <class Body>
void with_sum_type(DType dtype, const Body& body) {
  if (dtype == kFloat64) return body(double{});
  if (is_floating(dtype)) return body(float{});
  return body(int64_t{});
}

/// The same for a dtype that is known to be floating point.
template <class Body>
void with_floating_sum_type(DType dtype, const Body& body) {
  if (dtype == kFloat64) return body(double{});
  return body(float{});
}

/// The contiguous elements of a tensor as T's, converted if need be; null for an absent one.
template <class T>
class ReadAs {
 public:
  explicit ReadAs(const Tensor& tensor)
      : tensor_(tensor.defined() ? packed(tensor, dtype_of<T>) : tensor) {}
  const T* data() const {
    return tensor_.defined() ? reinterpret_cast<const T*>(detail::data(tensor_)) : nullptr;
  }

 private:
  Tensor tensor_;
};

/// Calls `body(T*)` to fill a contiguous result, which may be of a narrower type.
template <class T, class Body>
void write_as(const Tensor& result, const Body& body) {
  if (result.dtype() == dtype_of<T>) return body(reinterpret_cast<T*>(detail::data(result)));
  const Tensor wide = detail::allocate({result.sizes(), dtype_of<T>});
  body(reinterpret_cast<T*>(detail::data(wide)));
  copy(result, wide);
}

/// The matrices of a tensor that broadcasts to `sizes`, which has at least two dimensions.
class Matrices {
 public:
  Matrices(const Tensor& tensor, const Dims& sizes)
      : Matrices(tensor, sizes, broadcast_strides(tensor.spec(), sizes)) {}
  Matrices(const Tensor& tensor, Dims sizes, Dims strides)
      : tensor_(tensor), sizes_(std::move(sizes)), strides_(std::move(strides)) {}

  /// Counts in row-major order over all but the last two dimensions.
  Matrix operator[](int64_t index) const {
    const int64_t batch_rank = std::ssize(sizes_) - 2;
    int64_t offset = 0;
    for (int64_t d = batch_rank; d-- > 0 && index > 0; index /= sizes_[d]) {
      offset += index % sizes_[d] * strides_[d];
    }
    return {detail::data(tensor_) + offset * tensor_.element_size(), tensor_.dtype(),
            strides_[batch_rank], strides_.back()};
  }

 private:
  Tensor tensor_;
  Dims sizes_, strides_;
};

}  // namespace limpid::kernels
