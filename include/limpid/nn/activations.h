// Activations and dropout, as functions and as layers.
#pragma once

#include <limpid/nn/layer.h>
#include <limpid/ops/functions.h>

namespace limpid::nn {

struct ReLUOptions {
  ReLUOptions(bool inplace = false) : inplace_(inplace) {}
  LIMPID_ARG(bool, inplace);
};
struct ELUOptions {
  LIMPID_ARG(double, alpha) = 1;
  LIMPID_ARG(bool, inplace) = false;
};
struct LeakyReLUOptions {
  LIMPID_ARG(double, negative_slope) = 0.01;
  LIMPID_ARG(bool, inplace) = false;
};
struct PReLUOptions {
  LIMPID_ARG(int64_t, num_parameters) = 1;
  LIMPID_ARG(double, init) = 0.25;
};
struct RReLUOptions {
  LIMPID_ARG(double, lower) = 1.0 / 8;
  LIMPID_ARG(double, upper) = 1.0 / 3;
  /// For the function. The layer goes by its own mode.
  LIMPID_ARG(bool, training) = false;
  LIMPID_ARG(bool, inplace) = false;
};
struct GLUOptions {
  GLUOptions(int64_t dim = -1) : dim_(dim) {}
  LIMPID_ARG(int64_t, dim);
};
struct GELUOptions {
  LIMPID_ARG(std::string, approximate) = "none";
};
struct HardshrinkOptions {
  HardshrinkOptions(double lambda = 0.5) : lambda_(lambda) {}
  LIMPID_ARG(double, lambda);
};
struct HardtanhOptions {
  LIMPID_ARG(double, min_val) = -1;
  LIMPID_ARG(double, max_val) = 1;
  LIMPID_ARG(bool, inplace) = false;
};
struct SoftmaxOptions {
  SoftmaxOptions(int64_t dim) : dim_(dim) {}
  LIMPID_ARG(int64_t, dim);
  LIMPID_ARG(std::optional<DType>, dtype);
};
struct SoftplusOptions {
  LIMPID_ARG(double, beta) = 1;
  LIMPID_ARG(double, threshold) = 20;
};
struct ThresholdOptions {
  ThresholdOptions(double threshold, double value) : threshold_(threshold), value_(value) {}
  LIMPID_ARG(double, threshold);
  LIMPID_ARG(double, value);
  LIMPID_ARG(bool, inplace) = false;
};
struct DropoutOptions {
  DropoutOptions(double p = 0.5) : p_(p) {}
  LIMPID_ARG(double, p);
  LIMPID_ARG(bool, inplace) = false;
};
using ReLU6Options = ReLUOptions;
using SELUOptions = ReLUOptions;
using CELUOptions = ELUOptions;
using SoftshrinkOptions = HardshrinkOptions;
using SoftminOptions = SoftmaxOptions;
using LogSoftmaxOptions = SoftmaxOptions;
using Dropout2dOptions = DropoutOptions;
using Dropout3dOptions = DropoutOptions;
using AlphaDropoutOptions = DropoutOptions;
using FeatureAlphaDropoutOptions = DropoutOptions;

namespace detail {
template <bool kTrainsByDefault>
struct DropoutCall {
  DropoutCall() = default;
  DropoutCall(const DropoutOptions& layer, bool training)
      : p_(layer.p()), training_(training), inplace_(layer.inplace()) {}
  LIMPID_ARG(double, p) = 0.5;
  LIMPID_ARG(bool, training) = kTrainsByDefault;
  LIMPID_ARG(bool, inplace) = false;
};
}  // namespace detail

namespace functional {

using ReLUFuncOptions = ReLUOptions;
using ReLU6FuncOptions = ReLUOptions;
using SELUFuncOptions = ReLUOptions;
using ELUFuncOptions = ELUOptions;
using CELUFuncOptions = ELUOptions;
using LeakyReLUFuncOptions = LeakyReLUOptions;
using RReLUFuncOptions = RReLUOptions;
using GLUFuncOptions = GLUOptions;
using GELUFuncOptions = GELUOptions;
using HardshrinkFuncOptions = HardshrinkOptions;
using SoftshrinkFuncOptions = HardshrinkOptions;
using HardtanhFuncOptions = HardtanhOptions;
using SoftmaxFuncOptions = SoftmaxOptions;
using SoftminFuncOptions = SoftmaxOptions;
using LogSoftmaxFuncOptions = SoftmaxOptions;
using SoftplusFuncOptions = SoftplusOptions;
using ThresholdFuncOptions = ThresholdOptions;
using DropoutFuncOptions = detail::DropoutCall<true>;
using Dropout2dFuncOptions = DropoutFuncOptions;
using Dropout3dFuncOptions = DropoutFuncOptions;
using AlphaDropoutFuncOptions = detail::DropoutCall<false>;
using FeatureAlphaDropoutFuncOptions = AlphaDropoutFuncOptions;
struct GumbelSoftmaxFuncOptions {
  LIMPID_ARG(double, tau) = 1;
  LIMPID_ARG(bool, hard) = false;
  LIMPID_ARG(int, dim) = -1;
};

using limpid::mish, limpid::prelu, limpid::silu;
Tensor relu(const Tensor& x, const ReLUOptions& options = {});
Tensor relu6(const Tensor& x, const ReLUOptions& options = {});
Tensor selu(const Tensor& x, const ReLUOptions& options = {});
Tensor elu(const Tensor& x, const ELUOptions& options = {});
Tensor celu(const Tensor& x, const ELUOptions& options = {});
Tensor leaky_relu(const Tensor& x, const LeakyReLUOptions& options = {});
Tensor rrelu(const Tensor& x, const RReLUOptions& options = {});
Tensor glu(const Tensor& x, const GLUOptions& options = {});
Tensor gelu(const Tensor& x, const GELUOptions& options = {});
Tensor hardshrink(const Tensor& x, const HardshrinkOptions& options = {});
Tensor softshrink(const Tensor& x, const HardshrinkOptions& options = {});
Tensor hardtanh(const Tensor& x, const HardtanhOptions& options = {});
Tensor softplus(const Tensor& x, const SoftplusOptions& options = {});
Tensor threshold(const Tensor& x, const ThresholdOptions& options);
Tensor logsigmoid(const Tensor& x);
Tensor softsign(const Tensor& x);
Tensor tanhshrink(const Tensor& x);
Tensor softmax(const Tensor& x, const SoftmaxOptions& options);
Tensor softmin(const Tensor& x, const SoftmaxOptions& options);
Tensor log_softmax(const Tensor& x, const SoftmaxOptions& options);
Tensor gumbel_softmax(const Tensor& logits, const GumbelSoftmaxFuncOptions& options = {});
Tensor dropout(const Tensor& x, const DropoutFuncOptions& options = {});
Tensor dropout2d(const Tensor& x, const DropoutFuncOptions& options = {});
Tensor dropout3d(const Tensor& x, const DropoutFuncOptions& options = {});
Tensor alpha_dropout(const Tensor& x, const AlphaDropoutFuncOptions& options = {});
Tensor feature_alpha_dropout(const Tensor& x, const AlphaDropoutFuncOptions& options = {});

}  // namespace functional

// clang-format off
#define LIMPID_INPLACE {"inplace", options.inplace(), options.inplace()}
#define LIMPID_DROPOUT(Name, function) \
  LIMPID_LAYER(Name, DropoutOptions, functional::function(x, {options, is_training()}), \
               {"p", options.p()}, {"inplace", options.inplace()})

LIMPID_LAYER(Sigmoid, detail::NoOptions, x.sigmoid());
LIMPID_LAYER(Tanh, detail::NoOptions, x.tanh());
LIMPID_LAYER(SiLU, detail::NoOptions, x.silu());
LIMPID_LAYER(Mish, detail::NoOptions, mish(x));
LIMPID_LAYER(LogSigmoid, detail::NoOptions, log_sigmoid(x));
LIMPID_LAYER(Softsign, detail::NoOptions, functional::softsign(x));
LIMPID_LAYER(Tanhshrink, detail::NoOptions, functional::tanhshrink(x));
LIMPID_LAYER(Softmax2d, detail::NoOptions, x.softmax(-3));
LIMPID_LAYER(GELU, GELUOptions, functional::gelu(x, options));
LIMPID_LAYER(GLU, GLUOptions, functional::glu(x, options), {"dim", options.dim()});
LIMPID_LAYER(ReLU, ReLUOptions, functional::relu(x, options), LIMPID_INPLACE);
LIMPID_LAYER(ReLU6, ReLUOptions, functional::relu6(x, options), LIMPID_INPLACE);
LIMPID_LAYER(SELU, ReLUOptions, functional::selu(x, options), LIMPID_INPLACE);
LIMPID_LAYER(ELU, ELUOptions, functional::elu(x, options),
             {"alpha", options.alpha()}, LIMPID_INPLACE);
LIMPID_LAYER(CELU, ELUOptions, functional::celu(x, options),
             {"alpha", options.alpha()}, LIMPID_INPLACE);
LIMPID_LAYER(LeakyReLU, LeakyReLUOptions, functional::leaky_relu(x, options),
             {"negative_slope", options.negative_slope()}, LIMPID_INPLACE);
LIMPID_LAYER(RReLU, RReLUOptions,
             functional::rrelu(x, RReLUOptions(options).training(is_training())),
             {"lower", options.lower()}, {"upper", options.upper()}, LIMPID_INPLACE);
LIMPID_LAYER(Hardtanh, HardtanhOptions, functional::hardtanh(x, options),
             {"min_val", options.min_val()}, {"max_val", options.max_val()}, LIMPID_INPLACE);
LIMPID_LAYER(Threshold, ThresholdOptions, functional::threshold(x, options),
             {"threshold", options.threshold()}, {"value", options.value()}, LIMPID_INPLACE);
LIMPID_LAYER(Softplus, SoftplusOptions, functional::softplus(x, options),
             {"beta", options.beta()}, {"threshold", options.threshold()});
LIMPID_LAYER(Hardshrink, HardshrinkOptions, functional::hardshrink(x, options),
             {"", options.lambda()});
LIMPID_LAYER(Softshrink, HardshrinkOptions, functional::softshrink(x, options),
             {"", options.lambda()});
LIMPID_LAYER(Softmax, SoftmaxOptions, functional::softmax(x, options), {"dim", options.dim()});
LIMPID_LAYER(Softmin, SoftmaxOptions, functional::softmin(x, options), {"dim", options.dim()});
LIMPID_LAYER(LogSoftmax, SoftmaxOptions, functional::log_softmax(x, options),
             {"dim", options.dim()});
LIMPID_DROPOUT(Dropout, dropout);
LIMPID_DROPOUT(Dropout2d, dropout2d);
LIMPID_DROPOUT(Dropout3d, dropout3d);
LIMPID_DROPOUT(AlphaDropout, alpha_dropout);
LIMPID_DROPOUT(FeatureAlphaDropout, feature_alpha_dropout);

#undef LIMPID_INPLACE
#undef LIMPID_DROPOUT
// clang-format on

struct PReLUImpl : Cloneable<PReLUImpl> {
  explicit PReLUImpl(const PReLUOptions& given = {});

  Tensor forward(const Tensor& x) { return prelu(x, weight); }
  void reset() override;
  void pretty_print(std::ostream& stream) const override;

  PReLUOptions options;
  Tensor weight;
};
LIMPID_MODULE(PReLU);

}  // namespace limpid::nn
