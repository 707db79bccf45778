// An operator's kernel for the CPU; docs/operators.md says what it may assume.
#pragma once

#include <limpid/dispatch/read_operator.h>

namespace limpid::kernels {

/// An Operator's entry for the CPU key.
struct CpuKernel {
  /// Fills `results`, which have the shape rule's sizes and dtypes.
  std::function<void(const void* attributes, Operands operands, Operands results)> run;
};

/// Sets the kernel of a declared operator: `void(const Op&, Operands in, Operands out)`.
template <class Op, class Kernel>
void set_kernel(Kernel kernel) {
  detail::declared<Op>->set_entry(CpuKernel{[kernel](const void* self, Operands in, Operands out) {
    kernel(detail::unerase<Op>(self), in, out);
  }});
}

/// Whether `run_kernel` can compute the operator.
inline bool has_kernel(const Operator& op) {
  return op.entry<CpuKernel>() != nullptr || op.decompose != nullptr;
}

/// Fills `results` from the operator's decomposition. Throws if it has none.
void run_decomposition(const Operator& op, const void* attributes, Operands operands,
                       Operands results);

/// Fills `results` with the operator's kernel, or else from its decomposition.
inline void run_kernel(const Operator& op, const void* attributes, Operands operands,
                       Operands results) {
  const auto* kernel = op.entry<CpuKernel>();
  if (kernel == nullptr) return run_decomposition(op, attributes, operands, results);
  kernel->run(attributes, operands, results);
}

}  // namespace limpid::kernels
