// Where the window of a convolution or a pooling lies on an image, and a layout of the image in
// which vectors can follow it.
#pragma once

#include <cstdint>

namespace limpid {
class Dims;
}

namespace limpid::kernels {

using std::int64_t;

/// Tap t of output o reads input `o * stride + t * dilation - padding`, if there is one.
struct Axis {
  int64_t in, out, taps, stride = 1, padding = 0, dilation = 1;

  struct Range {
    int64_t begin, end;
    bool operator==(const Range&) const = default;
  };

  [[gnu::always_inline]] int64_t input_of(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - padding;
  }
  /// The outputs whose tap `tap` falls on the input.
  Range outputs_of(int64_t tap) const;
  /// The taps of `output` that fall on the input.
  Range taps_of(int64_t output) const;
};

struct Window {
  Axis y, x;
};

/// From an operator's attributes and the sizes of its images. An empty `stride` is the window's
/// size.
Window window_of(const Dims& in, const Dims& out, const Dims& taps, const Dims& stride,
                 const Dims& padding, const Dims& dilation);

/// One channel of an image with its padding written out, and each row dealt into `x.stride` phases
/// (for a stride of 2, even columns and then odd ones). What one tap reads for a row of outputs is
/// then contiguous, and needs no test of bounds.
struct PaddedPlane {
  explicit PaddedPlane(const Window& on);

  /// Writes where each tap of the first output lies, for `planes` consecutive planes.
  void locate_taps(int64_t planes, int64_t* offsets) const;

  Window window;
  int64_t rows, phases, phase_stride, row_stride;
  int64_t output_row_stride;  ///< From the taps of one row of outputs to those of the next.
  int64_t size;               ///< With room to read a whole vector at any tap.
};

}  // namespace limpid::kernels
