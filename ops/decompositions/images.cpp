// Decompositions of convolution and pooling. Each lays the windows of its images side by side, or
// adds such windows back into images.
#include <limpid/ops/conv_pool.h>

#include "ops/decompositions/rules.h"

#include <limits>

namespace limpid::decompositions {
namespace {

using namespace ops;

int64_t height(const Dims& sizes) { return sizes[sizes.size() - 2]; }
int64_t area(const Dims& sizes) { return height(sizes) * sizes.back(); }

// ---- Windows -----------------------------------------------------------------------------------

// One direction of the windows.
struct Axis {
  int64_t size;
  /// The [taps, outputs] rows or columns that they read. Some lie outside the image.
  Tensor reads;
  /// What each output's sum is divided by, if it is an average.
  Tensor divisors;

  Tensor is_inside() const {
    const Tensor after_start = reads > -1;
    return after_start.logical_and(reads < size);
  }
};

class Windows {
 public:
  Windows(Axis rows, Axis columns) : rows(std::move(rows)), columns(std::move(columns)) {}

  int64_t taps() const { return rows.reads.size(0) * columns.reads.size(0); }
  int64_t outputs() const { return rows.reads.size(1) * columns.reads.size(1); }
  int64_t pixels() const { return rows.size * columns.size; }

  /// The [taps, outputs] pixels that are read. All outside the image is the one after the last.
  Tensor places() const {
    const auto down = [](X x) { return reshaped(x, {x.size(0), 1, x.size(1), 1}); };
    const auto across = [](X x) { return reshaped(x, {1, x.size(0), 1, x.size(1)}); };
    const Tensor starts = down(rows.reads * columns.size), all = starts + across(columns.reads);
    const Tensor in_rows = down(rows.is_inside());
    const Tensor is_inside = in_rows.logical_and(across(columns.is_inside()));
    return reshaped(where(is_inside, all, number(pixels(), kInt64)), {taps(), outputs()});
  }

  /// From images to [planes, taps, outputs].
  Tensor read(X images, const Scalar& outside = 0) const {
    const int64_t planes = images.numel() / pixels();
    const Tensor all = with_spare(reshaped(images, {planes, pixels()}), 1, outside);
    return reshaped(index_select(all, 1, flat(places())), {planes, taps(), outputs()});
  }

  /// The adjoint of `read`.
  Tensor add_up(X windows) const {
    const int64_t count = taps() * outputs(), planes = windows.numel() / count;
    const Tensor list = flat(places()), terms = reshaped(windows, {planes, count});
    const Tensor sums = zeros({planes, pixels() + 1}, windows.dtype()).index_add(1, list, terms);
    return sliced(sums, 1, 0, pixels());
  }

  Tensor divisors() const { return flat(along(rows.divisors, 0, 2) * columns.divisors); }

  Axis rows, columns;
};

// A list holds a number for the height and one for the width, or one for both.
Windows sliding(const Dims& in, const Dims& out, const Dims& kernel, const Dims& stride,
                const Dims& padding, const Dims& dilation) {
  const auto axis = [&](bool across) {
    const auto of = [&](const Dims& pair) { return across ? pair.back() : pair.front(); };
    const auto length = [&](const Dims& sizes) { return across ? sizes.back() : height(sizes); };
    const Tensor starts = scaled(arange(length(out)), of(stride.empty() ? kernel : stride));
    const Tensor offsets = scaled(arange(of(kernel)), of(dilation)) - of(padding);
    return Axis{length(in), along(offsets, 0, 2) + starts};
  };
  Axis rows = axis(false);
  return {std::move(rows), axis(true)};
}

// ---- Convolution -------------------------------------------------------------------------------

// A convolution as products of [out channels, depth] by [depth, outputs] matrices, one for each
// image and group. The depth runs over the group's input channels and the taps.
struct Convolution {
  Windows windows() const {
    return sliding(input, output, weight.slice(2), op.stride, op.padding, op.dilation);
  }
  bool is_pointwise() const {
    return area(weight) == 1 && area(input) == area(output) && op.padding.front() == 0 &&
           op.padding.back() == 0;
  }
  int64_t batch() const { return input.size() == 4 ? input[0] : 1; }
  int64_t depth() const { return weight[1] * area(weight); }

  Tensor filters(X x) const { return reshaped(x, {op.groups, weight[0] / op.groups, depth()}); }
  Tensor results(X x) const {
    return reshaped(x, {batch(), op.groups, weight[0] / op.groups, area(output)});
  }
  Tensor columns(X x) const {
    return reshaped(is_pointwise() ? x : windows().read(x),
                    {batch(), op.groups, depth(), area(output)});
  }

  Conv2d op;
  Dims input, weight, output;
};

Tensor convolved(const Conv2d& op, Operands in, Out out) {
  const Convolution c{op, in[0].sizes(), in[1].sizes(), out.sizes};
  const Tensor columns = c.columns(in[0]);
  const Tensor sums = reshaped(matmul(c.filters(in[1]), columns), out.sizes);
  return in[2].defined() ? sums + along(in[2], 0, 3) : sums;
}

Tensor input_gradient(const Conv2dBackwardInput& op, Operands in, Out out) {
  const Convolution c{op.forward(), out.sizes, in[1].sizes(), in[0].sizes()};
  const Tensor filters = transpose_copy(c.filters(in[1]), 1, 2);
  const Tensor columns = matmul(filters, c.results(in[0]));
  return c.is_pointwise() ? columns : c.windows().add_up(columns);
}

Tensor weight_gradient(const Conv2dBackwardWeight& op, Operands in, Out out) {
  if (in[1].numel() == 0) return zeros(out.sizes, out.dtype);
  const Convolution c{op.forward(), in[1].sizes(), out.sizes, in[0].sizes()};
  const Tensor columns = transpose_copy(c.columns(in[1]), 2, 3);
  return matmul(c.results(in[0]), columns).sum(0);
}

// ---- Maxima ------------------------------------------------------------------------------------

Scalar lowest(X x) {
  return x.is_floating_point() ? Scalar(-std::numeric_limits<double>::infinity()) : INT64_MIN;
}

template <class Op>
Windows max_windows(const Op& op, X images, Out out) {
  return sliding(images.sizes(), out.sizes, op.kernel_size, op.stride, op.padding, op.dilation);
}

// The first of equal maxima wins, and the last NaN. If nothing beats the lowest value, it is the
// window's first pixel, or the nearest if it has none.
Tensor places_of_maxima(const MaxPool2dIndices& op, Operands in, Out out) {
  const Windows windows = max_windows(op, in[0], out);
  const Tensor values = windows.read(in[0], lowest(in[0])), top = values.amax(1, true);
  const Tensor places = windows.places();
  const auto first = [](const Axis& axis) {
    return axis.reads.masked_fill(axis.reads < 0, axis.size).amin(0).clamp_max(axis.size - 1);
  };
  const Tensor row = along(first(windows.rows), 0, 2) * windows.columns.size;
  const Tensor corner = flat(row + first(windows.columns));
  const Tensor best = places.masked_fill(values != top, windows.pixels()).amin(1, true);
  const Tensor found = where(top == lowest(in[0]), corner, best);
  if (!in[0].is_floating_point()) return found;
  const Tensor last_nan = places.masked_fill(values.isnan().logical_not(), 0).amax(1, true);
  return where(top.isnan(), last_nan, found);
}

// ---- Averages ----------------------------------------------------------------------------------

Windows averaging(const AvgPool2d& op, const Dims& in, const Dims& out) {
  Windows windows = sliding(in, out, op.kernel_size, op.stride, op.padding, 1);
  const auto count = [&](Axis& axis, int64_t padding) {
    const Tensor counts =
        op.count_include_pad ? axis.reads < axis.size + padding : axis.is_inside();
    axis.divisors = counts.sum(0).clamp_min(1);
  };
  if (op.divisor_override) {
    windows.rows.divisors = full(height(out), *op.divisor_override);
    windows.columns.divisors = ones(out.back(), kInt64);
  } else {
    count(windows.rows, op.padding.front());
    count(windows.columns, op.padding.back());
  }
  return windows;
}

Windows adaptive(const Dims& in, const Dims& out) {
  const auto axis = [](int64_t size, int64_t outputs) {
    const Tensor edges = arange(outputs) * size, starts = edges.div(outputs, "trunc");
    const Tensor ends = (edges + (size + outputs - 1)).div(outputs, "trunc");
    const int64_t taps = size / outputs + (size % outputs == 0 ? 0 : 2);
    const Tensor reads = along(arange(taps), 0, 2) + starts;
    return Axis{size, reads.masked_fill(reads >= ends, -1), ends - starts};
  };
  Axis rows = axis(height(in), height(out));
  return {std::move(rows), axis(in.back(), out.back())};
}

Tensor averages(const Windows& windows, X images) {
  const Tensor sums = windows.read(images).sum(1), divisors = windows.divisors();
  return images.is_floating_point() ? sums / divisors : sums.div(divisors, "trunc");
}

Tensor shared_out(const Windows& windows, X grad) {
  const int64_t outputs = windows.outputs(), planes = grad.numel() / outputs;
  const Tensor divisors = windows.divisors();
  const Tensor shares = reshaped(grad, {planes, 1, outputs}) / divisors;
  return windows.add_up(expanded(shares, {planes, windows.taps(), outputs}));
}

}  // namespace

void install_images() {
  define_wide<Conv2d>(convolved);
  define_wide<Conv2dBackwardInput>(input_gradient);
  define_wide<Conv2dBackwardWeight>(weight_gradient);
  define_wide<MaxPool2d>([](const MaxPool2d& op, Operands in, Out out) {
    return max_windows(op, in[0], out).read(in[0], lowest(in[0])).amax(1);
  });
  define_wide<MaxPool2dIndices>(places_of_maxima);
  define_wide<AvgPool2d>([](const AvgPool2d& op, Operands in, Out out) {
    return averages(averaging(op, in[0].sizes(), out.sizes), in[0]);
  });
  define_wide<AvgPool2dBackward>([](const AvgPool2dBackward& op, Operands in, Out out) {
    return shared_out(averaging(op.forward(), out.sizes, in[0].sizes()), in[0]);
  });
  define_wide<AdaptiveAvgPool2d>([](const AdaptiveAvgPool2d&, Operands in, Out out) {
    if (area(out.sizes) == 1) return in[0].mean({-2, -1});
    return averages(adaptive(in[0].sizes(), out.sizes), in[0]);
  });
  define_wide<AdaptiveAvgPool2dBackward>([](const auto&, Operands in, Out out) {
    X grad = in[0];
    if (grad.numel() == 0) return zeros(out.sizes, out.dtype);
    if (area(grad.sizes()) == 1) return expanded(grad / area(out.sizes), out.sizes);
    return shared_out(adaptive(out.sizes, grad.sizes()), grad);
  });
}

}  // namespace limpid::decompositions
