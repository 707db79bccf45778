// Further reductions, scans and order statistics. An empty `dim` names every dimension.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// `any` and `all` over several dimensions. Here an empty list names none.
Tensor any(const Tensor& self, const Dims& dim, bool keepdim = false);
Tensor all(const Tensor& self, const Dims& dim, bool keepdim = false);
/// How many elements are not zero.
Tensor count_nonzero(const Tensor& self, const Dims& dim = {});
/// The sum and the mean of the elements that are not NaN.
Tensor nansum(const Tensor& self, const Dims& dim = {}, bool keepdim = false,
              std::optional<DType> dtype = {});
Tensor nanmean(const Tensor& self, const Dims& dim = {}, bool keepdim = false,
               std::optional<DType> dtype = {});
/// Sums down to sizes that broadcast to the tensor's own.
Tensor sum_to_size(const Tensor& self, const Dims& size);
/// The sum of a matrix's diagonal.
Tensor trace(const Tensor& self);
/// The smallest and the largest elements.
std::tuple<Tensor, Tensor> aminmax(const Tensor& self, std::optional<int64_t> dim = {},
                                   bool keepdim = false);
/// The variance, or the standard deviation, and the mean. A plain number after `dim` is `unbiased`.
std::tuple<Tensor, Tensor> var_mean(const Tensor& self, const Dims& dim = {},
                                    const std::optional<Scalar>& correction = {},
                                    bool keepdim = false);
std::tuple<Tensor, Tensor> var_mean(const Tensor& self, const Dims& dim, bool unbiased,
                                    bool keepdim = false);
std::tuple<Tensor, Tensor> std_mean(const Tensor& self, const Dims& dim = {},
                                    const std::optional<Scalar>& correction = {},
                                    bool keepdim = false);
std::tuple<Tensor, Tensor> std_mean(const Tensor& self, const Dims& dim, bool unbiased,
                                    bool keepdim = false);
/// The middle element, or the lower of two, and along a dimension its index. Any NaN is chosen.
Tensor median(const Tensor& self);
std::tuple<Tensor, Tensor> median(const Tensor& self, int64_t dim, bool keepdim = false);
/// The median of the elements that are not NaN.
Tensor nanmedian(const Tensor& self);
std::tuple<Tensor, Tensor> nanmedian(const Tensor& self, int64_t dim, bool keepdim = false);
/// The `k`th smallest element, counting from 1, and its index.
std::tuple<Tensor, Tensor> kthvalue(const Tensor& self, int64_t k, int64_t dim = -1,
                                    bool keepdim = false);
/// The value below which the share `q` of the elements lies. A vector of shares adds a first
/// dimension.
Tensor quantile(const Tensor& self, const Tensor& q, std::optional<int64_t> dim = {},
                bool keepdim = false, std::string_view interpolation = "linear");
Tensor quantile(const Tensor& self, double q, std::optional<int64_t> dim = {}, bool keepdim = false,
                std::string_view interpolation = "linear");
/// The quantiles of the elements that are not NaN.
Tensor nanquantile(const Tensor& self, const Tensor& q, std::optional<int64_t> dim = {},
                   bool keepdim = false, std::string_view interpolation = "linear");
Tensor nanquantile(const Tensor& self, double q, std::optional<int64_t> dim = {},
                   bool keepdim = false, std::string_view interpolation = "linear");
/// The product of all elements, or along a dimension. Without `dtype`, bools and integers give
/// int64.
Tensor prod(const Tensor& self, std::optional<DType> dtype = {});
Tensor prod(const Tensor& self, int64_t dim, bool keepdim = false, std::optional<DType> dtype = {});
/// The product of each element and those before it.
Tensor cumprod(const Tensor& self, int64_t dim, std::optional<DType> dtype = {});
/// The largest, or smallest, of each element and those before it, and the index of that.
std::tuple<Tensor, Tensor> cummax(const Tensor& self, int64_t dim);
std::tuple<Tensor, Tensor> cummin(const Tensor& self, int64_t dim);
/// `log(cumsum(exp(x)))` without overflow.
Tensor logcumsumexp(const Tensor& self, int64_t dim);
/// Each element less the one before it, `n` times over, once `prepend` and `append` are joined on.
Tensor diff(const Tensor& self, int64_t n = 1, int64_t dim = -1, const Tensor& prepend = {},
            const Tensor& append = {});
/// The smallest of the most frequent elements, and the last index that has it.
std::tuple<Tensor, Tensor> mode(const Tensor& self, int64_t dim = -1, bool keepdim = false);
/// The elements sorted along dimension 0.
Tensor msort(const Tensor& self);
/// How many elements lie in each of `bins` equal parts of the range. If `min` equals `max`, the
/// range is that of the elements.
Tensor histc(const Tensor& self, int64_t bins = 100, const Scalar& min = 0, const Scalar& max = 0);
/// The covariances of the rows. A column counts `fweights` times, with the weight `aweights`.
Tensor cov(const Tensor& self, int64_t correction = 1, const Tensor& fweights = {},
           const Tensor& aweights = {});
/// The correlations of the rows.
Tensor corrcoef(const Tensor& self);
/// The area under straight lines through the heights `y`, which stand at `x`, or `dx` apart.
Tensor trapezoid(const Tensor& y, const Tensor& x, int64_t dim = -1);
Tensor trapezoid(const Tensor& y, const Scalar& dx = 1, int64_t dim = -1);
/// That area up to each point but the first.
Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x, int64_t dim = -1);
Tensor cumulative_trapezoid(const Tensor& y, const Scalar& dx = 1, int64_t dim = -1);

}  // namespace limpid
