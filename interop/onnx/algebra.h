// Tensor expressions on a model's values. Each adds nodes, and works out its result's dtype and
// sizes. Internal to the library.
//
// Nothing here promotes: operands have one dtype, which a number takes on. Arithmetic wants a dtype
// that `computed` gives, since ONNX has none on bools and runtimes have little on the narrow types.
#pragma once

#include "interop/onnx/builder.h"

#include <algorithm>
#include <limits>

namespace limpid::to_onnx {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// The dtype in which arithmetic on `dtype` is done.
constexpr DType computed(DType dtype) {
  return promote_types(dtype, is_floating(dtype) ? kFloat32 : kInt32);
}

/// A value or a number.
struct Term {
  Term(Value value) : value(std::move(value)) {}
  Term(const Scalar& number) : number(number) {}
  template <detail::Number T>
  Term(T number) : number(number) {}

  Value value;
  Scalar number;
};

/// A node with one result, which has the first input's dtype.
Value emit(const char* type, const Values& inputs, const Dims& sizes, Attributes attributes = {});

// Element by element

Value cast(const Value& x, DType dtype);
Value widened(const Value& x);
Value unary(const char* type, const Value& x);
Value binary(const char* type, const Term& a, const Term& b, Attributes attributes = {});
Value compare(const char* type, const Term& a, const Term& b);
/// For any dtype.
Value where(const Value& condition, const Term& a, const Term& b);
Value is_nan(const Value& x);
/// `x * factor`, with no node for a factor of 1.
Value scaled(const Value& x, const Scalar& factor);

Value operator+(const Term& a, const Term& b);
Value operator-(const Term& a, const Term& b);
Value operator*(const Term& a, const Term& b);
Value operator/(const Term& a, const Term& b);
Value operator<(const Term& a, const Term& b);
Value operator>(const Term& a, const Term& b);
Value equal(const Term& a, const Term& b);
Value operator&(const Value& a, const Value& b);
Value operator|(const Value& a, const Value& b);
Value operator~(const Value& x);

// Moving elements, of any dtype. An axis counts from 0.

/// One of `sizes` may be kUnknown.
Value reshape(const Value& x, const Dims& sizes);
Value flat(const Value& x);
/// With a dimension of size 1 in place of none.
Value with_an_axis(const Value& x);
/// The list `x` along `axis` of `rank` dimensions, ready to broadcast.
Value along(const Value& x, int64_t axis, int64_t rank);
Value expand(const Value& x, const Dims& sizes);
Value permute(const Value& x, const Dims& order);
/// Swaps the last two dimensions.
Value transposed(const Value& x);
Value slice(const Value& x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
Value concat(const Values& parts, int64_t axis);
/// The slices that `index` names, with its dimensions in place of `axis`.
Value take(const Value& x, int64_t axis, const Value& index);
/// `x` with each of `updates` written, or added, where `index` says along `axis`.
Value put(const Value& x, int64_t axis, const Value& index, const Value& updates, bool add = false);

Value filled(Builder& builder, const Dims& sizes, const Scalar& number, DType dtype);
/// `count` int64 numbers from `start` on.
Value range(Builder& builder, int64_t count, int64_t start = 0, int64_t step = 1);
/// For each element of `geometry`, which has some, its position in the storage.
Value positions(Builder& builder, const Geometry& geometry);

// Reductions. They keep their axes, with size 1.

int64_t count_over(const Value& x, const Dims& axes);
/// `x`, in float64 if it has too many elements along `axes` for a runtime to add in float32.
Value for_summing(const Value& x, const Dims& axes);
/// Exact for integers. A long sum of floats is made in float64.
Value sum(const Value& x, const Dims& axes);
/// Likewise, but it keeps its sizes.
Value cumsum(const Value& x, int64_t axis);
Value mean(const Value& x, const Dims& axes);
/// Of bools.
Value any(const Value& x, const Dims& axes);
/// A NaN is both the largest and the smallest element.
Value extreme(const Value& x, const Dims& axes, bool largest);
/// The first index that holds the extreme.
Value arg_extreme(const Value& x, int64_t axis, bool largest);
/// Of matrices, or of batches of them that broadcast.
Value matmul(const Value& a, const Value& b);

}  // namespace limpid::to_onnx
