// The functions and methods through which reductions are called, and the composites among them.
#include <limpid/ops/copies.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/reductions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/function_forms.h"

namespace limpid {

using namespace ops;

namespace {

using MaybeDType = std::optional<DType>;
using MaybeDim = std::optional<int64_t>;

template <class Op>
Tensor call_as(std::string_view name, const Op& op, const Tensor& self) {
  return with_op_name(name, [&] { return call(op, self); });
}

template <bool kAny>
Tensor quantify(const Tensor& self, const Dims& dim, bool keepdim) {
  return with_op_name(kAny ? "any" : "all", [&] {
    const DType dtype = self.dtype() == kUInt8 ? kUInt8 : kBool;
    if (self.numel() > 0) return call(Extreme<kAny>{dim, keepdim}, self.to(kBool)).to(dtype);
    return full(Reduced(dim, self.dim()).result_sizes(self.sizes(), keepdim), !kAny,
                self.options().dtype(dtype));
  });
}

template <bool kLargest>
TensorPair extremes(const Tensor& self, int64_t dim, bool keepdim) {
  return with_op_name(kLargest ? "max.dim" : "min.dim", [&]() -> TensorPair {
    const Tensor indices = call(ArgExtreme<kLargest>{dim, keepdim}, self);
    if (keepdim || self.dim() == 0) return {self.gather(dim, indices), indices};
    return {squeeze_copy(self.gather(dim, indices.unsqueeze(dim)), dim), indices};
  });
}

Tensor sorting_indices(const Tensor& self, int64_t dim, bool descending) {
  const int64_t along = wrap_dim(dim, self.dim());
  return call(Argtopk{self.dim() > 0 ? self.size(along) : 1, dim, descending}, self);
}

}  // namespace

// No template can define a function of a given name. `parameters` follow `self`; they and
// `arguments` come in parentheses.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define LIMPID_FUNCTION(Result, name, parameters, ...)                                         \
  Result name(const Tensor& self LIMPID_THEN parameters) { return __VA_ARGS__; }               \
  Result Tensor::name parameters const { const Tensor& self = *this; return __VA_ARGS__; }
#define LIMPID_PRIMITIVE(name, parameters, ...)                                                \
  LIMPID_FRESH(name, parameters, (__VA_ARGS__, self))                                          \
  LIMPID_OUT(name, parameters, (__VA_ARGS__, self))
#define LIMPID_COMPOSITE(name, parameters, ...)                                                \
  LIMPID_FUNCTION(Tensor, name, parameters, __VA_ARGS__)                                       \
  const Tensor& name##_out(const Tensor& out, const Tensor& self LIMPID_THEN parameters) {     \
    with_op_name(#name ".out", [&] { assign_out(out, __VA_ARGS__); });                         \
    return out;                                                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

LIMPID_PRIMITIVE(sum, (const Dims& dim, bool keepdim, MaybeDType dtype), Sum{dim, keepdim, dtype})
LIMPID_PRIMITIVE(mean, (const Dims& dim, bool keepdim, MaybeDType dtype), Mean{dim, keepdim, dtype})
LIMPID_PRIMITIVE(var, (), Var{})
LIMPID_PRIMITIVE(var, (const Dims& dim, const Scalar& correction, bool keepdim),
                 Var{dim, correction, keepdim})
LIMPID_PRIMITIVE(var, (const Dims& dim, bool unbiased, bool keepdim), Var{dim, unbiased ? 1 : 0, keepdim})
LIMPID_PRIMITIVE(amax, (const Dims& dim, bool keepdim), Amax{dim, keepdim})
LIMPID_PRIMITIVE(amin, (const Dims& dim, bool keepdim), Amin{dim, keepdim})
LIMPID_PRIMITIVE(argmax, (MaybeDim dim, bool keepdim), Argmax{dim, keepdim})
LIMPID_PRIMITIVE(argmin, (MaybeDim dim, bool keepdim), Argmin{dim, keepdim})
LIMPID_PRIMITIVE(logsumexp, (const Dims& dim, bool keepdim), Logsumexp{dim, keepdim})
LIMPID_PRIMITIVE(cumsum, (int64_t dim, MaybeDType dtype), Cumsum{dim, dtype})
LIMPID_PRIMITIVE(softmax, (int64_t dim, MaybeDType dtype), Softmax{dim, dtype})
LIMPID_PRIMITIVE(log_softmax, (int64_t dim, MaybeDType dtype), LogSoftmax{dim, dtype})

LIMPID_COMPOSITE(sum, (MaybeDType dtype), call_as("sum", Sum{{}, false, dtype}, self))
LIMPID_COMPOSITE(mean, (MaybeDType dtype), call_as("mean", Mean{{}, false, dtype}, self))
LIMPID_COMPOSITE(max, (), call_as("max", Amax{}, self))
LIMPID_COMPOSITE(min, (), call_as("min", Amin{}, self))
LIMPID_COMPOSITE(any, (), quantify<true>(self, {}, false))
LIMPID_COMPOSITE(all, (), quantify<false>(self, {}, false))
LIMPID_COMPOSITE(any, (int64_t dim, bool keepdim), quantify<true>(self, dim, keepdim))
LIMPID_COMPOSITE(all, (int64_t dim, bool keepdim), quantify<false>(self, dim, keepdim))

LIMPID_FUNCTION(TensorPair, max, (int64_t dim, bool keepdim), extremes<true>(self, dim, keepdim))
LIMPID_FUNCTION(TensorPair, min, (int64_t dim, bool keepdim), extremes<false>(self, dim, keepdim))
// clang-format on

// Every sort is stable.
TensorPair sort(const Tensor& self, std::optional<bool> /*stable*/, int64_t dim, bool descending) {
  return sort(self, dim, descending);
}

TensorPair sort(const Tensor& self, int64_t dim, bool descending) {
  return with_op_name("sort", [&]() -> TensorPair {
    const Tensor indices = sorting_indices(self, dim, descending);
    return {self.gather(dim, indices), indices};
  });
}

Tensor argsort(const Tensor& self, int64_t dim, bool descending) {
  return with_op_name("argsort", [&] { return sorting_indices(self, dim, descending); });
}

Tensor argsort(const Tensor& self, bool /*stable*/, int64_t dim, bool descending) {
  return argsort(self, dim, descending);
}

TensorPair topk(const Tensor& self, int64_t k, int64_t dim, bool largest, bool /*sorted*/) {
  return with_op_name("topk", [&]() -> TensorPair {
    const Tensor indices = call(Argtopk{k, dim, largest}, self);
    return {self.gather(dim, indices), indices};
  });
}

bool equal(const Tensor& self, const Tensor& other) {
  return with_op_name(
      "equal", [&] { return self.sizes() == other.sizes() && (self == other).all().item<bool>(); });
}

bool allclose(const Tensor& self, const Tensor& other, double rtol, double atol, bool equal_nan) {
  return with_op_name(
      "allclose", [&] { return isclose(self, other, rtol, atol, equal_nan).all().item<bool>(); });
}

Tensor Tensor::std() const { return call(Std{}, *this); }
Tensor Tensor::std(const Dims& dim, const Scalar& correction, bool keepdim) const {
  return call(Std{dim, correction, keepdim}, *this);
}
Tensor Tensor::std(const Dims& dim, bool unbiased, bool keepdim) const {
  return std(dim, Scalar(unbiased ? 1 : 0), keepdim);
}
const Tensor& Tensor::cumsum_(int64_t dim, MaybeDType dtype) const {
  if (dtype && dtype != this->dtype()) {
    throw Error("cumsum_", text("expected the tensor's own {}, got {}", this->dtype(), *dtype));
  }
  return call_in_place(Cumsum{dim, dtype}, *this);
}
void declare_reduction_composites() {
  // Each of these picks one function from among its overloads.
  using Whole = Tensor (*)(const Tensor&);
  using WholeAs = Tensor (*)(const Tensor&, MaybeDType);
  using Along = Tensor (*)(const Tensor&, int64_t, bool);
  using Sort = TensorPair (*)(const Tensor&, std::optional<bool>, int64_t, bool);
  declare_composite("sum(Tensor self, dtype? dtype=None) -> Tensor | out", WholeAs{sum});
  declare_composite("mean(Tensor self, dtype? dtype=None) -> Tensor | out", WholeAs{mean});
  declare_composite("max(Tensor self) -> Tensor | out", Whole{max});
  declare_composite("min(Tensor self) -> Tensor | out", Whole{min});
  declare_composite("any(Tensor self) -> Tensor | out", Whole{any});
  declare_composite("all(Tensor self) -> Tensor | out", Whole{all});
  declare_composite("any.dim(Tensor self, int dim, bool keepdim=False) -> Tensor | out",
                    Along{any});
  declare_composite("all.dim(Tensor self, int dim, bool keepdim=False) -> Tensor | out",
                    Along{all});
  declare_composite("max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)",
                    extremes<true>);
  declare_composite("min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)",
                    extremes<false>);
  declare_composite(
      "sort.stable(Tensor self, bool? stable, int dim=-1, bool descending=False)"
      " -> (Tensor, Tensor)",
      Sort{sort});
  declare_composite("argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor",
                    Along{argsort});
  declare_composite(
      "topk(Tensor self, int k, int dim=-1, bool largest=True, bool sorted=True)"
      " -> (Tensor, Tensor)",
      topk);
}

}  // namespace limpid
