// One call of an operator on its way down the key stack. It borrows all that it refers to.
#pragma once

#include <limpid/core/error.h>
#include <limpid/dispatch/keys.h>
#include <limpid/dispatch/operator.h>

namespace limpid {

struct Call {
  const Operator* op;
  const void* attributes;
  Operands operands;
  Form form = Form::Fresh;
  /// Set beneath Functionalize and in graphs, where operands are immutable values and their strides
  /// are irrelevant. `view` then copies where eager mode would reject the strides.
  bool on_values = false;
  /// The caller donates operand 0's memory: `add(x, 1)` may overwrite x, and `select_copy(x, 0, 1)`
  /// may share it. The dispatcher clears this before a mode that may keep tensors.
  bool reuse = false;
  /// The destination of Form::Out.
  const Tensor* out = nullptr;

  const std::string& name() const { return op->name(form); }
  /// Whether it writes elements or changes a tensor's geometry.
  bool writes() const { return form == Form::InPlace || form == Form::Out; }
  bool is_view() const { return form == Form::View; }
  /// The tensors that it writes.
  detail::SmallVector<const Tensor*, 4> written() const;
  /// The attributes if this is a call of `Op`, else null.
  template <class Op>
  const Op* as() const {
    return op->is<Op>() ? static_cast<const Op*>(attributes) : nullptr;
  }
  BoundOp bound() const { return op->bind(attributes); }
  /// Operands and attributes in the schema's order, then any `out`.
  Arguments arguments() const;
  /// "add_.Scalar(float32[3], 1, 1)".
  std::string str() const;
};

/// Runs the call on its highest key. Inside a handler or a mode, that is the next one down. Written
/// tensors are not among the results: `add_` has none.
Results redispatch(const Call& call);

/// As `redispatch`, and names the call's operator in any Error.
Results dispatch(const Call& call);

namespace detail {

/// Tensors as Operands, without the cost of incrementing their reference counts.
template <std::size_t N>
class Borrowed {
 public:
  template <class... Tensors>
  explicit Borrowed(const Tensors&... tensors)
      : tensors_{Tensor(Ref<TensorImpl>::own(tensors.impl()))...} {}
  Borrowed(const Borrowed&) = delete;
  ~Borrowed() {}
  operator Operands() const { return {tensors_, N}; }

 private:
  union {
    Tensor tensors_[N > 0 ? N : 1];
  };
};

template <class... Tensors>
Borrowed(const Tensors&...) -> Borrowed<sizeof...(Tensors)>;

/// Dispatches a call with at most one result, which is returned. Out of line to keep callers small.
Tensor dispatch_one(const Operator& op, const void* attributes, Operands operands, Form form,
                    const Tensor* out = nullptr);

}  // namespace detail

/// Calls an operator in its plain form, and returns all its results.
template <class Op>
Results call_all(const Op& attributes, Operands operands) {
  const Operator& op = operator_of<Op>();
  return dispatch({&op, &attributes, operands, op.plain_form});
}

template <class Op, std::same_as<Tensor>... Tensors>
Results call_all(const Op& attributes, const Tensors&... operands) {
  return call_all(attributes, Operands(detail::Borrowed(operands...)));
}

/// Calls an operator in its plain form, and returns its first result, if any:
/// `call(Select{0, 1}, x)`.
template <class Op, std::same_as<Tensor>... Tensors>
Tensor call(const Op& attributes, const Tensors&... operands) {
  const Operator& op = operator_of<Op>();
  return detail::dispatch_one(op, &attributes, detail::Borrowed(operands...), op.plain_form);
}

template <class Op, class... Tensors>
const Tensor& call_in_place(const Op& attributes, const Tensor& self, const Tensors&... others) {
  detail::dispatch_one(operator_of<Op>(), &attributes, detail::Borrowed(self, others...),
                       Form::InPlace);
  return self;
}

template <class Op, class... Tensors>
const Tensor& call_out(const Tensor& out, const Op& attributes, const Tensors&... operands) {
  detail::dispatch_one(operator_of<Op>(), &attributes, detail::Borrowed(operands...), Form::Out,
                       &out);
  return out;
}

}  // namespace limpid
