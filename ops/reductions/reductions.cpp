// The shape rules of reductions.h.
#include <limpid/ops/reductions.h>

#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/precision.h"

namespace limpid {

using namespace ops;

namespace {

template <class Op>
Spec reduced_spec(const Op& op, const Tensor& self, DType dtype) {
  return {Reduced(op.dim, self.dim()).result_sizes(self.sizes(), op.keepdim), dtype};
}

// For the reductions that have no result on no elements.
template <class Op>
Spec chosen_spec(const Op& op, const Tensor& self, DType dtype) {
  require(self.numel() > 0 || Reduced(op.dim, self.dim()).count(self.sizes()) > 0,
          "expected an element to choose, got an empty dimension among sizes {}", self.sizes());
  return reduced_spec(op, self, dtype);
}

DType floating_dtype(const Tensor& self, std::optional<DType> wanted) {
  const DType dtype = wanted.value_or(self.dtype());
  require(is_floating(dtype), "expected a floating-point dtype, got {}; pass one, such as kFloat32",
          dtype);
  return dtype;
}

}  // namespace

Reduced::Reduced(const Dims& dims, int64_t rank) : bits_(dims.empty() ? UINT64_MAX : 0) {
  for (const int64_t given : dims) {
    const int64_t dim = wrap_dim(given, rank);
    require(!has(dim), "expected each dimension at most once, got {}", dims);
    bits_ |= std::uint64_t{1} << dim;
  }
}

int64_t Reduced::count(const Dims& sizes) const {
  Dims taken;
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    if (has(d)) taken.push_back(sizes[d]);
  }
  return product(taken);
}

Dims Reduced::result_sizes(const Dims& sizes, bool keepdim) const {
  Dims left;
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    if (!has(d) || keepdim) left.push_back(has(d) ? 1 : sizes[d]);
  }
  return left;
}

Spec Sum::shape(Operands in) const {
  return reduced_spec(*this, in[0], accumulated_dtype(in[0], dtype));
}

Spec Mean::shape(Operands in) const {
  return reduced_spec(*this, in[0], floating_dtype(in[0], dtype));
}

template <bool kRoot>
Spec Dispersion<kRoot>::shape(Operands in) const {
  require(in[0].is_floating_point(), "expected a floating-point tensor, got {}; use to(kFloat32)",
          in[0].dtype());
  return reduced_spec(*this, in[0], in[0].dtype());
}

template <bool kRoot>
double Dispersion<kRoot>::divisor(int64_t count) const {
  const double freedom = static_cast<double>(count) - correction.value_or(1).toDouble();
  return freedom < 0 ? 0 : freedom;
}

template <bool kLargest>
Spec Extreme<kLargest>::shape(Operands in) const {
  return chosen_spec(*this, in[0], in[0].dtype());
}

template <bool kLargest>
Spec ArgExtreme<kLargest>::shape(Operands in) const {
  return chosen_spec(*this, in[0], kInt64);
}

Spec Logsumexp::shape(Operands in) const {
  return reduced_spec(*this, in[0], in[0].is_floating_point() ? in[0].dtype() : kFloat32);
}

Spec Cumsum::shape(Operands in) const {
  wrap_dim(dim, in[0].dim());
  return {in[0].sizes(), accumulated_dtype(in[0], dtype)};
}

template <bool kLog>
Spec SoftmaxOf<kLog>::shape(Operands in) const {
  wrap_dim(dim, in[0].dim());
  return {in[0].sizes(), floating_dtype(in[0], dtype)};
}

template <bool kLog>
Spec SoftmaxBackwardOf<kLog>::shape(Operands in) const {
  require(in[0].sizes() == in[1].sizes() && in[0].dtype() == in[1].dtype(),
          "expected a gradient of {}, got {}", in[1].spec(), in[0].spec());
  return Softmax{dim}.shape(in);
}

Spec Argtopk::shape(Operands in) const {
  const int64_t along = wrap_dim(dim, in[0].dim());
  Dims sizes = in[0].sizes();
  const int64_t length = sizes.empty() ? 1 : std::exchange(sizes[along], k);
  require(k >= 0 && k <= length, "expected k from 0 to {}, got {}", length, k);
  return {sizes, kInt64};
}

void declare_reductions() {
  declare<Sum, NanSum, Mean, Var, Std, Amax, Amin, Argmax, Argmin, Logsumexp, Cumsum, Softmax,
          LogSoftmax, SoftmaxBackward, LogSoftmaxBackward, Argtopk>();
}

template struct ops::Dispersion<false>;
template struct ops::Dispersion<true>;
template struct ops::Extreme<true>;
template struct ops::Extreme<false>;
template struct ops::ArgExtreme<true>;
template struct ops::ArgExtreme<false>;
template struct ops::SoftmaxOf<true>;
template struct ops::SoftmaxOf<false>;
template struct ops::SoftmaxBackwardOf<true>;
template struct ops::SoftmaxBackwardOf<false>;

}  // namespace limpid
