// Functions and C++ operators on the bits of integers and bools.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// Flips each bit.
Tensor bitwise_not(const Tensor& self);
/// The bits that both have.
Tensor bitwise_and(const Tensor& self, const Tensor& other);
const Tensor& bitwise_and_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor bitwise_and(const Tensor& self, const Scalar& other);
Tensor bitwise_and(const Scalar& self, const Tensor& other);
/// The bits that either has.
Tensor bitwise_or(const Tensor& self, const Tensor& other);
const Tensor& bitwise_or_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor bitwise_or(const Tensor& self, const Scalar& other);
Tensor bitwise_or(const Scalar& self, const Tensor& other);
/// The bits that just one has.
Tensor bitwise_xor(const Tensor& self, const Tensor& other);
const Tensor& bitwise_xor_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor bitwise_xor(const Tensor& self, const Scalar& other);
Tensor bitwise_xor(const Scalar& self, const Tensor& other);
/// Shifts zeros in from the right. A count that is negative or too large gives 0.
Tensor bitwise_left_shift(const Tensor& self, const Tensor& other);
const Tensor& bitwise_left_shift_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor bitwise_left_shift(const Tensor& self, const Scalar& other);
Tensor bitwise_left_shift(const Scalar& self, const Tensor& other);
/// Shifts the sign in from the left. A count that is negative or too large leaves only the sign.
Tensor bitwise_right_shift(const Tensor& self, const Tensor& other);
const Tensor& bitwise_right_shift_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor bitwise_right_shift(const Tensor& self, const Scalar& other);
Tensor bitwise_right_shift(const Scalar& self, const Tensor& other);
/// `bitwise_not`, `bitwise_and`, `bitwise_or` and `bitwise_xor`.
Tensor operator~(const Tensor& self);
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator&(const Tensor& a, const Scalar& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Scalar& b);
Tensor operator^(const Tensor& a, const Tensor& b);
Tensor operator^(const Tensor& a, const Scalar& b);

}  // namespace limpid
