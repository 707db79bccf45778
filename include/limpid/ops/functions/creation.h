// Functions that make a tensor from sizes and numbers, or as a copy of another.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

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

Tensor clone(const Tensor& self);
Tensor copy(const Tensor& self, const Tensor& src);
Tensor fill(const Tensor& self, const Scalar& value);

}  // namespace limpid
