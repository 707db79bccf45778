#include "graph/device/port.h"

#include "core/check.h"
#include "kernels/loops/copy.h"

namespace limpid::devices {
namespace {

std::span<std::byte> bytes_of(const Tensor& dense) {
  return {detail::data(dense), static_cast<std::size_t>(dense.nbytes())};
}

}  // namespace

Handle* handle_of(const Tensor& value) {
  if (!value.defined() || !value.impl()->storage().device().is_external()) return nullptr;
  return dynamic_cast<Handle*>(&value.impl()->storage().device_contents());
}

void require_value(const DeviceBackend& backend, const Tensor& given, const Spec& expected) {
  require(given.defined(), "expected a {}, got an undefined tensor", expected);
  const Device device = given.impl()->storage().device();
  require(device == backend.device(), "expected a result on that device, got one on \"{}\"",
          device);
  require(handle_of(given) != nullptr, "expected a result from make_value");
  require(given.dtype() == expected.dtype && given.sizes() == expected.sizes,
          "expected a {}, got a {}", expected, given.spec());
}

void Port::attempt(std::string_view action, detail::FunctionRef<void()> code) const {
  std::string cause = "it threw something that is not a std::exception";
  try {
    return code();
  } catch (const std::bad_alloc&) {
    cause = "out of memory";
  } catch (const std::exception& error) {
    cause = error.what();
  } catch (...) {
  }
  fail("the device \"{}\" failed to {}: {}", device(), action, cause);
}

bool Port::can_hold(const Spec& spec) const {
  return spec.numel() > 0 && backend_->supports_dtype(spec.dtype);
}

Tensor Port::uploaded(const Tensor& value) {
  if (handle_of(value) != nullptr || !can_hold(value.spec())) return value;
  const Spec spec(value.sizes(), value.dtype());
  const Tensor dense = kernels::packed(value, value.dtype());
  Tensor result;
  attempt("upload", [&] {
    result = backend_->upload(bytes_of(dense), spec);
    require_value(*backend_, result, spec);
  });
  stats.bytes_uploaded += dense.nbytes();
  return shared(result);
}

Tensor Port::snapshot(const Tensor& tensor) {
  return can_hold(tensor.spec()) ? uploaded(tensor) : kernels::duplicate(tensor, tensor.dtype());
}

Tensor Port::downloaded(const Tensor& value) {
  if (handle_of(value) == nullptr) return value;
  Tensor result = detail::allocate(value.spec());
  attempt("download", [&] { backend_->download(value, bytes_of(result)); });
  stats.bytes_downloaded += result.nbytes();
  return result;
}

Tensor Port::shared(const Tensor& value) const {
  const Handle* handle = handle_of(value);
  return handle != nullptr ? backend_->make_value(value.spec(), handle->buffer) : value;
}

}  // namespace limpid::devices
