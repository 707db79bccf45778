// Users' own operators; see docs/custom-operators.md.
#pragma once

#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/read_operator.h>
#include <limpid/kernels/kernel.h>

namespace limpid {
namespace detail {

/// Stores `op` in `slot`, calls `complete` to finish it, and only then registers its names. If that
/// throws, nothing has changed.
void publish_operator(std::unique_ptr<Operator> op, Operator*& slot,
                      const std::function<void()>& complete);

template <class Op>
void register_operator(const std::function<void()>& complete) {
  static_assert(
      requires { &Op::shape; }, "an operator's struct needs a member `shape(Operands) const`");
  static_assert((traits_of<Op>() & ~(kExpensive | kSideEffect)) == 0,
                "a user's operator may have no trait but kExpensive and kSideEffect");
  std::unique_ptr<Operator> op = with_op_name(
      "register_operator", [] { return read_operator<Op>(traits_of<Op>() | kChecksValues); });
  if (std::is_void_v<decltype(Op{}.shape(Operands()))> && !op->writes_operands) {
    op->traits |= kSideEffect;
  }
  // The kernel gets contiguous results even if the rule returns `in[0].spec()`, strides and all.
  op->shape = [](const void* self, Operands in, Specs& results) {
    declared<Op>->schema.require_operands(in.size());
    apply_shape_rule<Op>(self, in, results);
    for (Spec& result : results) result = Spec(result.sizes, result.dtype);
  };
  publish_operator(std::move(op), declared<Op>, complete);
}

}  // namespace detail

/// Registers the operator that the struct `Op` declares, for `call(Op{...}, tensors...)`. The
/// kernel is `void(const Op&, Operands in, Operands out)`. Safe while other threads run other
/// operators.
template <class Op, class Kernel>
void register_operator(Kernel kernel) {
  detail::register_operator<Op>([&] { kernels::set_kernel<Op>(std::move(kernel)); });
}

/// The same with a derivative, which has an entry for each operand.
template <class Op, class Kernel>
void register_operator(Kernel kernel, std::initializer_list<autograd::Partial<Op>> derivative) {
  detail::register_operator<Op>([&] {
    kernels::set_kernel<Op>(std::move(kernel));
    autograd::derive<Op>(derivative);
  });
}

/// Runs the operator on copies of these operands, and throws an Error that says what is wrong if
/// its kernel writes or keeps what it has not declared, returns an alias, leaves part of a result
/// unwritten or depends on strides. For operands that require gradients, it checks the derivative.
void check_operator(const BoundOp& op, const std::vector<Tensor>& operands);

}  // namespace limpid
