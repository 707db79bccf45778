// Kernels of the normalisations. One thread takes a whole group through every pass, so all passes
// but the first read from its cache.
#include "ops/nn/norms.h"
#include <limpid/kernels/kernel.h>
#include "kernels/loops/lines.h"
#include "kernels/loops/reduce.h"
#include "kernels/matmul/matrices.h"
#include "kernels/runtime/parallel.h"

#include <cmath>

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
// weighted gradient. These are its last two terms, as a straight line in `x - mean`.
template <class T>
struct LinearTerm {
  T slope, shift;

  LinearTerm(const GradientSums& sums, int64_t count, double rstd, double scale)
      : slope(-scale * rstd * rstd * sums.by_deviation / static_cast<double>(count)),
        shift(-scale * sums.plain / static_cast<double>(count)) {}
};

template <class T>
Statistics<T> row_statistics(const NormLoops<T>& loops, const T* x, int64_t width, double eps,
                             bool center) {
  Moments moments;
  if (center) {
    loops.add_moments(moments, x, width);
  } else {
    moments = {static_cast<double>(width), 0, loops.sum_of_squares(x, width)};
  }
  return {moments, eps};
}

template <class T>
T element_or(const ReadAs<T>& parameter, int64_t channel, int absent) {
  return parameter.data() != nullptr ? parameter.data()[channel] : absent;
}

Split rows_of(const Tensor& input, int64_t dims) {
  return Split::of(input.sizes(), input.dim() - dims, input.dim());
}

void layer_norm(const ops::LayerNorm& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Split rows = rows_of(in[0], op.dims);
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const auto& loops = table<NormLoops<T>>();
    const ReadAs<T> weight(in[1]), bias(in[2]);
    for_each_line(
        {{out[0], rows, dtype_of<T>}, {in[0], rows, dtype_of<T>}}, 1, [&](void* const* line) {
          const T* x = static_cast<const T*>(line[1]);
          const auto [mean, rstd] = row_statistics(loops, x, rows.length, op.eps, op.center);
          loops.normalize(static_cast<T*>(line[0]), x, weight.data(), bias.data(), rows.length,
                          mean, rstd, 0);
        });
  });
}

void fill_with_zeros(Operands results) {
  for (const Tensor& result : results) fill(result, 0);
}

// The parameters' gradients are summed over bands of a fixed number of rows, then over the bands.
template <class T>
void layer_norm_backward_as(const ops::LayerNormBackward& op, Operands in, Operands out) {
  constexpr int64_t kBand = 32;
  const Split rows = rows_of(in[0], op.dims);
  const int64_t width = rows.length, bands = ceil_div(rows.outer, kBand);
  const auto& loops = table<NormLoops<T>>();
  const ReadAs<T> input(in[0]), weight(in[1]), grad(in[2]);
  const Spec by_band(Dims{bands, width}, dtype_of<T>);
  const Tensor weight_grads = detail::allocate(by_band), bias_grads = detail::allocate(by_band);
  write_as<T>(out[0], [&](T* input_grad) {
    parallel_for(bands, grain_for(2 * kBand * width), [&](int64_t begin, int64_t end) {
      std::fill_n(data<T>(weight_grads) + begin * width, (end - begin) * width, T{0});
      std::fill_n(data<T>(bias_grads) + begin * width, (end - begin) * width, T{0});
      for (int64_t row = begin * kBand; row < std::min(end * kBand, rows.outer); ++row) {
        const T *x = input.data() + row * width, *g = grad.data() + row * width;
        const auto [mean, rstd] = row_statistics(loops, x, width, op.eps, op.center);
        GradientSums sums;
        loops.add_gradient_sums(sums, g, weight.data(), x, width, mean);
        const LinearTerm<T> linear(sums, width, rstd, rstd);
        loops.input_gradient(input_grad + row * width, g, weight.data(), x, width, mean, rstd,
                             linear.slope, op.center ? linear.shift : 0);
        const int64_t band = row / kBand * width;
        loops.add_parameter_gradients(data<T>(weight_grads) + band, data<T>(bias_grads) + band, g,
                                      x, width, mean, rstd);
      }
    });
  });
  reduce(ReduceOp::Sum, out[1], weight_grads, {Dims(0), 2});
  reduce(ReduceOp::Sum, out[2], bias_grads, {Dims(0), 2});
}

void layer_norm_backward(const ops::LayerNormBackward& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return fill_with_zeros(out);
  with_floating_sum_type(out[0].dtype(),
                         [&]<class T>(T) { layer_norm_backward_as<T>(op, in, out); });
}

// Each channel of a batch as rows of adjacent T's: one for each sample, or where those would be
// short, a single row of a copy that has the channels outermost.
template <class T>
class Channels {
 public:
  explicit Channels(const Tensor& input)
      : split_(Split::along(input.sizes(), 1)), regrouped_(split_.inner < 32 && split_.outer > 1) {}

  /// The elements of a channel, and of one of its rows.
  int64_t size() const { return split_.outer * split_.inner; }
  int64_t width() const { return regrouped_ ? size() : split_.inner; }

  ReadAs<T> read(const Tensor& tensor) const { return ReadAs<T>(arranged(tensor)); }

  /// Calls `body(T*, channel)` for every channel, to fill `result`.
  template <class Body>
  void write(const Tensor& result, const Body& body) const {
    const Tensor target = arranged(result);
    const bool direct = target.is_contiguous() && target.dtype() == dtype_of<T>;
    const Tensor filled = direct ? target : detail::allocate({target.sizes(), dtype_of<T>});
    parallel_for(split_.length, grain_for(size()), [&](int64_t begin, int64_t end) {
      for (int64_t channel = begin; channel < end; ++channel) body(data<T>(filled), channel);
    });
    if (!direct) copy(target, filled);
  }

  /// Calls `body` with the offset of each row.
  template <class Body>
  void for_each_row(int64_t channel, const Body& body) const {
    for (int64_t row = 0; row < (regrouped_ ? 1 : split_.outer); ++row) {
      body((row * split_.length + channel) * width());
    }
  }

 private:
  Tensor arranged(const Tensor& tensor) const {
    if (!regrouped_) return tensor;
    Spec spec = tensor.spec();
    std::swap(spec.sizes[0], spec.sizes[1]);
    std::swap(spec.strides[0], spec.strides[1]);
    return detail::restride(tensor, spec);
  }

  Split split_;
  bool regrouped_;
};

void update_running_average(const Tensor& running, int64_t channel, double value, double momentum) {
  if (!running.defined()) return;
  visit_dtype(running.dtype(), [&]<class T>(T) {
    T& average = data<T>(running)[channel * running.stride(0)];
    average = Scalar(momentum * value + (1 - momentum) * Scalar(average).toDouble()).to<T>();
  });
}

void batch_norm(const ops::BatchNormTraining& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return fill_with_zeros(out);
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const auto& loops = table<NormLoops<T>>();
    const Channels<T> channels(in[0]);
    const ReadAs<T> input = channels.read(in[0]), weight(in[1]), bias(in[2]);
    channels.write(out[0], [&](T* result, int64_t c) {
      const T* x = input.data();
      Moments moments;
      channels.for_each_row(
          c, [&](int64_t at) { loops.add_moments(moments, x + at, channels.width()); });
      const Statistics<T> statistics(moments, op.eps);
      const T scale = statistics.rstd * element_or(weight, c, 1);
      const T shift = element_or(bias, c, 0);
      channels.for_each_row(c, [&](int64_t at) {
        loops.normalize(result + at, x + at, nullptr, nullptr, channels.width(), statistics.mean,
                        scale, shift);
      });
      data<T>(out[1])[c] = statistics.mean;
      data<T>(out[2])[c] = statistics.rstd;
      update_running_average(in[3], c, moments.mean, op.momentum);
      update_running_average(in[4], c, moments.squares / (moments.count - 1), op.momentum);
    });
  });
}

void batch_norm_backward(const ops::BatchNormBackward& /*op*/, Operands in, Operands out) {
  if (out[0].numel() == 0) return fill_with_zeros(out);
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const auto& loops = table<NormLoops<T>>();
    const Channels<T> channels(in[0]);
    const ReadAs<T> input = channels.read(in[0]), grad = channels.read(in[2]);
    const ReadAs<T> weight(in[1]), means(in[3]), rstds(in[4]);
    channels.write(out[0], [&](T* input_grad, int64_t c) {
      const T *x = input.data(), *g = grad.data(), mean = means.data()[c], rstd = rstds.data()[c];
      GradientSums sums;
      channels.for_each_row(c, [&](int64_t at) {
        loops.add_gradient_sums(sums, g + at, nullptr, x + at, channels.width(), mean);
      });
      const T scale = rstd * element_or(weight, c, 1);
      const LinearTerm<T> linear(sums, channels.size(), rstd, scale);
      channels.for_each_row(c, [&](int64_t at) {
        loops.input_gradient(input_grad + at, g + at, nullptr, x + at, channels.width(), mean,
                             scale, linear.slope, linear.shift);
      });
      data<T>(out[1])[c] = static_cast<T>(sums.by_deviation * rstd);
      data<T>(out[2])[c] = static_cast<T>(sums.plain);
    });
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
void group_norm_as(const ops::GroupNorm& op, Operands in, T* result) {
  const auto& loops = table<NormLoops<T>>();
  const int64_t channels = in[0].size(1) / op.groups, pixels = product(in[0].sizes().slice(2));
  const ReadAs<T> input(in[0]), weight(in[1]), bias(in[2]);
  for_each_group(in[0], op.groups, channels, [&](int64_t at, int64_t first) {
    const T* x = input.data();
    const auto [mean, rstd] = row_statistics(loops, x + at, channels * pixels, op.eps, true);
    for (int64_t c = first; c < first + channels; ++c, at += pixels) {
      loops.normalize(result + at, x + at, nullptr, nullptr, pixels, mean,
                      rstd * element_or(weight, c, 1), element_or(bias, c, 0));
    }
  });
}

void group_norm(const ops::GroupNorm& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    write_as<T>(out[0], [&](T* result) { group_norm_as(op, in, result); });
  });
}

// The parameters' gradients are found for each sample, and then summed.
template <class T>
void group_norm_backward_as(const ops::GroupNormBackward& op, Operands in, Operands out,
                            T* input_grad) {
  const auto& loops = table<NormLoops<T>>();
  const int64_t channels = in[0].size(2), pixels = in[0].size(3);
  const ReadAs<T> input(in[0]), weight(in[1]), grad(in[2]);
  const Spec by_sample(Dims{in[0].size(0), out[1].numel()}, dtype_of<T>);
  const Tensor weight_grads = detail::allocate(by_sample), bias_grads = detail::allocate(by_sample);
  for_each_group(in[0], in[0].size(1), channels, [&](int64_t start, int64_t first) {
    const T *x = input.data(), *g = grad.data();
    const auto [mean, rstd] = row_statistics(loops, x + start, channels * pixels, op.eps, true);
    GradientSums weighted;
    for (int64_t c = first, at = start; c < first + channels; ++c, at += pixels) {
      GradientSums sums;
      loops.add_gradient_sums(sums, g + at, nullptr, x + at, pixels, mean);
      data<T>(weight_grads)[at / pixels] = static_cast<T>(sums.by_deviation * rstd);
      data<T>(bias_grads)[at / pixels] = static_cast<T>(sums.plain);
      weighted.plain += sums.plain * element_or(weight, c, 1);
      weighted.by_deviation += sums.by_deviation * element_or(weight, c, 1);
    }
    const LinearTerm<T> linear(weighted, channels * pixels, rstd, rstd);
    for (int64_t c = first, at = start; c < first + channels; ++c, at += pixels) {
      loops.input_gradient(input_grad + at, g + at, nullptr, x + at, pixels, mean,
                           rstd * element_or(weight, c, 1), linear.slope, linear.shift);
    }
  });
  reduce(ReduceOp::Sum, out[1], weight_grads, {Dims(0), 2});
  reduce(ReduceOp::Sum, out[2], bias_grads, {Dims(0), 2});
}

void group_norm_backward(const ops::GroupNormBackward& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return fill_with_zeros(out);
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    write_as<T>(out[0], [&](T* input_grad) { group_norm_backward_as(op, in, out, input_grad); });
  });
}

}  // namespace

void install_group_norms() {
  set_kernel<ops::GroupNorm>(group_norm);
  set_kernel<ops::GroupNormBackward>(group_norm_backward);
}

void install_norms() {
  set_kernel<ops::LayerNorm>(layer_norm);
  set_kernel<ops::LayerNormBackward>(layer_norm_backward);
  set_kernel<ops::BatchNormTraining>(batch_norm);
  set_kernel<ops::BatchNormBackward>(batch_norm_backward);
}

}  // namespace limpid::kernels
