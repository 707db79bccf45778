#include <limpid/dispatch/ops/literals.h>

#include "core/check.h"
#include "ops/creation/factories.h"
#include "ops/views/views.h"

namespace limpid {
namespace {

Dims contiguous_strides(const Dims& sizes) {
  return with_op_name("from_blob", [&] { return Spec(sizes, kBool).strides; });
}

}  // namespace

DType Literal::dtype() const {
  if (dtype_) return *dtype_;
  DType dtype = numbers_.empty() ? kFloat32 : kBool;
  for (const Scalar& number : numbers_) dtype = promote_types(dtype, ops::default_dtype(number));
  return dtype;
}

Literal::Literal(std::initializer_list<Literal> rows) : sizes_(rows.size()) {
  for (const Literal& row : rows) {
    if (row.sizes_ != rows.begin()->sizes_) {
      throw Error("tensor", text("expected rows of the same sizes, got {} and {}",
                                 rows.begin()->sizes_, row.sizes_));
    }
    dtype_ = promote_types(dtype_.value_or(kBool), row.dtype());
    numbers_.insert(numbers_.end(), row.numbers_.begin(), row.numbers_.end());
  }
  if (rows.size() > 0) sizes_.append(rows.begin()->sizes_);
}

Tensor tensor(const Literal& data, const TensorOptions& options) {
  return with_op_name("tensor", [&] {
    const DType dtype = options.dtype_opt().value_or(data.dtype());
    const Tensor filled = detail::allocate({data.sizes(), dtype});
    visit_dtype(dtype, [&]<class T>(T) {
      T* element = detail::data<T>(filled);
      for (const Scalar& number : data.numbers()) {
        number.require_fits(dtype);
        *element++ = number.to<T>();
      }
    });
    filled.impl()->storage().wrapped_in_scope = detail::thread_state.scope;
    // A captured program keeps the literal, and each of its calls must get a tensor of its own. So
    // must each row of a vmap.
    const bool copies = detail::thread_state.is_active(Key::Capture) ||
                        detail::thread_state.is_active(Key::Batch) || options.device() == kMeta;
    return ops::with_options(options, [&] { return copies ? filled.clone() : filled; });
  });
}

Tensor from_blob(void* data, const Dims& sizes, const Dims& strides,
                 std::function<void(void*)> deleter, const TensorOptions& options) {
  // A refusal leaves the memory with the caller, so it must come before the deleter is taken over.
  if (deleter) from_blob(data, sizes, strides, nullptr, options);
  return with_op_name("from_blob", [&] {
    Spec spec(Dims(), options.dtype_opt().value_or(kFloat32));
    ops::AsStrided{sizes, strides, 0}.view(spec);
    require(options.device() == kCPU, "expected the CPU as the device of memory, got {}",
            options.device());
    require(data != nullptr || spec.numel() == 0,
            "expected memory for sizes {}, got a null pointer", sizes);
    require(reinterpret_cast<std::uintptr_t>(data) % element_size(spec.dtype) == 0,
            "expected memory aligned to {} bytes for {}", element_size(spec.dtype), spec.dtype);
    auto storage =
        detail::make_ref<detail::Storage>(data, spec.storage_bytes(), std::move(deleter));
    storage->wrapped_in_scope = detail::thread_state.scope;
    return ops::with_options(
        options, [&] { return Tensor(detail::make_ref<detail::TensorImpl>(spec, storage)); });
  });
}

Tensor from_blob(void* data, const Dims& sizes, const TensorOptions& options) {
  return from_blob(data, sizes, contiguous_strides(sizes), nullptr, options);
}

Tensor from_blob(void* data, const Dims& sizes, const Dims& strides, const TensorOptions& options) {
  return from_blob(data, sizes, strides, nullptr, options);
}

Tensor from_blob(void* data, const Dims& sizes, std::function<void(void*)> deleter,
                 const TensorOptions& options) {
  return from_blob(data, sizes, contiguous_strides(sizes), std::move(deleter), options);
}

}  // namespace limpid
