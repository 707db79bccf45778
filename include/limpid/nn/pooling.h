// Pooling in 1, 2 and 3 dimensions, as functions and as layers.
#pragma once

#include <limpid/nn/layer.h>
#include <limpid/ops/functions.h>

namespace limpid::nn {

template <std::size_t D>
struct MaxPoolOptions {
  MaxPoolOptions(ExpandingArray<D> kernel_size) : kernel_size_(kernel_size), stride_(kernel_size) {}
  LIMPID_ARG(ExpandingArray<D>, kernel_size);
  LIMPID_ARG(ExpandingArray<D>, stride);
  LIMPID_ARG(ExpandingArray<D>, padding) = 0;
  LIMPID_ARG(ExpandingArray<D>, dilation) = 1;
  LIMPID_ARG(bool, ceil_mode) = false;
};
template <std::size_t D>
struct AvgPoolOptions {
  AvgPoolOptions(ExpandingArray<D> kernel_size) : kernel_size_(kernel_size), stride_(kernel_size) {}
  LIMPID_ARG(ExpandingArray<D>, kernel_size);
  LIMPID_ARG(ExpandingArray<D>, stride);
  LIMPID_ARG(ExpandingArray<D>, padding) = 0;
  LIMPID_ARG(bool, ceil_mode) = false;
  LIMPID_ARG(bool, count_include_pad) = true;
  /// For 2 and 3 dimensions.
  LIMPID_ARG(std::optional<int64_t>, divisor_override);
};
template <std::size_t D>
struct LPPoolOptions {
  LPPoolOptions(double norm_type, ExpandingArray<D> kernel_size)
      : norm_type_(norm_type), kernel_size_(kernel_size), stride_(kernel_size) {}
  LIMPID_ARG(double, norm_type);
  LIMPID_ARG(ExpandingArray<D>, kernel_size);
  LIMPID_ARG(ExpandingArray<D>, stride);
  LIMPID_ARG(bool, ceil_mode) = false;
};
template <std::size_t D>
struct MaxUnpoolOptions {
  MaxUnpoolOptions(ExpandingArray<D> kernel_size)
      : kernel_size_(kernel_size), stride_(kernel_size) {}
  LIMPID_ARG(ExpandingArray<D>, kernel_size);
  LIMPID_ARG(ExpandingArray<D>, stride);
  LIMPID_ARG(ExpandingArray<D>, padding) = 0;
  LIMPID_ARG(std::optional<std::vector<int64_t>>, output_size);
};
template <std::size_t D>
struct AdaptivePoolOptions {
  AdaptivePoolOptions(ExpandingArrayWithOptionalElem<D> output_size) : output_size_(output_size) {}
  LIMPID_ARG(ExpandingArrayWithOptionalElem<D>, output_size);
};
/// Needs either `output_size` or `output_ratio`.
template <std::size_t D>
struct FractionalMaxPoolOptions {
  using ExpandingArrayDouble = ExpandingArray<D, double>;
  FractionalMaxPoolOptions(ExpandingArray<D> kernel_size) : kernel_size_(kernel_size) {}
  LIMPID_ARG(ExpandingArray<D>, kernel_size);
  LIMPID_ARG(std::optional<ExpandingArray<D>>, output_size);
  LIMPID_ARG(std::optional<ExpandingArrayDouble>, output_ratio);
  /// Of sizes [batch, channels, D]; drawn afresh for each call if undefined.
  LIMPID_ARG(Tensor, _random_samples);
};

namespace detail {

// Each is instantiated for the dimensions that the table below names.
template <std::size_t D>
Tensor avg_pool(const Tensor& x, const AvgPoolOptions<D>& options);
template <std::size_t D>
Tensor lp_pool(const Tensor& x, const LPPoolOptions<D>& options);
template <std::size_t D>
Tensor max_unpool(const Tensor& x, const Tensor& indices, const MaxUnpoolOptions<D>& options);
template <std::size_t D>
TensorPair fractional_max_pool(const Tensor& x, const FractionalMaxPoolOptions<D>& options);
/// The wanted sizes, with those of `x` where none is given.
Dims adaptive_sizes(const Tensor& x, std::span<const std::optional<int64_t>> wanted);

}  // namespace detail

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIMPID_WINDOW {"kernel_size", options.kernel_size()}, {"stride", options.stride()}

// `NameOptions`, `functional::NameFuncOptions`, and `functional::function`, which returns `result`.
#define LIMPID_POOL_FUNCTION(Name, Type, function, result) \
  using Name##Options = Type; \
  namespace functional { \
  using Name##FuncOptions = Type; \
  inline Tensor function(const Tensor& x, const Type& options) { return result; } \
  }
#define LIMPID_POOL(Name, Type, function, result, ...) \
  LIMPID_POOL_FUNCTION(Name, Type, function, result) \
  LIMPID_LAYER(Name, Type, functional::function(x, options), __VA_ARGS__)
// A pool that can also say where each maximum was.
#define LIMPID_MAX_POOL(Name, Type, function, result, with_indices, ...) \
  LIMPID_POOL_FUNCTION(Name, Type, function, result) \
  namespace functional { \
  inline detail::TensorPair function##_with_indices(const Tensor& x, const Type& options) { \
    return with_indices; \
  } \
  } \
  LIMPID_LAYER_WITH(Name, Layer, Type, \
    Tensor forward(const Tensor& x) { return functional::function(x, options); } \
    detail::TensorPair forward_with_indices(const Tensor& x) { \
      return functional::function##_with_indices(x, options); \
    }, __VA_ARGS__)

// MaxPool, AvgPool, LPPool, AdaptiveMaxPool, AdaptiveAvgPool and MaxUnpool, for Nd = 1d, 2d or 3d.
#define LIMPID_POOLS(D, Nd) \
  LIMPID_MAX_POOL(MaxPool##Nd, MaxPoolOptions<D>, max_pool##Nd, \
    limpid::max_pool##Nd(x, options.kernel_size(), options.stride(), options.padding(), \
                         options.dilation(), options.ceil_mode()), \
    limpid::max_pool##Nd##_with_indices(x, options.kernel_size(), options.stride(), \
                                        options.padding(), options.dilation(), options.ceil_mode()), \
    LIMPID_WINDOW, {"padding", options.padding()}, {"dilation", options.dilation()}, \
    {"ceil_mode", options.ceil_mode()}); \
  LIMPID_POOL(AvgPool##Nd, AvgPoolOptions<D>, avg_pool##Nd, detail::avg_pool(x, options), \
    LIMPID_WINDOW, {"padding", options.padding()}); \
  LIMPID_POOL(LPPool##Nd, LPPoolOptions<D>, lp_pool##Nd, detail::lp_pool(x, options), \
    {"norm_type", options.norm_type()}, LIMPID_WINDOW, {"ceil_mode", options.ceil_mode()}); \
  LIMPID_MAX_POOL(AdaptiveMaxPool##Nd, AdaptivePoolOptions<D>, adaptive_max_pool##Nd, \
    std::get<0>(limpid::adaptive_max_pool##Nd(x, detail::adaptive_sizes(x, options.output_size()))), \
    limpid::adaptive_max_pool##Nd(x, detail::adaptive_sizes(x, options.output_size())), \
    {"output_size", options.output_size()}); \
  LIMPID_POOL(AdaptiveAvgPool##Nd, AdaptivePoolOptions<D>, adaptive_avg_pool##Nd, \
    limpid::adaptive_avg_pool##Nd(x, detail::adaptive_sizes(x, options.output_size())), \
    {"output_size", options.output_size()}); \
  using MaxUnpool##Nd##Options = MaxUnpoolOptions<D>; \
  namespace functional { \
  using MaxUnpool##Nd##FuncOptions = MaxUnpoolOptions<D>; \
  inline Tensor max_unpool##Nd(const Tensor& x, const Tensor& indices, \
                               const MaxUnpoolOptions<D>& options) { \
    return detail::max_unpool(x, indices, options); \
  } \
  } \
  LIMPID_LAYER_WITH(MaxUnpool##Nd, Layer, MaxUnpoolOptions<D>, \
    Tensor forward(const Tensor& x, const Tensor& indices, \
                   const std::optional<std::vector<int64_t>>& output_size = {}) { \
      auto sized = options; \
      return detail::max_unpool(x, indices, output_size ? sized.output_size(output_size) : sized); \
    }, LIMPID_WINDOW, {"padding", options.padding()})
// NOLINTEND(bugprone-macro-parentheses)

LIMPID_POOLS(1, 1d);
LIMPID_POOLS(2, 2d);
LIMPID_POOLS(3, 3d);
LIMPID_MAX_POOL(FractionalMaxPool2d, FractionalMaxPoolOptions<2>, fractional_max_pool2d,
                std::get<0>(detail::fractional_max_pool(x, options)),
                detail::fractional_max_pool(x, options));
LIMPID_MAX_POOL(FractionalMaxPool3d, FractionalMaxPoolOptions<3>, fractional_max_pool3d,
                std::get<0>(detail::fractional_max_pool(x, options)),
                detail::fractional_max_pool(x, options));

#undef LIMPID_WINDOW
#undef LIMPID_POOL_FUNCTION
#undef LIMPID_POOL
#undef LIMPID_MAX_POOL
#undef LIMPID_POOLS
// clang-format on

}  // namespace limpid::nn
