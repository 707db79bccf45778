// The rules of convolution and pooling.
//
// The usual float32 calls become ONNX's own operators. Any other gathers each window's elements by
// tables of indexes, one for the rows and one for the columns, and then reduces or multiplies.
#include <limpid/ops/conv_pool.h>
#include "interop/onnx/translate.h"

#include <array>

namespace limpid::to_onnx {
namespace {

using S = const Site&;
using V = const Value&;

constexpr int64_t kOutside = -1;

// For each position along one side of a result, the positions that it reads, or kOutside.
using Taps = std::vector<Dims>;
using Sides = std::array<Taps, 2>;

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

  Sides taps(const Dims& in, const Dims& out) const {
    Sides sides;
    for (const int side : {0, 1}) {
      for (int64_t output = 0; output < plane(out)[side]; ++output) {
        Dims& read = sides[side].emplace_back();
        for (int64_t tap = 0; tap < kernel[side]; ++tap) {
          const int64_t input = input_of(side, output, tap);
          read.push_back(input >= 0 && input < plane(in)[side] ? input : kOutside);
        }
      }
    }
    return sides;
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

Sides adaptive_taps(const Dims& in, const Dims& out) {
  Sides sides;
  for (const int side : {0, 1}) {
    const int64_t from = plane(in)[side], to = plane(out)[side];
    for (int64_t i = 0; i < to; ++i)
      sides[side].push_back(axes_from(i * from / to, ((i + 1) * from + to - 1) / to));
  }
  return sides;
}

// For each input, the output that reads it by each tap; or, unless `by_tap`, just those that do.
Sides readers(const Sides& sides, const Dims& in, bool by_tap) {
  Sides turned;
  for (const int side : {0, 1}) {
    turned[side].resize(plane(in)[side],
                        Dims::filled(by_tap ? sides[side][0].size() : 0, kOutside));
    for (int64_t output = 0; output < std::ssize(sides[side]); ++output) {
      const Dims& read = sides[side][output];
      for (std::size_t tap = 0; tap < read.size(); ++tap) {
        if (read[tap] == kOutside) continue;
        Dims& list = turned[side][read[tap]];
        if (by_tap) {
          list[tap] = output;
        } else {
          list.push_back(output);
        }
      }
    }
  }
  return turned;
}

// From [batch, channels, height, width] to [batch, channels, rows, taps, columns, taps].
Value windows(Value x, const Sides& sides, const Scalar& outside) {
  Builder& b = *x.builder;
  for (const int side : {1, 0}) {
    std::size_t most = 1;
    for (const Dims& read : sides[side]) most = std::max(most, read.size());
    Dims table, border = x.sizes;
    for (const Dims& read : sides[side]) {
      table.append(read);
      table.append(Dims::filled(most - read.size(), kOutside));
    }
    // kOutside counts from the end, where the border is.
    border[2 + side] = 1;
    x = take(concat({x, filled(b, border, outside, x.dtype)}, 2 + side), 2 + side,
             reshape(b.integers(table), {std::ssize(sides[side]), static_cast<int64_t>(most)}));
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
  if (x.dtype == kFloat32 && x.numel() > 0) {
    return emit("Conv", {x, weight, bias}, sizes, window.dilated({{"group", op.groups}}));
  }
  const Value result = reshape(
      matmul(in_groups(weight, op.groups), patches(x, window.taps(x.sizes, sizes), op.groups)),
      sizes);
  return bias ? result + along(bias, 1, 4) : result;
}

Value conv_backward_input(S s) {
  const ops::Conv2d op = s.op<ops::Conv2dBackwardInput>().forward();
  const Value grad = images(s, 0), weight = s[1];
  if (grad.numel() == 0) return filled(s.builder, s.out.sizes, 0, s.out.dtype);
  const Sliding window = sliding(op, weight.sizes);
  const Dims sizes = as_batch(s.out.sizes);
  if (grad.dtype == kFloat32) {
    Dims unread;
    for (const int side : {0, 1}) {
      const int64_t last = window.input_of(side, grad.sizes[2 + side] - 1, window.kernel[side] - 1);
      unread.push_back(sizes[2 + side] + window.padding[side] - 1 - last);
    }
    return emit("ConvTranspose", {grad, weight}, sizes,
                window.dilated({{"group", op.groups}, {"output_padding", unread}}));
  }
  const int64_t outputs = weight.sizes[0] / op.groups, inputs = weight.sizes[1],
                taps = product(window.kernel);
  const Value turned = permute(reshape(weight, {op.groups, outputs, inputs, taps}), {0, 2, 1, 3});
  return matmul(reshape(turned, {op.groups, inputs, outputs * taps}),
                patches(grad, readers(window.taps(sizes, grad.sizes), sizes, true), op.groups));
}

Value conv_backward_weight(S s) {
  const ops::Conv2d op = s.op<ops::Conv2dBackwardWeight>().forward();
  const Value grad = images(s, 0), x = images(s, 1);
  const Value read = patches(x, sliding(op, s.out.sizes).taps(x.sizes, grad.sizes), op.groups);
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
  if (x.dtype != kFloat32 || op.ceil_mode || window.dilation != Dims{1, 1}) {
    return extreme(windows(x, window.taps(x.sizes, s.out.sizes), lowest(x.dtype)), {3, 5}, true);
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
  const Sides sides =
      Sliding(op.kernel_size, op.stride, op.padding, op.dilation).taps(x.sizes, s.out.sizes);
  const int64_t count = product(plane(x.sizes));
  const Value read = windows(x, sides, lowest(x.dtype));
  const Value places =
      windows(reshape(range(s.builder, count), {1, 1, x.sizes[2], x.sizes[3]}), sides, count);
  const Value first =
      extreme(where(equal(read, extreme(read, {3, 5}, true)), places, count), {3, 5}, false);
  const Value last_nan = extreme(where(is_nan(read), places, -1), {3, 5}, true);
  return where(last_nan < 0, first, last_nan);
}

// The windows of an average, and what each is divided by.
struct Averaging {
  Sides sides;
  std::array<Dims, 2> counts;

  explicit Averaging(Sides taps) : sides(std::move(taps)) {
    for (const int side : {0, 1}) {
      for (const Dims& read : sides[side])
        counts[side].push_back(std::ssize(read) - std::ranges::count(read, kOutside));
    }
  }

  Averaging(const ops::AvgPool2d& op, const Dims& in, const Dims& out)
      : Averaging(Sliding(op.kernel_size, op.stride, op.padding).taps(in, out)) {
    const Sliding window(op.kernel_size, op.stride, op.padding);
    for (const int side : {0, 1}) {
      for (int64_t i = 0; i < std::ssize(counts[side]); ++i) {
        const int64_t room = plane(in)[side] + window.padding[side] - window.input_of(side, i, 0);
        if (op.count_include_pad) counts[side][i] = std::min(window.kernel[side], room);
        if (op.divisor_override) counts[side][i] = side == 0 ? *op.divisor_override : 1;
      }
    }
  }

  Value divided(V x) const {
    Builder& b = *x.builder;
    return x / cast(along(b.integers(counts[0]), 0, 2) * b.integers(counts[1]), x.dtype);
  }
  Value forward(S s) const {
    return divided(reshape(sum(windows(images(s, 0), sides, 0), {3, 5}), as_batch(s.out.sizes)));
  }
  Value backward(S s) const {
    return sum(windows(divided(images(s, 0)), readers(sides, s.out.sizes, false), 0), {3, 5});
  }
};

Value avg_pool(S s) {
  const auto& op = s.op<ops::AvgPool2d>();
  const Sliding window(op.kernel_size, op.stride, op.padding);
  constexpr int64_t kLargestWindow = 4096;  // AveragePool adds in float32.
  if (computed(s.out.dtype) != kFloat32 || op.ceil_mode || op.divisor_override ||
      product(window.kernel) > kLargestWindow) {
    return Averaging(op, s.in[0].sizes, s.out.sizes).forward(s);
  }
  Attributes attributes = window.attributes();
  attributes.push_back({"count_include_pad", int64_t{op.count_include_pad}});
  return emit("AveragePool", {images(s, 0)}, as_batch(s.out.sizes), attributes);
}

Value adaptive_avg_pool(S s) {
  if (plane(s.out.sizes) == Dims{1, 1}) return mean(images(s, 0), {2, 3});
  return Averaging(adaptive_taps(s.in[0].sizes, s.out.sizes)).forward(s);
}

// clang-format off
constexpr Rule kRules[]{
    {"conv2d", conv},
    {"conv2d_backward_input", conv_backward_input},
    {"conv2d_backward_weight", conv_backward_weight},
    {"max_pool2d", max_pool},
    {"max_pool2d_indices", max_pool_indices},
    {"avg_pool2d", avg_pool},
    {"avg_pool2d_backward", [](S s) { return Averaging(s.op<ops::AvgPool2dBackward>().forward(), s.out.sizes, s.in[0].sizes).backward(s); }},
    {"adaptive_avg_pool2d", adaptive_avg_pool},
    {"adaptive_avg_pool2d_backward", [](S s) { return Averaging(adaptive_taps(s.out.sizes, s.in[0].sizes)).backward(s); }},
};
// clang-format on

}  // namespace

Rules image_rules() { return kRules; }

}  // namespace limpid::to_onnx
