// Functions that resize signals, images and volumes of sizes [batch, channels, ...], or read them
// between their elements. A scale, if one is given, stands in for the ratio of the sizes.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

using ScaleFactors = std::optional<std::vector<double>>;

/// Resizes signals by taking the element before each place.
Tensor upsample_nearest1d(const Tensor& self, const Dims& output_size,
                          std::optional<double> scales = {});
/// The same, given either the sizes or the factors.
Tensor upsample_nearest1d(const Tensor& input, const std::optional<Dims>& output_size,
                          const ScaleFactors& scale_factors);
/// Resizes images by taking the element before each place.
Tensor upsample_nearest2d(const Tensor& self, const Dims& output_size,
                          std::optional<double> scales_h = {}, std::optional<double> scales_w = {});
/// The same, given either the sizes or the factors.
Tensor upsample_nearest2d(const Tensor& input, const std::optional<Dims>& output_size,
                          const ScaleFactors& scale_factors);
/// Resizes volumes by taking the element before each place.
Tensor upsample_nearest3d(const Tensor& self, const Dims& output_size,
                          std::optional<double> scales_d = {}, std::optional<double> scales_h = {},
                          std::optional<double> scales_w = {});
/// The same, given either the sizes or the factors.
Tensor upsample_nearest3d(const Tensor& input, const std::optional<Dims>& output_size,
                          const ScaleFactors& scale_factors);
/// Resizes signals by taking the element nearest each centre.
Tensor _upsample_nearest_exact1d(const Tensor& self, const Dims& output_size,
                                 std::optional<double> scales = {});
/// The same, given either the sizes or the factors.
Tensor _upsample_nearest_exact1d(const Tensor& input, const std::optional<Dims>& output_size,
                                 const ScaleFactors& scale_factors);
/// Resizes images by taking the element nearest each centre.
Tensor _upsample_nearest_exact2d(const Tensor& self, const Dims& output_size,
                                 std::optional<double> scales_h = {},
                                 std::optional<double> scales_w = {});
/// The same, given either the sizes or the factors.
Tensor _upsample_nearest_exact2d(const Tensor& input, const std::optional<Dims>& output_size,
                                 const ScaleFactors& scale_factors);
/// Resizes volumes by taking the element nearest each centre.
Tensor _upsample_nearest_exact3d(const Tensor& self, const Dims& output_size,
                                 std::optional<double> scales_d = {},
                                 std::optional<double> scales_h = {},
                                 std::optional<double> scales_w = {});
/// The same, given either the sizes or the factors.
Tensor _upsample_nearest_exact3d(const Tensor& input, const std::optional<Dims>& output_size,
                                 const ScaleFactors& scale_factors);
/// Resizes signals by linear interpolation.
Tensor upsample_linear1d(const Tensor& self, const Dims& output_size, bool align_corners,
                         std::optional<double> scales = {});
/// The same, given either the sizes or the factors.
Tensor upsample_linear1d(const Tensor& input, const std::optional<Dims>& output_size,
                         bool align_corners, const ScaleFactors& scale_factors);
/// Resizes images by linear interpolation.
Tensor upsample_bilinear2d(const Tensor& self, const Dims& output_size, bool align_corners,
                           std::optional<double> scales_h = {},
                           std::optional<double> scales_w = {});
/// The same, given either the sizes or the factors.
Tensor upsample_bilinear2d(const Tensor& input, const std::optional<Dims>& output_size,
                           bool align_corners, const ScaleFactors& scale_factors);
/// Resizes volumes by linear interpolation.
Tensor upsample_trilinear3d(const Tensor& self, const Dims& output_size, bool align_corners,
                            std::optional<double> scales_d = {},
                            std::optional<double> scales_h = {},
                            std::optional<double> scales_w = {});
/// The same, given either the sizes or the factors.
Tensor upsample_trilinear3d(const Tensor& input, const std::optional<Dims>& output_size,
                            bool align_corners, const ScaleFactors& scale_factors);
/// Resizes images by cubic interpolation.
Tensor upsample_bicubic2d(const Tensor& self, const Dims& output_size, bool align_corners,
                          std::optional<double> scales_h = {}, std::optional<double> scales_w = {});
/// The same, given either the sizes or the factors.
Tensor upsample_bicubic2d(const Tensor& input, const std::optional<Dims>& output_size,
                          bool align_corners, const ScaleFactors& scale_factors);
/// Resizes images by linear interpolation with antialiasing.
Tensor _upsample_bilinear2d_aa(const Tensor& self, const Dims& output_size, bool align_corners,
                               std::optional<double> scales_h = {},
                               std::optional<double> scales_w = {});
/// The same, given either the sizes or the factors.
Tensor _upsample_bilinear2d_aa(const Tensor& input, const std::optional<Dims>& output_size,
                               bool align_corners, const ScaleFactors& scale_factors);
/// Resizes images by cubic interpolation with antialiasing.
Tensor _upsample_bicubic2d_aa(const Tensor& self, const Dims& output_size, bool align_corners,
                              std::optional<double> scales_h = {},
                              std::optional<double> scales_w = {});
/// The same, given either the sizes or the factors.
Tensor _upsample_bicubic2d_aa(const Tensor& input, const std::optional<Dims>& output_size,
                              bool align_corners, const ScaleFactors& scale_factors);

/// Reads images or volumes at the points of `grid`, whose coordinates (x, y, z) run from -1 to 1.
/// Interpolation is 0 (linear), 1 (nearest) or 2 (cubic); padding 0 (zeros), 1 (border) or 2
/// (reflection).
Tensor grid_sampler(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                    int64_t padding_mode, bool align_corners);
/// `grid_sampler` for images.
Tensor grid_sampler_2d(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                       int64_t padding_mode, bool align_corners);
/// `grid_sampler` for volumes.
Tensor grid_sampler_3d(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                       int64_t padding_mode, bool align_corners);
/// The grid of a batch of affine maps, [batch, 2, 3] or [batch, 3, 4], for a result of `size`.
Tensor affine_grid_generator(const Tensor& theta, const Dims& size, bool align_corners);

}  // namespace limpid
