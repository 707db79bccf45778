#include <limpid/interop/dlpack.h>

#include <limpid/dispatch/ops/literals.h>
#include <limpid/interop/pinned_bytes.h>
#include "core/check.h"
#include "dispatch/handlers.h"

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

// The layout of DLManagedTensorVersioned, which a dlpack.h before version 1.0 lacks. Every major
// version has the fields before `flags`.
struct Versioned {
  std::uint32_t major, minor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
constexpr std::uint32_t kMajorVersion = 1;
constexpr std::uint64_t kReadOnlyFlag = 1;

// What a managed tensor points to, and the managed tensor itself.
template <class Managed>
struct Exported {
  static Managed* make(const Tensor& tensor, bool read_only) {
    void* const data = read_only ? const_cast<void*>(tensor.const_data_ptr()) : tensor.data_ptr();
    auto* self = new Exported{detail::PinnedBytes(tensor), tensor.sizes(), tensor.strides()};
    self->managed.manager_ctx = self;
    self->managed.deleter = [](auto* managed) {
      delete static_cast<Exported*>(reinterpret_cast<Managed*>(managed)->manager_ctx);
    };
    self->managed.dl_tensor = {.data = tensor.numel() > 0 ? data : nullptr,
                               .device = {kDLCPU, 0},
                               .ndim = static_cast<int>(tensor.dim()),
                               .dtype = described(tensor.dtype()),
                               .shape = self->sizes.data(),
                               .strides = self->strides.data(),
                               .byte_offset = 0};
    return &self->managed;
  }

  detail::PinnedBytes bytes;
  Dims sizes, strides;
  Managed managed{};
};

template <class Managed>
std::function<void(void*)> releasing(Managed* managed, void (*deleter)(Managed*)) {
  if (deleter == nullptr) return nullptr;
  return [managed, deleter](void*) { deleter(managed); };
}

Tensor tensor_on(const DLTensor& tensor, std::function<void(void*)> release) {
  const DLDeviceType device = tensor.device.device_type;
  require(device == kDLCPU || device == kDLCUDAHost || device == kDLROCMHost,
          "expected the CPU's memory, got device type {}; copy the tensor to the CPU first",
          static_cast<int>(device));
  const Spec spec = spec_of(tensor);
  void* const data =
      tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  return from_blob(data, spec.sizes, spec.strides, std::move(release), spec.dtype);
}

// A broadcast array, which NumPy flags as read-only, stays as small as it is.
Tensor copy_of(const DLTensor& tensor) {
  const detail::BackendGuard backend;
  const Tensor lent = tensor_on(tensor, nullptr);
  const int64_t extent = lent.spec().extent();
  if (extent >= lent.numel()) return lent.clone();
  return detail::restride(lent.as_strided({extent}, {1}).clone(), lent.spec());
}

}  // namespace

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor, const DLPackOptions& options) {
  return with_op_name("to_dlpack_versioned", [&] {
    Versioned* managed = Exported<Versioned>::make(tensor, options.read_only);
    managed->major = kMajorVersion;
    managed->flags = options.read_only ? kReadOnlyFlag : 0;
    return reinterpret_cast<DLManagedTensorVersioned*>(managed);
  });
}

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  return with_op_name("to_dlpack", [&] { return Exported<DLManagedTensor>::make(tensor, false); });
}

Tensor from_dlpack(DLManagedTensor* managed) {
  return with_op_name("from_dlpack", [&] {
    require(managed != nullptr, "expected a DLManagedTensor, got a null pointer");
    return tensor_on(managed->dl_tensor, releasing(managed, managed->deleter));
  });
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  return with_op_name("from_dlpack", [&] {
    require(managed != nullptr, "expected a DLManagedTensorVersioned, got a null pointer");
    const auto& versioned = *reinterpret_cast<const Versioned*>(managed);
    require(versioned.major == kMajorVersion, "expected DLPack version {}, got {}.{}",
            kMajorVersion, versioned.major, versioned.minor);
    const std::function<void(void*)> release = releasing(managed, versioned.deleter);
    if ((versioned.flags & kReadOnlyFlag) == 0) return tensor_on(versioned.dl_tensor, release);
    Tensor copy = copy_of(versioned.dl_tensor);
    if (release) release(nullptr);
    return copy;
  });
}

}  // namespace limpid
