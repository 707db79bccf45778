// Tensors as Eigen matrices and Eigen matrices as tensors, with no copy and with strides kept. To
// include this header, put Eigen on your own include path.
//
//   to_eigen<float>(tensor).row(0).setZero();
//   from_eigen(matrix.topRows(2)).mul_(2);
#pragma once

#include <limpid/core/error.h>
#include <limpid/dispatch/ops/literals.h>
#include <limpid/interop/pinned_bytes.h>

#include <Eigen/Core>

#include <memory>
#include <string>

namespace limpid {
namespace detail {

template <class T>
using EigenMatrix =
    Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using EigenStride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
template <class T>
using StridedMap =
    Eigen::Map<std::conditional_t<std::is_const_v<T>, const EigenMatrix<T>, EigenMatrix<T>>,
               Eigen::Unaligned, EigenStride>;

template <class Dense>
Tensor tensor_on(Dense& dense, std::function<void(void*)> deleter) {
  constexpr DType dtype = dtype_of<typename Dense::Scalar>;
  constexpr bool is_vector = Dense::IsVectorAtCompileTime;
  return with_op_name("from_eigen", [&] {
    return from_blob(
        dense.data(), is_vector ? Dims{dense.size()} : Dims{dense.rows(), dense.cols()},
        is_vector ? Dims{dense.innerStride()} : Dims{dense.rowStride(), dense.colStride()},
        std::move(deleter), dtype);
  });
}

}  // namespace detail

/// An Eigen::Map that keeps the tensor's memory alive. As with any Map, assigning to it writes its
/// elements, and an expression made from it must not outlive it.
template <class T>
class EigenMap : public detail::StridedMap<T> {
  using Base = detail::StridedMap<T>;

 public:
  explicit EigenMap(const Tensor& tensor) : Base(map(tensor)), bytes_(tensor) {}
  EigenMap(const EigenMap&) = default;
  using Base::operator=;
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): each element is assigned to itself
  EigenMap& operator=(const EigenMap& other) {
    Base::operator=(other);
    return *this;
  }

 private:
  static Base map(const Tensor& tensor) {
    return with_op_name("to_eigen", [&] {
      if (tensor.dim() != 1 && tensor.dim() != 2) {
        throw Error("expected 1 or 2 dimensions, got " + std::to_string(tensor.dim()) +
                    "; select a matrix, or view the tensor as one");
      }
      // Eigen::Ref takes a stride of 0 to mean dense, and would read past the tensor's memory.
      for (int64_t d = 0; d < tensor.dim(); ++d) {
        if (tensor.stride(d) == 0 && tensor.size(d) > 1 && tensor.numel() > 0) {
          throw Error("Eigen misreads the stride of 0 that an expanded tensor has in dimension " +
                      std::to_string(d) + "; pass tensor.contiguous()");
        }
      }
      const bool is_vector = tensor.dim() == 1;
      return Base(tensor.data_ptr<T>(), tensor.size(0), is_vector ? 1 : tensor.size(1),
                  {tensor.stride(0), is_vector ? 1 : tensor.stride(1)});
    });
  }

  detail::PinnedBytes bytes_;
};

/// A 2-D tensor as a matrix, or a 1-D one as a column. T is the tensor's element type. Unless it is
/// const the map can write. An expanded tensor is refused.
template <class T>
EigenMap<T> to_eigen(const Tensor& tensor) {
  return EigenMap<T>(tensor);
}

/// A tensor on the memory of a matrix, array, block, map or transpose; 1-D if its type is a
/// vector's. That memory must outlive the tensor, unless the matrix is a temporary or is moved in:
/// then the tensor owns it.
template <class Dense>
Tensor from_eigen(Dense&& dense) {
  using Plain = std::remove_cvref_t<Dense>;
  static_assert(
      requires { requires std::is_same_v<decltype(dense.data()), typename Plain::Scalar*>; },
      "a tensor needs memory that it may write; for an expression or a const matrix, pass a copy "
      "such as Eigen::MatrixXf(m)");
  if constexpr (std::is_same_v<Dense, Plain> &&
                std::is_base_of_v<Eigen::PlainObjectBase<Plain>, Plain>) {
    const auto owned = std::make_shared<Plain>(std::forward<Dense>(dense));
    return detail::tensor_on(*owned, [owned](void*) {});
  } else {
    return detail::tensor_on(dense, nullptr);
  }
}

}  // namespace limpid
