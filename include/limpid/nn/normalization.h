// Normalisation over batches, instances, layers, groups and neighbouring channels.
#pragma once

#include <limpid/nn/layer.h>

namespace limpid::nn {

namespace detail {
template <bool kOfBatch>
struct ChannelNormOptions {
  using Momentum = std::conditional_t<kOfBatch, std::optional<double>, double>;

  ChannelNormOptions(int64_t num_features) : num_features_(num_features) {}
  LIMPID_ARG(int64_t, num_features);
  LIMPID_ARG(double, eps) = 1e-5;
  /// For batches, `std::nullopt` gives all of them the same weight.
  LIMPID_ARG(Momentum, momentum) = 0.1;
  LIMPID_ARG(bool, affine) = kOfBatch;
  LIMPID_ARG(bool, track_running_stats) = kOfBatch;
};
}  // namespace detail

using BatchNormOptions = detail::ChannelNormOptions<true>;
using BatchNorm1dOptions = BatchNormOptions;
using BatchNorm2dOptions = BatchNormOptions;
using BatchNorm3dOptions = BatchNormOptions;
using InstanceNormOptions = detail::ChannelNormOptions<false>;
using InstanceNorm1dOptions = InstanceNormOptions;
using InstanceNorm2dOptions = InstanceNormOptions;
using InstanceNorm3dOptions = InstanceNormOptions;
struct LayerNormOptions {
  LayerNormOptions(std::vector<int64_t> shape) : normalized_shape_(std::move(shape)) {}
  LIMPID_ARG(std::vector<int64_t>, normalized_shape);
  LIMPID_ARG(double, eps) = 1e-5;
  LIMPID_ARG(bool, elementwise_affine) = true;
};
struct GroupNormOptions {
  GroupNormOptions(int64_t num_groups, int64_t num_channels)
      : num_groups_(num_groups), num_channels_(num_channels) {}
  LIMPID_ARG(int64_t, num_groups);
  LIMPID_ARG(int64_t, num_channels);
  LIMPID_ARG(double, eps) = 1e-5;
  LIMPID_ARG(bool, affine) = true;
};
struct LocalResponseNormOptions {
  LocalResponseNormOptions(int64_t size) : size_(size) {}
  LIMPID_ARG(int64_t, size);
  LIMPID_ARG(double, alpha) = 1e-4;
  LIMPID_ARG(double, beta) = 0.75;
  LIMPID_ARG(double, k) = 1;
};

namespace functional {

using LocalResponseNormFuncOptions = LocalResponseNormOptions;
struct BatchNormFuncOptions {
  LIMPID_ARG(Tensor, weight);
  LIMPID_ARG(Tensor, bias);
  LIMPID_ARG(bool, training) = false;
  LIMPID_ARG(double, momentum) = 0.1;
  LIMPID_ARG(double, eps) = 1e-5;
};
struct InstanceNormFuncOptions {
  LIMPID_ARG(Tensor, running_mean);
  LIMPID_ARG(Tensor, running_var);
  LIMPID_ARG(Tensor, weight);
  LIMPID_ARG(Tensor, bias);
  LIMPID_ARG(bool, use_input_stats) = true;
  LIMPID_ARG(double, momentum) = 0.1;
  LIMPID_ARG(double, eps) = 1e-5;
};
struct LayerNormFuncOptions {
  LayerNormFuncOptions(std::vector<int64_t> shape) : normalized_shape_(std::move(shape)) {}
  LIMPID_ARG(std::vector<int64_t>, normalized_shape);
  LIMPID_ARG(Tensor, weight);
  LIMPID_ARG(Tensor, bias);
  LIMPID_ARG(double, eps) = 1e-5;
};
struct GroupNormFuncOptions {
  GroupNormFuncOptions(int64_t num_groups) : num_groups_(num_groups) {}
  LIMPID_ARG(int64_t, num_groups);
  LIMPID_ARG(Tensor, weight);
  LIMPID_ARG(Tensor, bias);
  LIMPID_ARG(double, eps) = 1e-5;
};
struct NormalizeFuncOptions {
  LIMPID_ARG(double, p) = 2;
  LIMPID_ARG(int64_t, dim) = 1;
  LIMPID_ARG(double, eps) = 1e-12;
  LIMPID_ARG(std::optional<Tensor>, out);
};

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormFuncOptions& options = {});
Tensor instance_norm(const Tensor& x, const InstanceNormFuncOptions& options = {});
Tensor layer_norm(const Tensor& x, const LayerNormFuncOptions& options);
Tensor group_norm(const Tensor& x, const GroupNormFuncOptions& options);
Tensor local_response_norm(const Tensor& x, const LocalResponseNormOptions& options);
Tensor normalize(const Tensor& x, const NormalizeFuncOptions& options = {});

}  // namespace functional

namespace detail {

/// The tensors of a normalisation layer. Those that its options turn off are undefined.
struct NormState {
  void reset_running_stats();
  void reset_parameters();

  Tensor weight, bias, running_mean, running_var, num_batches_tracked;

 protected:
  void register_state(Module& owner, const Dims& sizes, bool affine, bool tracks);
  Tensor normalize(const Tensor& x, int64_t dims, bool training, const BatchNormOptions& options);
  Tensor normalize(const Tensor& x, int64_t dims, bool training,
                   const InstanceNormOptions& options);
};

template <class Self, int64_t D, bool kOfBatch>
class ChannelNorm : public Cloneable<Self>, public NormState {
 public:
  explicit ChannelNorm(const ChannelNormOptions<kOfBatch>& given) : options(given) {
    ChannelNorm::reset();
  }

  Tensor forward(const Tensor& x) { return normalize(x, D, this->is_training(), options); }
  void reset() override {
    register_state(*this, options.num_features(), options.affine(), options.track_running_stats());
  }
  void pretty_print(std::ostream& stream) const override {
    print_layer(stream, (kOfBatch ? "BatchNorm" : "InstanceNorm") + std::to_string(D) + "d",
                {{"", options.num_features()},
                 {"eps", options.eps()},
                 {"momentum", options.momentum()},
                 {"affine", options.affine()},
                 {"track_running_stats", options.track_running_stats()}});
  }

  ChannelNormOptions<kOfBatch> options;
};

}  // namespace detail

LIMPID_LAYER_OF(BatchNorm1d, ChannelNorm, 1, true);
LIMPID_LAYER_OF(BatchNorm2d, ChannelNorm, 2, true);
LIMPID_LAYER_OF(BatchNorm3d, ChannelNorm, 3, true);
LIMPID_LAYER_OF(InstanceNorm1d, ChannelNorm, 1, false);
LIMPID_LAYER_OF(InstanceNorm2d, ChannelNorm, 2, false);
LIMPID_LAYER_OF(InstanceNorm3d, ChannelNorm, 3, false);

struct LayerNormImpl : Cloneable<LayerNormImpl>, detail::NormState {
  explicit LayerNormImpl(LayerNormOptions given);

  Tensor forward(const Tensor& x);
  void reset() override;
  void pretty_print(std::ostream& stream) const override;

  LayerNormOptions options;
};
LIMPID_MODULE(LayerNorm);

struct GroupNormImpl : Cloneable<GroupNormImpl>, detail::NormState {
  explicit GroupNormImpl(const GroupNormOptions& given);
  GroupNormImpl(int64_t num_groups, int64_t num_channels);

  Tensor forward(const Tensor& x);
  void reset() override;
  void pretty_print(std::ostream& stream) const override;

  GroupNormOptions options;
};
LIMPID_MODULE(GroupNorm);

// clang-format off
LIMPID_LAYER(LocalResponseNorm, LocalResponseNormOptions, functional::local_response_norm(x, options),
             {"", options.size()}, {"alpha", options.alpha()}, {"beta", options.beta()},
             {"k", options.k()});
// clang-format on

}  // namespace limpid::nn
