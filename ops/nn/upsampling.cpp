// Resizing, one dimension at a time. A filter gives each result a few elements and their weights.
#include <limpid/ops/resampling.h>

#include <limpid/ops/functions.h>
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/function_forms.h"
#include "ops/nn/cubic.h"
#include "ops/nn/spatial.h"
#include "ops/precision.h"

#include <cmath>

namespace limpid {

using namespace ops;

namespace {

using Scale = std::optional<double>;

// A smooth filter is widened by the factor that it shrinks by, so that no element is skipped.
enum class Filter : std::uint8_t {
  Nearest,
  NearestExact,
  Linear,
  Cubic,
  SmoothLinear,
  SmoothCubic
};

// Places are float32 whatever the dtype, since their rounding decides which element is taken.
Tensor take_nearest(const Tensor& x, int64_t dim, int64_t size, double step, bool exact) {
  const Tensor results = indexes(0, size, x).to(kFloat32);
  const Tensor places = (exact ? results + 0.5 : results) * step;
  return x.index_select(dim, places.to(kInt64).clamp_max(x.size(dim) - 1));
}

Tensor interpolate(const Tensor& x, int64_t dim, int64_t size, double step, Filter filter,
                   bool align_corners) {
  const bool smooth = filter == Filter::SmoothLinear || filter == Filter::SmoothCubic;
  const bool cubic = filter == Filter::Cubic || filter == Filter::SmoothCubic;
  const int64_t from = x.size(dim);
  const double widening = smooth ? std::max(step, 1.0) : 1;
  const auto reach = static_cast<int64_t>(
      std::min(std::ceil((cubic ? 2 : 1) * widening), static_cast<double>(from) + 1));
  const Tensor results = indexes(0, size, x).to(x.dtype()).unsqueeze(1);
  const Tensor places = align_corners && !smooth ? results * step : (results + 0.5) * step - 0.5;
  const Tensor taps = places.floor() + indexes(1 - reach, 1 + reach, x);
  const Tensor inside = taps.clamp(0, from - 1), distance = (taps - places).abs() / widening;
  Tensor weight =
      cubic ? cubic_weight(distance, smooth ? -0.5 : kCubicSlope) : (1 - distance).relu();
  if (smooth) {
    weight = weight.masked_fill(inside != taps, 0);
    weight = weight / weight.sum(1, true);
  }
  Dims sizes = x.sizes();
  const Dims slices{product(sizes.slice(0, dim)), from, product(sizes.slice(dim + 1))};
  sizes[dim] = size;
  return call(Resample{}, x.reshape(slices), inside.to(kInt64), weight).view(sizes);
}

void require_tables(Operands in) {
  const Tensor &self = in[0], &index = in[1], &weight = in[2];
  require(self.dim() == 3 && self.is_floating_point(),
          "expected floating point of sizes [outer, size, inner], got {}", self.spec());
  require(index.dim() == 2 && index.dtype() == kInt64,
          "expected an int64 index of sizes [results, taps], got {}", index.spec());
  require(weight.sizes() == index.sizes() && weight.dtype() == self.dtype(),
          "expected a weight of {}{}, got {}", self.dtype(), index.sizes(), weight.spec());
}

struct Upsampling {
  const char* name;
  int64_t rank;
  Filter filter;

  bool interpolates() const { return filter != Filter::Nearest && filter != Filter::NearestExact; }

  void require_input(const Tensor& input) const {
    require(input.dim() == rank + 2 && product(input.sizes().slice(2)) > 0,
            "expected sizes [batch, channels] and {} more that are at least 1, got {}", rank,
            input.sizes());
  }

  Tensor to_size(const Tensor& self, const Dims& output_size, bool align_corners,
                 const std::array<Scale, 3>& scales) const {
    return with_op_name(name, [&] {
      require_input(self);
      const Dims sizes = per_dimension("output_size", output_size, rank, 1);
      Tensor x = interpolates() ? precise_floats(self) : self;
      // The last dimension is the slow one to resample, so it goes first, while there is less of
      // it.
      for (int64_t d = rank; d-- > 0;) {
        const int64_t from = self.size(d + 2), to = sizes[d];
        if (from == to && filter != Filter::Cubic) continue;
        const double scale = scales[d].value_or(0), shared = align_corners ? 1 : 0;
        const double step = scale > 0 && !align_corners ? 1 / scale
                            : to > shared               ? (from - shared) / (to - shared)
                                                        : 0;
        x = interpolates() ? interpolate(x, d + 2, to, step, filter, align_corners)
                           : take_nearest(x, d + 2, to, step, filter == Filter::NearestExact);
      }
      return sizes == self.sizes().slice(2) && filter != Filter::Cubic ? alias_copy(self)
                                                                       : x.to(self.dtype());
    });
  }

  Tensor to_either(const Tensor& input, const std::optional<Dims>& output_size, bool align_corners,
                   const ScaleFactors& factors) const {
    return with_op_name(name, [&] {
      require(output_size.has_value() != factors.has_value(),
              "expected either an output_size or scale_factors, got {}",
              factors ? "both" : "neither");
      if (output_size) return to_size(input, *output_size, align_corners, {});
      require_input(input);
      require(std::ssize(*factors) == rank, "expected {} scale_factors, got {}", rank,
              factors->size());
      Dims sizes;
      std::array<Scale, 3> scales;
      for (int64_t d = 0; d < rank; ++d) {
        scales[d] = (*factors)[d];
        const double size = *scales[d] * static_cast<double>(input.size(d + 2));
        require(size >= 1 && size <= INT32_MAX, "cannot scale a size of {} by {}",
                input.size(d + 2), *scales[d]);
        sizes.push_back(static_cast<int64_t>(size));
      }
      return to_size(input, sizes, align_corners, scales);
    });
  }

  void declare() const {
    const std::string aligned = interpolates() ? "bool align_corners, " : "";
    const std::size_t first_scale = interpolates() ? 3 : 2;
    const auto aligns = [first_scale](std::span<const Argument> given) {
      return first_scale == 3 && given[2].to<bool>();
    };
    constexpr std::array kScales{
        "float? scales=None", "float? scales_h=None, float? scales_w=None",
        "float? scales_d=None, float? scales_h=None, float? scales_w=None"};
    detail::add_composite(text("{}(Tensor self, int[] output_size, {}{}) -> Tensor", name, aligned,
                               kScales[rank - 1]),
                          first_scale + rank, [=, *this](std::span<const Argument> given) {
                            std::array<Scale, 3> scales;
                            for (int64_t d = 0; d < rank; ++d)
                              scales[d] = given[first_scale + d].to<Scale>();
                            return Results{to_size(given[0].to<Tensor>(), given[1].to<Dims>(),
                                                   aligns(given), scales)};
                          });
    detail::add_composite(
        text("{}.vec(Tensor input, int[]? output_size, {}float[]? scale_factors) -> Tensor", name,
             aligned),
        first_scale + 1, [=, *this](std::span<const Argument> given) {
          return Results{to_either(given[0].to<Tensor>(), given[1].to<std::optional<Dims>>(),
                                   aligns(given), given.back().to<ScaleFactors>())};
        });
  }
};

constexpr Upsampling kNearest1d{"upsample_nearest1d", 1, Filter::Nearest};
constexpr Upsampling kNearest2d{"upsample_nearest2d", 2, Filter::Nearest};
constexpr Upsampling kNearest3d{"upsample_nearest3d", 3, Filter::Nearest};
constexpr Upsampling kNearestExact1d{"_upsample_nearest_exact1d", 1, Filter::NearestExact};
constexpr Upsampling kNearestExact2d{"_upsample_nearest_exact2d", 2, Filter::NearestExact};
constexpr Upsampling kNearestExact3d{"_upsample_nearest_exact3d", 3, Filter::NearestExact};
constexpr Upsampling kLinear1d{"upsample_linear1d", 1, Filter::Linear};
constexpr Upsampling kBilinear2d{"upsample_bilinear2d", 2, Filter::Linear};
constexpr Upsampling kTrilinear3d{"upsample_trilinear3d", 3, Filter::Linear};
constexpr Upsampling kBicubic2d{"upsample_bicubic2d", 2, Filter::Cubic};
constexpr Upsampling kBilinear2dAa{"_upsample_bilinear2d_aa", 2, Filter::SmoothLinear};
constexpr Upsampling kBicubic2dAa{"_upsample_bicubic2d_aa", 2, Filter::SmoothCubic};

}  // namespace

Spec Resample::shape(Operands in) const {
  require_tables(in);
  return {{in[0].size(0), in[1].size(0), in[0].size(2)}, in[0].dtype()};
}

Spec ResampleBackward::shape(Operands in) const {
  require_tables(in);
  require(in[0].size(1) == in[1].size(0),
          "expected a gradient for each of {} results, got sizes {}", in[1].size(0), in[0].sizes());
  require(size >= 0, "expected a size that is not negative, got {}", size);
  return {{in[0].size(0), size, in[0].size(2)}, in[0].dtype()};
}

Tensor ResampleBackward::decompose(Operands in) const {
  const Tensor shares = (precise(in[0]).unsqueeze(2) * in[2].unsqueeze(2)).flatten(1, 2);
  return shares.new_zeros({in[0].size(0), size, in[0].size(2)})
      .index_add(1, in[1].flatten(), shares)
      .to(in[0].dtype());
}

Tensor Resample::decompose(Operands in) const {
  const Tensor taps = precise(in[0]).index_select(1, in[1].flatten()).unflatten(1, in[1].sizes());
  return (taps * in[2].unsqueeze(2)).sum(2).to(in[0].dtype());
}

// The two overloads of a function. Its `scales` come in parentheses, and then their names.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define LIMPID_NEAREST(name, kind, scales, ...)                                                \
  Tensor name(const Tensor& self, const Dims& size LIMPID_THEN scales) {                       \
    return kind.to_size(self, size, false, {__VA_ARGS__});                                     \
  }                                                                                            \
  Tensor name(const Tensor& self, const std::optional<Dims>& size, const ScaleFactors& by) {   \
    return kind.to_either(self, size, false, by);                                              \
  }
#define LIMPID_INTERPOLATING(name, kind, scales, ...)                                          \
  Tensor name(const Tensor& self, const Dims& size, bool align_corners LIMPID_THEN scales) {   \
    return kind.to_size(self, size, align_corners, {__VA_ARGS__});                             \
  }                                                                                            \
  Tensor name(const Tensor& self, const std::optional<Dims>& size, bool align_corners,         \
              const ScaleFactors& by) {                                                        \
    return kind.to_either(self, size, align_corners, by);                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

LIMPID_NEAREST(upsample_nearest1d, kNearest1d, (Scale w), w)
LIMPID_NEAREST(upsample_nearest2d, kNearest2d, (Scale h, Scale w), h, w)
LIMPID_NEAREST(upsample_nearest3d, kNearest3d, (Scale d, Scale h, Scale w), d, h, w)
LIMPID_NEAREST(_upsample_nearest_exact1d, kNearestExact1d, (Scale w), w)
LIMPID_NEAREST(_upsample_nearest_exact2d, kNearestExact2d, (Scale h, Scale w), h, w)
LIMPID_NEAREST(_upsample_nearest_exact3d, kNearestExact3d, (Scale d, Scale h, Scale w), d, h, w)
LIMPID_INTERPOLATING(upsample_linear1d, kLinear1d, (Scale w), w)
LIMPID_INTERPOLATING(upsample_bilinear2d, kBilinear2d, (Scale h, Scale w), h, w)
LIMPID_INTERPOLATING(upsample_trilinear3d, kTrilinear3d, (Scale d, Scale h, Scale w), d, h, w)
LIMPID_INTERPOLATING(upsample_bicubic2d, kBicubic2d, (Scale h, Scale w), h, w)
LIMPID_INTERPOLATING(_upsample_bilinear2d_aa, kBilinear2dAa, (Scale h, Scale w), h, w)
LIMPID_INTERPOLATING(_upsample_bicubic2d_aa, kBicubic2dAa, (Scale h, Scale w), h, w)
// clang-format on

void declare_upsampling() {
  declare<Resample, ResampleBackward>();
  for (const Upsampling& each :
       {kNearest1d, kNearest2d, kNearest3d, kNearestExact1d, kNearestExact2d, kNearestExact3d,
        kLinear1d, kBilinear2d, kTrilinear3d, kBicubic2d, kBilinear2dAa, kBicubic2dAa}) {
    each.declare();
  }
}

}  // namespace limpid
