#include "kernels/nn/conv_geometry.h"

#include <limpid/core/dims.h>
#include <limpid/core/error.h>
#include "kernels/matmul/gemm_blocks.h"

#include <algorithm>

namespace limpid::kernels {
namespace {

// The i in [0, count) for which first + i * step is in [0, size).
Axis::Range landing(int64_t first, int64_t step, int64_t count, int64_t size) {
  const int64_t begin = first >= 0 ? 0 : std::min(ceil_div(-first, step), count);
  const int64_t end = first >= size ? 0 : std::min(ceil_div(size - first, step), count);
  return {begin, std::max(begin, end)};
}

}  // namespace

Axis::Range Axis::outputs_of(int64_t tap) const {
  return landing(input_of(0, tap), stride, out, in);
}

Axis::Range Axis::taps_of(int64_t output) const {
  return landing(input_of(output, 0), dilation, taps, in);
}

Window window_of(const Dims& in, const Dims& out, const Dims& taps, const Dims& stride,
                 const Dims& padding, const Dims& dilation) {
  const Dims& step = stride.empty() ? taps : stride;
  return {{in.rbegin()[1], out.rbegin()[1], taps.front(), step.front(), padding.front(),
           dilation.front()},
          {in.back(), out.back(), taps.back(), step.back(), padding.back(), dilation.back()}};
}

PaddedPlane::PaddedPlane(const Window& on) : window(on) {
  const Axis &y = on.y, &x = on.x;
  const int64_t reach = (x.taps - 1) * x.dilation;
  rows = (y.out - 1) * y.stride + (y.taps - 1) * y.dilation + 1;
  phases = std::min(x.stride, reach + 1);
  phase_stride = x.out + reach / x.stride;
  row_stride = phases * phase_stride;
  if (static_cast<double>(rows) * row_stride > 0x1p36) {
    throw Error("the padded image is too large to hold; use less padding or dilation");
  }
  output_row_stride = y.out > 1 ? y.stride * row_stride : 0;
  size = (ceil_div(rows * row_stride, kMaxLanes) + 1) * kMaxLanes;
}

void PaddedPlane::locate_taps(int64_t planes, int64_t* offsets) const {
  const Axis &y = window.y, &x = window.x;
  const int64_t taps = y.taps * x.taps;
  for (int64_t k = 0; k < taps; ++k) {
    const int64_t row = k / x.taps * y.dilation, column = k % x.taps * x.dilation;
    offsets[k] = row * row_stride + column % x.stride * phase_stride + column / x.stride;
  }
  for (int64_t k = taps; k < planes * taps; ++k) offsets[k] = offsets[k - taps] + size;
}

}  // namespace limpid::kernels
