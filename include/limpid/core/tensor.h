// A handle on a strided array. Copying the handle shares the tensor, and `const` applies to the
// handle, so the in-place methods, which end in an underscore, are const and chain.
//
// The methods have libtorch's names. Each is defined in the layer that it belongs to.
#pragma once

#include <limpid/core/accessor.h>
#include <limpid/core/error.h>
#include <limpid/core/options.h>
#include <limpid/core/scalar.h>
#include <limpid/core/tensor_impl.h>

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

namespace limpid {

namespace autograd {
class GradFn;
}
namespace indexing {
class TensorIndex;
}
namespace detail {
/// A deleted overload takes this, so that the `{}` in `x.view({})` is not read as a dtype.
enum class EmptyBraces : std::uint8_t {};
}  // namespace detail

class Tensor;

namespace detail {
enum class VariableEvent : std::uint8_t { Assigned, MovedFrom, Destroyed };
/// Called before each event while this thread captures a graph, so that the capture can give each
/// variable its original tensor back.
using VariableObserver = void (*)(Tensor& variable, VariableEvent event) noexcept;

/// One observer for each thread. Every Tensor's destructor checks it, and in a shared library a
/// thread-local read is a function call, so it first checks whether any thread has one.
class VariableObservers {
 public:
  /// Sets this thread's observer, which may be null.
  VariableObservers& operator=(VariableObserver observer);
  bool any() const { return count_.load(std::memory_order_relaxed) != 0; }
  static void notify(Tensor& variable, VariableEvent event) noexcept;

 private:
  std::atomic<int> count_{0};
};
extern constinit VariableObservers variable_observer;
}  // namespace detail

class Tensor {
 public:
  /// An undefined tensor, which stands for an absent optional operand.
  Tensor() = default;
  Tensor(std::nullopt_t) {}
  explicit Tensor(detail::Ref<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  Tensor(const Tensor&) = default;
  Tensor(Tensor&& other) noexcept
      : impl_(std::move(other.observed(detail::VariableEvent::MovedFrom))) {}
  ~Tensor() { observed(detail::VariableEvent::Destroyed); }
  Tensor& operator=(const Tensor& other) & {  // NOLINT(bugprone-unhandled-self-assignment)
    observed(detail::VariableEvent::Assigned) = other.impl_;
    return *this;
  }
  Tensor& operator=(Tensor&& other) & noexcept {
    auto& taken = other.observed(detail::VariableEvent::MovedFrom);
    observed(detail::VariableEvent::Assigned) = std::move(taken);
    return *this;
  }
  /// Assigning to a temporary, as in `x[0] = 1`, writes its elements.
  void operator=(const Tensor& src) && { copy_(src); }
  void operator=(Tensor&& src) && { copy_(src); }  // NOLINT(performance-noexcept-move-constructor)
  void operator=(const Scalar& value) && { fill_(value); }

  // Geometry and identity
  bool defined() const { return static_cast<bool>(impl_); }
  const Spec& spec() const { return checked().spec(); }
  DType dtype() const { return spec().dtype; }
  DType scalar_type() const { return dtype(); }
  const Dims& sizes() const { return spec().sizes; }
  const Dims& strides() const { return layout(false).spec().strides; }
  int64_t storage_offset() const { return layout(true).spec().offset; }
  int64_t dim() const { return spec().rank(); }
  int64_t ndimension() const { return dim(); }
  int64_t size(int64_t dim) const { return sizes()[position(dim, "size")]; }
  int64_t stride(int64_t dim) const { return strides()[position(dim, "stride")]; }
  int64_t numel() const { return checked().numel(); }
  int64_t element_size() const { return limpid::element_size(dtype()); }
  int64_t nbytes() const { return numel() * element_size(); }
  bool is_contiguous() const { return layout(false).is_contiguous(); }
  bool is_floating_point() const { return is_floating(dtype()); }
  bool is_cpu() const { return device().is_cpu(); }
  bool is_cuda() const { return device().is_cuda(); }
  bool is_meta() const;
  Device device() const;
  TensorOptions options() const { return TensorOptions(dtype()).device(device()); }
  /// Whether both handles refer to the same tensor.
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
  /// Whether the two tensors share a storage.
  bool is_alias_of(const Tensor& other) const {
    return &checked().storage() == &other.checked().storage();
  }
  bool is_view() const { return static_cast<bool>(checked().base); }
  /// The version counter, which each write to the storage increments.
  int64_t _version() const { return checked().storage().version(); }
  /// Null if the tensor is undefined.
  detail::TensorImpl* impl() const { return impl_.get(); }

  // Elements. A pointer or an accessor sees each write at once, under a guard or `compile` too.
  Scalar item() const;
  template <class T>
  T item() const {
    return item().checked<T>();
  }
  /// In row-major order, converted to T.
  template <class T>
  std::vector<T> to_vector() const {
    using Held = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    auto elements = with_op_name("to_vector", [&] { return std::vector<Held>(numel()); });
    copy_out(elements.data(), dtype_of<T>);
    if constexpr (std::is_same_v<T, bool>) {
      return {elements.begin(), elements.end()};
    } else {
      return elements;
    }
  }
  void* data_ptr() const { return pointer(dtype(), true); }
  const void* const_data_ptr() const { return pointer(dtype(), false); }
  template <class T>
  T* data_ptr() const {
    return static_cast<T*>(pointer(dtype_of<T>, !std::is_const_v<T>));
  }
  template <class T>
  T* mutable_data_ptr() const {
    return data_ptr<T>();
  }
  template <class T>
  const T* const_data_ptr() const {
    return data_ptr<const T>();
  }
  template <class T, std::size_t N>
  Accessor<T, N> accessor() const {
    require_rank(N);
    return {data_ptr<T>(), sizes().data(), strides().data(), impl_->shared_storage()};
  }

  // Gradients
  bool requires_grad() const;
  const Tensor& requires_grad_(bool on = true) const;
  const Tensor& set_requires_grad(bool on) const { return requires_grad_(on); }
  bool is_leaf() const;
  /// Undefined until a backward pass reaches this tensor.
  const Tensor& grad() const;
  Tensor& mutable_grad() const;
  /// The autograd node that produced this tensor; null for a leaf.
  const autograd::GradFn* grad_fn() const;
  void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = {},
                bool create_graph = false) const;
  /// Accumulates only into the `grad` of `inputs`.
  void backward(const Tensor& gradient, std::optional<bool> retain_graph, bool create_graph,
                const std::vector<Tensor>& inputs) const;
  /// Keeps the `grad` of a non-leaf tensor.
  void retain_grad() const;
  bool retains_grad() const;
  /// Gives this tensor the memory, sizes, dtype and device of `new_data`. It keeps its `grad`.
  void set_data(const Tensor& new_data) const;
  /// Calls `hook` with this tensor's gradient. If it returns a defined tensor, that replaces the
  /// gradient. Returns an id for `remove_hook`.
  template <class Hook>
  unsigned register_hook(Hook hook) const {
    return add_hook([hook = std::move(hook)](const Tensor& gradient) mutable -> Tensor {
      if constexpr (std::is_void_v<decltype(hook(gradient))>) {
        hook(gradient);
        return {};
      } else {
        return hook(gradient);
      }
    });
  }
  void remove_hook(unsigned number) const;
  const Tensor& detach_() const;

  // Views
  Tensor alias() const;
  Tensor detach() const;
  Tensor view(const Dims& size) const;
  Tensor view(DType dtype) const;
  Tensor view(detail::EmptyBraces) const = delete;
  Tensor t() const;
  const Tensor& t_() const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  const Tensor& transpose_(int64_t dim0, int64_t dim1) const;
  Tensor permute(const Dims& dims) const;
  Tensor select(int64_t dim, int64_t index) const;
  Tensor slice(int64_t dim = 0, std::optional<int64_t> start = {}, std::optional<int64_t> end = {},
               int64_t step = 1) const;
  Tensor expand(const Dims& size) const;
  Tensor squeeze() const;
  const Tensor& squeeze_() const;
  Tensor squeeze(int64_t dim) const;
  const Tensor& squeeze_(int64_t dim) const;
  Tensor unsqueeze(int64_t dim) const;
  const Tensor& unsqueeze_(int64_t dim) const;
  Tensor diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const;
  Tensor unfold(int64_t dimension, int64_t size, int64_t step) const;
  Tensor as_strided(const Dims& size, const Dims& stride,
                    std::optional<int64_t> storage_offset = {}) const;
  const Tensor& as_strided_(const Dims& size, const Dims& stride,
                            std::optional<int64_t> storage_offset = {}) const;
  std::vector<Tensor> split(int64_t split_size, int64_t dim = 0) const;
  std::vector<Tensor> split_with_sizes(const Dims& split_sizes, int64_t dim = 0) const;
  std::vector<Tensor> unbind(int64_t dim = 0) const;
  const Tensor& resize_(const Dims& size) const;
  const Tensor& set_(const Tensor& source) const;

  // Views or copies, as the strides allow
  Tensor reshape(const Dims& shape) const;
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  Tensor contiguous() const;
  Tensor narrow(int64_t dim, int64_t start, int64_t length) const;
  std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;
  Tensor movedim(int64_t source, int64_t destination) const;
  Tensor view_as(const Tensor& other) const;
  Tensor reshape_as(const Tensor& other) const;
  Tensor expand_as(const Tensor& other) const;
  /// Returns the tensor itself if it already matches and `copy` is false.
  Tensor to(DType dtype, bool non_blocking = false, bool copy = false) const;
  Tensor to(Device device, bool non_blocking = false, bool copy = false) const;
  Tensor to(detail::EmptyBraces, bool = false, bool = false) const = delete;
  Tensor operator[](int64_t index) const;

  // Memory formats
  bool is_contiguous(MemoryFormat format) const;
  Tensor contiguous(MemoryFormat format) const;
  Tensor clone(std::optional<MemoryFormat> memory_format) const;
  Tensor to(MemoryFormat format) const;
  Tensor to(DType dtype, bool non_blocking, bool copy, std::optional<MemoryFormat> format) const;

  // Further views, and repeats, turns and diagonals
  Tensor broadcast_to(const Dims& size) const;
  Tensor ravel() const;
  Tensor narrow(int64_t dim, const Tensor& start, int64_t length) const;
  Tensor narrow_copy(int64_t dim, int64_t start, int64_t length) const;
  Tensor movedim(const Dims& source, const Dims& destination) const;
  Tensor swapaxes(int64_t axis0, int64_t axis1) const;
  Tensor adjoint() const;
  Tensor numpy_T() const;
  std::vector<Tensor> tensor_split(int64_t sections, int64_t dim = 0) const;
  std::vector<Tensor> tensor_split(const Dims& indices, int64_t dim = 0) const;
  std::vector<Tensor> tensor_split(const Tensor& tensor_indices_or_sections, int64_t dim = 0) const;
  std::vector<Tensor> hsplit(int64_t sections) const;
  std::vector<Tensor> hsplit(const Dims& indices) const;
  std::vector<Tensor> vsplit(int64_t sections) const;
  std::vector<Tensor> vsplit(const Dims& indices) const;
  std::vector<Tensor> dsplit(int64_t sections) const;
  std::vector<Tensor> dsplit(const Dims& indices) const;
  Tensor tile(const Dims& dims) const;
  Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> dim = {},
                           std::optional<int64_t> output_size = {}) const;
  Tensor repeat_interleave(int64_t repeats, std::optional<int64_t> dim = {},
                           std::optional<int64_t> output_size = {}) const;
  Tensor fliplr() const;
  Tensor flipud() const;
  Tensor rot90(int64_t k = 1, const Dims& dims = {0, 1}) const;
  Tensor diag_embed(int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1) const;
  Tensor diag(int64_t diagonal = 0) const;
  Tensor diagflat(int64_t offset = 0) const;

  // Copies, fills and the inverses of views
  Tensor clone() const;
  const Tensor& copy_(const Tensor& src, bool non_blocking = false) const;
  const Tensor& fill_(const Scalar& value) const;
  const Tensor& fill_(const Tensor& value) const;
  const Tensor& zero_() const;
  Tensor select_scatter(const Tensor& src, int64_t dim, int64_t index) const;
  Tensor slice_scatter(const Tensor& src, int64_t dim = 0, std::optional<int64_t> start = {},
                       std::optional<int64_t> end = {}, int64_t step = 1) const;
  Tensor diagonal_scatter(const Tensor& src, int64_t offset = 0, int64_t dim1 = 0,
                          int64_t dim2 = 1) const;
  Tensor as_strided_scatter(const Tensor& src, const Dims& size, const Dims& stride,
                            std::optional<int64_t> storage_offset = {}) const;

  // Pointwise
#include <limpid/core/tensor_pointwise.inc>

  // Reductions and scans
  Tensor sum(std::optional<DType> dtype = {}) const;
  Tensor sum(const Dims& dim, bool keepdim = false, std::optional<DType> dtype = {}) const;
  Tensor mean(std::optional<DType> dtype = {}) const;
  Tensor mean(const Dims& dim, bool keepdim = false, std::optional<DType> dtype = {}) const;
  Tensor var() const;
  template <std::same_as<bool> Bool>
  Tensor var(Bool unbiased) const {
    return var(Dims(), unbiased);
  }
  /// As in libtorch, a plain number after `dim` is `unbiased`. Pass a correction as `Scalar(2)`.
  Tensor var(const Dims& dim, bool unbiased, bool keepdim = false) const;
  Tensor var(const Dims& dim, const Scalar& correction = 1, bool keepdim = false) const;
  Tensor std() const;
  template <std::same_as<bool> Bool>
  Tensor std(Bool unbiased) const {
    return std(Dims(), unbiased);
  }
  Tensor std(const Dims& dim, bool unbiased, bool keepdim = false) const;
  Tensor std(const Dims& dim, const Scalar& correction = 1, bool keepdim = false) const;
  Tensor amax(const Dims& dim = {}, bool keepdim = false) const;
  Tensor amin(const Dims& dim = {}, bool keepdim = false) const;
  Tensor max() const;
  std::tuple<Tensor, Tensor> max(int64_t dim, bool keepdim = false) const;
  Tensor min() const;
  std::tuple<Tensor, Tensor> min(int64_t dim, bool keepdim = false) const;
  Tensor argmax(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor argmin(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor any() const;
  Tensor any(int64_t dim, bool keepdim = false) const;
  Tensor all() const;
  Tensor all(int64_t dim, bool keepdim = false) const;
  Tensor logsumexp(const Dims& dim, bool keepdim = false) const;
  Tensor cumsum(int64_t dim, std::optional<DType> dtype = {}) const;
  const Tensor& cumsum_(int64_t dim, std::optional<DType> dtype = {}) const;
  Tensor softmax(int64_t dim, std::optional<DType> dtype = {}) const;
  Tensor log_softmax(int64_t dim, std::optional<DType> dtype = {}) const;
  std::tuple<Tensor, Tensor> sort(int64_t dim = -1, bool descending = false) const;
  std::tuple<Tensor, Tensor> sort(std::optional<bool> stable, int64_t dim = -1,
                                  bool descending = false) const;
  Tensor argsort(int64_t dim = -1, bool descending = false) const;
  Tensor argsort(bool stable, int64_t dim = -1, bool descending = false) const;
  Tensor argsort(detail::Integer auto dim) const {
    return argsort(static_cast<int64_t>(dim), false);
  }
  std::tuple<Tensor, Tensor> topk(int64_t k, int64_t dim = -1, bool largest = true,
                                  bool sorted = true) const;
  bool equal(const Tensor& other) const;
  bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                bool equal_nan = false) const;
  Tensor any(const Dims& dim, bool keepdim = false) const;
  Tensor all(const Dims& dim, bool keepdim = false) const;
  Tensor count_nonzero(const Dims& dim = {}) const;
  Tensor nansum(const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {}) const;
  Tensor nanmean(const Dims& dim = {}, bool keepdim = false, std::optional<DType> dtype = {}) const;
  Tensor sum_to_size(const Dims& size) const;
  Tensor trace() const;
  std::tuple<Tensor, Tensor> aminmax(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor median() const;
  std::tuple<Tensor, Tensor> median(int64_t dim, bool keepdim = false) const;
  Tensor nanmedian() const;
  std::tuple<Tensor, Tensor> nanmedian(int64_t dim, bool keepdim = false) const;
  std::tuple<Tensor, Tensor> kthvalue(int64_t k, int64_t dim = -1, bool keepdim = false) const;
  Tensor quantile(const Tensor& q, std::optional<int64_t> dim = {}, bool keepdim = false,
                  std::string_view interpolation = "linear") const;
  Tensor quantile(double q, std::optional<int64_t> dim = {}, bool keepdim = false,
                  std::string_view interpolation = "linear") const;
  Tensor nanquantile(const Tensor& q, std::optional<int64_t> dim = {}, bool keepdim = false,
                     std::string_view interpolation = "linear") const;
  Tensor nanquantile(double q, std::optional<int64_t> dim = {}, bool keepdim = false,
                     std::string_view interpolation = "linear") const;
  Tensor prod(std::optional<DType> dtype = {}) const;
  Tensor prod(int64_t dim, bool keepdim = false, std::optional<DType> dtype = {}) const;
  Tensor cumprod(int64_t dim, std::optional<DType> dtype = {}) const;
  const Tensor& cumprod_(int64_t dim, std::optional<DType> dtype = {}) const;
  std::tuple<Tensor, Tensor> cummax(int64_t dim) const;
  std::tuple<Tensor, Tensor> cummin(int64_t dim) const;
  Tensor logcumsumexp(int64_t dim) const;
  std::tuple<Tensor, Tensor> mode(int64_t dim = -1, bool keepdim = false) const;
  Tensor msort() const;
  Tensor histc(int64_t bins = 100, const Scalar& min = 0, const Scalar& max = 0) const;
  Tensor cov(int64_t correction = 1, const Tensor& fweights = {},
             const Tensor& aweights = {}) const;
  Tensor corrcoef() const;
  Tensor diff(int64_t n = 1, int64_t dim = -1, const Tensor& prepend = {},
              const Tensor& append = {}) const;

  // Indexing and joining
  Tensor index_select(int64_t dim, const Tensor& index) const;
  Tensor index_add(int64_t dim, const Tensor& index, const Tensor& source,
                   const Scalar& alpha = 1) const;
  const Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                           const Scalar& alpha = 1) const;
  Tensor index_copy(int64_t dim, const Tensor& index, const Tensor& source) const;
  const Tensor& index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor index_fill(int64_t dim, const Tensor& index, const Scalar& value) const;
  const Tensor& index_fill_(int64_t dim, const Tensor& index, const Scalar& value) const;
  Tensor gather(int64_t dim, const Tensor& index) const;
  Tensor scatter(int64_t dim, const Tensor& index, const Tensor& src) const;
  const Tensor& scatter_(int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor scatter(int64_t dim, const Tensor& index, const Scalar& value) const;
  const Tensor& scatter_(int64_t dim, const Tensor& index, const Scalar& value) const;
  Tensor scatter_add(int64_t dim, const Tensor& index, const Tensor& src) const;
  const Tensor& scatter_add_(int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor take(const Tensor& index) const;
  Tensor put(const Tensor& index, const Tensor& source, bool accumulate = false) const;
  const Tensor& put_(const Tensor& index, const Tensor& source, bool accumulate = false) const;
  Tensor take_along_dim(const Tensor& indices, std::optional<int64_t> dim = {}) const;
  Tensor masked_scatter(const Tensor& mask, const Tensor& source) const;
  const Tensor& masked_scatter_(const Tensor& mask, const Tensor& source) const;
  Tensor index_fill(int64_t dim, const Tensor& index, const Tensor& value) const;
  const Tensor& index_fill_(int64_t dim, const Tensor& index, const Tensor& value) const;
  Tensor scatter_reduce(int64_t dim, const Tensor& index, const Tensor& src,
                        std::string_view reduce, bool include_self = true) const;
  const Tensor& scatter_reduce_(int64_t dim, const Tensor& index, const Tensor& src,
                                std::string_view reduce, bool include_self = true) const;
  Tensor index_reduce(int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view reduce, bool include_self = true) const;
  const Tensor& index_reduce_(int64_t dim, const Tensor& index, const Tensor& source,
                              std::string_view reduce, bool include_self = true) const;
  Tensor bincount(const Tensor& weights = {}, int64_t minlength = 0) const;
  Tensor argwhere() const;
  Tensor nonzero_static(int64_t size, int64_t fill_value = -1) const;
  Tensor nonzero() const;
  Tensor masked_select(const Tensor& mask) const;
  Tensor repeat(const Dims& repeats) const;
  Tensor flip(const Dims& dims) const;
  Tensor roll(const Dims& shifts, const Dims& dims = {}) const;
  Tensor tril(int64_t diagonal = 0) const;
  const Tensor& tril_(int64_t diagonal = 0) const;
  Tensor triu(int64_t diagonal = 0) const;
  const Tensor& triu_(int64_t diagonal = 0) const;
  /// As Python's `x[:, None, ..., mask]`; see dispatch/ops/tensor_index.h.
  Tensor index(const std::vector<indexing::TensorIndex>& indices) const;
  const Tensor& index_put_(const std::vector<indexing::TensorIndex>& indices, const Tensor& values,
                           bool accumulate = false) const;
  const Tensor& index_put_(const std::vector<indexing::TensorIndex>& indices,
                           const Scalar& value) const;

  // Linear algebra
  Tensor dot(const Tensor& tensor) const;
  Tensor mv(const Tensor& vec) const;
  Tensor mm(const Tensor& mat2) const;
  Tensor bmm(const Tensor& mat2) const;
  Tensor addmm(const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
               const Scalar& alpha = 1) const;
  const Tensor& addmm_(const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
                       const Scalar& alpha = 1) const;
  Tensor matmul(const Tensor& other) const;
  Tensor addmv(const Tensor& mat, const Tensor& vec, const Scalar& beta = 1,
               const Scalar& alpha = 1) const;
  const Tensor& addmv_(const Tensor& mat, const Tensor& vec, const Scalar& beta = 1,
                       const Scalar& alpha = 1) const;
  Tensor addr(const Tensor& vec1, const Tensor& vec2, const Scalar& beta = 1,
              const Scalar& alpha = 1) const;
  const Tensor& addr_(const Tensor& vec1, const Tensor& vec2, const Scalar& beta = 1,
                      const Scalar& alpha = 1) const;
  Tensor baddbmm(const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
                 const Scalar& alpha = 1) const;
  const Tensor& baddbmm_(const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
                         const Scalar& alpha = 1) const;
  Tensor addbmm(const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
                const Scalar& alpha = 1) const;
  const Tensor& addbmm_(const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
                        const Scalar& alpha = 1) const;
  Tensor outer(const Tensor& vec2) const;
  Tensor ger(const Tensor& vec2) const;
  Tensor inner(const Tensor& other) const;
  Tensor vdot(const Tensor& other) const;
  Tensor kron(const Tensor& other) const;
  Tensor cross(const Tensor& other, std::optional<int64_t> dim = {}) const;
  Tensor inverse() const;
  Tensor det() const;
  Tensor logdet() const;
  Tensor matrix_exp() const;
  std::tuple<Tensor, Tensor> slogdet() const;
  Tensor pinverse(double rcond = 1e-15) const;
  Tensor matrix_power(int64_t n) const;
  Tensor cholesky(bool upper = false) const;
  Tensor cholesky_inverse(bool upper = false) const;
  Tensor cholesky_solve(const Tensor& input2, bool upper = false) const;
  Tensor norm(const Scalar& p = 2) const;
  Tensor norm(const std::optional<Scalar>& p, DType dtype) const;
  Tensor norm(const std::optional<Scalar>& p, const Dims& dim, bool keepdim = false,
              std::optional<DType> dtype = {}) const;
  Tensor dist(const Tensor& other, const Scalar& p = 2) const;
  Tensor renorm(const Scalar& p, int64_t dim, const Scalar& maxnorm) const;
  const Tensor& renorm_(const Scalar& p, int64_t dim, const Scalar& maxnorm) const;

  // Shorthands for the above
  Tensor to(const TensorOptions& options, bool non_blocking = false, bool copy = false) const;
  Tensor to(Device device, DType dtype, bool non_blocking = false, bool copy = false) const;
  Tensor to(const TensorOptions& options, bool non_blocking, bool copy,
            std::optional<MemoryFormat> format) const;
  Tensor to(Device device, DType dtype, bool non_blocking, bool copy,
            std::optional<MemoryFormat> format) const;
  Tensor to(const Tensor& other, bool non_blocking = false, bool copy = false) const;
  Tensor type_as(const Tensor& other) const;
  Tensor toType(DType dtype) const;
  Tensor cpu() const;
  Tensor cuda() const;
  /// With this tensor's dtype and device, unless `options` have others.
  Tensor new_empty(const Dims& size, const TensorOptions& options = {}) const;
  Tensor new_zeros(const Dims& size, const TensorOptions& options = {}) const;
  Tensor new_ones(const Dims& size, const TensorOptions& options = {}) const;
  Tensor new_full(const Dims& size, const Scalar& value, const TensorOptions& options = {}) const;
  Tensor operator[](const Tensor& index) const;
  Tensor mT() const;
  Tensor squeeze(const Dims& dims) const;
  Tensor unflatten(int64_t dim, const Dims& sizes) const;
  std::vector<Tensor> split(const Dims& split_sizes, int64_t dim = 0) const;
  Tensor div(const Scalar& other, std::optional<std::string_view> rounding_mode) const;
  const Tensor& square_() const;
  /// `value` must be 0-dim.
  Tensor masked_fill(const Tensor& mask, const Tensor& value) const;
  const Tensor& masked_fill_(const Tensor& mask, const Tensor& value) const;
  Tensor max(const Tensor& other) const;
  Tensor min(const Tensor& other) const;
  Tensor where(const Tensor& condition, const Tensor& other) const;
  Tensor index_put(const std::vector<Tensor>& indices, const Tensor& values,
                   bool accumulate = false) const;
  const Tensor& fill_diagonal_(const Scalar& value) const;
#include <limpid/core/tensor_synonyms.inc>

  // Random numbers
  const Tensor& uniform_(double from = 0, double to = 1) const;
  const Tensor& normal_(double mean = 0, double std = 1) const;
  const Tensor& bernoulli_(double p = 0.5) const;
  const Tensor& exponential_(double lambd = 1) const;
  const Tensor& bernoulli_(const Tensor& p) const;
  const Tensor& log_normal_(double mean = 1, double std = 2) const;
  const Tensor& cauchy_(double median = 0, double sigma = 1) const;
  const Tensor& geometric_(double p) const;
  /// Integers from `from` up to, but without, `to`.
  const Tensor& random_(int64_t from, int64_t to) const;
  const Tensor& random_(int64_t to) const { return random_(0, to); }
  Tensor bernoulli() const;
  Tensor bernoulli(double p) const;
  Tensor multinomial(int64_t num_samples, bool replacement = false) const;

 private:
  const detail::TensorImpl& checked() const {
    if (!impl_) refuse_undefined();
    return *impl_;
  }
  // A capture must learn that the function may branch on the strides, or on the offset.
  const detail::TensorImpl& layout(bool offset) const {
    if (detail::variable_observer.any()) [[unlikely]]
      note_layout_query(offset);
    return checked();
  }
  [[gnu::cold]] void note_layout_query(bool offset) const;
  std::size_t position(int64_t d, const char* asker) const {
    if (d < -dim() || d >= dim()) refuse_dimension(d, asker);
    return d < 0 ? d + dim() : d;
  }
  [[noreturn]] static void refuse_undefined();
  [[noreturn]] void refuse_dimension(int64_t d, const char* asker) const;
  void require_rank(int64_t rank) const;
  void* pointer(DType wanted, bool to_write) const;
  void copy_out(void* destination, DType as) const;
  unsigned add_hook(std::function<Tensor(const Tensor&)> hook) const;
  [[gnu::always_inline]] detail::Ref<detail::TensorImpl>& observed(detail::VariableEvent event) {
    if (detail::variable_observer.any()) [[unlikely]] {
      detail::VariableObservers::notify(*this, event);
    }
    return impl_;
  }

  detail::Ref<detail::TensorImpl> impl_;
};

/// Prints the elements, leaving out the middle of a large tensor, then the dtype and sizes.
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

namespace detail {

/// A tensor with uninitialised elements, made without the dispatcher.
inline Tensor allocate(const Spec& spec) { return Tensor(make_ref<TensorImpl>(spec)); }

/// Another tensor on `tensor`'s storage, made without the dispatcher and with no check.
inline Tensor restride(const Tensor& tensor, const Spec& spec) {
  return Tensor(make_ref<TensorImpl>(spec, tensor.impl()->shared_storage()));
}

/// A pointer to the first element, unchecked: for kernels.
template <class T = std::byte>
[[gnu::always_inline]] inline T* data(const Tensor& tensor) {
  return reinterpret_cast<T*>(tensor.impl()->data());
}

}  // namespace detail
}  // namespace limpid
