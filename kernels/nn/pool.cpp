// Kernels of pooling, whose results may be contiguous or channels-last.
//
// The inner loop wants the planes' elements for one pixel side by side, as in a channels-last
// image. Any other layout passes through buffers, a band of pixels at a time.
#include <limpid/kernels/kernel.h>
#include <limpid/ops/conv_pool.h>
#include "kernels/loops/lines.h"
#include "kernels/loops/reduce.h"
#include "kernels/matmul/matrices.h"
#include "kernels/nn/conv_blocks.h"
#include "kernels/nn/pool_loops.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace limpid::kernels {
namespace {

using namespace ops;

// ---- Windows -----------------------------------------------------------------------------------

// The outputs along one side of `in` inputs. Each takes every `step`-th input of its span.
struct Side {
  int64_t in = 1, step = 1;
  std::vector<Span> spans{{0, 1, 1}};

  int64_t out() const { return std::ssize(spans); }
  int64_t longest() const {
    int64_t most = 0;
    for (const Span& span : spans) most = std::max(most, span.end - span.begin);
    return most;
  }
};

// An image is a volume of one slice. A place counts the pixels of one in row-major order.
struct Windows {
  Side rows, columns, slices;

  int64_t inputs() const { return slices.in * rows.in * columns.in; }
  int64_t outputs() const { return slices.out() * rows.out() * columns.out(); }
  // A window's inputs are added one after another, which in float32 loses digits if they are many.
  bool are_large() const { return rows.longest() * columns.longest() > 256; }
};

// A dilated window may miss the input altogether. Its span is then empty, at the nearest input.
Side sliding(const Axis& axis, bool counts_padding) {
  Side side{axis.in, axis.dilation, std::vector<Span>(axis.out)};
  for (int64_t i = 0; i < axis.out; ++i) {
    const auto [first, last] = axis.taps_of(i);
    const int64_t begin = std::clamp<int64_t>(axis.input_of(i, first), 0, axis.in - 1);
    const int64_t padded = std::min(axis.taps, axis.in + axis.padding - axis.input_of(i, 0));
    side.spans[i] = {begin, first < last ? axis.input_of(i, last - 1) + 1 : begin,
                     std::max<int64_t>(counts_padding ? padded : last - first, 1)};
  }
  return side;
}

// Spans of nearly equal length that cover the inputs.
Side adaptive(int64_t in, int64_t out) {
  Side side{in, 1, std::vector<Span>(out)};
  for (int64_t i = 0; i < out; ++i) {
    const int64_t begin = i * in / out, end = ceil_div((i + 1) * in, out);
    side.spans[i] = {begin, end, end - begin};
  }
  return side;
}

// Each output by itself, with its divisor.
Side only_divisors(const Side& side) {
  Side own{side.out(), 1, side.spans};
  for (int64_t i = 0; i < side.out(); ++i) own.spans[i] = {i, i + 1, side.spans[i].divisor};
  return own;
}

// For each input, the outputs that take it.
Side transposed(const Side& side) {
  Side back{side.out(), 1, std::vector<Span>(side.in)};
  for (int64_t i = 0, begin = 0, end = 0; i < side.in; ++i) {
    while (end < side.out() && side.spans[end].begin <= i) ++end;
    while (begin < end && side.spans[begin].end <= i) ++begin;
    back.spans[i] = {begin, end, 1};
  }
  return back;
}

// Calls `body(row, first output)` for the parts of rows that make up outputs [begin, end), with the
// windows set.
template <class Body>
void for_each_row(const Windows& windows, int64_t begin, int64_t end, PoolRow row,
                  const Body& body) {
  const auto& [rows, columns, slices] = windows;
  const Workspace<int64_t> starts(slices.in * rows.in + 1);
  int64_t line = begin / columns.out(), column = begin % columns.out();
  for (; begin < end; begin += row.column_count, ++line, column = 0) {
    const Span deep = slices.spans[line / rows.out()], down = rows.spans[line % rows.out()];
    row.rows = starts.data();
    row.row_count = 0;
    *starts.data() = (deep.begin * rows.in + down.begin) * columns.in;
    for (int64_t z = deep.begin; z < deep.end; ++z) {
      for (int64_t y = down.begin; y < down.end; y += rows.step) {
        starts.data()[row.row_count++] = (z * rows.in + y) * columns.in;
      }
    }
    row.divisor = down.divisor;
    row.columns = columns.spans.data() + column;
    row.column_count = std::min(columns.out() - column, end - begin);
    row.column_step = columns.step;
    body(row, begin);
  }
}

// Some outputs, and the places of the inputs that they take.
struct Band {
  int64_t begin, end, first_input, inputs;
};

// Of about `pixels` each, and of whole rows if there are several.
std::vector<Band> bands_of(const Windows& windows, int64_t pixels) {
  const int64_t outputs = windows.outputs();
  const int64_t count = ceil_div(std::max(windows.inputs(), outputs), pixels);
  if (count == 1) return {{0, outputs, 0, windows.inputs()}};
  const int64_t unit = outputs > windows.columns.out() ? windows.columns.out() : 1;
  const int64_t size = ceil_div(outputs, count * unit) * unit;
  std::vector<Band> bands;
  for (int64_t begin = 0; begin < outputs; begin += size) {
    const int64_t end = std::min(begin + size, outputs);
    int64_t low = windows.inputs(), high = 0;
    for_each_row(windows, begin, end, {}, [&](const PoolRow& row, int64_t) {
      for (const Span& span : std::span(row.columns, row.row_count > 0 ? row.column_count : 0)) {
        low = std::min(low, row.rows[0] + span.begin);
        high = std::max(high, row.rows[row.row_count - 1] + span.end);
      }
    });
    bands.push_back({begin, end, std::min(low, high), std::max<int64_t>(high - low, 0)});
  }
  return bands;
}

// ---- The loop ----------------------------------------------------------------------------------

// The rows of both blocks are pixels: from `first_input` on, and from `begin` on.
void pool_band(void (*loop)(const PoolRow&), const Windows& windows, const Band& band,
               const Block& to, const Block& from, int64_t planes) {
  const int64_t size = element_size(from.dtype);
  const PoolRow fixed{nullptr, from.data,       to.row_stride / size, from.row_stride / size,
                      planes,  band.first_input};
  for_each_row(windows, band.begin, band.end, fixed, [&](PoolRow& row, int64_t output) {
    row.output = to.from(output - band.begin, 0).data;
    loop(row);
  });
}

// If there is a `scaling`, whose windows are single pixels, the inputs are first averaged by that.
void pool(Pool kind, const Windows& windows, const Tensor& result, const Tensor& input,
          const Windows* scaling = nullptr) {
  if (result.numel() == 0) return;
  if (input.numel() == 0) return fill(result, 0);
  const bool finds_places = kind == Pool::Place || kind == Pool::PlaceOfFirstNan;
  const bool needs_double =
      finds_places ? windows.inputs() > INT32_MAX : kind == Pool::Mean && windows.are_large();
  DType dtype{};
  void (*loop)(const PoolRow&) = nullptr;
  with_sum_type(needs_double && input.is_floating_point() ? kFloat64 : input.dtype(),
                [&]<class T>(T) {
                  dtype = dtype_of<T>;
                  loop = table<PoolLoops<T>>().by_kind[static_cast<int>(kind)];
                });
  const int64_t planes = result.numel() / windows.outputs(), size = element_size(dtype);
  const Lines in(input, {planes, windows.inputs(), 1}, dtype);
  const Lines out(result, {planes, windows.outputs(), 1},
                  !finds_places ? dtype
                  : size == 4   ? kInt32
                                : kInt64);
  const bool reads = scaling != nullptr || !in.is_direct(in.block(0).flipped());
  const bool writes = !out.is_direct(out.block(0).flipped());

  // A task is a band of a group of planes, which lie evenly spaced.
  const int64_t run = std::min(in.neighbours(0), out.neighbours(0));
  const bool is_wide = std::max(windows.columns.in, windows.columns.out()) > 128;
  const int64_t width = std::min<int64_t>(run, !reads && !writes  ? 1024
                                               : reads && is_wide ? 16
                                                                  : 64);
  const std::vector<Band> bands = bands_of(windows, 32768 / width);
  const int64_t groups = ceil_div(run, width), tasks = planes / run * groups * std::ssize(bands);
  const auto copy = table<BlockCopy>().copy;
  parallel_for(
      tasks, grain_for((input.numel() + result.numel()) / tasks), [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const Band& band = bands[task % std::ssize(bands)];
          const int64_t group = task / std::ssize(bands), within = group % groups * width;
          const int64_t first = group / groups * run + within,
                        count = std::min(width, run - within);
          const int64_t outputs = band.end - band.begin, pitch = count * size;
          const Workspace<std::byte> gathered(reads ? band.inputs * pitch : 0),
              pooled(writes ? outputs * pitch : 0);
          const Block source = in.block(first, band.first_input).flipped(),
                      target = out.block(first, band.begin).flipped();
          const Block from = reads ? Block{gathered.data(), dtype, pitch, size} : source;
          const Block to = writes ? Block{pooled.data(), out.seen_as, pitch, size} : target;
          if (reads) copy(from, source, band.inputs, count);
          if (scaling != nullptr) {
            pool_band(loop, *scaling,
                      {band.first_input, band.first_input + band.inputs, band.first_input}, from,
                      from, count);
          }
          pool_band(loop, windows, band, to, from, count);
          if (writes) copy(target.flipped(), to.flipped(), count, outputs);
        }
      });
}

// ---- Along the rows ----------------------------------------------------------------------------

// Vectors can also run along the rows of a float32 plane, with the same bits. That is quicker if
// there are too few planes to fill one, or if long rows would have to be transposed.
bool goes_along_rows(const Window& w, const Tensor& result, const Tensor& images) {
  const bool is_long = images.is_contiguous() && w.x.out >= 128 && w.x.stride <= 2;
  return result.dtype() == kFloat32 && result.is_contiguous() && result.numel() > 0 &&
         w.x.out >= 8 && (is_long || images.numel() < 8 * w.y.in * w.x.in) &&
         w.y.padding <= w.y.in && w.x.padding <= w.x.in;
}

// Divides each run of outputs that share a divisor.
void divide(float* sums, const Windows& windows) {
  const std::vector<Span>& columns = windows.columns.spans;
  for (auto run = columns.begin(), end = run; run != columns.end(); run = end) {
    end = std::find_if(run, columns.end(),
                       [&](const Span& span) { return span.divisor != run->divisor; });
    float* row = sums + (run - columns.begin());
    for (const Span& span : windows.rows.spans) {
      table<ReduceLoops<float>>().divide(row, end - run,
                                         static_cast<float>(span.divisor * run->divisor));
      row += columns.size();
    }
  }
}

// Takes maxima, or the means that `averaged` has the divisors of.
void pool_along_rows(const Window& w, const Windows* averaged, const Tensor& result,
                     const Tensor& images) {
  const ImageBlocks& blocks = table<ImageBlocks>();
  const PaddedPlane layout(w);
  const int64_t inputs = w.y.in * w.x.in, outputs = w.y.out * w.x.out,
                tap_count = w.y.taps * w.x.taps;
  const ReadAs<float> input(images);
  parallel_for(images.numel() / inputs, grain_for(inputs), [&](int64_t begin, int64_t end) {
    const Workspace<int64_t> taps(tap_count);
    const Workspace<float> ones(tap_count), padded(layout.size), pooled(outputs + kMaxLanes);
    layout.locate_taps(1, taps.data());
    std::fill_n(ones.data(), tap_count, 1.0F);
    for (int64_t plane = begin; plane < end; ++plane) {
      blocks.pad(layout, input.data() + plane * inputs, 1, averaged != nullptr ? 0 : -INFINITY,
                 padded.data());
      if (averaged != nullptr) {
        blocks.filter(layout, padded.data(), taps.data(), ones.data(), 0, pooled.data());
        divide(pooled.data(), *averaged);
      } else {
        blocks.max_pool(layout, padded.data(), taps.data(), pooled.data());
      }
      std::copy_n(pooled.data(), outputs, detail::data<float>(result) + plane * outputs);
    }
  });
}

// ---- The operators -----------------------------------------------------------------------------

template <class Op>
void maxima(const Op& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Window w =
      window_of(in[0].sizes(), out[0].sizes(), op.kernel_size, op.stride, op.padding, op.dilation);
  if (goes_along_rows(w, out[0], in[0])) return pool_along_rows(w, nullptr, out[0], in[0]);
  pool(std::is_same_v<Op, MaxPool2d> ? Pool::Max : Pool::Place,
       {sliding(w.y, false), sliding(w.x, false)}, out[0], in[0]);
}

// Of the last `rank` dimensions.
Windows adaptive_windows(const Dims& in, const Dims& out, std::size_t rank = 2) {
  const auto side = [&](std::size_t back) {
    return back <= rank ? adaptive(in[in.size() - back], out[out.size() - back]) : Side();
  };
  return {side(2), side(1), side(3)};
}

Window sliding_window(const AvgPool2d& op, const Dims& in, const Dims& out) {
  return window_of(in, out, op.kernel_size, op.stride, op.padding, 1);
}

Windows sliding_windows(const AvgPool2d& op, const Window& w) {
  Windows windows{sliding(w.y, op.count_include_pad), sliding(w.x, op.count_include_pad)};
  if (op.divisor_override) {
    for (Span& span : windows.rows.spans) span.divisor = *op.divisor_override;
    for (Span& span : windows.columns.spans) span.divisor = 1;
  }
  return windows;
}

void sliding_means(const AvgPool2d& op, Operands in, Operands out) {
  const Window w = sliding_window(op, in[0].sizes(), out[0].sizes());
  const Windows windows = sliding_windows(op, w);
  if (!windows.are_large() && goes_along_rows(w, out[0], in[0]))
    return pool_along_rows(w, &windows, out[0], in[0]);
  pool(Pool::Mean, windows, out[0], in[0]);
}

void adaptive_means(const AdaptiveAvgPool2d& /*op*/, Operands in, Operands out) {
  if (out[0].size(-2) == 1 && out[0].size(-1) == 1 && out[0].is_contiguous()) {
    return reduce(ReduceOp::Sum, out[0], in[0], {Dims{-2, -1}, in[0].dim()},
                  in[0].size(-2) * in[0].size(-1));
  }
  pool(Pool::Mean, adaptive_windows(in[0].sizes(), out[0].sizes()), out[0], in[0]);
}

// Each input gets the sum of the shares of the outputs that take it, which is a pooling too.
void share_out(const Windows& forward, const Tensor& result, const Tensor& grad) {
  if (result.numel() == 0) return;
  const Windows scaling{only_divisors(forward.rows), only_divisors(forward.columns)};
  pool(Pool::Mean, {transposed(forward.rows), transposed(forward.columns)}, result, grad, &scaling);
}

}  // namespace

void install_pooling() {
  set_kernel<MaxPool2d>(maxima<MaxPool2d>);
  set_kernel<MaxPool2dIndices>(maxima<MaxPool2dIndices>);
  set_kernel<AdaptiveMaxPoolIndices>(
      [](const AdaptiveMaxPoolIndices& op, Operands in, Operands out) {
        pool(Pool::PlaceOfFirstNan,
             adaptive_windows(in[0].sizes(), out[0].sizes(), op.output_size.size()), out[0], in[0]);
      });
  set_kernel<AvgPool2d>(sliding_means);
  set_kernel<AvgPool2dBackward>([](const AvgPool2dBackward& op, Operands in, Operands out) {
    const AvgPool2d forward = op.forward();
    share_out(sliding_windows(forward, sliding_window(forward, op.input_size, in[0].sizes())),
              out[0], in[0]);
  });
  set_kernel<AdaptiveAvgPool2d>(adaptive_means);
  set_kernel<AdaptiveAvgPool2dBackward>(
      [](const AdaptiveAvgPool2dBackward& op, Operands in, Operands out) {
        share_out(adaptive_windows(op.input_size, in[0].sizes()), out[0], in[0]);
      });
}

}  // namespace limpid::kernels
