// The methods of Tensor that stand for the composite functions of the same names.
#include <limpid/ops/functions.h>
#include "ops/composite.h"

namespace limpid {
namespace {

bool is_tracked(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }
bool is_tracked(const auto& /*attribute*/) { return false; }
bool any_is_tracked(const auto&... arguments) { return (is_tracked(arguments) || ...); }

}  // namespace

// No template can define a function of a given name. `parameters` come in parentheses, and then
// their names.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define LIMPID_METHOD(Result, name, parameters, ...)                                           \
  Result Tensor::name parameters const { return limpid::name(*this __VA_OPT__(,) __VA_ARGS__); }
#define LIMPID_UPDATE(name, parameters, ...)                                                   \
  const Tensor& Tensor::name##_ parameters const {                                             \
    return update(#name "_", *this, any_is_tracked(*this __VA_OPT__(,) __VA_ARGS__),           \
                  [&](const Tensor& old) { return limpid::name(old __VA_OPT__(,) __VA_ARGS__); }); \
  }
#define LIMPID_METHODS(...) LIMPID_METHOD(Tensor, __VA_ARGS__) LIMPID_UPDATE(__VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

// Mathematical functions
LIMPID_METHODS(trunc, ())
LIMPID_METHODS(frac, ())
LIMPID_METHODS(round, (int64_t decimals), decimals)
LIMPID_METHODS(sgn, ())
LIMPID_METHODS(deg2rad, ())
LIMPID_METHODS(rad2deg, ())
LIMPID_METHODS(sinc, ())
LIMPID_METHODS(logit, (std::optional<double> eps), eps)
LIMPID_METHODS(nan_to_num, (std::optional<double> nan, std::optional<double> posinf, std::optional<double> neginf), nan, posinf, neginf)
LIMPID_METHOD(Tensor, isposinf, ())
LIMPID_METHOD(Tensor, isneginf, ())
LIMPID_METHOD(Tensor, isreal, ())
LIMPID_METHOD(Tensor, isclose, (const Tensor& other, double rtol, double atol, bool equal_nan), other, rtol, atol, equal_nan)
LIMPID_METHODS(logical_xor, (const Tensor& other), other)
LIMPID_METHODS(fmod, (const Tensor& other), other)
LIMPID_METHODS(fmod, (const Scalar& other), other)
LIMPID_METHOD(Tensor, fmax, (const Tensor& other), other)
LIMPID_METHOD(Tensor, fmin, (const Tensor& other), other)
LIMPID_METHODS(copysign, (const Tensor& other), other)
LIMPID_METHODS(copysign, (const Scalar& other), other)
LIMPID_METHODS(heaviside, (const Tensor& values), values)
LIMPID_METHODS(ldexp, (const Tensor& other), other)
LIMPID_METHODS(xlogy, (const Tensor& other), other)
LIMPID_METHODS(xlogy, (const Scalar& other), other)
LIMPID_METHOD(Tensor, logaddexp, (const Tensor& other), other)
LIMPID_METHOD(Tensor, logaddexp2, (const Tensor& other), other)
LIMPID_METHOD(Tensor, float_power, (const Tensor& exponent), exponent)
LIMPID_METHOD(Tensor, float_power, (const Scalar& exponent), exponent)
LIMPID_METHODS(floor_divide, (const Tensor& other), other)
LIMPID_METHODS(floor_divide, (const Scalar& other), other)
LIMPID_METHODS(true_divide, (const Tensor& other), other)
LIMPID_METHODS(true_divide, (const Scalar& other), other)
LIMPID_METHODS(lerp, (const Tensor& end, const Tensor& weight), end, weight)
LIMPID_METHODS(clamp, (const Tensor& min, const Tensor& max), min, max)
LIMPID_METHODS(clamp_min, (const Tensor& min), min)
LIMPID_METHODS(clamp_max, (const Tensor& max), max)
LIMPID_METHODS(clip, (const std::optional<Scalar>& min, const std::optional<Scalar>& max), min, max)
LIMPID_METHOD(Tensor, signbit, ())
LIMPID_METHODS(mvlgamma, (int64_t p), p)

// Bits
LIMPID_METHODS(bitwise_not, ())
LIMPID_METHODS(bitwise_and, (const Scalar& other), other)
LIMPID_METHODS(bitwise_or, (const Scalar& other), other)
LIMPID_METHODS(bitwise_xor, (const Scalar& other), other)
LIMPID_METHODS(bitwise_left_shift, (const Scalar& other), other)
LIMPID_METHODS(bitwise_right_shift, (const Scalar& other), other)

// Activations
LIMPID_METHOD(Tensor, hardshrink, (const Scalar& lambd), lambd)
LIMPID_METHOD(Tensor, prelu, (const Tensor& weight), weight)

// Shapes
LIMPID_METHOD(Tensor, broadcast_to, (const Dims& size), size)
LIMPID_METHOD(Tensor, ravel, ())
LIMPID_METHOD(Tensor, narrow, (int64_t dim, const Tensor& start, int64_t length), dim, start, length)
LIMPID_METHOD(Tensor, narrow_copy, (int64_t dim, int64_t start, int64_t length), dim, start, length)
LIMPID_METHOD(Tensor, movedim, (const Dims& source, const Dims& destination), source, destination)
LIMPID_METHOD(Tensor, swapaxes, (int64_t axis0, int64_t axis1), axis0, axis1)
LIMPID_METHOD(Tensor, adjoint, ())
LIMPID_METHOD(Tensor, numpy_T, ())
LIMPID_METHOD(Tensors, tensor_split, (int64_t sections, int64_t dim), sections, dim)
LIMPID_METHOD(Tensors, tensor_split, (const Dims& indices, int64_t dim), indices, dim)
LIMPID_METHOD(Tensors, tensor_split, (const Tensor& tensor_indices_or_sections, int64_t dim), tensor_indices_or_sections, dim)
LIMPID_METHOD(Tensors, hsplit, (int64_t sections), sections)
LIMPID_METHOD(Tensors, hsplit, (const Dims& indices), indices)
LIMPID_METHOD(Tensors, vsplit, (int64_t sections), sections)
LIMPID_METHOD(Tensors, vsplit, (const Dims& indices), indices)
LIMPID_METHOD(Tensors, dsplit, (int64_t sections), sections)
LIMPID_METHOD(Tensors, dsplit, (const Dims& indices), indices)
LIMPID_METHOD(Tensor, tile, (const Dims& dims), dims)
LIMPID_METHOD(Tensor, repeat_interleave, (const Tensor& repeats, std::optional<int64_t> dim, std::optional<int64_t> output_size), repeats, dim, output_size)
LIMPID_METHOD(Tensor, repeat_interleave, (int64_t repeats, std::optional<int64_t> dim, std::optional<int64_t> output_size), repeats, dim, output_size)
LIMPID_METHOD(Tensor, roll, (const Dims& shifts, const Dims& dims), shifts, dims)
LIMPID_METHOD(Tensor, fliplr, ())
LIMPID_METHOD(Tensor, flipud, ())
LIMPID_METHOD(Tensor, rot90, (int64_t k, const Dims& dims), k, dims)
LIMPID_METHOD(Tensor, diag_embed, (int64_t offset, int64_t dim1, int64_t dim2), offset, dim1, dim2)
LIMPID_METHOD(Tensor, diag, (int64_t diagonal), diagonal)
LIMPID_METHOD(Tensor, diagflat, (int64_t offset), offset)

// Linear algebra
LIMPID_METHOD(Tensor, addmv, (const Tensor& mat, const Tensor& vec, const Scalar& beta, const Scalar& alpha), mat, vec, beta, alpha)
LIMPID_METHOD(Tensor, addr, (const Tensor& vec1, const Tensor& vec2, const Scalar& beta, const Scalar& alpha), vec1, vec2, beta, alpha)
LIMPID_METHOD(Tensor, baddbmm, (const Tensor& batch1, const Tensor& batch2, const Scalar& beta, const Scalar& alpha), batch1, batch2, beta, alpha)
LIMPID_METHOD(Tensor, addbmm, (const Tensor& batch1, const Tensor& batch2, const Scalar& beta, const Scalar& alpha), batch1, batch2, beta, alpha)
LIMPID_METHOD(Tensor, outer, (const Tensor& vec2), vec2)
LIMPID_METHOD(Tensor, ger, (const Tensor& vec2), vec2)
LIMPID_METHOD(Tensor, inner, (const Tensor& other), other)
LIMPID_METHOD(Tensor, vdot, (const Tensor& other), other)
LIMPID_METHOD(Tensor, kron, (const Tensor& other), other)
LIMPID_METHOD(Tensor, cross, (const Tensor& other, std::optional<int64_t> dim), other, dim)
LIMPID_METHOD(Tensor, inverse, ())
LIMPID_METHOD(Tensor, det, ())
LIMPID_METHOD(Tensor, logdet, ())
LIMPID_METHOD(TensorPair, slogdet, ())
LIMPID_METHOD(Tensor, matrix_exp, ())
LIMPID_METHOD(Tensor, matrix_power, (int64_t n), n)
LIMPID_METHOD(Tensor, pinverse, (double rcond), rcond)
LIMPID_METHOD(Tensor, cholesky, (bool upper), upper)
LIMPID_METHOD(Tensor, cholesky_inverse, (bool upper), upper)
LIMPID_METHOD(Tensor, cholesky_solve, (const Tensor& input2, bool upper), input2, upper)
LIMPID_METHOD(Tensor, norm, (const Scalar& p), p)
LIMPID_METHOD(Tensor, norm, (const std::optional<Scalar>& p, DType dtype), p, dtype)
LIMPID_METHOD(Tensor, norm, (const std::optional<Scalar>& p, const Dims& dim, bool keepdim, std::optional<DType> dtype), p, dim, keepdim, dtype)
LIMPID_METHOD(Tensor, dist, (const Tensor& other, const Scalar& p), other, p)
LIMPID_METHOD(Tensor, renorm, (const Scalar& p, int64_t dim, const Scalar& maxnorm), p, dim, maxnorm)

// Reductions and scans
LIMPID_METHOD(Tensor, any, (const Dims& dim, bool keepdim), dim, keepdim)
LIMPID_METHOD(Tensor, all, (const Dims& dim, bool keepdim), dim, keepdim)
LIMPID_METHOD(Tensor, count_nonzero, (const Dims& dim), dim)
LIMPID_METHOD(Tensor, nansum, (const Dims& dim, bool keepdim, std::optional<DType> dtype), dim, keepdim, dtype)
LIMPID_METHOD(Tensor, nanmean, (const Dims& dim, bool keepdim, std::optional<DType> dtype), dim, keepdim, dtype)
LIMPID_METHOD(Tensor, sum_to_size, (const Dims& size), size)
LIMPID_METHOD(Tensor, trace, ())
LIMPID_METHOD(TensorPair, aminmax, (std::optional<int64_t> dim, bool keepdim), dim, keepdim)
LIMPID_METHOD(Tensor, median, ())
LIMPID_METHOD(TensorPair, median, (int64_t dim, bool keepdim), dim, keepdim)
LIMPID_METHOD(Tensor, nanmedian, ())
LIMPID_METHOD(TensorPair, nanmedian, (int64_t dim, bool keepdim), dim, keepdim)
LIMPID_METHOD(TensorPair, kthvalue, (int64_t k, int64_t dim, bool keepdim), k, dim, keepdim)
LIMPID_METHOD(Tensor, quantile, (const Tensor& q, std::optional<int64_t> dim, bool keepdim, std::string_view interpolation), q, dim, keepdim, interpolation)
LIMPID_METHOD(Tensor, quantile, (double q, std::optional<int64_t> dim, bool keepdim, std::string_view interpolation), q, dim, keepdim, interpolation)
LIMPID_METHOD(Tensor, nanquantile, (const Tensor& q, std::optional<int64_t> dim, bool keepdim, std::string_view interpolation), q, dim, keepdim, interpolation)
LIMPID_METHOD(Tensor, nanquantile, (double q, std::optional<int64_t> dim, bool keepdim, std::string_view interpolation), q, dim, keepdim, interpolation)
LIMPID_METHOD(Tensor, prod, (std::optional<DType> dtype), dtype)
LIMPID_METHOD(Tensor, prod, (int64_t dim, bool keepdim, std::optional<DType> dtype), dim, keepdim, dtype)
LIMPID_METHOD(Tensor, cumprod, (int64_t dim, std::optional<DType> dtype), dim, dtype)
LIMPID_UPDATE(cumprod, (int64_t dim, std::optional<DType> dtype), dim, dtype)
LIMPID_METHOD(TensorPair, cummax, (int64_t dim), dim)
LIMPID_METHOD(TensorPair, cummin, (int64_t dim), dim)
LIMPID_METHOD(Tensor, logcumsumexp, (int64_t dim), dim)
LIMPID_METHOD(TensorPair, mode, (int64_t dim, bool keepdim), dim, keepdim)
LIMPID_METHOD(TensorPair, sort, (int64_t dim, bool descending), dim, descending)
LIMPID_METHOD(TensorPair, sort, (std::optional<bool> stable, int64_t dim, bool descending), stable, dim, descending)
LIMPID_METHOD(Tensor, argsort, (int64_t dim, bool descending), dim, descending)
LIMPID_METHOD(Tensor, argsort, (bool stable, int64_t dim, bool descending), stable, dim, descending)
LIMPID_METHOD(TensorPair, topk, (int64_t k, int64_t dim, bool largest, bool sorted), k, dim, largest, sorted)
LIMPID_METHOD(bool, equal, (const Tensor& other), other)
LIMPID_METHOD(bool, allclose, (const Tensor& other, double rtol, double atol, bool equal_nan), other, rtol, atol, equal_nan)
LIMPID_METHOD(Tensor, msort, ())
LIMPID_METHOD(Tensor, histc, (int64_t bins, const Scalar& min, const Scalar& max), bins, min, max)
LIMPID_METHOD(Tensor, cov, (int64_t correction, const Tensor& fweights, const Tensor& aweights), correction, fweights, aweights)
LIMPID_METHOD(Tensor, corrcoef, ())
LIMPID_METHOD(Tensor, diff, (int64_t n, int64_t dim, const Tensor& prepend, const Tensor& append), n, dim, prepend, append)

// Searching
LIMPID_METHOD(Tensor, bincount, (const Tensor& weights, int64_t minlength), weights, minlength)
LIMPID_METHOD(Tensor, argwhere, ())
LIMPID_METHOD(Tensor, nonzero_static, (int64_t size, int64_t fill_value), size, fill_value)

// Indexing
LIMPID_METHOD(Tensor, take, (const Tensor& index), index)
LIMPID_METHODS(put, (const Tensor& index, const Tensor& source, bool accumulate), index, source, accumulate)
LIMPID_METHOD(Tensor, take_along_dim, (const Tensor& indices, std::optional<int64_t> dim), indices, dim)
LIMPID_METHODS(masked_scatter, (const Tensor& mask, const Tensor& source), mask, source)
LIMPID_METHODS(index_fill, (int64_t dim, const Tensor& index, const Tensor& value), dim, index, value)
LIMPID_METHODS(scatter_reduce, (int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce, bool include_self), dim, index, src, reduce, include_self)
LIMPID_METHODS(index_reduce, (int64_t dim, const Tensor& index, const Tensor& source, std::string_view reduce, bool include_self), dim, index, source, reduce, include_self)

// Copies
LIMPID_METHOD(Tensor, as_strided_scatter, (const Tensor& src, const Dims& size, const Dims& stride, std::optional<int64_t> storage_offset), src, size, stride, storage_offset)
LIMPID_METHOD(Tensor, clone, (std::optional<MemoryFormat> memory_format), memory_format)

// Random numbers
LIMPID_METHOD(Tensor, bernoulli, ())
LIMPID_METHOD(Tensor, bernoulli, (double p), p)
// clang-format on

}  // namespace limpid
