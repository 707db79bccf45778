// The rules of convolution and pooling.
//
// The usual float32 calls become ONNX's own operators. Any other gathers each window's elements by
// tables of indexes, one for the rows and one for the columns, and then reduces or multiplies.
// Nodes compute the tables, so they hold for dynamic sizes; a runtime folds them for fixed ones.
#include <limpid/ops/conv_pool.h>
#include "interop/onnx/translate.h"

#include <array>

namespace limpid::to_onnx {
namespace {

using S = const Site&;
using V = const Value&;

constexpr int64_t kOutside = -1;

// For each side, a table [positions, taps] of the positions that each reads, or kOutside.
using Sides = std::array<Value, 2>;

Sides for_each_side(detail::FunctionRef<Value(int side)> make) { return {make(0), make(1)}; }

Value column(Builder& b, int64_t count, int64_t start = 0, int64_t step = 1) {
  return along(range(b, count, start, step), 0, 2);
}

Value below(V places, const Term& end) {
  const Value is_after_start = places > kOutside;
  return where(is_after_start & (places < end), places, kOutside);
}

Dims both(const Dims& list) { return {list.front(), list.back()}; }
Dims plane(const Dims& sizes) { return sizes.slice(sizes.size() - 2); }

Dims as_batch(Dims sizes) {
  if (sizes.size() == 3) sizes.insert_at(0, 1);
  return sizes;
}
Value images(S s, std::size_t i) { return reshape(s[i], as_batch(s.in[i].sizes)); }

struct Sliding {
  Sliding(const Dims& kernel, const Dims& stride, const Dims& padding, const Dims& dilation = 1)
      : kernel(both(kernel)),
        stride(both(stride.empty() ? kernel : stride)),
        padding(both(padding)),
        dilation(both(dilation)) {}

  int64_t input_of(int side, int64_t output, int64_t tap) const {
    return output * stride[side] + tap * dilation[side] - padding[side];
  }

  // Those in the padding too.
  Value places(Builder& b, int side, const Dims& out) const {
    const Value starts = column(b, plane(out)[side], -padding[side], stride[side]);
    return starts + range(b, kernel[side], 0, dilation[side]);
  }

  Sides taps(Builder& b, const Dims& in, const Dims& out) const {
    return for_each_side([&](int side) { return below(places(b, side, out), plane(in)[side]); });
  }

  // For each input, the output that reads it by each tap.
  Sides readers_by_tap(Builder& b, const Dims& in, const Dims& out) const {
    return for_each_side([&](int side) {
      const Value padded = column(b, plane(in)[side], padding[side]);
      const Value start = padded - range(b, kernel[side], 0, dilation[side]);
      const Value reader = start / stride[side], is_exact = equal(reader * stride[side], start);
      return where(is_exact, below(reader, plane(out)[side]), kOutside);
    });
  }

  // Without dilation: for each input, just the outputs that read it.
  Sides readers(Builder& b, const Dims& in, const Dims& out) const {
    return for_each_side([&](int side) {
      const Value padded = column(b, plane(in)[side], padding[side]), last = padded / stride[side];
      const Value reader = last - range(b, (kernel[side] - 1) / stride[side] + 1);
      const Value reaches = padded - reader * stride[side] < kernel[side];
      return where(reaches, below(reader, plane(out)[side]), kOutside);
    });
  }

  // ONNX's own operators take these as attributes.
  bool is_steady(Builder& b) const {
    return b.are_steady(kernel) && b.are_steady(stride) && b.are_steady(padding) &&
           b.are_steady(dilation);
  }

  // Without the dilations, which AveragePool lacks in this opset.
  Attributes attributes() const {
    return {{"kernel_shape", kernel},
            {"strides", stride},
            {"pads", Dims{padding[0], padding[1], padding[0], padding[1]}}};
  }
  Attributes dilated(Attributes more = {}) const {
    for (const Attribute& each : attributes()) more.push_back(each);
    more.push_back({"dilations", dilation});
    return more;
  }

  Dims kernel, stride, padding, dilation;
};

// With the two swapped, it gives the outputs that read each input.
Sides adaptive_taps(Builder& b, const Dims& in, const Dims& out) {
  return for_each_side([&](int side) {
    const int64_t from = plane(in)[side], to = plane(out)[side];
    // Any bound on a window's size will do, but it needs an expression.
    const int64_t most = b.always(from % to == 0) ? from / to
                         : b.always(from <= to)   ? 2
                         : b.are_steady(to)       ? from / to + 2
                                                  : from;
    const Value scaled = column(b, to, 0, from), start = scaled / to;
    const Value end = (scaled + (from + to - 1)) / to;
    return below(start + range(b, most), end);
  });
}

// From [batch, channels, height, width] to [batch, channels, rows, taps, columns, taps].
Value windows(Value x, const Sides& sides, const Scalar& outside) {
  for (const int side : {1, 0}) {
    // kOutside counts from the end, where the border is.
    Dims border = x.sizes;
    border[2 + side] = 1;
    x = take(concat({x, filled(*x.builder, border, outside, x.dtype)}, 2 + side), 2 + side,
             sides[side]);
  }
  return x;
}

// ---- Convolution -------------------------------------------------------------------------------

// [batch, groups, a group's channels * taps, rows * columns]
Value patches(V x, const Sides& sides, int64_t groups) {
  const Value all = permute(windows(x, sides, 0), {0, 1, 3, 5, 2, 4});
  return reshape(
      all, {x.sizes[0], groups, count_over(all, {1, 2, 3}) / groups, count_over(all, {4, 5})});
}

Value in_groups(V weight, int64_t groups) {
  return reshape(weight, {groups, weight.sizes[0] / groups, count_over(weight, {1, 2, 3})});
}

Sliding sliding(const ops::Conv2d& op, const Dims& weight) {
  return {plane(weight), op.stride, op.padding, op.dilation};
}

Value conv(S s) {
  const auto& op = s.op<ops::Conv2d>();
  const Value x = images(s, 0), weight = s[1], bias = s[2];
  const Sliding window = sliding(op, weight.sizes);
  const Dims sizes = as_batch(s.out.sizes);
  if (x.dtype == kFloat32 && x.numel() > 0 && window.is_steady(s.builder)) {
    return emit("Conv", {x, weight, bias}, sizes, window.dilated({{"group", op.groups}}));
  }
  const Value result =
      reshape(matmul(in_groups(weight, op.groups),
                     patches(x, window.taps(s.builder, x.sizes, sizes), op.groups)),
              sizes);
  return bias ? result + along(bias, 1, 4) : result;
}

Value conv_backward_input(S s) {
  const ops::Conv2d op = s.op<ops::Conv2dBackwardInput>().forward();
  const Value grad = images(s, 0), weight = s[1];
  if (grad.numel() == 0) return filled(s.builder, s.out.sizes, 0, s.out.dtype);
  const Sliding window = sliding(op, weight.sizes);
  const Dims sizes = as_batch(s.out.sizes);
  if (grad.dtype == kFloat32 && window.is_steady(s.builder)) {
    Dims unread;
    for (const int side : {0, 1}) {
      const int64_t last = window.input_of(side, grad.sizes[2 + side] - 1, window.kernel[side] - 1);
      unread.push_back(sizes[2 + side] + window.padding[side] - 1 - last);
    }
    // Where that changes with the sizes, the most that it can be is made and then cut off.
    const Dims added =
        s.builder.are_steady(unread) ? unread : Dims{window.stride[0] - 1, window.stride[1] - 1};
    Dims made = sizes;
    for (const int side : {0, 1}) made[2 + side] += added[side] - unread[side];
    const Value all = emit("ConvTranspose", {grad, weight}, made,
                           window.dilated({{"group", op.groups}, {"output_padding", added}}));
    return slice(slice(all, 2, 0, sizes[2]), 3, 0, sizes[3]);
  }
  const int64_t outputs = weight.sizes[0] / op.groups, inputs = weight.sizes[1],
                taps = product(window.kernel);
  const Value turned = permute(reshape(weight, {op.groups, outputs, inputs, taps}), {0, 2, 1, 3});
  return matmul(reshape(turned, {op.groups, inputs, outputs * taps}),
                patches(grad, window.readers_by_tap(s.builder, sizes, grad.sizes), op.groups));
}

Value conv_backward_weight(S s) {
  const ops::Conv2d op = s.op<ops::Conv2dBackwardWeight>().forward();
  const Value grad = images(s, 0), x = images(s, 1);
  const Value read =
      patches(x, sliding(op, s.out.sizes).taps(s.builder, x.sizes, grad.sizes), op.groups);
  const Value rows =
      reshape(grad, {grad.sizes[0], op.groups, grad.sizes[1] / op.groups, read.size(-1)});
  return sum(matmul(rows, transposed(read)), 0);
}

// ---- Pooling -----------------------------------------------------------------------------------

Scalar lowest(DType dtype) {
  return is_floating(dtype) ? Scalar(-kInfinity) : Scalar(dtype == kInt64 ? INT64_MIN : INT32_MIN);
}

Value max_pool(S s) {
  const auto& op = s.op<ops::MaxPool2d>();
  const Sliding window(op.kernel_size, op.stride, op.padding, op.dilation);
  const Value x = images(s, 0);
  if (x.dtype != kFloat32 || op.ceil_mode || !window.is_steady(s.builder) ||
      window.dilation != Dims{1, 1}) {
    return extreme(windows(x, window.taps(s.builder, x.sizes, s.out.sizes), lowest(x.dtype)),
                   {3, 5}, true);
  }
  const auto pooled = [&](V each) {
    return emit("MaxPool", {each}, as_batch(s.out.sizes), window.attributes());
  };
  // MaxPool may pass over a NaN, and may give the lowest finite number for -inf.
  const Value kind = pooled(where(is_nan(x), 2, cast(x > -kInfinity, x.dtype)));
  return where(kind > 1, kNan, where(kind > 0, pooled(x), -kInfinity));
}

// The last NaN of a window, or else the first of its largest elements.
Value max_pool_indices(S s) {
  const auto& op = s.op<ops::MaxPool2dIndices>();
  const Value x = reshape(widened(s.in[0]), as_batch(s.in[0].sizes));
  const Sides sides = Sliding(op.kernel_size, op.stride, op.padding, op.dilation)
                          .taps(s.builder, x.sizes, s.out.sizes);
  const int64_t count = product(plane(x.sizes));
  const Value read = windows(x, sides, lowest(x.dtype));
  const Value places =
      windows(reshape(range(s.builder, count), {1, 1, x.sizes[2], x.sizes[3]}), sides, count);
  const Value first =
      extreme(where(equal(read, extreme(read, {3, 5}, true)), places, count), {3, 5}, false);
  const Value last_nan = extreme(where(is_nan(read), places, -1), {3, 5}, true);
  return where(last_nan < 0, first, last_nan);
}

// For each output, how many of its taps are marked.
Value counted(const Sides& marks, DType dtype) {
  const Sides counts = for_each_side([&](int side) { return sum(cast(marks[side], dtype), 1); });
  return counts[0] * flat(counts[1]);
}

Value counted_inside(const Sides& taps, DType dtype) {
  return counted(for_each_side([&](int side) { return taps[side] > kOutside; }), dtype);
}

Value divisors(S s, const ops::AvgPool2d& op, const Dims& in, const Dims& out) {
  const Sliding window(op.kernel_size, op.stride, op.padding);
  const DType dtype = computed(s.out.dtype);
  if (op.divisor_override) return s.builder.number(*op.divisor_override, dtype);
  if (!op.count_include_pad) return counted_inside(window.taps(s.builder, in, out), dtype);
  const auto is_in_padding_at_most = [&](int side) {
    return window.places(s.builder, side, out) < plane(in)[side] + window.padding[side];
  };
  return counted(for_each_side(is_in_padding_at_most), dtype);
}

Value window_sums(V x, const Sides& sides) {
  return reshape(sum(windows(x, sides, 0), {3, 5}),
                 {x.sizes[0], x.sizes[1], sides[0].sizes[0], sides[1].sizes[0]});
}

Value avg_pool(S s) {
  const auto& op = s.op<ops::AvgPool2d>();
  const Sliding window(op.kernel_size, op.stride, op.padding);
  constexpr int64_t kLargestWindow = 4096;  // AveragePool adds in float32.
  if (computed(s.out.dtype) != kFloat32 || op.ceil_mode || op.divisor_override ||
      !window.is_steady(s.builder) || product(window.kernel) > kLargestWindow) {
    const Value x = images(s, 0),
                sums = window_sums(x, window.taps(s.builder, x.sizes, s.out.sizes));
    return sums / divisors(s, op, x.sizes, s.out.sizes);
  }
  Attributes attributes = window.attributes();
  attributes.push_back({"count_include_pad", int64_t{op.count_include_pad}});
  return emit("AveragePool", {images(s, 0)}, as_batch(s.out.sizes), attributes);
}

Value avg_pool_backward(S s) {
  const ops::AvgPool2d op = s.op<ops::AvgPool2dBackward>().forward();
  const Value grad = images(s, 0), shares = grad / divisors(s, op, s.out.sizes, grad.sizes);
  return window_sums(
      shares,
      Sliding(op.kernel_size, op.stride, op.padding).readers(s.builder, s.out.sizes, grad.sizes));
}

Value adaptive_avg_pool(S s) {
  const Value x = images(s, 0);
  if (s.builder.always(plane(s.out.sizes) == Dims{1, 1})) return mean(x, {2, 3});
  const Sides taps = adaptive_taps(s.builder, x.sizes, s.out.sizes);
  const Value sums = window_sums(x, taps);
  return sums / counted_inside(taps, x.dtype);
}

Value adaptive_avg_pool_backward(S s) {
  const Value grad = images(s, 0);
  const Value shares =
      grad / counted_inside(adaptive_taps(s.builder, s.out.sizes, grad.sizes), grad.dtype);
  return window_sums(shares, adaptive_taps(s.builder, grad.sizes, s.out.sizes));
}

// clang-format off
constexpr Rule kRules[]{
    {"conv2d", conv},
    {"conv2d_backward_input", conv_backward_input},
    {"conv2d_backward_weight", conv_backward_weight},
    {"max_pool2d", max_pool},
    {"max_pool2d_indices", max_pool_indices},
    {"avg_pool2d", avg_pool},
    {"avg_pool2d_backward", avg_pool_backward},
    {"adaptive_avg_pool2d", adaptive_avg_pool},
    {"adaptive_avg_pool2d_backward", adaptive_avg_pool_backward},
};
// clang-format on

}  // namespace

Rules image_rules() { return kRules; }

}  // namespace limpid::to_onnx
