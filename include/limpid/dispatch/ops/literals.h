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
  Literal(T number) : dtype_(dtype_for<T>()), numbers_{Scalar(number)} {}
  template <std::convertible_to<Scalar> T>
  Literal(const std::vector<T>& numbers)
      : dtype_(dtype_for<T>()), sizes_(numbers.size()), numbers_(numbers.begin(), numbers.end()) {}

  const Dims& sizes() const { return sizes_; }
  const std::vector<Scalar>& numbers() const { return numbers_; }
  /// The dtype that `tensor` uses if none is given.
  DType dtype() const;

 private:
  // As in libtorch, only `int` and `double` map to the default dtype of their category.
  template <class T>
  static constexpr std::optional<DType> dtype_for() {
    if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::uint8_t> ||
                  std::is_same_v<T, std::int8_t> || std::is_same_v<T, std::int16_t> ||
                  std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>) {
      return dtype_of<T>;
    } else if constexpr (std::is_arithmetic_v<T>) {
      return std::is_integral_v<T> ? kInt64 : kFloat32;
    } else {
      return std::nullopt;
    }
  }

  std::optional<DType> dtype_;  // Empty if it is inferred from the numbers.
  Dims sizes_;
  std::vector<Scalar> numbers_;
};

/// `tensor({{1, 2}, {3, 4}})`. Without a dtype, `int` and `int64_t` give int64, `float` and
/// `double` give float32, and a narrower type such as `uint8_t` gives its own dtype.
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
