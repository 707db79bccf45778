// The operators as free functions, spelt as libtorch's. Their definitions are in ops/.
//
// `f_out(out, ...)` writes f's result to `out`, resizing it if need be. `f_copy` gives the values
// of the view f in fresh storage. An optional tensor is left out by passing `{}`.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

// Factories
Tensor empty(const Dims& size, const TensorOptions& options = {});
Tensor empty_strided(const Dims& size, const Dims& stride, const TensorOptions& options = {});
Tensor zeros(const Dims& size, const TensorOptions& options = {});
Tensor ones(const Dims& size, const TensorOptions& options = {});
Tensor full(const Dims& size, const Scalar& fill_value, const TensorOptions& options = {});
Tensor scalar_tensor(const Scalar& value, const TensorOptions& options = {});
Tensor arange(const Scalar& end, const TensorOptions& options = {});
Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options = {});
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step,
              const TensorOptions& options = {});
Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps,
                const TensorOptions& options = {});
Tensor eye(int64_t n, const TensorOptions& options = {});
Tensor eye(int64_t n, int64_t m, const TensorOptions& options = {});
Tensor empty_like(const Tensor& self, const TensorOptions& options = {});
Tensor zeros_like(const Tensor& self, const TensorOptions& options = {});
Tensor ones_like(const Tensor& self, const TensorOptions& options = {});
Tensor full_like(const Tensor& self, const Scalar& fill_value, const TensorOptions& options = {});

// Views
Tensor alias(const Tensor& self);
Tensor alias_copy(const Tensor& self);
Tensor detach(const Tensor& self);
Tensor detach_copy(const Tensor& self);
Tensor view_copy(const Tensor& self, const Dims& size);
Tensor view_copy(const Tensor& self, DType dtype);
Tensor t(const Tensor& self);
Tensor t_copy(const Tensor& self);
Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1);
Tensor transpose_copy(const Tensor& self, int64_t dim0, int64_t dim1);
Tensor permute(const Tensor& self, const Dims& dims);
Tensor permute_copy(const Tensor& self, const Dims& dims);
Tensor select(const Tensor& self, int64_t dim, int64_t index);
Tensor select_copy(const Tensor& self, int64_t dim, int64_t index);
Tensor slice(const Tensor& self, int64_t dim = 0, std::optional<int64_t> start = {},
             std::optional<int64_t> end = {}, int64_t step = 1);
Tensor slice_copy(const Tensor& self, int64_t dim = 0, std::optional<int64_t> start = {},
                  std::optional<int64_t> end = {}, int64_t step = 1);
Tensor expand_copy(const Tensor& self, const Dims& size);
Tensor squeeze(const Tensor& self);
Tensor squeeze_copy(const Tensor& self);
Tensor squeeze(const Tensor& self, int64_t dim);
Tensor squeeze_copy(const Tensor& self, int64_t dim);
Tensor unsqueeze(const Tensor& self, int64_t dim);
Tensor unsqueeze_copy(const Tensor& self, int64_t dim);
Tensor diagonal(const Tensor& self, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
Tensor diagonal_copy(const Tensor& self, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
Tensor unfold_copy(const Tensor& self, int64_t dimension, int64_t size, int64_t step);
Tensor as_strided(const Tensor& self, const Dims& size, const Dims& stride,
                  std::optional<int64_t> storage_offset = {});
Tensor as_strided_copy(const Tensor& self, const Dims& size, const Dims& stride,
                       std::optional<int64_t> storage_offset = {});
std::vector<Tensor> split(const Tensor& self, int64_t split_size, int64_t dim = 0);
std::vector<Tensor> split_copy(const Tensor& self, int64_t split_size, int64_t dim = 0);
std::vector<Tensor> split_with_sizes(const Tensor& self, const Dims& split_sizes, int64_t dim = 0);
std::vector<Tensor> split_with_sizes_copy(const Tensor& self, const Dims& split_sizes,
                                          int64_t dim = 0);
std::vector<Tensor> unbind(const Tensor& self, int64_t dim = 0);
std::vector<Tensor> unbind_copy(const Tensor& self, int64_t dim = 0);
/// A strided view that counts in the elements of the 1-D `flat`, whatever its own stride.
Tensor window(const Tensor& flat, const Dims& size, const Dims& stride, int64_t offset);

// Views or copies, as the strides allow
Tensor reshape(const Tensor& self, const Dims& shape);
Tensor flatten(const Tensor& self, int64_t start_dim = 0, int64_t end_dim = -1);
Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length);
std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim = 0);
Tensor movedim(const Tensor& self, int64_t source, int64_t destination);

// Copies, fills and the inverses of views
Tensor clone(const Tensor& self);
Tensor select_scatter(const Tensor& self, const Tensor& src, int64_t dim, int64_t index);
Tensor slice_scatter(const Tensor& self, const Tensor& src, int64_t dim = 0,
                     std::optional<int64_t> start = {}, std::optional<int64_t> end = {},
                     int64_t step = 1);
Tensor diagonal_scatter(const Tensor& self, const Tensor& src, int64_t offset = 0, int64_t dim1 = 0,
                        int64_t dim2 = 1);
Tensor as_strided_scatter(const Tensor& self, const Tensor& src, const Dims& size,
                          const Dims& stride, std::optional<int64_t> storage_offset = {});
Tensor window_scatter(const Tensor& flat, const Tensor& src, const Dims& size, const Dims& stride,
                      int64_t offset);
Tensor copy(const Tensor& self, const Tensor& src);
Tensor fill(const Tensor& self, const Scalar& value);

// Pointwise
Tensor neg(const Tensor& self);
const Tensor& neg_out(const Tensor& out, const Tensor& self);
Tensor abs(const Tensor& self);
const Tensor& abs_out(const Tensor& out, const Tensor& self);
Tensor sign(const Tensor& self);
const Tensor& sign_out(const Tensor& out, const Tensor& self);
Tensor floor(const Tensor& self);
const Tensor& floor_out(const Tensor& out, const Tensor& self);
Tensor ceil(const Tensor& self);
const Tensor& ceil_out(const Tensor& out, const Tensor& self);
Tensor round(const Tensor& self);
const Tensor& round_out(const Tensor& out, const Tensor& self);
Tensor reciprocal(const Tensor& self);
const Tensor& reciprocal_out(const Tensor& out, const Tensor& self);
Tensor sqrt(const Tensor& self);
const Tensor& sqrt_out(const Tensor& out, const Tensor& self);
Tensor rsqrt(const Tensor& self);
const Tensor& rsqrt_out(const Tensor& out, const Tensor& self);
Tensor exp(const Tensor& self);
const Tensor& exp_out(const Tensor& out, const Tensor& self);
Tensor expm1(const Tensor& self);
const Tensor& expm1_out(const Tensor& out, const Tensor& self);
Tensor log(const Tensor& self);
const Tensor& log_out(const Tensor& out, const Tensor& self);
Tensor log1p(const Tensor& self);
const Tensor& log1p_out(const Tensor& out, const Tensor& self);
Tensor sin(const Tensor& self);
const Tensor& sin_out(const Tensor& out, const Tensor& self);
Tensor cos(const Tensor& self);
const Tensor& cos_out(const Tensor& out, const Tensor& self);
Tensor tanh(const Tensor& self);
const Tensor& tanh_out(const Tensor& out, const Tensor& self);
Tensor sigmoid(const Tensor& self);
const Tensor& sigmoid_out(const Tensor& out, const Tensor& self);
Tensor erf(const Tensor& self);
const Tensor& erf_out(const Tensor& out, const Tensor& self);
Tensor relu(const Tensor& self);
const Tensor& relu_out(const Tensor& out, const Tensor& self);
Tensor silu(const Tensor& self);
const Tensor& silu_out(const Tensor& out, const Tensor& self);
Tensor logical_not(const Tensor& self);
const Tensor& logical_not_out(const Tensor& out, const Tensor& self);
Tensor square(const Tensor& self);
Tensor isnan(const Tensor& self);
Tensor isinf(const Tensor& self);
Tensor isfinite(const Tensor& self);
Tensor leaky_relu(const Tensor& self, const Scalar& negative_slope = 0.01);
const Tensor& leaky_relu_out(const Tensor& out, const Tensor& self,
                             const Scalar& negative_slope = 0.01);
Tensor gelu(const Tensor& self, std::string_view approximate = "none");
const Tensor& gelu_out(const Tensor& out, const Tensor& self,
                       std::string_view approximate = "none");
Tensor add(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
const Tensor& add_out(const Tensor& out, const Tensor& self, const Tensor& other,
                      const Scalar& alpha = 1);
Tensor add(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
const Tensor& add_out(const Tensor& out, const Tensor& self, const Scalar& other,
                      const Scalar& alpha = 1);
Tensor sub(const Tensor& self, const Tensor& other, const Scalar& alpha = 1);
const Tensor& sub_out(const Tensor& out, const Tensor& self, const Tensor& other,
                      const Scalar& alpha = 1);
Tensor sub(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
const Tensor& sub_out(const Tensor& out, const Tensor& self, const Scalar& other,
                      const Scalar& alpha = 1);
Tensor mul(const Tensor& self, const Tensor& other);
const Tensor& mul_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor mul(const Tensor& self, const Scalar& other);
const Tensor& mul_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor div(const Tensor& self, const Tensor& other);
const Tensor& div_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor div(const Tensor& self, const Scalar& other);
const Tensor& div_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor remainder(const Tensor& self, const Tensor& other);
const Tensor& remainder_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor remainder(const Tensor& self, const Scalar& other);
const Tensor& remainder_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor eq(const Tensor& self, const Tensor& other);
const Tensor& eq_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor eq(const Tensor& self, const Scalar& other);
const Tensor& eq_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor ne(const Tensor& self, const Tensor& other);
const Tensor& ne_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor ne(const Tensor& self, const Scalar& other);
const Tensor& ne_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor lt(const Tensor& self, const Tensor& other);
const Tensor& lt_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor lt(const Tensor& self, const Scalar& other);
const Tensor& lt_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor le(const Tensor& self, const Tensor& other);
const Tensor& le_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor le(const Tensor& self, const Scalar& other);
const Tensor& le_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor gt(const Tensor& self, const Tensor& other);
const Tensor& gt_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor gt(const Tensor& self, const Scalar& other);
const Tensor& gt_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor ge(const Tensor& self, const Tensor& other);
const Tensor& ge_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor ge(const Tensor& self, const Scalar& other);
const Tensor& ge_out(const Tensor& out, const Tensor& self, const Scalar& other);
Tensor div(const Tensor& self, const Tensor& other, std::optional<std::string_view> rounding_mode);
const Tensor& div_out(const Tensor& out, const Tensor& self, const Tensor& other,
                      std::optional<std::string_view> rounding_mode);
Tensor pow(const Tensor& self, const Tensor& exponent);
const Tensor& pow_out(const Tensor& out, const Tensor& self, const Tensor& exponent);
Tensor pow(const Tensor& self, const Scalar& exponent);
const Tensor& pow_out(const Tensor& out, const Tensor& self, const Scalar& exponent);
Tensor maximum(const Tensor& self, const Tensor& other);
const Tensor& maximum_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor minimum(const Tensor& self, const Tensor& other);
const Tensor& minimum_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor clamp(const Tensor& self, const std::optional<Scalar>& min,
             const std::optional<Scalar>& max = {});
const Tensor& clamp_out(const Tensor& out, const Tensor& self, const std::optional<Scalar>& min,
                        const std::optional<Scalar>& max = {});
Tensor clamp_min(const Tensor& self, const Scalar& min);
Tensor clamp_max(const Tensor& self, const Scalar& max);
Tensor addcmul(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value = 1);
const Tensor& addcmul_out(const Tensor& out, const Tensor& self, const Tensor& tensor1,
                          const Tensor& tensor2, const Scalar& value = 1);
Tensor addcdiv(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value = 1);
const Tensor& addcdiv_out(const Tensor& out, const Tensor& self, const Tensor& tensor1,
                          const Tensor& tensor2, const Scalar& value = 1);
Tensor lerp(const Tensor& self, const Tensor& end, const Scalar& weight);
const Tensor& lerp_out(const Tensor& out, const Tensor& self, const Tensor& end,
                       const Scalar& weight);
Tensor masked_fill(const Tensor& self, const Tensor& mask, const Scalar& value);
Tensor logical_and(const Tensor& self, const Tensor& other);
const Tensor& logical_and_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor logical_or(const Tensor& self, const Tensor& other);
const Tensor& logical_or_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor rsub(const Tensor& self, const Scalar& other, const Scalar& alpha = 1);
Tensor where(const Tensor& condition, const Tensor& self, const Tensor& other);
Tensor where(const Tensor& condition, const Tensor& self, const Scalar& other);
Tensor where(const Tensor& condition, const Scalar& self, const Tensor& other);
Tensor where(const Tensor& condition, const Scalar& self, const Scalar& other);
const Tensor& where_out(const Tensor& out, const Tensor& condition, const Tensor& self,
                        const Tensor& other);
Tensor pow(const Scalar& self, const Tensor& exponent);
Tensor operator-(const Tensor& self);
/// `~`, `&` and `|` take bool tensors.
Tensor operator~(const Tensor& self);
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, const Scalar& b);
Tensor operator+(const Scalar& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Scalar& b);
Tensor operator-(const Scalar& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Scalar& b);
Tensor operator*(const Scalar& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Scalar& b);
Tensor operator/(const Scalar& a, const Tensor& b);
Tensor operator%(const Tensor& a, const Tensor& b);
Tensor operator%(const Tensor& a, const Scalar& b);
Tensor operator==(const Tensor& a, const Tensor& b);
Tensor operator==(const Tensor& a, const Scalar& b);
Tensor operator==(const Scalar& a, const Tensor& b);
Tensor operator!=(const Tensor& a, const Tensor& b);
Tensor operator!=(const Tensor& a, const Scalar& b);
Tensor operator!=(const Scalar& a, const Tensor& b);
Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator<(const Tensor& a, const Scalar& b);
Tensor operator<(const Scalar& a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Scalar& b);
Tensor operator<=(const Scalar& a, const Tensor& b);
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, const Scalar& b);
Tensor operator>(const Scalar& a, const Tensor& b);
Tensor operator>=(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, const Scalar& b);
Tensor operator>=(const Scalar& a, const Tensor& b);

// Reductions and scans
Tensor sum(const Tensor& self, std::optional<DType> dtype = {});
const Tensor& sum_out(const Tensor& out, const Tensor& self, std::optional<DType> dtype = {});
Tensor sum(const Tensor& self, const Dims& dim, bool keepdim = false,
           std::optional<DType> dtype = {});
const Tensor& sum_out(const Tensor& out, const Tensor& self, const Dims& dim, bool keepdim = false,
                      std::optional<DType> dtype = {});
Tensor mean(const Tensor& self, std::optional<DType> dtype = {});
const Tensor& mean_out(const Tensor& out, const Tensor& self, std::optional<DType> dtype = {});
Tensor mean(const Tensor& self, const Dims& dim, bool keepdim = false,
            std::optional<DType> dtype = {});
const Tensor& mean_out(const Tensor& out, const Tensor& self, const Dims& dim, bool keepdim = false,
                       std::optional<DType> dtype = {});
Tensor var(const Tensor& self);
const Tensor& var_out(const Tensor& out, const Tensor& self);
Tensor var(const Tensor& self, const Dims& dim, const Scalar& correction = 1, bool keepdim = false);
const Tensor& var_out(const Tensor& out, const Tensor& self, const Dims& dim,
                      const Scalar& correction = 1, bool keepdim = false);
Tensor amax(const Tensor& self, const Dims& dim = {}, bool keepdim = false);
const Tensor& amax_out(const Tensor& out, const Tensor& self, const Dims& dim = {},
                       bool keepdim = false);
Tensor amin(const Tensor& self, const Dims& dim = {}, bool keepdim = false);
const Tensor& amin_out(const Tensor& out, const Tensor& self, const Dims& dim = {},
                       bool keepdim = false);
Tensor max(const Tensor& self);
const Tensor& max_out(const Tensor& out, const Tensor& self);
std::tuple<Tensor, Tensor> max(const Tensor& self, int64_t dim, bool keepdim = false);
Tensor min(const Tensor& self);
const Tensor& min_out(const Tensor& out, const Tensor& self);
std::tuple<Tensor, Tensor> min(const Tensor& self, int64_t dim, bool keepdim = false);
Tensor argmax(const Tensor& self, std::optional<int64_t> dim = {}, bool keepdim = false);
const Tensor& argmax_out(const Tensor& out, const Tensor& self, std::optional<int64_t> dim = {},
                         bool keepdim = false);
Tensor argmin(const Tensor& self, std::optional<int64_t> dim = {}, bool keepdim = false);
const Tensor& argmin_out(const Tensor& out, const Tensor& self, std::optional<int64_t> dim = {},
                         bool keepdim = false);
Tensor any(const Tensor& self);
const Tensor& any_out(const Tensor& out, const Tensor& self);
Tensor any(const Tensor& self, int64_t dim, bool keepdim = false);
const Tensor& any_out(const Tensor& out, const Tensor& self, int64_t dim, bool keepdim = false);
Tensor all(const Tensor& self);
const Tensor& all_out(const Tensor& out, const Tensor& self);
Tensor all(const Tensor& self, int64_t dim, bool keepdim = false);
const Tensor& all_out(const Tensor& out, const Tensor& self, int64_t dim, bool keepdim = false);
Tensor logsumexp(const Tensor& self, const Dims& dim, bool keepdim = false);
const Tensor& logsumexp_out(const Tensor& out, const Tensor& self, const Dims& dim,
                            bool keepdim = false);
Tensor cumsum(const Tensor& self, int64_t dim, std::optional<DType> dtype = {});
const Tensor& cumsum_out(const Tensor& out, const Tensor& self, int64_t dim,
                         std::optional<DType> dtype = {});
Tensor softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype = {});
const Tensor& softmax_out(const Tensor& out, const Tensor& self, int64_t dim,
                          std::optional<DType> dtype = {});
Tensor log_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype = {});
const Tensor& log_softmax_out(const Tensor& out, const Tensor& self, int64_t dim,
                              std::optional<DType> dtype = {});
std::tuple<Tensor, Tensor> sort(const Tensor& self, int64_t dim = -1, bool descending = false);
std::tuple<Tensor, Tensor> sort(const Tensor& self, std::optional<bool> stable, int64_t dim,
                                bool descending);
Tensor argsort(const Tensor& self, int64_t dim = -1, bool descending = false);
std::tuple<Tensor, Tensor> topk(const Tensor& self, int64_t k, int64_t dim = -1,
                                bool largest = true, bool sorted = true);
bool equal(const Tensor& self, const Tensor& other);
bool allclose(const Tensor& self, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);

// Indexing and joining
Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index);
const Tensor& index_select_out(const Tensor& out, const Tensor& self, int64_t dim,
                               const Tensor& index);
Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                 const Scalar& alpha = 1);
const Tensor& index_add_out(const Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                            const Tensor& source, const Scalar& alpha = 1);
Tensor index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source);
const Tensor& index_copy_out(const Tensor& out, const Tensor& self, int64_t dim,
                             const Tensor& index, const Tensor& source);
Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value);
Tensor gather(const Tensor& self, int64_t dim, const Tensor& index);
const Tensor& gather_out(const Tensor& out, const Tensor& self, int64_t dim, const Tensor& index);
Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src);
const Tensor& scatter_out(const Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                          const Tensor& src);
Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value);
const Tensor& scatter_out(const Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                          const Scalar& value);
Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src);
const Tensor& scatter_add_out(const Tensor& out, const Tensor& self, int64_t dim,
                              const Tensor& index, const Tensor& src);
Tensor nonzero(const Tensor& self);
Tensor masked_select(const Tensor& self, const Tensor& mask);
Tensor flip(const Tensor& self, const Dims& dims);
Tensor roll(const Tensor& self, const Dims& shifts, const Dims& dims = {});
Tensor tril(const Tensor& self, int64_t diagonal = 0);
const Tensor& tril_out(const Tensor& out, const Tensor& self, int64_t diagonal = 0);
Tensor triu(const Tensor& self, int64_t diagonal = 0);
const Tensor& triu_out(const Tensor& out, const Tensor& self, int64_t diagonal = 0);
Tensor constant_pad_nd(const Tensor& self, const Dims& pad, const Scalar& value = 0);
/// An undefined index takes its whole dimension.
Tensor index(const Tensor& self, const std::vector<Tensor>& indices);
Tensor index_put(const Tensor& self, const std::vector<Tensor>& indices, const Tensor& values,
                 bool accumulate = false);
const Tensor& index_put_(const Tensor& self, const std::vector<Tensor>& indices,
                         const Tensor& values, bool accumulate = false);
Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx = -1);
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
const Tensor& cat_out(const Tensor& out, const std::vector<Tensor>& tensors, int64_t dim = 0);
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);
const Tensor& stack_out(const Tensor& out, const std::vector<Tensor>& tensors, int64_t dim = 0);

// Linear algebra
Tensor dot(const Tensor& self, const Tensor& tensor);
const Tensor& dot_out(const Tensor& out, const Tensor& self, const Tensor& tensor);
Tensor mv(const Tensor& self, const Tensor& vec);
const Tensor& mv_out(const Tensor& out, const Tensor& self, const Tensor& vec);
Tensor mm(const Tensor& self, const Tensor& mat2);
const Tensor& mm_out(const Tensor& out, const Tensor& self, const Tensor& mat2);
Tensor bmm(const Tensor& self, const Tensor& mat2);
const Tensor& bmm_out(const Tensor& out, const Tensor& self, const Tensor& mat2);
Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
             const Scalar& alpha = 1);
const Tensor& addmm_out(const Tensor& out, const Tensor& self, const Tensor& mat1,
                        const Tensor& mat2, const Scalar& beta = 1, const Scalar& alpha = 1);
Tensor matmul(const Tensor& self, const Tensor& other);
const Tensor& matmul_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

// Shorthands for the above
using TensorList = std::vector<Tensor>;
const Tensor& relu_(const Tensor& self);
Tensor max(const Tensor& self, const Tensor& other);
Tensor min(const Tensor& self, const Tensor& other);
Tensor div(const Tensor& self, const Scalar& other, std::optional<std::string_view> rounding_mode);
Tensor outer(const Tensor& self, const Tensor& vec2);
template <std::same_as<bool> Bool>
Tensor var(const Tensor& self, Bool unbiased) {
  return self.var(unbiased);
}

// Random numbers
Tensor multinomial(const Tensor& self, int64_t num_samples, bool replacement = false);
/// Seeds this thread's generator.
void manual_seed(std::uint64_t seed);
Tensor rand(const Dims& size, const TensorOptions& options = {});
Tensor randn(const Dims& size, const TensorOptions& options = {});
Tensor rand_like(const Tensor& self, const TensorOptions& options = {});
Tensor randn_like(const Tensor& self, const TensorOptions& options = {});
Tensor randint(int64_t high, const Dims& size, const TensorOptions& options = {});
Tensor randint(int64_t low, int64_t high, const Dims& size, const TensorOptions& options = {});
Tensor randperm(int64_t n, const TensorOptions& options = {});
Tensor dropout(const Tensor& input, double p, bool train);

// Neural networks
namespace Reduction {
enum Reduction : int64_t { None, Mean, Sum };
}
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const Dims& stride = 1, const Dims& padding = 0, const Dims& dilation = 1,
              int64_t groups = 1);
Tensor max_pool2d(const Tensor& self, const Dims& kernel_size, const Dims& stride = {},
                  const Dims& padding = 0, const Dims& dilation = 1, bool ceil_mode = false);
Tensor avg_pool2d(const Tensor& self, const Dims& kernel_size, const Dims& stride = {},
                  const Dims& padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = {});
Tensor adaptive_avg_pool2d(const Tensor& self, const Dims& output_size);
/// In training, writes the running statistics. The last argument is libtorch's, and means nothing.
Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var, bool training,
                  double momentum, double eps, bool cudnn = false);
Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Tensor& attn_mask = {}, double dropout_p = 0,
                                    bool is_causal = false, std::optional<double> scale = {},
                                    bool enable_gqa = false);
Tensor mse_loss(const Tensor& self, const Tensor& target, int64_t reduction = Reduction::Mean);
Tensor nll_loss(const Tensor& self, const Tensor& target, const Tensor& weight = {},
                int64_t reduction = Reduction::Mean, int64_t ignore_index = -100);
Tensor cross_entropy_loss(const Tensor& self, const Tensor& target, const Tensor& weight = {},
                          int64_t reduction = Reduction::Mean, int64_t ignore_index = -100,
                          double label_smoothing = 0);

}  // namespace limpid
