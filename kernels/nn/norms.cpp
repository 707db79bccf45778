// Kernels of the normalisations. Where it can, one thread takes a whole group through every pass,
// so that all passes but the first read from its cache.
#include "ops/nn/norms.h"
#include <limpid/kernels/kernel.h>
#include "kernels/loops/lines.h"
#include "kernels/loops/reduce.h"
#include "kernels/loops/strided_loop.h"
#include "kernels/matmul/matrices.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

#include <cmath>
#include <vector>

namespace limpid::kernels {
namespace {

using detail::data;

template <class T>
struct Statistics {
  T mean, rstd;

  Statistics(const Moments& moments, double eps)
      : mean(moments.mean), rstd(1 / std::sqrt(moments.squares / moments.count + eps)) {}
};

// The input's gradient is `scale * (h - mean(h) - normal * mean(h * normal))`, where h is the
// weighted gradient and `sums` are those of h. The map leaves `weight` to multiply the gradient.
template <class T>
Affine<T> gradient_map(const GradientSums& sums, int64_t count, T mean, double rstd, T weight) {
  const double share = rstd / static_cast<double>(count);
  return {mean, static_cast<T>(-share * rstd * rstd * sums.by_deviation),
          static_cast<T>(-share * sums.plain), static_cast<T>(rstd * weight)};
}

template <class T>
Statistics<T> row_statistics(const T* x, int64_t width, double eps) {
  Moments moments;
  table<NormLoops<T>>().add_moments(moments, x, width);
  return {moments, eps};
}

template <class T>
T element_or(const ReadAs<T>& parameter, int64_t channel, int absent) {
  return parameter.data() != nullptr ? parameter.data()[channel] : absent;
}

Split rows_of(const Tensor& input, int64_t dims) {
  return Split::of(input.sizes(), input.dim() - dims, input.dim());
}

// A row that needs no mean has little to gain by going across.
bool goes_across(const Split& rows, bool center) { return rows.goes_across(center ? 48 : 20); }

void layer_norm(const ops::LayerNorm& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Split rows = rows_of(in[0], op.dims);
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const ReadAs<T> weight(in[1]), bias(in[2]);
    const LayerNormTerms<T> terms{weight.data(), bias.data(), op.eps, op.center};
    for_each_batch({{out[0], rows, dtype_of<T>}, {in[0], rows, dtype_of<T>}},
                   goes_across(rows, op.center), 1,
                   [&](const LineBatch& batch) { table<NormLoops<T>>().layer_norm(batch, terms); });
  });
}

void fill_with_zeros(Operands results) {
  for (const Tensor& result : results) fill(result, 0);
}

// The parameters' gradients are summed over bands of a fixed number of rows, then over the bands.
template <class T>
void layer_norm_backward_as(const ops::LayerNormBackward& op, Operands in, Operands out) {
  const auto& loops = table<NormLoops<T>>();
  const Split rows = rows_of(in[0], op.dims);
  const bool across = goes_across(rows, op.center);
  const int64_t lanes = across ? loops.lanes : 1, width = rows.length * lanes;
  const int64_t band = 32 * lanes, bands = ceil_div(rows.outer, band);
  const ReadAs<T> weight(in[1]);
  const Lines lines[]{
      {out[0], rows, dtype_of<T>}, {in[0], rows, dtype_of<T>}, {in[2], rows, dtype_of<T>}};
  const Spec by_band(Dims{bands, rows.length, lanes}, dtype_of<T>);
  const Tensor weight_grads = detail::allocate(by_band), bias_grads = detail::allocate(by_band);
  parallel_for(bands, grain_for(2 * band * rows.length), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      T *of_weight = data<T>(weight_grads) + i * width, *of_bias = data<T>(bias_grads) + i * width;
      std::fill_n(of_weight, width, T{0});
      std::fill_n(of_bias, width, T{0});
      run_batches(lines, across, i * band, std::min((i + 1) * band, rows.outer),
                  [&](const LineBatch& batch) {
                    loops.layer_norm_backward(batch, {weight.data(), nullptr, op.eps, op.center},
                                              of_weight, of_bias);
                  });
    }
  });
  reduce(ReduceOp::Sum, out[1], weight_grads, {Dims{0, 2}, 3});
  reduce(ReduceOp::Sum, out[2], bias_grads, {Dims{0, 2}, 3});
}

void layer_norm_backward(const ops::LayerNormBackward& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return fill_with_zeros(out);
  with_floating_sum_type(out[0].dtype(),
                         [&]<class T>(T) { layer_norm_backward_as<T>(op, in, out); });
}

// A contiguous batch whose samples have few elements of each channel, seen as a matrix. A row is
// one sample, or several small ones, so vectors run across the channels.
template <class T>
class Columns {
 public:
  static bool suits(const Split& split) {
    return split.inner < std::min<int64_t>(16 * split.outer, 256);
  }

  explicit Columns(const Split& split)
      : split_(split),
        samples_(std::min(split.outer, ceil_div(256, split.length * split.inner))),
        width_(samples_ * split.length * split.inner),
        size_(split.outer * split.length * split.inner) {}

  /// For each channel, as `add_column_sums` defines them.
  std::vector<GradientSums> sums(const T* grad, const T* x, const T* means) const {
    constexpr int64_t kBand = 64;
    const int64_t bands = ceil_div(size_, kBand * width_);
    const Workspace<T> centers(width_);
    each_column([&](int64_t column, int64_t c) { centers.data()[column] = means[c]; });
    const Workspace<double> by_band(2 * bands * width_);
    double* totals = by_band.data();
    parallel_for(bands, grain_for(kBand * width_), [&](int64_t begin, int64_t end) {
      for (int64_t band = begin; band < end; ++band) {
        double* own = totals + 2 * band * width_;
        const auto add = [&](int64_t at, int64_t rows, int64_t count) {
          loops_.add_column_sums(own, own + width_, from(grad, at), x + at, rows, count,
                                 centers.data());
        };
        const int64_t start = band * kBand * width_,
                      count = std::min(kBand * width_, size_ - start);
        std::fill_n(own, 2 * width_, 0.0);
        add(start, count / width_, width_);
        add(start + count - count % width_, 1, count % width_);
      }
    });
    if (bands > 1)
      table<ReduceLoops<double>>()[ReduceOp::Sum].columns(totals, totals + 2 * width_, 2 * width_,
                                                          bands - 1, 2 * width_, false);
    std::vector<GradientSums> all(split_.length);
    each_column([&](int64_t column, int64_t c) {
      all[c].plain += totals[column];
      all[c].by_deviation += totals[width_ + column];
    });
    return all;
  }

  /// In double, a float's distances from the first element keep enough digits for one pass to do.
  std::vector<Moments> moments(const T* x) const {
    const auto count = static_cast<double>(split_.outer * split_.inner);
    std::vector<T> centers(split_.length);
    std::vector<Moments> all(split_.length);
    for (int64_t c = 0; c < split_.length; ++c) centers[c] = x[c * split_.inner];
    for (int pass = 0; pass < (std::is_same_v<T, double> ? 2 : 1); ++pass) {
      const std::vector<GradientSums> distances = sums(nullptr, x, centers.data());
      for (int64_t c = 0; c < split_.length; ++c) {
        const auto [excess, squares] = distances[c];
        all[c] = {count, centers[c] + excess / count,
                  std::max(squares - excess * (excess / count), 0.0)};
        centers[c] = static_cast<T>(all[c].mean);
      }
    }
    return all;
  }

  /// `map_of(channel)` is called once for each.
  void apply(T* out, const T* grad, const T* x,
             detail::FunctionRef<Affine<T>(int64_t)> map_of) const {
    std::vector<Affine<T>> maps(split_.length);
    for (int64_t c = 0; c < split_.length; ++c) maps[c] = map_of(c);
    const Workspace<T> numbers(4 * width_);
    T* first = numbers.data();
    const Affine<T*> row{first, first + width_, first + 2 * width_, first + 3 * width_};
    each_column([&](int64_t column, int64_t c) {
      row.mean[column] = maps[c].mean;
      row.slope[column] = maps[c].slope;
      row.shift[column] = maps[c].shift;
      row.scale[column] = maps[c].scale;
    });
    parallel_for(ceil_div(size_, width_), grain_for(width_), [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * width_; at < end * width_; at += width_) {
        loops_.apply_to_columns(out + at, from(grad, at), x + at, std::min(width_, size_ - at),
                                {row.mean, row.slope, row.shift, row.scale});
      }
    });
  }

 private:
  static const T* from(const T* grad, int64_t at) { return grad != nullptr ? grad + at : nullptr; }

  void each_column(const auto& body) const {
    for (int64_t sample = 0, column = 0; sample < samples_; ++sample) {
      for (int64_t c = 0; c < split_.length; ++c) {
        for (int64_t i = 0; i < split_.inner; ++i) body(column++, c);
      }
    }
  }

  const NormLoops<T>& loops_ = table<NormLoops<T>>();
  Split split_;
  int64_t samples_, width_, size_;
};

// For any other batch. `body(channel, each_row)` may call `each_row` with a function of an offset.
template <class Body>
void for_each_channel(const Split& split, const Body& body) {
  parallel_for(split.length, grain_for(split.outer * split.inner), [&](int64_t begin, int64_t end) {
    for (int64_t c = begin; c < end; ++c) {
      body(c, [&](const auto& visit) {
        for (int64_t row = 0; row < split.outer; ++row)
          visit((row * split.length + c) * split.inner);
      });
    }
  });
}

void update_running_average(const Tensor& running, int64_t channel, double value, double momentum) {
  if (!running.defined()) return;
  visit_dtype(running.dtype(), [&]<class T>(T) {
    T& average = data<T>(running)[channel * running.stride(0)];
    average = Scalar(momentum * value + (1 - momentum) * Scalar(average).toDouble()).to<T>();
  });
}

template <class T>
void batch_norm_as(const ops::BatchNormTraining& op, Operands in, Operands out, T* result,
                   const T* x) {
  // `compile` may ask for a channels-last result.
  const int64_t channels = in[0].size(1);
  const Split split = out[0].is_contiguous() ? Split::along(in[0].sizes(), 1)
                                             : Split{in[0].numel() / channels, channels, 1};
  const ReadAs<T> weight(in[1]), bias(in[2]);
  const auto finish = [&](int64_t c, const Moments& moments) -> Affine<T> {
    const auto [mean, rstd] = Statistics<T>(moments, op.eps);
    data<T>(out[1])[c] = mean;
    data<T>(out[2])[c] = rstd;
    update_running_average(in[3], c, moments.mean, op.momentum);
    update_running_average(in[4], c, moments.squares / (moments.count - 1), op.momentum);
    return {mean, rstd * element_or(weight, c, 1), element_or(bias, c, 0), 0};
  };
  if (Columns<T>::suits(split)) {
    const Columns<T> columns(split);
    const std::vector<Moments> moments = columns.moments(x);
    return columns.apply(result, nullptr, x, [&](int64_t c) { return finish(c, moments[c]); });
  }
  const auto& loops = table<NormLoops<T>>();
  for_each_channel(split, [&](int64_t c, const auto& each_row) {
    Moments moments;
    each_row([&](int64_t at) { loops.add_moments(moments, x + at, split.inner); });
    const Affine<T> map = finish(c, moments);
    each_row([&](int64_t at) { loops.apply(result + at, nullptr, x + at, split.inner, map); });
  });
}

template <class T>
void batch_norm_backward_as(const ops::BatchNormBackward& /*op*/, Operands in, Operands out,
                            T* input_grad, const T* x) {
  const Split split = Split::along(in[0].sizes(), 1);
  const ReadAs<T> weight(in[1]), grad(in[2]), means(in[3]), rstds(in[4]);
  const T* g = grad.data();
  const auto finish = [&](int64_t c, const GradientSums& sums) {
    const T rstd = rstds.data()[c], gain = element_or(weight, c, 1);
    data<T>(out[1])[c] = static_cast<T>(sums.by_deviation * rstd);
    data<T>(out[2])[c] = static_cast<T>(sums.plain);
    return gradient_map({sums.plain * gain, sums.by_deviation * gain}, split.outer * split.inner,
                        means.data()[c], rstd, gain);
  };
  if (Columns<T>::suits(split)) {
    const Columns<T> columns(split);
    const std::vector<GradientSums> sums = columns.sums(g, x, means.data());
    return columns.apply(input_grad, g, x, [&](int64_t c) { return finish(c, sums[c]); });
  }
  const auto& loops = table<NormLoops<T>>();
  for_each_channel(split, [&](int64_t c, const auto& each_row) {
    GradientSums sums;
    each_row([&](int64_t at) {
      loops.add_gradient_sums(sums, g + at, x + at, split.inner, means.data()[c]);
    });
    const Affine<T> map = finish(c, sums);
    each_row([&](int64_t at) { loops.apply(input_grad + at, g + at, x + at, split.inner, map); });
  });
}

// Calls `body(offset, first channel)` for each group of each sample.
template <class Body>
void for_each_group(const Tensor& input, int64_t groups, int64_t channels, const Body& body) {
  const int64_t count = input.size(0) * groups, size = input.numel() / count;
  parallel_for(count, grain_for(size), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i * size, i % groups * channels);
  });
}

template <class T>
void group_norm_as(const ops::GroupNorm& op, Operands in, Operands /*out*/, T* result, const T* x) {
  const auto& loops = table<NormLoops<T>>();
  const int64_t channels = in[0].size(1) / op.groups, pixels = product(in[0].sizes().slice(2));
  const ReadAs<T> weight(in[1]), bias(in[2]);
  for_each_group(in[0], op.groups, channels, [&](int64_t at, int64_t first) {
    const auto [mean, rstd] = row_statistics(x + at, channels * pixels, op.eps);
    for (int64_t c = first; c < first + channels; ++c, at += pixels) {
      loops.apply(result + at, nullptr, x + at, pixels,
                  {mean, rstd * element_or(weight, c, 1), element_or(bias, c, 0), 0});
    }
  });
}

// The parameters' gradients are found for each sample, and then summed.
template <class T>
void group_norm_backward_as(const ops::GroupNormBackward& op, Operands in, Operands out,
                            T* input_grad, const T* x) {
  const auto& loops = table<NormLoops<T>>();
  const int64_t channels = in[0].size(2), pixels = in[0].size(3);
  const ReadAs<T> weight(in[1]), grad(in[2]);
  const Spec by_sample(Dims{in[0].size(0), out[1].numel()}, dtype_of<T>);
  const Tensor weight_grads = detail::allocate(by_sample), bias_grads = detail::allocate(by_sample);
  for_each_group(in[0], in[0].size(1), channels, [&](int64_t start, int64_t first) {
    const T* g = grad.data();
    const auto [mean, rstd] = row_statistics(x + start, channels * pixels, op.eps);
    T *of_weight = data<T>(weight_grads) + start / pixels,
      *of_bias = data<T>(bias_grads) + start / pixels;
    GradientSums weighted;
    for (int64_t c = first, at = start; c < first + channels; ++c, at += pixels) {
      GradientSums sums;
      loops.add_gradient_sums(sums, g + at, x + at, pixels, mean);
      *of_weight++ = static_cast<T>(sums.by_deviation * rstd);
      *of_bias++ = static_cast<T>(sums.plain);
      weighted.plain += sums.plain * element_or(weight, c, 1);
      weighted.by_deviation += sums.by_deviation * element_or(weight, c, 1);
    }
    Affine<T> map = gradient_map<T>(weighted, channels * pixels, mean, rstd, 1);
    for (int64_t c = first, at = start; c < first + channels; ++c, at += pixels) {
      map.scale = rstd * element_or(weight, c, 1);
      loops.apply(input_grad + at, g + at, x + at, pixels, map);
    }
  });
  reduce(ReduceOp::Sum, out[1], weight_grads, {Dims(0), 2});
  reduce(ReduceOp::Sum, out[2], bias_grads, {Dims(0), 2});
}

template <class Op, class T>
using Normalizer = void (*)(const Op& op, Operands in, Operands out, T* result, const T* input);

// Gives the normalizer its first result and its first operand as T's, laid out alike. An operand
// that has to be copied is copied to where the result will be.
template <class Op, class T>
void run_as(Normalizer<Op, T> normalizer, const Op& op, Operands in, Operands out) {
  const bool is_ready =
      in[0].dtype() == dtype_of<T> &&
      (out[0].is_contiguous() ? in[0].is_contiguous() : in[0].strides() == out[0].strides());
  write_as<T>(out[0], [&](T* result) {
    if (!is_ready) {
      strided_copy(result, {dtype_of<T>, out[0].sizes(), out[0].strides()}, data(in[0]),
                   layout_of(in[0]));
    }
    normalizer(op, in, out, result, is_ready ? data<T>(in[0]) : result);
  });
}

// A group norm's loops take a channel at a time, and its decomposition a whole group.
template <class Op>
bool suits_decomposition(const Tensor& input) {
  constexpr int64_t kFewPixels = 8;
  if (std::is_same_v<Op, ops::GroupNormBackward>) return input.size(3) < kFewPixels;
  return std::is_same_v<Op, ops::GroupNorm> && product(input.sizes().slice(2)) < kFewPixels;
}

template <class Op, Normalizer<Op, float> kFloats, Normalizer<Op, double> kDoubles>
void set_normalizers() {
  set_kernel<Op>([](const Op& op, Operands in, Operands out) {
    if (out[0].numel() == 0) return fill_with_zeros(out);
    if (suits_decomposition<Op>(in[0])) {
      return run_decomposition(*detail::declared<Op>, &op, in, out);
    }
    out[0].dtype() == kFloat64 ? run_as(kDoubles, op, in, out) : run_as(kFloats, op, in, out);
  });
}

}  // namespace

void install_group_norms() {
  set_normalizers<ops::GroupNorm, group_norm_as, group_norm_as>();
  set_normalizers<ops::GroupNormBackward, group_norm_backward_as, group_norm_backward_as>();
}

void install_norms() {
  set_kernel<ops::LayerNorm>(layer_norm);
  set_kernel<ops::LayerNormBackward>(layer_norm_backward);
  set_normalizers<ops::BatchNormTraining, batch_norm_as, batch_norm_as>();
  set_normalizers<ops::BatchNormBackward, batch_norm_backward_as, batch_norm_backward_as>();
}

}  // namespace limpid::kernels
