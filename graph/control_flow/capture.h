// A branch or a loop as one node, for a capture or for a predicate on Meta. Internal to the
// library.
#pragma once

#include <limpid/graph/control_flow.h>

namespace limpid::detail {

/// "(float32[3], int64[])".
std::string summary(const Leaves& leaves);
void require_predicate(std::string_view op, const Tensor& pred);

Tensors capture_cond(const Tensor& pred, FunctionRef<Leaves()> if_true,
                     FunctionRef<Leaves()> if_false, const Leaves& operands);
Tensors capture_while_loop(FunctionRef<Tensor(Operands)> test, FunctionRef<Leaves(Operands)> body,
                           const Leaves& initial);
ScanResults capture_scan(std::string_view op, ScanBody body, const Leaves& initial,
                         const Leaves& xs, const Leaves& operands);

/// The stacked results of a scan with no rows. It traces the body for their sizes and dtypes, and
/// changes no tensor.
Tensors empty_stacks(std::string_view op, ScanBody body, const Leaves& initial, const Leaves& xs);

}  // namespace limpid::detail
