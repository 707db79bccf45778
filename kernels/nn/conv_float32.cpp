// Float convolution. The images are padded once; then each block of outputs gathers its operand in
// cache, straight or through Winograd's transform, and the filters pass over it where they lie.

#include "kernels/nn/conv.h"

#include "kernels/nn/conv_blocks.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>
#include <atomic>

namespace limpid::kernels {
namespace {

// Columns in a block: outputs, or Winograd tiles.
constexpr int64_t kBlockWidth = 64;

struct Operands {
  const float *input, *filters, *bias;
  float* output;
};

// Calls `body(first image, count, padded planes)` for a cacheful of images at a time. An image is
// here the channels of one group.
template <class Body>
void with_padded_images(const Convolution& c, const PaddedPlane& layout, const float* input,
                        const Body& body) {
  const int64_t total = c.batch * c.groups, image_size = c.in_channels * layout.size;
  const int64_t together = even_piece(total, ceil_div(1 << 19, image_size));
  const Workspace<float> padded(together * image_size);
  for (int64_t first = 0; first < total; first += together) {
    const int64_t count = std::min(together, total - first);
    parallel_for(count * c.in_channels, grain_for(layout.size), [&](int64_t begin, int64_t end) {
      table<ImageBlocks>().pad(layout, input + (first * c.in_channels + begin) * c.in_pixels(),
                               end - begin, 0, padded.data() + begin * layout.size);
    });
    body(first, count, padded.data());
  }
}

// Shares a grid of blocks by strips of output channels among the threads, and calls
// `body(block, first channel, last channel)` for each thread's part of each block.
template <class Body>
void share_blocks(int64_t blocks, int64_t channels, int64_t work_per_channel, const Body& body) {
  const int64_t strips = ceil_div(channels, kTileRows);
  const int64_t grain = grain_for(std::min(channels, kTileRows) * work_per_channel);
  parallel_for(blocks * strips, grain, [&](int64_t begin, int64_t end) {
    for_each_row(begin, end, strips, [&](int64_t block, int64_t strip, int64_t count) {
      body(block, strip * kTileRows, std::min((strip + count) * kTileRows, channels));
    });
  });
}

Product<float> product_of(const Convolution& c, const Operands& o, int64_t image) {
  const int64_t channel = image % c.groups * c.out_channels;
  return {c.out_channels,
          c.out_pixels(),
          c.depth(),
          Matrix(o.filters + channel * c.depth(), c.depth()),
          Matrix(o.input + image * c.in_channels * c.in_pixels(), c.in_pixels()),
          o.output + image * c.out_channels * c.out_pixels(),
          c.out_pixels(),
          1,
          o.bias != nullptr ? 1.0F : 0.0F,
          o.bias != nullptr ? Matrix(o.bias + channel, 1, 0) : Matrix()};
}

// ---- One tap: the image is the operand ---------------------------------------------------------

bool is_pointwise(const Axis& a) { return a.taps == 1 && a.stride == 1 && a.padding == 0; }

void convolve_pointwise(const Convolution& c, const Operands& o) {
  const int64_t grain = grain_for(product_work(c.out_channels, c.out_pixels(), c.depth()));
  parallel_for(c.batch * c.groups, grain, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) gemm(product_of(c, o, image));
  });
}

// ---- One channel to a group: too little arithmetic to pay for gathering ------------------------

void convolve_depthwise(const Convolution& c, const Operands& o) {
  const ImageBlocks& blocks = table<ImageBlocks>();
  const PaddedPlane layout(c.window);
  const Workspace<int64_t> taps(c.taps());
  layout.locate_taps(1, taps.data());
  const int64_t grain = grain_for(c.out_channels * c.out_pixels() * c.taps() / 2);
  parallel_for(c.batch * c.groups, grain, [&](int64_t begin, int64_t end) {
    const Workspace<float> padded(layout.size), result(c.out_pixels() + kMaxLanes);
    for (int64_t image = begin; image < end; ++image) {
      blocks.pad(layout, o.input + image * c.in_pixels(), 1, 0, padded.data());
      for (int64_t i = 0; i < c.out_channels; ++i) {
        const int64_t channel = image % c.groups * c.out_channels + i;
        blocks.filter(layout, padded.data(), taps.data(), o.filters + channel * c.taps(),
                      o.bias != nullptr ? o.bias[channel] : 0, result.data());
        std::copy_n(result.data(), c.out_pixels(),
                    o.output + (image * c.out_channels + i) * c.out_pixels());
      }
    }
  });
}

// ---- Any window --------------------------------------------------------------------------------

void convolve_directly(const Convolution& c, const Operands& o) {
  const FloatBlocks& products = table<FloatBlocks>();
  const PaddedPlane layout(c.window);
  const Workspace<int64_t> taps(c.depth());
  layout.locate_taps(c.in_channels, taps.data());
  const int64_t depth = even_piece(c.depth(), 640);
  constexpr int64_t kWidest = 8 * kBlockWidth;
  const int64_t width = std::clamp(640 / depth * kBlockWidth, kBlockWidth, kWidest);
  const int64_t stride = spread(width + kMaxLanes), blocks = ceil_div(c.out_pixels(), width);

  with_padded_images(c, layout, o.input, [&](int64_t first, int64_t count, const float* padded) {
    const auto block_body = [&](int64_t block, int64_t top, int64_t bottom) {
      const int64_t image = block / blocks, begin = block % blocks * width;
      const int64_t end = std::min(begin + width, c.out_pixels());
      Run runs[kWidest];
      int64_t run_count = 0;
      for_each_row(begin, end, c.window.x.out, [&](int64_t row, int64_t col, int64_t length) {
        runs[run_count++] = {row * layout.output_row_stride + col, length};
      });
      const Workspace<float> gathered(depth * stride);
      Product<float> p = product_of(c, o, first + image);
      p.rows = bottom - top;
      p.cols = end - begin;
      p.b = Matrix(gathered.data(), stride);
      p.out += top * p.out_stride + begin;
      p.addend = p.addend.from(top, 0);
      const Matrix filters = p.a;
      for (int64_t k = 0; k < c.depth(); k += depth) {
        p.depth = std::min(depth, c.depth() - k);
        p.a = filters.from(top, k);
        table<ImageBlocks>().gather(padded + image * c.in_channels * layout.size, taps.data() + k,
                                    p.depth, runs, run_count, gathered.data(), stride);
        products.multiply(p, products.panel_width, {});
        p.beta = 1;
        p.addend = Matrix(p.out, p.out_stride);
      }
    };
    const int64_t work = std::min(width, c.out_pixels()) * c.depth() / 4;
    share_blocks(count * blocks, c.out_channels, work, block_body);
  });
}

// ---- 3x3 windows: 16 products for 2x2 outputs, in place of 36 ----------------------------------

class Winograd {
 public:
  // The transforms must be paid for by enough channels, and that of the filters by enough tiles.
  static bool suits(const Convolution& c) {
    const auto fits = [](const Axis& a) {
      return a.taps == 3 && a.stride == 1 && a.dilation == 1 && a.out > 1;
    };
    return fits(c.window.y) && fits(c.window.x) && c.groups == 1 && c.in_channels >= 16 &&
           c.out_channels >= 16 && c.batch * c.out_pixels() >= 36;
  }

  Winograd(const Convolution& shape, const Operands& operands)
      : c_(shape), o_(operands), layout_({tiled(shape.window.y), tiled(shape.window.x)}) {
    layout_.locate_taps(1, taps_);
  }

  // Says whether every output is finite. If not, differences may have turned infinity into NaN.
  bool run() {
    const int64_t tiles = layout_.window.y.out * layout_.window.x.out;
    // Filters that are used only once or twice are transformed when needed, and stay in cache.
    const bool keeps_filters = c_.batch * tiles > 2 * kBlockWidth;
    const Workspace<float> kept(keeps_filters ? c_.out_channels * filter_stride_ : 0);
    if (keeps_filters) {
      parallel_for(c_.out_channels, grain_for(filter_stride_), [&](int64_t begin, int64_t end) {
        transform_filters(begin, end, kept.data() + begin * filter_stride_);
      });
    }
    with_padded_images(c_, layout_, o_.input, [&](int64_t first, int64_t count, const float* in) {
      const int64_t width = even_piece(count * tiles, kBlockWidth, kMaxLanes);
      const auto block_body = [&](int64_t index, int64_t top, int64_t bottom) {
        const Block block =
            block_of(first, index * width, std::min((index + 1) * width, count * tiles));
        compute(block, in, keeps_filters ? kept.data() : nullptr, top, bottom);
      };
      share_blocks(ceil_div(count * tiles, width), c_.out_channels, 2 * width * c_.in_channels,
                   block_body);
    });
    return finite_;
  }

 private:
  static constexpr int64_t kStripRows = 2 * kTileRows;

  struct Block {
    Run sources[kBlockWidth];
    TileRun targets[kBlockWidth];
    int64_t run_count, tiles;
  };

  // Tiles read their inputs as windows of 4 taps with a stride of 2 do.
  static Axis tiled(const Axis& a) { return {a.in, ceil_div(a.out, 2), 4, 2, a.padding}; }

  Block block_of(int64_t first_image, int64_t begin, int64_t end) const {
    const int64_t height = c_.window.y.out, width = c_.window.x.out;
    Block block;
    block.run_count = 0;
    block.tiles = end - begin;
    for_each_row(begin, end, layout_.window.x.out, [&](int64_t row, int64_t x, int64_t length) {
      const int64_t image = row / layout_.window.y.out, y = row % layout_.window.y.out;
      block.sources[block.run_count] = {
          image * c_.in_channels * layout_.size + y * layout_.output_row_stride + x, length};
      block.targets[block.run_count++] = {
          (first_image + image) * c_.out_channels * c_.out_pixels() + 2 * (y * width + x), length,
          std::min<int64_t>(2, height - 2 * y), std::min(2 * length, width - 2 * x)};
    });
    return block;
  }

  void transform_filters(int64_t begin, int64_t end, float* target) const {
    for (int64_t channel = begin; channel < end; ++channel, target += filter_stride_) {
      images_.transform_filters(o_.filters + channel * c_.depth(), c_.in_channels, target,
                                filter_point_stride_);
    }
  }

  void compute(const Block& block, const float* padded, const float* kept, int64_t top,
               int64_t bottom) {
    // A channel's row of zeros spills into the next channel's, which is written after it.
    const int64_t stride = ceil_div(block.tiles, kMaxLanes) * kMaxLanes;
    const int64_t input_stride = spread(c_.in_channels * stride + kMaxLanes);
    const int64_t sum_stride = spread(kStripRows * stride);
    const Workspace<float> inputs(kWinogradPoints * input_stride),
        sums(kWinogradPoints * sum_stride);
    const Workspace<float> fresh(kept == nullptr ? kStripRows * filter_stride_ : 0);
    for (int64_t channel = 0; channel < c_.in_channels; ++channel) {
      images_.transform_inputs(padded + channel * layout_.size, taps_, block.sources,
                               block.run_count, inputs.data() + channel * stride, input_stride);
    }
    const int64_t cols = ceil_div(block.tiles, products_.lanes) * products_.lanes;
    for (int64_t first = top; first < bottom; first += kStripRows) {
      const int64_t rows = std::min(kStripRows, bottom - first);
      if (kept == nullptr) transform_filters(first, first + rows, fresh.data());
      const float* filters = kept == nullptr ? fresh.data() : kept + first * filter_stride_;
      for (int64_t point = 0; point < kWinogradPoints; ++point) {
        products_.multiply({rows, cols, c_.in_channels,
                            Matrix(filters + point * filter_point_stride_, filter_stride_),
                            Matrix(inputs.data() + point * input_stride, stride),
                            sums.data() + point * sum_stride, stride},
                           products_.panel_width, {});
      }
      for (int64_t channel = first; channel < first + rows; ++channel) {
        if (!images_.transform_outputs(sums.data() + (channel - first) * stride, sum_stride,
                                       o_.bias != nullptr ? o_.bias[channel] : 0, block.targets,
                                       block.run_count, o_.output + channel * c_.out_pixels(),
                                       c_.window.x.out)) {
          finite_ = false;
        }
      }
    }
  }

  const FloatBlocks& products_ = table<FloatBlocks>();
  const ImageBlocks& images_ = table<ImageBlocks>();
  Convolution c_;
  Operands o_;
  PaddedPlane layout_;
  int64_t taps_[kWinogradPoints];
  int64_t filter_point_stride_ = spread(c_.in_channels);
  int64_t filter_stride_ = spread(kWinogradPoints * filter_point_stride_);
  std::atomic<bool> finite_ = true;
};

}  // namespace

void convolve_floats(const Convolution& c, const float* input, const float* filters,
                     const float* bias, float* output) {
  const Operands operands{input, filters, bias, output};
  if (is_pointwise(c.window.y) && is_pointwise(c.window.x)) return convolve_pointwise(c, operands);
  if (c.in_channels == 1 && c.out_channels <= 2) return convolve_depthwise(c, operands);
  if (Winograd::suits(c) && Winograd(c, operands).run()) return;
  convolve_directly(c, operands);
}

}  // namespace limpid::kernels
