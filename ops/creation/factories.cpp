#include "ops/creation/factories.h"

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "dispatch/forms.h"
#include "ops/composite.h"
#include "ops/views/views.h"

#include <cmath>

namespace limpid {

using namespace ops;

namespace {

template <class Op, class... Tensors>
Tensor make(const TensorOptions& options, const Op& op, const Tensors&... operands) {
  return with_options(options, [&] { return call(op, operands...); });
}

Tensor filled(const char* name, const Dims& size, const Scalar& value,
              const TensorOptions& options) {
  return with_op_name(name, [&] {
    return make(options, Full{size, value, options.dtype_opt().value_or(kFloat32)});
  });
}

}  // namespace

Spec Full::shape(Operands) const {
  Spec spec(size, dtype.value_or(default_dtype(fill_value)));
  fill_value.require_fits(spec.dtype);
  return spec;
}

Spec FullLike::shape(Operands in) const {
  Spec spec = detail::dense_like(in[0], dtype.value_or(in[0].dtype()));
  fill_value.require_fits(spec.dtype);
  return spec;
}

Tensor FullLike::without_self(const Spec& result, Operands) const {
  return full(result.sizes, fill_value, result.dtype);
}

Spec Arange::shape(Operands) const {
  const DType type = dtype.value_or(is_integral() ? kInt64 : kFloat32);
  require(type != kBool, "expected a numeric dtype, got bool");
  const auto from = start.to<double>(), to = end.to<double>(), by = step.to<double>();
  require(std::isfinite(from) && std::isfinite(to) && (by > 0 ? to >= from : by < 0 && to <= from),
          "cannot get from {} to {} in steps of {}", start, end, step);
  double count = std::ceil((to - from) / by);
  require(count < 0x1p62, "the number of elements overflows from {} to {} in steps of {}", start,
          end, step);
  if (!is_integral()) return {static_cast<int64_t>(count), type};
  // Doubles are too coarse for large integers.
  __extension__ const auto span = static_cast<__int128>(end.to<int64_t>()) - start.to<int64_t>();
  const auto stride = step.to<int64_t>();
  return {static_cast<int64_t>(span / stride + (span % stride != 0)), type};
}

Spec Linspace::shape(Operands) const {
  require(steps >= 0, "expected a number of steps that is not negative, got {}", steps);
  Spec spec(steps, dtype.value_or(kFloat32));
  require(spec.dtype != kBool || steps < 2, "expected a numeric dtype, got bool");
  start.require_fits(spec.dtype);
  end.require_fits(spec.dtype);
  return spec;
}

Tensor empty(const Dims& size, const TensorOptions& options) {
  return make(options, Empty{size, options.dtype_opt()});
}

Tensor empty_strided(const Dims& size, const Dims& stride, const TensorOptions& options) {
  return with_op_name("empty_strided", [&] {
    Spec spec;
    AsStrided{size, stride, 0}.view(spec);
    return with_options(options, [&] {
      return window(empty(spec.extent(), options.dtype_opt()), size, stride, 0).detach();
    });
  });
}

Tensor zeros(const Dims& size, const TensorOptions& options) {
  return filled("zeros", size, 0, options);
}
Tensor ones(const Dims& size, const TensorOptions& options) {
  return filled("ones", size, 1, options);
}
Tensor scalar_tensor(const Scalar& value, const TensorOptions& options) {
  return filled("scalar_tensor", {}, value, options);
}
Tensor full(const Dims& size, const Scalar& fill_value, const TensorOptions& options) {
  return make(options, Full{size, fill_value, options.dtype_opt()});
}

Tensor arange(const Scalar& end, const TensorOptions& options) {
  return arange(0, end, 1, options);
}
Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step,
              const TensorOptions& options) {
  return make(options, Arange{start, end, step, options.dtype_opt()});
}

Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps,
                const TensorOptions& options) {
  return make(options, Linspace{start, end, steps, options.dtype_opt()});
}

Tensor eye(int64_t n, const TensorOptions& options) { return eye(n, n, options); }
Tensor eye(int64_t n, int64_t m, const TensorOptions& options) {
  return make(options, Eye{n, m, options.dtype_opt()});
}

Tensor full_like(const Tensor& self, const Scalar& fill_value, const TensorOptions& options) {
  return make(options, FullLike{fill_value, options.dtype_opt()}, self);
}
Tensor zeros_like(const Tensor& self, const TensorOptions& options) {
  return with_op_name("zeros_like", [&] { return full_like(self, 0, options); });
}
Tensor ones_like(const Tensor& self, const TensorOptions& options) {
  return with_op_name("ones_like", [&] { return full_like(self, 1, options); });
}
Tensor empty_like(const Tensor& self, const TensorOptions& options) {
  return with_op_name("empty_like", [&] { return full_like(self, 0, options); });
}

void declare_factories() {
  declare<Empty, Full, FullLike, Arange, Linspace, Eye>();
  declare_composite("zeros(int[] size, dtype? dtype=None) -> Tensor", zeros);
  declare_composite("ones(int[] size, dtype? dtype=None) -> Tensor", ones);
  declare_composite("zeros_like(Tensor self, dtype? dtype=None) -> Tensor", zeros_like);
  declare_composite("ones_like(Tensor self, dtype? dtype=None) -> Tensor", ones_like);
}

}  // namespace limpid
