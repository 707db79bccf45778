// Element-by-element access to a tensor's memory, with every index checked.
#pragma once

#include <limpid/core/geometry.h>
#include <limpid/core/storage.h>

namespace limpid {

namespace detail {
[[noreturn]] void refuse_index(int64_t index, int64_t size);
}

/// From `tensor.accessor<T, N>()`. It keeps the tensor's memory alive; its rows, from `[]`, do not.
template <class T, std::size_t N>
class Accessor {
 public:
  Accessor(T* data, const int64_t* sizes, const int64_t* strides,
           detail::Ref<detail::Storage> owner = {})
      : data_(data), owner_(std::move(owner)) {
    for (std::size_t d = 0; d < N; ++d) {
      sizes_[d] = sizes[d];
      strides_[d] = strides[d];
    }
  }

  decltype(auto) operator[](int64_t index) const {
    if (index < 0 || index >= sizes_[0]) detail::refuse_index(index, sizes_[0]);
    if constexpr (N == 1) {
      return data_[index * strides_[0]];
    } else {
      return Accessor<T, N - 1>(data_ + index * strides_[0], sizes_ + 1, strides_ + 1);
    }
  }
  int64_t size(std::size_t dim) const {
    if (dim >= N) detail::refuse_index(static_cast<int64_t>(dim), N);
    return sizes_[dim];
  }
  Dims sizes() const { return sizes_; }
  Dims strides() const { return strides_; }
  int64_t stride(std::size_t dim) const { return strides().at(dim); }
  T* data() const { return data_; }

 private:
  T* data_;
  detail::Ref<detail::Storage> owner_;
  int64_t sizes_[N];
  int64_t strides_[N];
};

/// libtorch's name.
template <class T, std::size_t N>
using TensorAccessor = Accessor<T, N>;

}  // namespace limpid
