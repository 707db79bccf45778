// A conformance suite for a device backend. Link `limpid::check` for it.
//
//   const DeviceReport report = check_device(register_device("npu", backend));
//   std::cout << report;
//   return report.passed() ? 0 : 1;
#pragma once

#include <limpid/core/device.h>
#include <limpid/core/dtype.h>

#include <iosfwd>
#include <string>
#include <vector>

namespace limpid {

struct DeviceCheckOptions {
  /// Names such as "softmax.int", or "softmax" for every overload. None means all operators.
  std::vector<std::string> operators;
  std::vector<DType> dtypes{std::begin(kAllDTypes), std::end(kAllDTypes)};
  /// About how long the operands' dimensions are, from 3 up. All but the first are tried with
  /// float32 alone, or without that with the first dtype.
  std::vector<int64_t> sides{3, 19};
  /// Multiplies the relative error that is allowed: 1e-5 for float32, 1e-13 for float64, 2e-3 for
  /// float16 and 1.6e-2 for bfloat16. Integers must be equal.
  double tolerance = 1;
};

struct OperatorReport {
  std::string name;
  /// How many calls agreed with the CPU, and how many of those the CPU ran for the device, wholly
  /// or in part.
  int64_t passed = 0, on_cpu = 0;
  /// For each other call, what it was and how it differed.
  std::vector<std::string> failures;
};

struct DeviceReport {
  /// The primitives come first, since a fault in one of them shows in many operators.
  std::vector<OperatorReport> operators;

  bool passed() const;
};

/// Makes sample calls of every operator on the device and on the CPU, and compares results and
/// refusals. It tries each dtype and side, strided and empty operands, writes to views, NaN and
/// other edge values, indexes out of range, and gradients. The random generator is left as it was.
DeviceReport check_device(Device device, const DeviceCheckOptions& options = {});

/// A line for each operator with its first few failures, and then the totals.
std::ostream& operator<<(std::ostream& stream, const DeviceReport& report);

}  // namespace limpid
