// Products and scans. Those without a kernel, and the decompositions of the rest, take a
// logarithmic number of pointwise steps.
#include <limpid/ops/scans.h>

#include <limpid/ops/functions.h>
#include <limpid/ops/reductions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/pointwise/promotion.h"
#include "ops/precision.h"

namespace limpid {
namespace {

using X = const Tensor&;
using Combine = Tensor (*)(X earlier, X later);

int64_t length_along(X self, int64_t dim) {
  const int64_t along = wrap_dim(dim, self.dim());
  return self.dim() > 0 ? self.size(along) : 1;
}

// After each round, an element has combined twice as many as before: [a, ab, bc, cd], then
// [a, ab, abc, abcd].
Tensor scanned(X self, int64_t dim, Combine combine) {
  const int64_t length = length_along(self, dim);
  Tensor x = length > 1 ? self : alias_copy(self);
  for (int64_t reach = 1; reach < length; reach *= 2) {
    x = cat({x.slice(dim, 0, reach), combine(x.slice(dim, 0, -reach), x.slice(dim, reach))}, dim);
  }
  return x;
}

TensorPair running_extremes(X self, int64_t dim, bool largest) {
  const Tensor indices = call(ops::RunningArgExtreme{dim, largest}, self);
  return {self.gather(dim, indices), indices};
}

// Each round multiplies one half by the other.
Tensor folded_product(Tensor x, int64_t dim, bool keepdim) {
  if (length_along(x, dim) == 0) return x.sum(dim, keepdim) + 1;
  const Dims sizes = ops::Reduced(Dims(dim), x.dim()).result_sizes(x.sizes(), keepdim);
  for (int64_t length = length_along(x, dim); length > 1; length = x.size(dim)) {
    const int64_t half = length / 2;
    const Tensor pairs = x.narrow(dim, 0, half) * x.narrow(dim, half, half);
    x = length % 2 == 0 ? pairs : cat({pairs, x.narrow(dim, -1, 1)}, dim);
  }
  return view_copy(x, sizes);
}

}  // namespace

Spec ops::FloatProduct::shape(Operands in) const {
  require(in[0].is_floating_point(), "expected floating point, got {}; use prod", in[0].dtype());
  return {Reduced(Dims(dim), in[0].dim()).result_sizes(in[0].sizes(), keepdim), in[0].dtype()};
}

Tensor ops::FloatProduct::decompose(Operands in) const {
  return folded_product(precise(in[0]), dim, keepdim).to(in[0].dtype());
}

Spec ops::RunningProduct::shape(Operands in) const {
  wrap_dim(dim, in[0].dim());
  return {in[0].sizes(), in[0].dtype()};
}

Tensor ops::RunningProduct::decompose(Operands in) const {
  return scanned(precise(in[0]), dim, mul).to(in[0].dtype());
}

Spec ops::RunningArgExtreme::shape(Operands in) const {
  wrap_dim(dim, in[0].dim());
  return {in[0].sizes(), kInt64};
}

Tensor ops::RunningArgExtreme::decompose(Operands in) const {
  const Tensor& self = in[0];
  const int64_t length = length_along(self, dim);
  Dims sizes = Dims::filled(self.dim(), 1);
  if (self.dim() > 0) sizes[wrap_dim(dim, self.dim())] = length;
  const Combine better = largest ? Combine(maximum) : Combine(minimum);
  const Tensor leads = (self == scanned(self, dim, better)) | self.isnan();
  return scanned(leads * arange(length, self.options().dtype(kInt64)).view(sizes), dim, maximum);
}

Tensor prod(const Tensor& self, std::optional<DType> dtype) {
  return with_op_name("prod", [&] { return prod(self.flatten(), 0, false, dtype); });
}

Tensor prod(const Tensor& self, int64_t dim, bool keepdim, std::optional<DType> dtype) {
  return with_op_name("prod", [&] {
    const DType result = ops::accumulated_dtype(self, dtype);
    if (is_floating(result)) return call(ops::FloatProduct{dim, keepdim}, self.to(result));
    return folded_product(self.to(result), dim, keepdim).to(result);
  });
}

Tensor cumprod(const Tensor& self, int64_t dim, std::optional<DType> dtype) {
  return with_op_name("cumprod", [&] {
    return call(ops::RunningProduct{dim}, self.to(ops::accumulated_dtype(self, dtype)));
  });
}

TensorPair cummax(const Tensor& self, int64_t dim) {
  return with_op_name("cummax", [&]() -> TensorPair { return running_extremes(self, dim, true); });
}

TensorPair cummin(const Tensor& self, int64_t dim) {
  return with_op_name("cummin", [&]() -> TensorPair { return running_extremes(self, dim, false); });
}

Tensor logcumsumexp(const Tensor& self, int64_t dim) {
  return with_op_name("logcumsumexp", [&] {
    return ops::floats_only([&](X x) { return scanned(x, dim, logaddexp); }, self);
  });
}

Tensor diff(const Tensor& self, int64_t n, int64_t dim, const Tensor& prepend,
            const Tensor& append) {
  return with_op_name("diff", [&] {
    require(n >= 0, "expected an order that is not negative, got {}", n);
    require(self.dim() > 0, "expected at least 1 dimension, got a 0-dim tensor");
    const int64_t along = wrap_dim(dim, self.dim());
    if (n == 0) return self.clone();
    std::vector<Tensor> parts{prepend, self, append};
    std::erase_if(parts, [](X part) { return !part.defined(); });
    Tensor x = parts.size() > 1 ? cat(parts, along) : self;
    for (int64_t left = std::min(n, x.size(along) + 1); left > 0; --left) {
      const Tensor later = x.slice(along, 1), earlier = x.slice(along, 0, -1);
      x = x.dtype() == kBool ? later != earlier : later - earlier;
    }
    return x;
  });
}

void declare_scans() {
  using namespace signature;
  declare<ops::FloatProduct, ops::RunningProduct, ops::RunningArgExtreme>();
  declare_composite<Tensor, In, std::optional<DType>>(
      "prod(Tensor self, dtype? dtype=None) -> Tensor", prod);
  declare_composite<Tensor, In, int64_t, bool, std::optional<DType>>(
      "prod.dim_int(Tensor self, int dim, bool keepdim=False, dtype? dtype=None) -> Tensor", prod);
  declare_composite("cumprod(Tensor self, int dim, dtype? dtype=None) -> Tensor | inplace",
                    cumprod);
  declare_composite("cummax(Tensor self, int dim) -> (Tensor, Tensor)", cummax);
  declare_composite("cummin(Tensor self, int dim) -> (Tensor, Tensor)", cummin);
  declare_composite("logcumsumexp(Tensor self, int dim) -> Tensor", logcumsumexp);
  declare_composite(
      "diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor",
      diff);
}

}  // namespace limpid
