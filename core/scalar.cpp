#include <limpid/core/scalar.h>

#include "core/check.h"

#include <bit>
#include <cmath>

namespace limpid {

namespace {

bool fits(const Scalar& number, DType dtype) {
  const auto value = number.to<double>();
  const double largest = detail::info(dtype).largest;
  if (dtype == kBool) return true;
  if (is_floating(dtype)) return !std::isfinite(value) || std::abs(value) <= largest;
  // A double cannot tell the largest int64 from the first number beyond it.
  if (dtype == kInt64) return !number.is_floating() || (value >= -largest && value < largest);
  // As in PyTorch, a negative integer may wrap around into an unsigned dtype.
  const double lowest = is_signed(dtype) ? -largest - 1 : number.is_floating() ? 0 : -largest;
  return value >= lowest && value <= largest;
}

}  // namespace

void Scalar::require_fits(DType dtype) const {
  require(fits(*this, dtype), "{} lies outside the range of {}", *this, dtype);
}

void Scalar::refuse_conversion(std::size_t bytes) const {
  throw Error("item", text("{} lies outside the range of this {}-bit integer", *this, 8 * bytes));
}

bool Scalar::operator==(const Scalar& other) const {
  if (dtype_ != other.dtype_) return false;
  return is_floating() ? std::bit_cast<int64_t>(real_) == std::bit_cast<int64_t>(other.real_)
                       : integer_ == other.integer_;
}

}  // namespace limpid
