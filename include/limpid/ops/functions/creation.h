// Functions that make a tensor from sizes and numbers, or as a copy of another.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// A tensor whose elements are not set.
Tensor empty(const Dims& size, const TensorOptions& options = {});
Tensor empty_strided(const Dims& size, const Dims& stride, const TensorOptions& options = {});
/// A tensor filled with one number. `scalar_tensor` has no dimensions.
Tensor zeros(const Dims& size, const TensorOptions& options = {});
Tensor ones(const Dims& size, const TensorOptions& options = {});
Tensor full(const Dims& size, const Scalar& fill_value, const TensorOptions& options = {});
Tensor scalar_tensor(const Scalar& value, const TensorOptions& options = {});
/// The numbers from `start` up to, but without, `end`.
Tensor arange(const Scalar& end, const TensorOptions& options = {});
Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options = {});
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step,
              const TensorOptions& options = {});
/// Evenly spaced numbers, with both ends.
Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps,
                const TensorOptions& options = {});
/// A matrix with ones on its diagonal.
Tensor eye(int64_t n, const TensorOptions& options = {});
Tensor eye(int64_t n, int64_t m, const TensorOptions& options = {});
/// The same with the sizes, dtype and order of dimensions of `self`.
Tensor empty_like(const Tensor& self, const TensorOptions& options = {});
Tensor zeros_like(const Tensor& self, const TensorOptions& options = {});
Tensor ones_like(const Tensor& self, const TensorOptions& options = {});
Tensor full_like(const Tensor& self, const Scalar& fill_value, const TensorOptions& options = {});

/// A copy in fresh storage.
Tensor clone(const Tensor& self);
/// What `copy_` and `fill_` would make of `self`, in fresh storage.
Tensor copy(const Tensor& self, const Tensor& src);
Tensor fill(const Tensor& self, const Scalar& value);
/// `base` to the powers that `linspace` gives.
Tensor logspace(const Scalar& start, const Scalar& end, int64_t steps, double base = 10.0,
                const TensorOptions& options = {});
/// The rows, then the columns, of the elements that `tril` or `triu` keeps; int64 unless told
/// otherwise.
Tensor tril_indices(int64_t row, int64_t col, int64_t offset = 0,
                    const TensorOptions& options = {});
Tensor triu_indices(int64_t row, int64_t col, int64_t offset = 0,
                    const TensorOptions& options = {});
/// `empty`, with its dimensions in memory in the order that is listed, from the outermost.
Tensor empty_permuted(const Dims& size, const Dims& physical_layout,
                      const TensorOptions& options = {});
/// `empty` and `clone` in a memory format. The methods `contiguous` and `to` take one too.
Tensor empty(const Dims& size, const TensorOptions& options,
             std::optional<MemoryFormat> memory_format);
Tensor clone(const Tensor& self, std::optional<MemoryFormat> memory_format);
/// `fill` with a value that has no dimensions.
Tensor fill(const Tensor& self, const Tensor& value);
/// Windows that taper a signal. A periodic one, the default, is the first `window_length` points of
/// a symmetric one that is longer by 1.
Tensor hann_window(int64_t window_length, const TensorOptions& options = {});
Tensor hann_window(int64_t window_length, bool periodic, const TensorOptions& options = {});
Tensor hamming_window(int64_t window_length, const TensorOptions& options = {});
Tensor hamming_window(int64_t window_length, bool periodic, const TensorOptions& options = {});
Tensor blackman_window(int64_t window_length, const TensorOptions& options = {});
Tensor blackman_window(int64_t window_length, bool periodic, const TensorOptions& options = {});
Tensor bartlett_window(int64_t window_length, const TensorOptions& options = {});
Tensor bartlett_window(int64_t window_length, bool periodic, const TensorOptions& options = {});

}  // namespace limpid
