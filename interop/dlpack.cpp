#include <limpid/interop/dlpack.h>

#include <limpid/dispatch/ops/literals.h>
#include <limpid/interop/pinned_bytes.h>
#include "core/check.h"

#include <dlpack/dlpack.h>

#include <memory>

namespace limpid {
namespace {

constexpr std::uint8_t kBoolCode = 6;  // DLPack names it kDLBool from version 0.8 on.
// In the order of DLPack's codes.
constexpr const char* kCodeNames[]{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};

std::uint8_t code_of(DType dtype) {
  if (is_floating(dtype)) return dtype == kBFloat16 ? kDLBfloat : kDLFloat;
  if (is_integer(dtype)) return is_signed(dtype) ? kDLInt : kDLUInt;
  return kBoolCode;
}

DLDataType described(DType dtype) {
  return {code_of(dtype), static_cast<std::uint8_t>(8 * element_size(dtype)), 1};
}

DType dtype_described(DLDataType type) {
  require(type.lanes == 1, "expected elements of one lane, got {}", type.lanes);
  for (const DType dtype : kAllDTypes) {
    if (described(dtype).code == type.code && described(dtype).bits == type.bits) return dtype;
  }
  fail("limpid lacks the dtype {}; convert the tensor first",
       type.code < std::size(kCodeNames) ? text("{}{}", kCodeNames[type.code], type.bits)
                                         : text("of code {} and {} bits", type.code, type.bits));
}

Spec spec_of(const DLTensor& tensor) {
  require(tensor.ndim >= 0 && tensor.ndim <= kMaxRank, "expected 0 to {} dimensions, got {}",
          kMaxRank, tensor.ndim);
  require(tensor.shape != nullptr || tensor.ndim == 0, "expected a shape, got a null pointer");
  Spec spec(std::span(tensor.shape, tensor.ndim), dtype_described(tensor.dtype));
  if (tensor.strides == nullptr) return spec;
  for (int d = 0; d < tensor.ndim; ++d) {
    if (tensor.strides[d] >= 0) {
      spec.strides[d] = tensor.strides[d];
    } else {  // Harmless if no step is ever taken along it.
      require(spec.sizes[d] == 1 || spec.numel() == 0,
              "expected strides that are not negative, got {}; make the tensor contiguous first",
              Dims(std::span(tensor.strides, tensor.ndim)));
    }
  }
  return spec;
}

struct Exported {
  detail::PinnedBytes bytes;
  Dims sizes, strides;
  DLManagedTensor managed;
};

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  return blaming("to_dlpack", [&] {
    void* const data = tensor.data_ptr();
    auto* exported = new Exported{detail::PinnedBytes(tensor), tensor.sizes(), tensor.strides()};
    exported->managed = {
        .dl_tensor = {.data = tensor.numel() > 0 ? data : nullptr,
                      .device = {kDLCPU, 0},
                      .ndim = static_cast<int>(tensor.dim()),
                      .dtype = described(tensor.dtype()),
                      .shape = exported->sizes.data(),
                      .strides = exported->strides.data(),
                      .byte_offset = 0},
        .manager_ctx = exported,
        .deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
    return &exported->managed;
  });
}

Tensor from_dlpack(DLManagedTensor* managed) {
  return blaming("from_dlpack", [&] {
    require(managed != nullptr, "expected a DLManagedTensor, got a null pointer");
    const DLTensor& tensor = managed->dl_tensor;
    const DLDeviceType device = tensor.device.device_type;
    require(device == kDLCPU || device == kDLCUDAHost || device == kDLROCMHost,
            "expected the CPU's memory, got device type {}; copy the tensor to the CPU first",
            static_cast<int>(device));
    const Spec spec = spec_of(tensor);
    void* const data = tensor.data == nullptr
                           ? nullptr
                           : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
    std::function<void(void*)> release;
    if (managed->deleter != nullptr) release = [managed](void*) { managed->deleter(managed); };
    return from_blob(data, spec.sizes, spec.strides, std::move(release), spec.dtype);
  });
}

}  // namespace limpid
