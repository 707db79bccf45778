// Reductions, scans, softmax, sorting, and comparisons of whole tensors.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// The sum. Without `dtype`, bools and integers give int64.
Tensor sum(const Tensor& self, std::optional<DType> dtype = {});
const Tensor& sum_out(const Tensor& out, const Tensor& self, std::optional<DType> dtype = {});
Tensor sum(const Tensor& self, const Dims& dim, bool keepdim = false,
           std::optional<DType> dtype = {});
const Tensor& sum_out(const Tensor& out, const Tensor& self, const Dims& dim, bool keepdim = false,
                      std::optional<DType> dtype = {});
/// The mean.
Tensor mean(const Tensor& self, std::optional<DType> dtype = {});
const Tensor& mean_out(const Tensor& out, const Tensor& self, std::optional<DType> dtype = {});
Tensor mean(const Tensor& self, const Dims& dim, bool keepdim = false,
            std::optional<DType> dtype = {});
const Tensor& mean_out(const Tensor& out, const Tensor& self, const Dims& dim, bool keepdim = false,
                       std::optional<DType> dtype = {});
/// The unbiased variance.
Tensor var(const Tensor& self);
const Tensor& var_out(const Tensor& out, const Tensor& self);
template <std::same_as<bool> Bool>
Tensor var(const Tensor& self, Bool unbiased) {
  return self.var(unbiased);
}
/// The variance. A plain number after `dim` is `unbiased`, so pass a correction as `Scalar(2)`.
Tensor var(const Tensor& self, const Dims& dim, bool unbiased, bool keepdim = false);
const Tensor& var_out(const Tensor& out, const Tensor& self, const Dims& dim, bool unbiased,
                      bool keepdim = false);
Tensor var(const Tensor& self, const Dims& dim, const Scalar& correction = 1, bool keepdim = false);
const Tensor& var_out(const Tensor& out, const Tensor& self, const Dims& dim,
                      const Scalar& correction = 1, bool keepdim = false);
/// The largest, or smallest, elements. NaN wins.
Tensor amax(const Tensor& self, const Dims& dim = {}, bool keepdim = false);
const Tensor& amax_out(const Tensor& out, const Tensor& self, const Dims& dim = {},
                       bool keepdim = false);
Tensor amin(const Tensor& self, const Dims& dim = {}, bool keepdim = false);
const Tensor& amin_out(const Tensor& out, const Tensor& self, const Dims& dim = {},
                       bool keepdim = false);
/// The largest, or smallest, element, and along a dimension its index.
Tensor max(const Tensor& self);
const Tensor& max_out(const Tensor& out, const Tensor& self);
std::tuple<Tensor, Tensor> max(const Tensor& self, int64_t dim, bool keepdim = false);
Tensor min(const Tensor& self);
const Tensor& min_out(const Tensor& out, const Tensor& self);
std::tuple<Tensor, Tensor> min(const Tensor& self, int64_t dim, bool keepdim = false);
/// The first index that holds the largest, or smallest, element.
Tensor argmax(const Tensor& self, std::optional<int64_t> dim = {}, bool keepdim = false);
const Tensor& argmax_out(const Tensor& out, const Tensor& self, std::optional<int64_t> dim = {},
                         bool keepdim = false);
Tensor argmin(const Tensor& self, std::optional<int64_t> dim = {}, bool keepdim = false);
const Tensor& argmin_out(const Tensor& out, const Tensor& self, std::optional<int64_t> dim = {},
                         bool keepdim = false);
/// Whether any, or every, element is not zero.
Tensor any(const Tensor& self);
const Tensor& any_out(const Tensor& out, const Tensor& self);
Tensor any(const Tensor& self, int64_t dim, bool keepdim = false);
const Tensor& any_out(const Tensor& out, const Tensor& self, int64_t dim, bool keepdim = false);
Tensor all(const Tensor& self);
const Tensor& all_out(const Tensor& out, const Tensor& self);
Tensor all(const Tensor& self, int64_t dim, bool keepdim = false);
const Tensor& all_out(const Tensor& out, const Tensor& self, int64_t dim, bool keepdim = false);
/// `log(sum(exp(x)))` without overflow.
Tensor logsumexp(const Tensor& self, const Dims& dim, bool keepdim = false);
const Tensor& logsumexp_out(const Tensor& out, const Tensor& self, const Dims& dim,
                            bool keepdim = false);
/// The sum of each element and those before it.
Tensor cumsum(const Tensor& self, int64_t dim, std::optional<DType> dtype = {});
const Tensor& cumsum_out(const Tensor& out, const Tensor& self, int64_t dim,
                         std::optional<DType> dtype = {});
/// `exp(x) / sum(exp(x))` along a dimension, or its logarithm.
Tensor softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype = {});
const Tensor& softmax_out(const Tensor& out, const Tensor& self, int64_t dim,
                          std::optional<DType> dtype = {});
Tensor log_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype = {});
const Tensor& log_softmax_out(const Tensor& out, const Tensor& self, int64_t dim,
                              std::optional<DType> dtype = {});
/// The sorted elements and their indexes. Every sort is stable, and puts NaN above infinity.
std::tuple<Tensor, Tensor> sort(const Tensor& self, int64_t dim = -1, bool descending = false);
std::tuple<Tensor, Tensor> sort(const Tensor& self, std::optional<bool> stable, int64_t dim = -1,
                                bool descending = false);
/// The indexes that `sort` gives.
Tensor argsort(const Tensor& self, int64_t dim = -1, bool descending = false);
Tensor argsort(const Tensor& self, bool stable, int64_t dim = -1, bool descending = false);
Tensor argsort(const Tensor& self, detail::Integer auto dim) { return self.argsort(dim); }
/// The `k` largest, or smallest, elements in order, and their indexes.
std::tuple<Tensor, Tensor> topk(const Tensor& self, int64_t k, int64_t dim = -1,
                                bool largest = true, bool sorted = true);
/// Whether the sizes and all elements are equal.
bool equal(const Tensor& self, const Tensor& other);
/// Whether `isclose` holds everywhere.
bool allclose(const Tensor& self, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);

}  // namespace limpid
