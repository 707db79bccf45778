#include "kernels/nn/conv_thin.h"

#include "kernels/loops/interleave.h"
#include "kernels/matmul/gemm_blocks.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>
#include <vector>

namespace limpid::kernels {
namespace {

// In an order that stays in the first-level cache: all the taps for a piece of a row, then the
// next.
std::vector<Stretch> stretches_of(const Window& window) {
  constexpr int64_t kLongest = 128;
  const Axis &y = window.y, &x = window.x;
  std::vector<Axis::Range> columns(x.taps);
  for (int64_t tap = 0; tap < x.taps; ++tap) columns[tap] = x.outputs_of(tap);
  std::vector<Stretch> all;
  for (int64_t row = 0; row < y.out; ++row) {
    const Axis::Range rows = y.taps_of(row);
    for (int64_t left = 0; left < x.out; left += kLongest) {
      for (int64_t down = rows.begin; down < rows.end; ++down) {
        for (int64_t across = 0; across < x.taps; ++across) {
          const int64_t begin = std::max(columns[across].begin, left);
          const int64_t end = std::min(columns[across].end, left + kLongest);
          if (begin >= end) continue;
          all.push_back({down * x.taps + across, row * x.out + begin,
                         y.input_of(row, down) * x.in + x.input_of(begin, across), end - begin});
        }
      }
    }
  }
  return all;
}

std::vector<Patch> patches_of(const Window& window) {
  const Axis &y = window.y, &x = window.x;
  std::vector<Patch> along, all;
  for (int64_t column = 0; column < x.out; ++column) {
    const Axis::Range taps = x.taps_of(column);
    if (along.empty() || along.back().across != taps)
      along.push_back({column, x.input_of(column, taps.begin), 0, {}, taps});
    ++along.back().count;
  }
  for (int64_t row = 0; row < y.out; ++row) {
    const Axis::Range taps = y.taps_of(row);
    for (const Patch& each : along) {
      all.push_back({row * x.out + each.output, y.input_of(row, taps.begin) * x.in + each.input,
                     each.count, taps, each.across});
    }
  }
  return all;
}

// As many groups as a vector has lanes, counted through the whole batch, with room for their
// operands side by side.
class Groups {
 public:
  Groups(const Convolution& c, int64_t first) : c_(c), first_(first) {}

  void read_input(const float* all) {
    inputs_.interleave(all + first_ * inputs_.length, input_.data());
  }
  void read_channels_last(const float* all) {
    const auto start = [&](int64_t lane) {
      return all + (first_ + lane) / c_.groups * c_.groups * inputs_.length + group_of(lane);
    };
    if (group_of(0) + lanes_ <= c_.groups) {
      pixels_ = start(0);
      pitch_ = c_.groups;
      return;
    }
    if (count_ < lanes_) std::fill_n(input_.data(), inputs_.length * lanes_, 0.0F);
    for (int64_t lane = 0, run = 0; lane < count_; lane += run) {
      run = std::min(count_ - lane, c_.groups - group_of(lane));
      table<BlockCopy>().copy(block_at(input_.data() + lane, lanes_, 1),
                              block_at(start(lane), c_.groups, 1), inputs_.length, run);
    }
  }
  void read_output(const float* all) {
    outputs_.interleave(all + first_ * outputs_.length, output_.data());
  }
  void read_filters(const float* all) {
    for (int64_t lane = 0; lane < lanes_; ++lane) {
      const float* own = all + group_of(lane) * filters_.length;
      for (int64_t i = 0; i < filters_.length; ++i) filter_.data()[i * lanes_ + lane] = own[i];
    }
  }

  void write_output(const std::vector<Patch>& patches, const float* bias, float* all) {
    for (int64_t channel = 0; channel < c_.out_channels; ++channel) {
      float biases[kMaxLanes]{};
      for (int64_t lane = 0; bias != nullptr && lane < lanes_; ++lane)
        biases[lane] = bias[group_of(lane) * c_.out_channels + channel];
      loops_.to_output(c_, patches.data(), patches.data() + patches.size(), pixels_, pitch_,
                       filter_.data() + channel * c_.depth() * lanes_, biases,
                       output_.data() + channel * c_.out_pixels() * lanes_);
    }
    outputs_.separate(output_.data(), all + first_ * outputs_.length);
  }
  void write_input(const std::vector<Stretch>& stretches, float* all) {
    write(loops_.to_input, stretches, inputs_, input_.data(), all);
  }
  /// Each image has filters of its own here.
  void write_filters(const std::vector<Stretch>& stretches, float* all) {
    write(loops_.to_filter, stretches, filters_, filter_.data(), all);
  }

 private:
  int64_t group_of(int64_t lane) const { return (first_ + lane) % c_.groups; }

  void write(ThinLoops::Loop loop, const std::vector<Stretch>& stretches,
             const Interleaving<float>& layout, float* sums, float* all) {
    std::fill_n(sums, layout.length * lanes_, 0.0F);
    for (int64_t out = 0; out < c_.out_channels; ++out) {
      for (int64_t in = 0; in < c_.in_channels; ++in) {
        loop(stretches.data(), stretches.data() + stretches.size(), c_.window.x.stride,
             input_.data() + in * c_.in_pixels() * lanes_,
             filter_.data() + (out * c_.in_channels + in) * c_.taps() * lanes_,
             output_.data() + out * c_.out_pixels() * lanes_);
      }
    }
    layout.separate(sums, all + first_ * layout.length);
  }

  const Convolution& c_;
  const ThinLoops& loops_ = table<ThinLoops>();
  int64_t first_, lanes_ = loops_.lanes, count_ = std::min(lanes_, c_.batch*c_.groups - first_);
  Interleaving<float> inputs_{count_, c_.in_channels* c_.in_pixels(), lanes_};
  Interleaving<float> filters_{count_, c_.out_channels* c_.depth(), lanes_};
  Interleaving<float> outputs_{count_, c_.out_channels* c_.out_pixels(), lanes_};
  Workspace<float> input_{inputs_.length * lanes_}, filter_{filters_.length * lanes_},
      output_{outputs_.length * lanes_};
  // The input, which is left where it lies if its groups are side by side there.
  const float* pixels_ = input_.data();
  int64_t pitch_ = lanes_;
};

void for_each_vector(const Convolution& c, detail::FunctionRef<void(Groups&)> body) {
  const int64_t lanes = table<ThinLoops>().lanes;
  const int64_t grain = grain_for(4 * c.out_channels * c.out_pixels() * c.depth());
  parallel_for(ceil_div(c.batch * c.groups, lanes), grain, [&](int64_t begin, int64_t end) {
    for (int64_t vector = begin; vector < end; ++vector) {
      Groups groups(c, vector * lanes);
      body(groups);
    }
  });
}

}  // namespace

// Larger images would not stay in a cache side by side, and have rows long enough for vectors.
bool is_thin(const Convolution& c) {
  const int64_t pairs = c.in_channels * c.out_channels;
  return pairs > 0 && pairs <= (c.out_channels == 1 ? 8 : 4) && c.batch * c.groups >= 8 &&
         c.in_pixels() > 0 && c.out_pixels() > 0 &&
         c.in_channels * c.in_pixels() + c.out_channels * c.out_pixels() <= 1 << 16 &&
         c.taps() <= 1 << 10;
}

void convolve_thin(const Convolution& c, const float* input, const float* filters,
                   const float* bias, float* output, bool is_channels_last) {
  const std::vector<Patch> patches = patches_of(c.window);
  for_each_vector(c, [&](Groups& groups) {
    is_channels_last ? groups.read_channels_last(input) : groups.read_input(input);
    groups.read_filters(filters);
    groups.write_output(patches, bias, output);
  });
}

void thin_backward_input(const Convolution& c, const float* output_grad, const float* filters,
                         float* input_grad) {
  const std::vector<Stretch> stretches = stretches_of(c.window);
  for_each_vector(c, [&](Groups& groups) {
    groups.read_output(output_grad);
    groups.read_filters(filters);
    groups.write_input(stretches, input_grad);
  });
}

void thin_backward_filters(const Convolution& c, const float* output_grad, const float* input,
                           float* filters_grad) {
  const int64_t size = c.groups * c.out_channels * c.depth();
  const std::vector<Stretch> stretches = stretches_of(c.window);
  const Workspace<float> of_images(c.batch * size);
  for_each_vector(c, [&](Groups& groups) {
    groups.read_input(input);
    groups.read_output(output_grad);
    groups.write_filters(stretches, of_images.data());
  });
  std::copy_n(of_images.data(), size, filters_grad);
  for (int64_t image = 1; image < c.batch; ++image) {
    for (int64_t i = 0; i < size; ++i) filters_grad[i] += of_images.data()[image * size + i];
  }
}

}  // namespace limpid::kernels
