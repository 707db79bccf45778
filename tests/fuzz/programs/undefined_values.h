// Notices the values on which a device may differ from the CPU: those that C++ and PyTorch leave
// undefined, and those too large for a formula that has only float32.
#pragma once

#include <limpid/limpid.h>
#include <limpid/ops/copies.h>

#include <algorithm>
#include <cmath>

#include "record.h"

namespace limpid::fuzz {

class UndefinedValues : public Mode {
 public:
  Results intercept(const Call& call) override {
    for (const Tensor& operand : call.operands) {
      if (operand.defined() && operand.dtype() == kBool &&
          operand.view(kUInt8).gt(1).any().item<bool>())
        cause = "a bool is neither 0 nor 1";
      if (operand.defined() && !call.op->has(kPointwise | kView) && is_huge(operand))
        cause = "a sum of squares may overflow";
      if (views_bits_ && operand.defined() && operand.isnan().any().item<bool>())
        cause = "the bits of a NaN may be seen";
    }
    views_bits_ |= call.name() == "view.dtype";
    if (const auto* copy = call.as<ops::ToCopy>()) note_conversion(call.operands[0], copy->dtype);
    if (call.op->is<ops::Copy>()) note_conversion(call.operands[1], call.operands[0].dtype());
    return redispatch(call);
  }

  /// Empty if there was none.
  std::string_view cause;

 private:
  static bool is_huge(const Tensor& x) {
    return x.is_floating_point() && largest_finite(x.to_vector<double>()) > 1e17;
  }

  void note_conversion(const Tensor& source, std::optional<DType> dtype) {
    if (!source.is_floating_point() || !dtype || is_floating(*dtype) || dtype == kBool) return;
    const double bound = dtype == kInt64 ? 0x1p63 : 0x1p31;
    const auto fits = [&](double value) { return std::abs(value) < bound; };
    if (!std::ranges::all_of(source.to_vector<double>(), fits))
      cause = "a float becomes an integer that cannot hold it";
  }

  bool views_bits_ = false;
};

}  // namespace limpid::fuzz
