// The result geometry and the checks for each form of a call. The backends and Functionalize all
// use these, so they agree. Internal to the library.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid::detail {

/// The shape rule's results for the call's fresh form. Throws on an invalid write. Not for views.
void infer(const Call& call, Specs& specs);

/// The tensor that an in-place or out= call writes its one result to.
inline const Tensor& destination(const Call& call) {
  return call.form == Form::Out ? *call.out : call.operands[0];
}

/// The geometry that `out` must take to receive `result`, if it has other sizes.
std::optional<Spec> resized_for(const Tensor& out, const Spec& result);

/// Grows the storage to at least `bytes`, after any deferred calls that use it.
void grow(Storage& storage, int64_t bytes);

/// Gives the tensor a geometry, growing its storage to fit.
void resize(const Tensor& tensor, const Spec& spec);

/// Whether a view operator returns fresh storage: in its copy form, or on a value whose strides do
/// not allow the view.
bool copies_view(const Call& call);

/// The geometry of the view that the call asks for, on the storage of its last operand.
Spec view_spec(const Call& call);

/// The result of a call for which `copies_view` holds.
Spec view_copy_spec(const Call& call);

/// Refuses a view that reaches past the end of its storage, unless the operator grows that.
void require_inside_storage(const Call& call, const Spec& view);

/// The view that the call asks for, on the storage of its last operand.
[[gnu::always_inline]] inline Tensor make_view(const Call& call) {
  Tensor view(make_ref<TensorImpl>(*call.operands.back().impl(), call.op->view, call.attributes));
  if (call.op->has(kAddressesStorage)) require_inside_storage(call, view.spec());
  return view;
}

/// The copy of a view, as a copy between two geometries of the same sizes and dtype.
struct ViewCopy {
  Spec from, to;
};
ViewCopy view_copy_between(const Operator& op, const void* attributes, Spec source, Spec result);

/// Makes the view, or changes the geometry of operand 0 in place.
Results apply_view(const Call& call);

/// A dense layout in the operands' dimension order. The operands broadcast to `sizes`.
Spec dense_like(Operands operands, const Dims& sizes, DType dtype);

inline Spec dense_like(const Tensor& tensor, DType dtype) {
  return dense_like({&tensor, 1}, tensor.sizes(), dtype);
}

/// A tensor on a fresh Meta storage.
Tensor make_meta(const Spec& spec);

/// Throws on a tensor whose elements a FunctionalizeGuard holds, since a backend cannot see them.
void require_unwrapped(const Call& call);

}  // namespace limpid::detail
