#include "kernels/nn/channels_last.h"

#include "kernels/nn/conv_blocks.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>
#include <vector>

namespace limpid::kernels {
namespace {

// Winograd's sums are taken for this many output channels at a time: whole panels at every level.
constexpr int64_t kUnit = 64;

class Convolver {
 public:
  Convolver(const Convolution& shape, const ChannelsLastOperands& operands)
      : c_(shape), o_(operands) {
    std::fill_n(zeros_.data(), std::max(ins_, outs_), 0.0F);
  }

  void run_directly() const {
    const auto is_pointwise = [](const Axis& a) {
      return a.taps == 1 && a.stride == 1 && a.padding == 0;
    };
    const int64_t depth = c_.depth(), stride = spread(depth);
    const int64_t limit = std::clamp<int64_t>(32768 / depth / 48, 2, 8) * 48;
    const int64_t height = even_piece(pixels_, limit, kTileRows), count = ceil_div(pixels_, height);
    // With few blocks, it is each product that the threads share.
    const int64_t grain = count < 2 * get_num_threads() ? count : 1;
    const bool gathers = !is_pointwise(y_) || !is_pointwise(x_);
    parallel_for_balanced(count, grain, [&](int64_t block, int64_t end) {
      const Workspace<float> windows(gathers ? height * stride : 0);
      for (; block < end; ++block) {
        const int64_t first = block * height, rows = std::min(height, pixels_ - first);
        if (gathers) gather(first, first + rows, windows.data(), stride);
        const auto follow = [&](int64_t row, int64_t col, int64_t down, int64_t across) {
          finish(first + row, down, col, across);
        };
        const Epilogue epilogue(follow);
        Product<float> p = product(rows, 0, outs_, o_.output + first * outs_);
        p.a = gathers ? Matrix(windows.data(), stride) : Matrix(o_.input + first * ins_, ins_);
        p.epilogue = &epilogue;
        p.packed_b = o_.packed_filters;  // Its terms are in the windows' order, unlike b's.
        if (o_.companion != nullptr) p.companion = o_.companion + first * outs_;
        gemm(p);
      }
    });
  }

  void run_depthwise() const {
    const int64_t grain = grain_for(x_.out * outs_ * c_.taps() / 2);
    parallel_for(c_.batch * y_.out, grain, [&](int64_t row, int64_t end) {
      const Workspace<const float*> taps(c_.taps());
      for (; row < end; ++row) {
        for (int64_t col = 0; col < x_.out; ++col) {
          locate(y_, x_, row, col, taps.data());
          pixel_blocks_.weigh(taps.data(), o_.packed_filters, c_.taps(), bias_, outs_,
                              o_.output + (row * x_.out + col) * outs_);
        }
        finish(row * x_.out, x_.out, 0, outs_);
      }
    });
  }

  // A block of tiles is transformed, and the filters stream past it a unit at a time.
  void run_winograd() const {
    const int64_t tiles = c_.batch * tile_y_.out * tile_x_.out, units = ceil_div(outs_, kUnit);
    const int64_t height = even_piece(tiles, 56, kTileRows);
    // Threads that share a block each transform it, so they do so only if blocks are few.
    const int64_t blocks = ceil_div(tiles, height), threads = get_num_threads();
    const int64_t grain =
        blocks >= 2 * threads ? units : std::max<int64_t>(blocks * units / threads, 1);
    parallel_for_balanced(blocks * units, grain, [&](int64_t begin, int64_t end) {
      for_each_row(begin, end, units, [&](int64_t block, int64_t unit, int64_t count) {
        multiply_tiles(block * height, std::min((block + 1) * height, tiles), unit * kUnit,
                       std::min((unit + count) * kUnit, outs_));
      });
    });
  }

 private:
  // Tiles read their inputs as windows of 4 taps with a stride of 2 do.
  static Axis tiled(const Axis& a) { return {a.in, ceil_div(a.out, 2), 4, 2, a.padding}; }

  const float* pixel(int64_t image, int64_t y, int64_t x) const {
    if (y < 0 || y >= y_.in || x < 0 || x >= x_.in) return zeros_.data();
    return o_.input + ((image * y_.in + y) * x_.in + x) * ins_;
  }

  // Finds the pixels in one window. Rows are counted across the batch.
  void locate(const Axis& y, const Axis& x, int64_t row, int64_t col, const float** taps) const {
    const int64_t image = row / y.out, top = row % y.out;
    for (int64_t i = 0; i < y.taps; ++i) {
      for (int64_t j = 0; j < x.taps; ++j) {
        *taps++ = pixel(image, y.input_of(top, i), x.input_of(col, j));
      }
    }
  }

  Product<float> product(int64_t rows, int64_t channel, int64_t cols, float* out) const {
    return {rows,
            cols,
            c_.depth(),
            {},
            Matrix(o_.filters + channel * c_.depth(), 1, c_.depth()),
            out,
            outs_,
            1,
            o_.bias != nullptr ? 1.0F : 0.0F,
            Matrix(bias_ + channel, 0)};
  }

  void finish(int64_t pixel, int64_t count, int64_t channel, int64_t channels) const {
    if (o_.epilogue != nullptr) (*o_.epilogue)(pixel, channel, count, channels);
  }

  // Copies each output's window to a row. Away from the edges, a row of taps is one run.
  void gather(int64_t begin, int64_t end, float* target, int64_t stride) const {
    const int64_t run = x_.taps * ins_;
    const Axis::Range inside{x_.outputs_of(0).begin, x_.outputs_of(x_.taps - 1).end};
    for_each_row(begin, end, x_.out, [&](int64_t row, int64_t first, int64_t length) {
      const int64_t image = row / y_.out, last = first + length;
      for (int64_t i = 0; i < y_.taps; ++i) {
        const int64_t y = y_.input_of(row % y_.out, i);
        const bool has_runs = y >= 0 && y < y_.in && x_.dilation == 1;
        for (int64_t col = first; col < last;) {
          float* to = target + (col - first) * stride + i * run;
          if (has_runs && col >= inside.begin && col < inside.end) {
            const int64_t count = std::min(inside.end, last) - col;
            pixel_blocks_.copy_runs(pixel(image, y, x_.input_of(col, 0)), x_.stride * ins_, count,
                                    run, to, stride);
            col += count;
            continue;
          }
          for (int64_t j = 0; j < x_.taps; ++j) {
            std::copy_n(pixel(image, y, x_.input_of(col, j)), ins_, to + j * ins_);
          }
          ++col;
        }
      }
      target += length * stride;
    });
  }

  // Calls `body(first pixel, count)` for each stretch of outputs that the tiles cover.
  template <class Body>
  void for_each_stretch(int64_t begin, int64_t end, const Body& body) const {
    for_each_row(begin, end, tile_x_.out, [&](int64_t row, int64_t col, int64_t length) {
      const int64_t top = row % tile_y_.out * 2, count = std::min(2 * length, x_.out - 2 * col);
      for (int64_t y = top; y < std::min(top + 2, y_.out); ++y) {
        body((row / tile_y_.out * y_.out + y) * x_.out + 2 * col, count);
      }
    });
  }

  void multiply_tiles(int64_t begin, int64_t end, int64_t first, int64_t last) const {
    const int64_t tiles = end - begin, stride = spread(ins_), panel = ins_ * kUnit;
    const int64_t input_stride = spread(tiles * stride), sum_stride = spread(tiles * kUnit);
    const Workspace<float> inputs(kWinogradPoints * input_stride),
        sums(kWinogradPoints * sum_stride);
    float* next = inputs.data();
    for_each_row(begin, end, tile_x_.out, [&](int64_t row, int64_t col, int64_t length) {
      for (const int64_t stop = col + length; col < stop; ++col, next += stride) {
        const float* taps[kWinogradPoints];
        locate(tile_y_, tile_x_, row, col, taps);
        pixel_blocks_.transform_inputs(taps, ins_, next, input_stride);
      }
    });
    for (int64_t channel = first; channel < last; channel += kUnit) {
      const int64_t cols = std::min(kUnit, last - channel);
      const float* filters = o_.packed_filters + channel * ins_ * kWinogradPoints;
      for (int64_t point = 0; point < kWinogradPoints; ++point, filters += panel) {
        blocks_.multiply(
            {tiles, cols, ins_, Matrix(inputs.data() + point * input_stride, stride),
             Matrix(filters, blocks_.panel_width), sums.data() + point * sum_stride, kUnit},
            blocks_.panel_width * ins_, {filters + panel, panel});
      }
      if (store_tiles(begin, end, sums.data(), sum_stride, channel, cols)) continue;
      for_each_stretch(begin, end,
                       [&](int64_t pixel, int64_t count) { mend(pixel, count, channel, cols); });
    }
    for_each_stretch(begin, end, [&](int64_t pixel, int64_t count) {
      finish(pixel, count, first, last - first);
    });
  }

  // Says whether every output is finite.
  bool store_tiles(int64_t begin, int64_t end, const float* sums, int64_t sum_stride,
                   int64_t channel, int64_t cols) const {
    bool finite = true;
    float outside[kUnit];
    for_each_row(begin, end, tile_x_.out, [&](int64_t row, int64_t col, int64_t length) {
      const int64_t y = row % tile_y_.out * 2;
      float* line = o_.output + (row / tile_y_.out * y_.out + y) * x_.out * outs_ + channel;
      for (int64_t x = 2 * col; x < 2 * (col + length); x += 2, sums += kUnit) {
        const auto at = [&](int64_t i, int64_t j) {
          return y + i < y_.out && x + j < x_.out ? line + (i * x_.out + x + j) * outs_ : outside;
        };
        float* const targets[]{at(0, 0), at(0, 1), at(1, 0), at(1, 1)};
        finite &= pixel_blocks_.transform_outputs(sums, sum_stride, bias_ + channel, cols, targets);
      }
    });
    return finite;
  }

  // Winograd's differences may have turned infinity into NaN, so these are computed plainly.
  void mend(int64_t first, int64_t count, int64_t channel, int64_t cols) const {
    const Workspace<float> windows(count * c_.depth());
    float* next = windows.data();
    for (int64_t pixel = first; pixel < first + count; ++pixel) {
      const float* taps[9];
      locate(y_, x_, pixel / x_.out, pixel % x_.out, taps);
      for (int64_t in = 0; in < ins_; ++in) {
        for (const float* tap : taps) *next++ = tap[in];
      }
    }
    Product<float> p = product(count, channel, cols, o_.output + first * outs_ + channel);
    p.a = Matrix(windows.data(), c_.depth());
    gemm(p);
  }

  const FloatBlocks& blocks_ = table<FloatBlocks>();
  const PixelBlocks& pixel_blocks_ = table<PixelBlocks>();
  const Convolution& c_;
  const ChannelsLastOperands& o_;
  const Axis y_ = c_.window.y, x_ = c_.window.x, tile_y_ = tiled(y_), tile_x_ = tiled(x_);
  const int64_t ins_ = c_.groups * c_.in_channels, outs_ = c_.groups * c_.out_channels;
  const int64_t pixels_ = c_.batch * c_.out_pixels();
  const Workspace<float> zeros_{std::max(ins_, outs_)};
  const float* bias_ = o_.bias != nullptr ? o_.bias : zeros_.data();
};

// Each unit of output channels has a packed matrix for each point.
void pack_for_winograd(const Convolution& c, const float* filters, float* target) {
  const int64_t ins = c.in_channels, stride = spread(kWinogradPoints * ins);
  parallel_for(ceil_div(c.out_channels, kUnit), 1, [&](int64_t unit, int64_t end) {
    const Workspace<float> points(kUnit * stride);
    for (; unit < end; ++unit) {
      const int64_t cols = std::min(kUnit, c.out_channels - unit * kUnit);
      for (int64_t i = 0; i < cols; ++i) {
        table<ImageBlocks>().transform_filters(filters + (unit * kUnit + i) * c.depth(), ins,
                                               points.data() + i * stride, ins);
      }
      for (int64_t point = 0; point < kWinogradPoints; ++point) {
        table<FloatBlocks>().pack_panels(Matrix(points.data() + point * ins, 1, stride), ins, cols,
                                         target + (unit * kWinogradPoints + point) * ins * kUnit);
      }
    }
  });
}

}  // namespace

FilterForm filter_form(const Convolution& c) {
  const int64_t pixels = c.batch * c.out_pixels();
  if (pixels < 32 || c.in_pixels() == 0 || c.in_channels == 0) return FilterForm::None;
  if (c.groups > 1) {
    const bool is_depthwise = c.in_channels == 1 && c.out_channels == 1 && c.groups >= kMaxLanes;
    return is_depthwise ? FilterForm::Depthwise : FilterForm::None;
  }
  if (!reads_packed(pixels, c.out_channels, c.depth())) return FilterForm::None;
  const auto fits = [](const Axis& a) {
    return a.taps == 3 && a.stride == 1 && a.dilation == 1 && a.out > 1;
  };
  return fits(c.window.y) && fits(c.window.x) && c.in_channels % kMaxLanes == 0 &&
                 c.out_channels % kMaxLanes == 0
             ? FilterForm::Winograd
             : FilterForm::Direct;
}

int64_t packed_filters_size(const Convolution& c) {
  const int64_t depth =
      filter_form(c) == FilterForm::Winograd ? kWinogradPoints * c.in_channels : c.depth();
  return packed_size(depth, c.groups * c.out_channels);
}

void pack_filters(const Convolution& c, const float* filters, float* target) {
  const FloatBlocks& blocks = table<FloatBlocks>();
  const int64_t depth = c.depth();
  if (filter_form(c) == FilterForm::Winograd) return pack_for_winograd(c, filters, target);
  if (filter_form(c) == FilterForm::Depthwise) {
    return blocks.pack(Matrix(filters, 1, depth), depth, c.groups, target, c.groups);
  }
  // A window's terms go by tap, and then by channel.
  std::vector<float> by_tap(c.taps() > 1 ? c.out_channels * depth : 0);
  for (int64_t first = 0; first < std::ssize(by_tap); first += depth) {
    blocks.pack(Matrix(filters + first, 1, c.taps()), c.taps(), c.in_channels, &by_tap[first],
                c.in_channels);
  }
  pack_operand(Matrix(c.taps() > 1 ? by_tap.data() : filters, 1, depth), depth, c.out_channels,
               target);
}

void convolve_channels_last(const Convolution& shape, const ChannelsLastOperands& operands) {
  const Convolver convolver(shape, operands);
  if (filter_form(shape) == FilterForm::Winograd) return convolver.run_winograd();
  if (filter_form(shape) == FilterForm::Depthwise) return convolver.run_depthwise();
  convolver.run_directly();
}

}  // namespace limpid::kernels
