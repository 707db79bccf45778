#include <limpid/core/scalar.h>

#include "core/check.h"

#include <bit>
#include <cfloat>
#include <cmath>

namespace limpid {

void Scalar::require_fits(DType dtype) const {
  const auto value = to<double>();
  const auto within = [&](double limit) {
    return !std::isfinite(value) || std::abs(value) <= limit;
  };
  bool fits = true;
  switch (dtype) {
    // As in PyTorch, a negative integer may wrap around into uint8.
    case kUInt8: fits = value >= (is_floating() ? 0 : -255) && value <= 255; break;
    case kInt32: fits = value >= INT32_MIN && value <= INT32_MAX; break;
    case kInt64: fits = !is_floating() || (value >= -0x1p63 && value < 0x1p63); break;
    case kFloat16: fits = within(65504); break;
    case kBFloat16: fits = within(0x1.FEp127); break;
    case kFloat32: fits = within(FLT_MAX); break;
    default: break;
  }
  require(fits, "{} lies outside the range of {}", *this, dtype);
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
