#include "nudging.h"

#include <limpid/ops/copies.h>
#include "check/table/sample.h"

#include "record.h"

namespace limpid::fuzz {

Results Nudging::intercept(const Call& call) {
  const Operator& op = *call.op;
  if (call.operands.empty() || op.has(kView | kRandom | kIgnoresSelf) || op.is<ops::ToCopy>() ||
      op.is<ops::Clone>() || (op.has(kPointwise) && !moves_pointwise_)) {
    return redispatch(call);
  }
  // Where terms cancel, the error is a share of theirs and not of the result.
  double largest = 0;
  for (const Tensor& operand : call.operands) {
    if (operand.defined() && operand.is_floating_point())
      largest = std::max(largest, largest_finite(operand.to_vector<double>()));
  }
  Results results = redispatch(call);
  for (const Tensor& result : results) nudge(result, largest);
  for (const Tensor* written : call.written()) nudge(*written, largest);
  return results;
}

void Nudging::nudge(const Tensor& result, double largest_operand) {
  if (!result.defined() || !result.is_floating_point() || result.spec().overlaps_itself()) return;
  std::vector<double> values = result.to_vector<double>();
  const double reach =
      test::rounding_of(result.dtype()) * std::max(largest_operand, largest_finite(values));
  for (double& value : values) value += reach * (static_cast<double>(bits_()) * 0x1p-31 - 1);
  result.copy_(from_blob(values.data(), result.sizes(), kFloat64));
}

}  // namespace limpid::fuzz
