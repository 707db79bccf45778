// Further spellings that libtorch has for what other functions do.
#include <limpid/core/check.h>
#include <limpid/dispatch/functions.h>
#include <limpid/dispatch/keys.h>
#include <limpid/dispatch/ops/pointwise.h>
#include <limpid/dispatch/ops/views.h>

namespace limpid {
namespace {

TensorOptions beside(const Tensor& self, const TensorOptions& options) {
  const TensorOptions typed = options.dtype(options.dtype_opt().value_or(self.dtype()));
  return self.device() == kMeta ? typed.device(kMeta) : typed;
}

}  // namespace

Tensor Tensor::to(const TensorOptions& options) const {
  const TensorOptions wanted = beside(*this, options);
  return to(wanted.device(), wanted.dtype());
}
Tensor Tensor::to(Device device, DType dtype) const { return to(device).to(dtype); }
Tensor Tensor::to(const Tensor& other) const { return to(other.device(), other.dtype()); }
Tensor Tensor::type_as(const Tensor& other) const { return to(other); }
Tensor Tensor::toType(DType dtype) const { return to(dtype); }
Tensor Tensor::cpu() const { return to(kCPU); }

Tensor Tensor::new_empty(const Dims& size, const TensorOptions& options) const {
  return empty(size, beside(*this, options));
}
Tensor Tensor::new_zeros(const Dims& size, const TensorOptions& options) const {
  return zeros(size, beside(*this, options));
}
Tensor Tensor::new_ones(const Dims& size, const TensorOptions& options) const {
  return ones(size, beside(*this, options));
}
Tensor Tensor::new_full(const Dims& size, const Scalar& value, const TensorOptions& options) const {
  return full(size, value, beside(*this, options));
}

// As in libtorch this is a view, which can be assigned to, so the index has to be read.
Tensor Tensor::operator[](const Tensor& index) const {
  return blaming("operator[]", [&] {
    require(index.dim() == 0 && category(index.dtype()) == 1,
            "expected a 0-dim integer tensor, got a {}; use index", index.spec());
    require(!index.is_meta() && !detail::thread_state.is_active(Key::Capture),
            "a view needs the index's value, which is not known in a capture or on Meta; use "
            "index, index_put_ or index_select");
    return select(0, index.item<int64_t>());
  });
}

Tensor Tensor::mT() const {
  return blaming("mT", [&] { return transpose(-2, -1); });
}

Tensor Tensor::unflatten(int64_t dim, const Dims& sizes) const {
  return blaming("unflatten", [&] {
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
  return blaming("outer", [&] {
    require(self.dim() == 1 && vec2.dim() == 1, "expected two vectors, got sizes {} and {}",
            self.sizes(), vec2.sizes());
    return self.unsqueeze(1) * vec2;
  });
}

}  // namespace limpid
