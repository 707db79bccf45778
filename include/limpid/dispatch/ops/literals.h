// Tensors from data that the program already has.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// A number, a vector, or braced lists of them nested to any depth.
class Literal {
 public:
  Literal() : sizes_{0} {}
  Literal(std::initializer_list<Literal> rows);
  template <std::convertible_to<Scalar> T>
  Literal(T number) : numbers_{Scalar(number)} {}
  template <std::convertible_to<Scalar> T>
  Literal(const std::vector<T>& numbers)
      : sizes_(numbers.size()), numbers_(numbers.begin(), numbers.end()) {
    if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::uint8_t>) {
      dtype_ = dtype_of<T>;
    } else if constexpr (std::is_integral_v<T>) {
      dtype_ = kInt64;
    }
  }

  const Dims& sizes() const { return sizes_; }
  const std::vector<Scalar>& numbers() const { return numbers_; }
  /// What `tensor` gives unless it is told otherwise.
  DType dtype() const;

 private:
  std::optional<DType> dtype_;
  Dims sizes_;
  std::vector<Scalar> numbers_;
};

/// `tensor({{1, 2}, {3, 4}})`. Without a dtype, integers give int64 and floats float32.
Tensor tensor(const Literal& data, const TensorOptions& options = {});

/// A tensor on the caller's memory, with no copy; float32 unless `options` say otherwise. Without a
/// deleter the memory must outlive the tensor and its views.
Tensor from_blob(void* data, const Dims& sizes, const TensorOptions& options = {});
Tensor from_blob(void* data, const Dims& sizes, const Dims& strides,
                 const TensorOptions& options = {});
Tensor from_blob(void* data, const Dims& sizes, std::function<void(void*)> deleter,
                 const TensorOptions& options = {});
Tensor from_blob(void* data, const Dims& sizes, const Dims& strides,
                 std::function<void(void*)> deleter, const TensorOptions& options = {});

}  // namespace limpid
