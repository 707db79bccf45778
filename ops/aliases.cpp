// Further spellings that libtorch has for what other functions do.
#include <limpid/dispatch/keys.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/pointwise.h>
#include "core/check.h"
#include "ops/views/views.h"

#include <algorithm>

namespace limpid {
namespace {

// `options`, with what they leave open taken from `self`. libtorch refuses or ignores
// requires_grad.
TensorOptions like(const char* op, const Tensor& self, const TensorOptions& options) {
  if (options.requires_grad())
    throw Error(op, "expected options without requires_grad; call requires_grad_ on the result");
  return options.dtype(options.dtype_opt().value_or(self.dtype()))
      .device(options.device_opt().value_or(self.device()));
}

Tensor filled_where(const Tensor& self, const Tensor& mask, const Tensor& value) {
  require(value.dim() == 0, "expected a value with no dimensions, got sizes {}; use where",
          value.sizes());
  return where(mask, value.to(self.dtype()), self);
}

}  // namespace

Tensor Tensor::to(const TensorOptions& options, bool non_blocking, bool copy) const {
  const TensorOptions wanted = like("to", *this, options);
  return to(wanted.device(), wanted.dtype(), non_blocking, copy);
}
Tensor Tensor::to(Device device, DType dtype, bool non_blocking, bool copy) const {
  // The CPU converts, since the device may lack the other dtype.
  if (is_cpu()) return to(dtype).to(device, non_blocking, copy && dtype == this->dtype());
  return to(device).to(dtype, non_blocking, copy && device == this->device());
}
Tensor Tensor::to(const TensorOptions& options, bool non_blocking, bool copy,
                  std::optional<MemoryFormat> format) const {
  const Tensor moved = to(options, non_blocking, copy);
  return moved.to(moved.dtype(), non_blocking, false, format);
}
Tensor Tensor::to(Device device, DType dtype, bool non_blocking, bool copy,
                  std::optional<MemoryFormat> format) const {
  return to(TensorOptions(dtype).device(device), non_blocking, copy, format);
}
Tensor Tensor::to(const Tensor& other, bool non_blocking, bool copy) const {
  return to(other.options(), non_blocking, copy);
}
Tensor Tensor::type_as(const Tensor& other) const { return to(other); }
Tensor Tensor::toType(DType dtype) const { return to(dtype); }
Tensor Tensor::cpu() const { return to(kCPU); }
Tensor Tensor::cuda() const { return to(kCUDA); }

Tensor Tensor::new_empty(const Dims& size, const TensorOptions& options) const {
  return empty(size, like("new_empty", *this, options));
}
Tensor Tensor::new_zeros(const Dims& size, const TensorOptions& options) const {
  return zeros(size, like("new_zeros", *this, options));
}
Tensor Tensor::new_ones(const Dims& size, const TensorOptions& options) const {
  return ones(size, like("new_ones", *this, options));
}
Tensor Tensor::new_full(const Dims& size, const Scalar& value, const TensorOptions& options) const {
  return full(size, value, like("new_full", *this, options));
}

// As in libtorch this is a view, which can be assigned to, so the index has to be read.
Tensor Tensor::operator[](const Tensor& index) const {
  return with_op_name("operator[]", [&] {
    require(index.dim() == 0 && is_integer(index.dtype()),
            "expected a 0-dim integer tensor, got a {}; use index", index.spec());
    require(!index.is_meta() && !detail::thread_state.is_active(Key::Capture),
            "a view needs the index's value, which is not known in a capture or on Meta; use "
            "index, index_put_ or index_select");
    return select(0, index.item<int64_t>());
  });
}

Tensor Tensor::operator[](const Scalar& index) const {
  if (!index.isIntegral(false))
    throw Error("operator[]", text("expected an integer, got {}", index));
  return select(0, index.toLong());
}

Tensor Tensor::index_put(const std::vector<Tensor>& indices, const Tensor& values,
                         bool accumulate) const {
  return limpid::index_put(*this, indices, values, accumulate);
}

const Tensor& Tensor::fill_diagonal_(const Scalar& value) const {
  return with_op_name("fill_diagonal_", [&]() -> const Tensor& {
    require(dim() == 2 || (dim() > 2 && sizes() == Dims::filled(dim(), size(0))),
            "expected a matrix, or more dimensions of one size, got sizes {}", sizes());
    Tensor line = diagonal();
    while (line.dim() > 1) line = line.diagonal();
    line.fill_(value);
    return *this;
  });
}

Tensor Tensor::mT() const {
  return with_op_name("mT", [&] { return transpose(-2, -1); });
}

Tensor Tensor::squeeze(const Dims& dims) const {
  return with_op_name("squeeze", [&] {
    Dims wrapped;
    for (const int64_t each : dims) wrapped.push_back(wrap_dim(each, dim()));
    std::ranges::sort(wrapped, std::greater());
    require(std::ranges::adjacent_find(wrapped) == wrapped.end(),
            "expected each dimension once, got {}", dims);
    Tensor view = dims.empty() ? alias() : *this;
    for (const int64_t each : wrapped) view = view.squeeze(each);
    return view;
  });
}

Tensor Tensor::unflatten(int64_t dim, const Dims& sizes) const {
  return with_op_name("unflatten", [&] {
    const int64_t at = wrap_dim(dim, this->dim());
    Dims all = this->sizes().slice(0, at);
    all.append(ops::resolve_sizes(sizes, size(at)));
    all.append(this->sizes().slice(at + 1));
    return view(all);
  });
}

std::vector<Tensor> Tensor::split(const Dims& split_sizes, int64_t dim) const {
  return split_with_sizes(split_sizes, dim);
}

const Tensor& Tensor::square_() const {
  return with_op_name("square_", [&]() -> const Tensor& { return pow_(2); });
}

Tensor Tensor::masked_fill(const Tensor& mask, const Tensor& value) const {
  return with_op_name("masked_fill", [&] { return filled_where(*this, mask, value); });
}
const Tensor& Tensor::masked_fill_(const Tensor& mask, const Tensor& value) const {
  return with_op_name("masked_fill_",
                      [&]() -> const Tensor& { return copy_(filled_where(*this, mask, value)); });
}

Tensor Tensor::max(const Tensor& other) const { return maximum(other); }
Tensor Tensor::min(const Tensor& other) const { return minimum(other); }
Tensor Tensor::where(const Tensor& condition, const Tensor& other) const {
  return limpid::where(condition, *this, other);
}

const Tensor& relu_(const Tensor& self) { return self.relu_(); }
Tensor max(const Tensor& self, const Tensor& other) { return self.max(other); }
Tensor min(const Tensor& self, const Tensor& other) { return self.min(other); }
Tensor div(const Tensor& self, const Scalar& other, std::optional<std::string_view> rounding_mode) {
  return self.div(other, rounding_mode);
}

Tensor outer(const Tensor& self, const Tensor& vec2) {
  return with_op_name("outer", [&] {
    require(self.dim() == 1 && vec2.dim() == 1, "expected two vectors, got sizes {} and {}",
            self.sizes(), vec2.sizes());
    return self.unsqueeze(1) * vec2;
  });
}

}  // namespace limpid
