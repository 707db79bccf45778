// Convolution, pooling, padding and resizing.
#include <limpid/nn/convolution.h>
#include <limpid/nn/pooling.h>
#include <limpid/nn/reshaping.h>
#include "core/comma_list.h"
#include "nn/parts.h"

namespace limpid::nn {

namespace detail {
namespace {

template <std::size_t D>
bool is_all(const ExpandingArray<D>& numbers, int64_t value) {
  return std::count(numbers.begin(), numbers.end(), value) == static_cast<int64_t>(D);
}

template <std::size_t D>
std::string convolution_name(bool transposed) {
  return text("Conv{}{}d", transposed ? "Transpose" : "", D);
}

// The amounts that `pad` takes: a pair for each dimension, from the last.
template <std::size_t D>
Dims pad_amounts(const ConvOptions<D>& o) {
  Dims amounts;
  for (std::size_t d = D; d-- > 0;) {
    int64_t total = 0;
    if (const auto* given = std::get_if<0>(&o.padding())) total = 2 * (*given)[d];
    if (std::holds_alternative<enumtype::kSame>(o.padding())) {
      total = o.dilation()[d] * (o.kernel_size()[d] - 1);
    }
    amounts.push_back(total / 2);
    amounts.push_back(total - total / 2);
  }
  return amounts;
}

template <std::size_t D>
ExpandingArray<D> output_padding_for(const Tensor& x, const Dims& sizes, const ConvOptions<D>& o) {
  const std::string name = convolution_name<D>(true);
  expect(name, sizes.size() == D || std::ssize(sizes) == x.dim(),
         "expected an output_size of {} or {} numbers, got {}", D, x.dim(), sizes);
  ExpandingArray<D> extra = 0;
  for (std::size_t d = 0; d < D; ++d) {
    const int64_t least = (x.size(x.dim() - D + d) - 1) * o.stride()[d] -
                          2 * std::get<0>(o.padding())[d] +
                          o.dilation()[d] * (o.kernel_size()[d] - 1) + 1;
    extra[d] = sizes[sizes.size() - D + d] - least;
    expect(name, extra[d] >= 0 && extra[d] < o.stride()[d],
           "expected an output size from {} to {} in spatial dimension {}, got {}", least,
           least + o.stride()[d] - 1, d, least + extra[d]);
  }
  return extra;
}

void require_pooled_rank(std::string_view who, const Tensor& x, int64_t dims) {
  expect(who, x.dim() == dims + 1 || x.dim() == dims + 2,
         "expected an input of {} or {} dimensions, got sizes {}", dims + 1, dims + 2, x.sizes());
}

// Where each of `count` windows starts, as [batch, channels, count]. The last ends with the input.
Tensor fractional_starts(const Tensor& sample, int64_t slack, int64_t count) {
  const Tensor last = full_like(sample, slack, kInt64);
  if (count == 1) return last;
  const double step = static_cast<double>(slack) / static_cast<double>(count - 1);
  const Tensor places = (arange(count - 1, sample.options()) + sample) * step;
  return cat({places.to(kInt64) - (sample * step).to(kInt64), last}, -1);
}

}  // namespace

template <std::size_t D>
Tensor convolve(const Tensor& x, const Tensor& weight, const functional::ConvFuncOptions<D>& o,
                bool transposed) {
  const auto* padding = std::get_if<0>(&o.padding());
  if (transposed) {
    expect(convolution_name<D>(true), padding != nullptr, "expected numbers for the padding");
    constexpr std::array kFunctions{conv_transpose1d, conv_transpose2d, conv_transpose3d};
    return kFunctions[D - 1](x, weight, o.bias(), o.stride(), *padding, o.output_padding(),
                             o.groups(), o.dilation());
  }
  expect(convolution_name<D>(false), is_all(o.output_padding(), 0),
         "expected no output_padding, which is for a transposed convolution");
  const auto run = [&](const auto& amounts) {
    const auto function = [](const auto&... arguments) {
      return D == 1 ? conv1d(arguments...) : D == 2 ? conv2d(arguments...) : conv3d(arguments...);
    };
    return function(x, weight, o.bias(), Dims(o.stride()), amounts, Dims(o.dilation()), o.groups());
  };
  if (std::holds_alternative<enumtype::kSame>(o.padding())) return run(NamedPadding("same"));
  return run(padding != nullptr ? Dims(*padding) : Dims(0));
}

template <class Self, std::size_t D, bool kTransposed>
Convolution<Self, D, kTransposed>::Convolution(const ConvOptions<D>& given) : options(given) {
  Convolution::reset();
}

template <class Self, std::size_t D, bool kTransposed>
void Convolution<Self, D, kTransposed>::reset() {
  const std::string name = convolution_name<D>(kTransposed);
  const int64_t in = options.in_channels(), out = options.out_channels(), groups = options.groups();
  expect(name, in > 0 && out > 0 && groups > 0 && in % groups == 0 && out % groups == 0,
         "expected positive numbers of channels that {} groups divide, got {} and {}", groups, in,
         out);
  expect(name, !kTransposed || options.padding().index() + options.padding_mode().index() == 0,
         "expected numbers for the padding, and the padding_mode kZeros");
  expect(name,
         !std::holds_alternative<enumtype::kSame>(options.padding()) || is_all(options.stride(), 1),
         "expected a stride of 1 with the padding kSame, got {}", Dims(options.stride()));
  Dims sizes = kTransposed ? Dims{in, out / groups} : Dims{out, in / groups};
  sizes.append(options.kernel_size());
  weight = add_parameter(*this, "weight", sizes);
  bias = add_parameter(*this, "bias", out, options.bias());
  reset_parameters();
}

template <class Self, std::size_t D, bool kTransposed>
void Convolution<Self, D, kTransposed>::reset_parameters() {
  draw_for_fan(weight.numel() / weight.size(0), {weight, bias});
}

template <class Self, std::size_t D, bool kTransposed>
Tensor Convolution<Self, D, kTransposed>::forward(const Tensor& x,
                                                  const std::optional<Dims>& output_size) {
  functional::ConvFuncOptions<D> call;
  call.bias(bias).stride(options.stride()).dilation(options.dilation()).groups(options.groups());
  expect("Conv", kTransposed || !output_size, "only a transposed convolution takes an output_size");
  call.output_padding(output_size ? output_padding_for(x, *output_size, options)
                                  : options.output_padding());
  const std::size_t mode = options.padding_mode().index();
  if (mode == 0) return convolve(x, weight, call.padding(options.padding()), kTransposed);
  return convolve(pad(x, pad_amounts(options), kPadModes[mode]), weight, call, kTransposed);
}

template <class Self, std::size_t D, bool kTransposed>
void Convolution<Self, D, kTransposed>::pretty_print(std::ostream& stream) const {
  const auto* padding = std::get_if<0>(&options.padding());
  print_layer(stream, convolution_name<D>(kTransposed),
              {{"", options.in_channels()},
               {"", options.out_channels()},
               {"kernel_size", options.kernel_size()},
               {"stride", options.stride()},
               {"padding", options.padding(), padding == nullptr || !is_all(*padding, 0)},
               {"dilation", options.dilation(), !is_all(options.dilation(), 1)},
               {"output_padding", options.output_padding(), !is_all(options.output_padding(), 0)},
               {"groups", options.groups(), options.groups() != 1},
               {"bias", options.bias(), !options.bias()},
               {"padding_mode", options.padding_mode(), options.padding_mode().index() != 0}});
}

template <std::size_t D>
Tensor avg_pool(const Tensor& x, const AvgPoolOptions<D>& o) {
  if constexpr (D == 1) {
    return avg_pool1d(x, o.kernel_size(), o.stride(), o.padding(), o.ceil_mode(),
                      o.count_include_pad());
  } else {
    return (D == 2 ? avg_pool2d : avg_pool3d)(x, o.kernel_size(), o.stride(), o.padding(),
                                              o.ceil_mode(), o.count_include_pad(),
                                              o.divisor_override());
  }
}

template <std::size_t D>
Tensor lp_pool(const Tensor& x, const LPPoolOptions<D>& o) {
  const Tensor mean =
      avg_pool(x.pow(o.norm_type()),
               AvgPoolOptions<D>(o.kernel_size()).stride(o.stride()).ceil_mode(o.ceil_mode()));
  int64_t taps = 1;
  for (const int64_t size : o.kernel_size()) taps *= size;
  // The `relu` stops the root's infinite gradient at zero.
  return (mean.sign() * mean.abs().relu() * taps).pow(1 / o.norm_type());
}

template <std::size_t D>
Tensor max_unpool(const Tensor& x, const Tensor& indices, const MaxUnpoolOptions<D>& o) {
  require_pooled_rank("max_unpool", x, D);
  const auto& given = o.output_size();
  expect("max_unpool", !given || given->size() == D || given->size() == D + 2,
         "expected an output_size of {} or {} numbers", D, D + 2);
  Dims sizes;
  for (std::size_t d = 0; d < D; ++d) {
    const int64_t stride = o.stride()[d];
    const int64_t usual =
        (x.size(x.dim() - D + d) - 1) * stride + o.kernel_size()[d] - 2 * o.padding()[d];
    sizes.push_back(given ? (*given)[given->size() - D + d] : usual);
    expect("max_unpool", !given || std::abs(sizes[d] - usual) <= stride,
           "expected an output size within {} of {}, got {}", stride, usual, sizes[d]);
  }
  if (D == 2) return max_unpool2d(x, indices, sizes);
  if (D == 3) return max_unpool3d(x, indices, sizes, o.stride(), o.padding());
  return max_unpool2d(x.unsqueeze(-1), indices.unsqueeze(-1), {sizes[0], 1}).squeeze(-1);
}

template <std::size_t D>
TensorPair fractional_max_pool(const Tensor& x, const FractionalMaxPoolOptions<D>& o) {
  constexpr std::string_view kName = "fractional_max_pool";
  require_pooled_rank(kName, x, D);
  expect(kName, o.output_size().has_value() != o.output_ratio().has_value(),
         "expected either an output_size or an output_ratio");
  const Tensor batch = x.dim() == D + 1 ? x.unsqueeze(0) : x;
  const Dims drawn{batch.size(0), batch.size(1), D};
  const Tensor samples =
      o._random_samples().defined() ? o._random_samples() : rand(drawn, x.options());
  expect(kName, samples.sizes() == drawn, "expected samples of sizes {}, got {}", drawn,
         samples.sizes());
  // The index within its channel of each tap of each window: [batch, channels, windows, taps].
  Tensor taps = zeros({drawn[0], drawn[1], 1, 1}, x.options().dtype(kInt64));
  Dims result = x.sizes().slice(0, x.dim() - D);
  for (std::size_t d = 0; d < D; ++d) {
    const int64_t size = batch.size(d + 2), width = o.kernel_size()[d];
    const int64_t count = o.output_size() ? (*o.output_size())[d]
                                          : static_cast<int64_t>(size * (*o.output_ratio())[d]);
    expect(kName, count > 0 && width > 0 && count + width - 1 <= size,
           "cannot fit {} windows of {} elements into {}", count, width, size);
    // For images, as in PyTorch, the first sample is for the width.
    const Tensor starts =
        fractional_starts(samples.narrow(2, D == 2 ? 1 - d : d, 1), size - width, count);
    const Tensor along = starts.unsqueeze(-1) + arange(width, starts.options());
    taps = (taps.unsqueeze(3).unsqueeze(5) * size + along.unsqueeze(2).unsqueeze(4))
               .flatten(4, 5)
               .flatten(2, 3);
    result.push_back(count);
  }
  const auto [values, which] = batch.flatten(2).gather(2, taps.flatten(2)).view_as(taps).max(-1);
  return {values.view(result), taps.gather(-1, which.unsqueeze(-1)).view(result)};
}

Dims adaptive_sizes(const Tensor& x, std::span<const std::optional<int64_t>> wanted) {
  require_pooled_rank("adaptive_pool", x, std::ssize(wanted));
  Dims sizes = x.sizes().slice(x.dim() - wanted.size());
  for (std::size_t d = 0; d < wanted.size(); ++d) sizes[d] = wanted[d].value_or(sizes[d]);
  return sizes;
}

std::string braced(const std::vector<int64_t>& sizes) {
  return "{" + comma_list(sizes, [](int64_t size) { return std::to_string(size); }) + "}";
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIMPID_INSTANTIATE(D, Nd)                                                               \
  template class Convolution<Conv##Nd##Impl, D, false>;                                         \
  template class Convolution<ConvTranspose##Nd##Impl, D, true>;                                 \
  template Tensor convolve(const Tensor&, const Tensor&, const functional::ConvFuncOptions<D>&, \
                           bool);                                                               \
  template Tensor avg_pool(const Tensor&, const AvgPoolOptions<D>&);                            \
  template Tensor lp_pool(const Tensor&, const LPPoolOptions<D>&);                              \
  template Tensor max_unpool(const Tensor&, const Tensor&, const MaxUnpoolOptions<D>&)
// NOLINTEND(bugprone-macro-parentheses)
LIMPID_INSTANTIATE(1, 1d);
LIMPID_INSTANTIATE(2, 2d);
LIMPID_INSTANTIATE(3, 3d);
template TensorPair fractional_max_pool(const Tensor&, const FractionalMaxPoolOptions<2>&);
template TensorPair fractional_max_pool(const Tensor&, const FractionalMaxPoolOptions<3>&);

}  // namespace detail

namespace functional {

using detail::expect;

Tensor pad(const Tensor& x, const PadFuncOptions& o) {
  return limpid::pad(x, o.pad(), detail::kPadModes[o.mode().index()], o.value());
}

Tensor interpolate(const Tensor& x, const UpsampleOptions& o) {
  constexpr std::string_view kName = "interpolate";
  expect(kName, x.dim() >= 3 && x.dim() <= 5, "expected 3 to 5 dimensions, got sizes {}",
         x.sizes());
  expect(kName, o.size().has_value() != o.scale_factor().has_value(),
         "expected either a size or a scale_factor");
  const std::size_t dims = x.dim() - 2;
  const std::size_t count = o.size() ? o.size()->size() : o.scale_factor()->size();
  expect(kName, count == dims, "expected {} sizes or factors, got {}", dims, count);

  Dims sizes = o.size() ? Dims(*o.size()) : Dims();
  std::array<std::optional<double>, 3> by;
  for (std::size_t d = 0; o.scale_factor() && d < dims; ++d) {
    const double factor = (*o.scale_factor())[d], size = std::floor(x.size(d + 2) * factor);
    expect(kName, size >= 1 && size < 0x1p62, "cannot scale a size of {} by {}", x.size(d + 2),
           factor);
    sizes.push_back(static_cast<int64_t>(size));
    if (!o.recompute_scale_factor().value_or(false)) by[d] = factor;
  }

  const std::string mode = enumtype::get_enum_name(o.mode());
  const bool corners = o.align_corners().value_or(false);
  expect(kName, !o.align_corners() || (mode != "kNearest" && mode != "kArea"),
         "expected no align_corners in the mode {}", mode);
  expect(kName, !o.antialias() || mode == "kBilinear" || mode == "kBicubic",
         "expected kBilinear or kBicubic with antialias, got {}", mode);
  if (mode == "kNearest") {
    return dims == 1   ? upsample_nearest1d(x, sizes, by[0])
           : dims == 2 ? upsample_nearest2d(x, sizes, by[0], by[1])
                       : upsample_nearest3d(x, sizes, by[0], by[1], by[2]);
  }
  if (mode == "kNearestExact") {
    return dims == 1   ? _upsample_nearest_exact1d(x, sizes, by[0])
           : dims == 2 ? _upsample_nearest_exact2d(x, sizes, by[0], by[1])
                       : _upsample_nearest_exact3d(x, sizes, by[0], by[1], by[2]);
  }
  if (mode == "kArea") {
    return std::array{limpid::adaptive_avg_pool1d, limpid::adaptive_avg_pool2d,
                      limpid::adaptive_avg_pool3d}[dims - 1](x, sizes);
  }
  const std::size_t suited = mode == "kLinear" ? 1 : mode == "kTrilinear" ? 3 : 2;
  expect(kName, dims == suited, "expected {} dimensions in the mode {}, got sizes {}", suited + 2,
         mode, x.sizes());
  if (dims == 1) return upsample_linear1d(x, sizes, corners, by[0]);
  if (dims == 3) return upsample_trilinear3d(x, sizes, corners, by[0], by[1], by[2]);
  if (mode == "kBilinear") {
    return o.antialias() ? _upsample_bilinear2d_aa(x, sizes, corners, by[0], by[1])
                         : upsample_bilinear2d(x, sizes, corners, by[0], by[1]);
  }
  return o.antialias() ? _upsample_bicubic2d_aa(x, sizes, corners, by[0], by[1])
                       : upsample_bicubic2d(x, sizes, corners, by[0], by[1]);
}

Tensor unfold(const Tensor& x, const UnfoldOptions& o) {
  return im2col(x, o.kernel_size(), o.dilation(), o.padding(), o.stride());
}
Tensor fold(const Tensor& x, const FoldOptions& o) {
  return col2im(x, o.output_size(), o.kernel_size(), o.dilation(), o.padding(), o.stride());
}
Tensor pixel_shuffle(const Tensor& x, const PixelShuffleOptions& o) {
  return limpid::pixel_shuffle(x, o.upscale_factor());
}
Tensor pixel_unshuffle(const Tensor& x, const PixelUnshuffleOptions& o) {
  return limpid::pixel_unshuffle(x, o.downscale_factor());
}
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleFuncOptions& o) {
  return grid_sampler(x, grid, o.mode().index(), o.padding_mode().index(),
                      o.align_corners().value_or(false));
}
Tensor affine_grid(const Tensor& theta, const Dims& size, bool align_corners) {
  return affine_grid_generator(theta, size, align_corners);
}

}  // namespace functional
}  // namespace limpid::nn
