#include <limpid/ops/copies.h>

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/declare.h"
#include "dispatch/forms.h"
#include "dispatch/placement.h"
#include "ops/composite.h"

namespace limpid {

using namespace ops;
using detail::dense_like;

Spec Clone::shape(Operands in) const { return dense_like(in[0], in[0].dtype()); }

Spec ToCopy::shape(Operands in) const { return dense_like(in[0], dtype); }

Spec Copy::shape(Operands in) const {
  require(broadcasts_to(in[1].sizes(), in[0].sizes()),
          "cannot broadcast a source of sizes {} to {}", in[1].sizes(), in[0].sizes());
  return dense_like(in[0], in[0].dtype());
}

Tensor Copy::without_self(const Spec& result, Operands others) const {
  const Tensor& src = others[0];
  const bool converts = src.dtype() != result.dtype;
  if (src.sizes() == result.sizes) return converts ? src.to(result.dtype) : src.clone();
  return expand_copy(src.to(result.dtype), result.sizes);
}

Spec Fill::shape(Operands in) const {
  value.require_fits(in[0].dtype());
  return dense_like(in[0], in[0].dtype());
}

Tensor Fill::without_self(const Spec& result, Operands) const {
  return full(result.sizes, value, result.dtype);
}

namespace {

[[gnu::noinline]] const Tensor& copy_across(const Tensor& self, const Tensor& src) {
  const detail::OnDevice there(detail::storage_device(self));
  return call_in_place(Copy{}, self, src);
}

}  // namespace

Tensor clone(const Tensor& self) { return call(Clone{}, self); }
Tensor copy(const Tensor& self, const Tensor& src) { return call(Copy{}, self, src); }
Tensor fill(const Tensor& self, const Scalar& value) { return call(Fill{value}, self); }

Tensor Tensor::clone() const { return limpid::clone(*this); }
const Tensor& Tensor::copy_(const Tensor& src, bool /*non_blocking*/) const {
  if (detail::device_registry.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
    if (detail::storage_device(*this) != detail::storage_device(src))
      return copy_across(*this, src);
  }
  return call_in_place(Copy{}, *this, src);
}
const Tensor& Tensor::fill_(const Scalar& value) const { return call_in_place(Fill{value}, *this); }

const Tensor& Tensor::fill_(const Tensor& value) const {
  return with_op_name("fill_", [&]() -> const Tensor& {
    require(value.dim() == 0, "expected a 0-dim value, got sizes {}; use copy_", value.sizes());
    return copy_(value);
  });
}

const Tensor& Tensor::zero_() const {
  return with_op_name("zero_", [&]() -> const Tensor& { return fill_(0); });
}

Tensor Tensor::to(DType dtype, bool /*non_blocking*/, bool copy) const {
  return with_op_name(
      "to", [&] { return dtype == this->dtype() && !copy ? *this : call(ToCopy{dtype}, *this); });
}

Tensor Tensor::to(Device device, bool /*non_blocking*/, bool copy) const {
  return with_op_name("to", [&] {
    const bool stands_in = detail::thread_state.is_active(Key::Capture);
    if (device == this->device() || stands_in) return copy ? clone() : *this;
    require(!is_meta(), "a Meta tensor has no elements to bring to {}", device);
    const detail::OnDevice there(device);
    return clone();
  });
}

void declare_copies() {
  declare<Clone, ToCopy, Copy, Fill, AssertAll>();
  declare_composite(
      "to.dtype(Tensor self, dtype dtype, bool copy=False) -> Tensor",
      +[](const Tensor& self, DType dtype, bool copy) { return self.to(dtype, false, copy); });
  declare_composite(
      "fill_.Tensor(Tensor! self, Tensor value) -> Tensor!",
      +[](const Tensor& self, const Tensor& value) { return self.fill_(value); });
  declare_composite(
      "zero_(Tensor! self) -> Tensor!", +[](const Tensor& self) { return self.zero_(); });
}

}  // namespace limpid
