// Convolutions and their transposes in 1, 2 and 3 dimensions, as functions and as layers.
#pragma once

#include <limpid/nn/layer.h>

namespace limpid::nn {

namespace detail {
template <std::size_t D>
using ConvPadding = std::variant<ExpandingArray<D>, enumtype::kValid, enumtype::kSame>;
}

template <std::size_t D>
struct ConvOptions {
  using padding_t = detail::ConvPadding<D>;
  using padding_mode_t =
      std::variant<enumtype::kZeros, enumtype::kReflect, enumtype::kReplicate, enumtype::kCircular>;

  ConvOptions(int64_t in_channels, int64_t out_channels, ExpandingArray<D> kernel_size)
      : in_channels_(in_channels), out_channels_(out_channels), kernel_size_(kernel_size) {}
  auto& padding(std::initializer_list<int64_t> each) { return padding(ExpandingArray<D>(each)); }
  LIMPID_ARG(int64_t, in_channels);
  LIMPID_ARG(int64_t, out_channels);
  LIMPID_ARG(ExpandingArray<D>, kernel_size);
  LIMPID_ARG(ExpandingArray<D>, stride) = 1;
  LIMPID_ARG(padding_t, padding) = 0;
  LIMPID_ARG(ExpandingArray<D>, dilation) = 1;
  /// For a transposed convolution.
  LIMPID_ARG(ExpandingArray<D>, output_padding) = 0;
  LIMPID_ARG(int64_t, groups) = 1;
  LIMPID_ARG(bool, bias) = true;
  LIMPID_ARG(padding_mode_t, padding_mode) = kZeros;
};
template <std::size_t D>
using ConvTransposeOptions = ConvOptions<D>;

namespace functional {
template <std::size_t D>
struct ConvFuncOptions {
  auto& padding(std::initializer_list<int64_t> each) { return padding(ExpandingArray<D>(each)); }
  LIMPID_ARG(Tensor, bias);
  LIMPID_ARG(ExpandingArray<D>, stride) = 1;
  LIMPID_ARG(detail::ConvPadding<D>, padding) = 0;
  LIMPID_ARG(ExpandingArray<D>, dilation) = 1;
  /// For a transposed convolution.
  LIMPID_ARG(ExpandingArray<D>, output_padding) = 0;
  LIMPID_ARG(int64_t, groups) = 1;
};
}  // namespace functional

namespace detail {

template <std::size_t D>
Tensor convolve(const Tensor& x, const Tensor& weight,
                const functional::ConvFuncOptions<D>& options, bool transposed);

template <class Self, std::size_t D, bool kTransposed>
class Convolution : public Cloneable<Self> {
 public:
  explicit Convolution(const ConvOptions<D>& given);
  Convolution(int64_t in_channels, int64_t out_channels, ExpandingArray<D> kernel_size)
      : Convolution(ConvOptions<D>(in_channels, out_channels, kernel_size)) {}

  /// A transposed convolution may be told which of its possible sizes the result is to have.
  Tensor forward(const Tensor& x, const std::optional<Dims>& output_size = {});
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& stream) const override;

  ConvOptions<D> options;
  Tensor weight, bias;
};

}  // namespace detail

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIMPID_CONVOLUTION(Name, function, D, transposed) \
  using Name##Options = ConvOptions<D>; \
  namespace functional { \
  using Name##FuncOptions = ConvFuncOptions<D>; \
  inline Tensor function(const Tensor& x, const Tensor& weight, \
                         const ConvFuncOptions<D>& options = {}) { \
    return detail::convolve(x, weight, options, transposed); \
  } \
  } \
  LIMPID_LAYER_OF(Name, Convolution, D, transposed)
// NOLINTEND(bugprone-macro-parentheses)

LIMPID_CONVOLUTION(Conv1d, conv1d, 1, false);
LIMPID_CONVOLUTION(Conv2d, conv2d, 2, false);
LIMPID_CONVOLUTION(Conv3d, conv3d, 3, false);
LIMPID_CONVOLUTION(ConvTranspose1d, conv_transpose1d, 1, true);
LIMPID_CONVOLUTION(ConvTranspose2d, conv_transpose2d, 2, true);
LIMPID_CONVOLUTION(ConvTranspose3d, conv_transpose3d, 3, true);

#undef LIMPID_CONVOLUTION
// clang-format on

}  // namespace limpid::nn
