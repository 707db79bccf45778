// Filling parameters, and clipping their gradients.
#include <limpid/nn/parameters.h>

#include <limpid/dispatch/keys.h>
#include <limpid/nn/init.h>
#include "nn/parts.h"

#include <numbers>

namespace limpid::nn {

using detail::expect;

namespace init {
namespace {

void require_matrix(std::string_view who, const Tensor& tensor) {
  expect(who, tensor.dim() == 2, "expected a matrix, got sizes {}", tensor.sizes());
}

double xavier_deviation(const Tensor& tensor, double gain) {
  const auto [in, out] = _calculate_fan_in_and_fan_out(tensor);
  return gain * std::sqrt(2.0 / std::max<int64_t>(in + out, 1));
}

double kaiming_deviation(const Tensor& tensor, double a, const FanModeType& mode,
                         const NonlinearityType& nonlinearity) {
  const auto [in, out] = _calculate_fan_in_and_fan_out(tensor);
  const int64_t fan = std::holds_alternative<enumtype::kFanIn>(mode) ? in : out;
  return calculate_gain(nonlinearity, a) / std::sqrt(std::max<int64_t>(fan, 1));
}

Tensor uniform_with_deviation(const Tensor& tensor, double deviation) {
  const double bound = std::numbers::sqrt3 * deviation;
  return uniform_(tensor, -bound, bound);
}

}  // namespace

double calculate_gain(const NonlinearityType& nonlinearity, double param) {
  if (std::holds_alternative<enumtype::kTanh>(nonlinearity)) return 5.0 / 3;
  if (std::holds_alternative<enumtype::kReLU>(nonlinearity)) return std::numbers::sqrt2;
  if (!std::holds_alternative<enumtype::kLeakyReLU>(nonlinearity)) return 1;
  return std::sqrt(2 / (1 + param * param));
}

std::tuple<int64_t, int64_t> _calculate_fan_in_and_fan_out(const Tensor& tensor) {
  expect("init", tensor.dim() >= 2, "expected a weight of at least 2 dimensions, got sizes {}",
         tensor.sizes());
  int64_t taps = 1;
  for (const int64_t size : tensor.sizes().slice(2)) taps *= size;
  return {tensor.size(1) * taps, tensor.size(0) * taps};
}

Tensor constant_(const Tensor& tensor, const Scalar& value) {
  const NoGradGuard no_grad;
  return tensor.fill_(value);
}
Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor eye_(const Tensor& matrix) {
  require_matrix("eye_", matrix);
  const NoGradGuard no_grad;
  matrix.zero_().diagonal().fill_(1);
  return matrix;
}

Tensor dirac_(const Tensor& tensor) {
  expect("dirac_", tensor.dim() >= 3 && tensor.dim() <= 5,
         "expected 3 to 5 dimensions, got sizes {}", tensor.sizes());
  const NoGradGuard no_grad;
  Tensor centre = tensor.zero_();
  while (centre.dim() > 2) centre = centre.select(-1, centre.size(-1) / 2);
  eye_(centre);
  return tensor;
}

Tensor uniform_(const Tensor& tensor, double low, double high) {
  const NoGradGuard no_grad;
  return tensor.uniform_(low, high);
}

Tensor normal_(const Tensor& tensor, double mean, double std) {
  const NoGradGuard no_grad;
  return tensor.normal_(mean, std);
}

Tensor orthogonal_(const Tensor& tensor, double gain) {
  expect("orthogonal_", tensor.dim() >= 2, "expected at least 2 dimensions, got sizes {}",
         tensor.sizes());
  if (tensor.numel() == 0) return tensor;
  const NoGradGuard no_grad;
  const int64_t rows = tensor.size(0), columns = tensor.numel() / rows;
  const DType dtype = tensor.dtype() == kFloat64 ? kFloat64 : kFloat32;
  const auto [q, r] = linalg_qr(randn({std::max(rows, columns), std::min(rows, columns)}, dtype));
  // With these signs every orthonormal matrix is as likely as any other.
  const Tensor tall = q * r.diagonal().sign() * gain;
  return tensor.copy_((rows < columns ? tall.t() : tall).reshape(tensor.sizes()));
}

Tensor sparse_(const Tensor& tensor, double sparsity, double std) {
  require_matrix("sparse_", tensor);
  expect("sparse_", sparsity >= 0 && sparsity <= 1, "expected a sparsity from 0 to 1, got {}",
         sparsity);
  const NoGradGuard no_grad;
  const Tensor places = rand(tensor.sizes(), tensor.device()).argsort(0);
  const auto zeros = static_cast<int64_t>(std::ceil(sparsity * tensor.size(0)));
  return tensor.normal_(0, std).masked_fill_(places < zeros, 0);
}

Tensor xavier_uniform_(const Tensor& tensor, double gain) {
  return uniform_with_deviation(tensor, xavier_deviation(tensor, gain));
}
Tensor xavier_normal_(const Tensor& tensor, double gain) {
  return normal_(tensor, 0, xavier_deviation(tensor, gain));
}
Tensor kaiming_uniform_(const Tensor& tensor, double a, const FanModeType& mode,
                        const NonlinearityType& nonlinearity) {
  return uniform_with_deviation(tensor, kaiming_deviation(tensor, a, mode, nonlinearity));
}
Tensor kaiming_normal_(const Tensor& tensor, double a, const FanModeType& mode,
                       const NonlinearityType& nonlinearity) {
  return normal_(tensor, 0, kaiming_deviation(tensor, a, mode, nonlinearity));
}

}  // namespace init

namespace utils {

double clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, double norm_type,
                       bool error_if_nonfinite) {
  const NoGradGuard no_grad;
  std::vector<Tensor> gradients, norms;
  for (const Tensor& parameter : parameters) {
    if (!parameter.grad().defined()) continue;
    gradients.push_back(parameter.grad());
    // The "norm" of order 0 counts the gradients.
    norms.push_back(norm_type == 0 ? parameter.new_ones({}) : parameter.grad().norm(norm_type));
  }
  if (norms.empty()) return 0;
  const Tensor total = stack(norms).norm(norm_type);
  expect("clip_grad_norm_", !error_if_nonfinite || std::isfinite(total.item<double>()),
         "expected a finite norm of the gradients; skip this step");
  const Tensor factor = (max_norm / (total + 1e-6)).clamp_max(1);
  for (const Tensor& gradient : gradients) gradient.mul_(factor);
  return total.item<double>();
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value) {
  const NoGradGuard no_grad;
  for (const Tensor& parameter : parameters) {
    if (parameter.grad().defined()) parameter.grad().clamp_(-clip_value, clip_value);
  }
}

Tensor parameters_to_vector(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> flat;
  flat.reserve(parameters.size());
  for (const Tensor& parameter : parameters) flat.push_back(parameter.reshape(-1));
  return with_op_name("parameters_to_vector", [&] { return cat(flat); });
}

void vector_to_parameters(const Tensor& vec, const std::vector<Tensor>& parameters) {
  int64_t total = 0, start = 0;
  for (const Tensor& parameter : parameters) total += parameter.numel();
  expect("vector_to_parameters", vec.dim() == 1 && vec.numel() >= total,
         "expected a vector of {} elements, got sizes {}", total, vec.sizes());
  for (const Tensor& parameter : parameters) {
    parameter.set_data(vec.narrow(0, start, parameter.numel()).view_as(parameter));
    start += parameter.numel();
  }
}

}  // namespace utils
}  // namespace limpid::nn
