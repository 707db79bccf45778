#include "kernels/loops/reduce.h"

#include "kernels/loops/block_copy.h"
#include "kernels/matmul/matrices.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

namespace limpid::kernels {
namespace {

// The most lines that are reduced at once, and the size of a buffer that stays in the nearest
// cache.
constexpr int64_t kStrip = 2048, kBufferBytes = 16384;

// A line for each index of `sizes`, whose elements lie `step` apart.
struct Source {
  std::byte* data;
  DType dtype;
  Dims sizes, strides;
  int64_t length, step;
};

Dims with(Dims dims, int64_t last) {
  dims.push_back(last);
  return dims;
}

template <class T>
class Folder {
 public:
  explicit Folder(ReduceOp kind) : kind_(kind) {}

  /// For the results of this one.
  Folder next() const {
    const bool adds = kind_ == ReduceOp::NanSum || kind_ == ReduceOp::SumOfSquares;
    return Folder(adds ? ReduceOp::Sum : kind_);
  }
  int64_t piece() const { return 16 * kTogether * loops_.lanes; }

  /// For adjacent lines of at most a piece, which are too few to need planning.
  void fold_little(T* out, const T* lines, int64_t count, int64_t length) const {
    steps_.rows(out, lines, length, count, length);
  }

  /// The same for the columns of one matrix.
  void fold_little_columns(T* out, T* matrix, int64_t count, int64_t length) const {
    fold_columns(out, dense_block(matrix, count), length, count);
  }

  void fold(T* out, const Dims& out_strides, const Source& from) const {
    if (from.length <= (from.step == 1 ? kPiecesOfRow : 1) * piece())
      return fold_pieces(out, out_strides, from);
    const auto& [data, dtype, sizes, strides, length, step] = from;
    const int64_t lines = product(sizes), whole = length / piece(),
                  pieces = ceil_div(length, piece());
    const Dims dense = Spec(sizes, dtype).strides;
    const Tensor results = detail::allocate({pieces * lines, dtype_of<T>});
    fold_pieces(detail::data<T>(results), with(dense, lines),
                {data, dtype, with(sizes, whole), with(strides, piece() * step), piece(), step});
    if (whole < pieces) {
      fold_pieces(detail::data<T>(results) + whole * lines, dense,
                  {data + whole * piece() * step * element_size(dtype), dtype, sizes, strides,
                   length % piece(), step});
    }
    next().fold(out, out_strides,
                {detail::data(results), dtype_of<T>, sizes, dense, pieces, lines});
  }

 private:
  using Steps = typename ReduceLoops<T>::Steps;
  // A row of up to this many pieces is read from end to end. To take the whole pieces of all rows,
  // and then their short last ones, would halve the speed of memory.
  static constexpr int64_t kPiecesOfRow = 32;
  // Steps that widen their elements are slow at the end of a row, so they take only long ones.
  static constexpr int64_t kShortestWidened = 256;
  static constexpr int64_t kSize = sizeof(T), kTogether = ReduceLoops<T>::kTogether;

  static Block dense_block(T* data, int64_t columns) {
    return {reinterpret_cast<std::byte*>(data), dtype_of<T>, columns * kSize, kSize};
  }
  // The steps that read the block's rows where they lie, if any do.
  const Steps* direct_steps(const Block& block, int64_t columns) const {
    if (block.column_stride != element_size(block.dtype)) return nullptr;
    if (block.dtype == dtype_of<T>) return &steps_;
    return columns >= kShortestWidened ? loops_.steps(kind_, block.dtype) : nullptr;
  }
  static int64_t pitch(const Block& block) { return block.row_stride / block.column_stride; }

  void fold_pieces(T* out, const Dims& out_strides, const Source& from) const {
    const Layout layouts[]{{from.dtype, from.sizes, from.strides},
                           {dtype_of<T>, from.sizes, out_strides}};
    const LoopNest nest(from.sizes, layouts);
    const int64_t between = nest.stride(0, 0), out_stride = nest.stride(0, 1);
    const int64_t step = (from.length > 1 ? from.step : nest.count()) * element_size(from.dtype);
    const bool across = nest.size(0) > 1 && between != 0 && between < step;
    const int64_t grain = std::max<int64_t>(grain_for(from.length / 4), across ? 128 : 1);
    parallel_for(nest.count(), grain, [&](int64_t begin, int64_t end) {
      T apart[kStrip];
      nest.for_each_run(begin, end, [&](const int64_t* offsets, int64_t count) {
        for (int64_t first = 0; first < count; first += kStrip) {
          const int64_t lines = std::min(kStrip, count - first);
          std::byte* start = from.data + offsets[0] + first * between;
          T* target = out + (offsets[1] + first * out_stride) / kSize;
          T* results = out_stride == kSize ? target : apart;
          if (across) {
            fold_columns(results, {start, from.dtype, step, between}, from.length, lines);
          } else if (from.length <= piece()) {
            fold_rows(results, {start, from.dtype, between, step}, lines, from.length);
          } else {
            fold_long_rows(results, {start, from.dtype, between, step}, lines, from.length);
          }
          if (results == target) continue;
          for (int64_t i = 0; i < lines; ++i) target[i * (out_stride / kSize)] = apart[i];
        }
      });
    });
  }

  void fold_rows(T* out, const Block& block, int64_t rows, int64_t length) const {
    if (const Steps* steps = direct_steps(block, length))
      return steps->rows(out, block.data, pitch(block), rows, length);
    const int64_t together = std::max<int64_t>(kBufferBytes / kSize / length, 1);
    const Workspace<T> buffer(together * length);
    for (int64_t first = 0, taken = 0; first < rows; first += taken) {
      taken = std::min(together, rows - first);
      table<BlockCopy>().copy(dense_block(buffer.data(), length), block.from(first, 0), taken,
                              length);
      steps_.rows(out + first, buffer.data(), length, taken, length);
    }
  }

  void fold_long_rows(T* out, const Block& block, int64_t rows, int64_t length) const {
    const int64_t whole = length / piece(), rest = length % piece();
    const Folder after = next();
    for (int64_t row = 0; row < rows; ++row) {
      const Block pieces{block.from(row, 0).data, block.dtype, piece() * block.column_stride,
                         block.column_stride};
      T results[kPiecesOfRow];
      fold_rows(results, pieces, whole, piece());
      if (rest > 0) fold_rows(results + whole, pieces.from(whole, 0), 1, rest);
      after.fold_little(out + row, results, 1, ceil_div(length, piece()));
    }
  }

  // Narrow rows that adjoin are taken as one, so that three columns too fill the vectors.
  void fold_columns(T* out, const Block& block, int64_t length, int64_t width) const {
    const int64_t lanes = loops_.lanes, used = std::min(lanes, length), longer = length % lanes;
    // More rows at once than the prefetcher can follow are slow, unless they lie close together.
    const int64_t few = block.row_stride <= 256 ? 64 : 16;
    const Steps* steps = direct_steps(block, width);
    if (length <= std::min(kTogether * lanes, few) && steps != nullptr)
      return steps->short_columns(out, block.data, pitch(block), length, width);
    // Up to four times as many are read a quarter at a time.
    if (length <= std::min<int64_t>(kTogether * lanes, 64) && length >= lanes && lanes >= 4 &&
        steps != nullptr) {
      const Workspace<T> quarters(4 * width);
      for (int64_t i = 0, first = 0; i < 4; ++i, first += lanes / 4) {
        steps->quarter_columns(quarters.data() + i * width, block.from(first, 0).data, pitch(block),
                               length - first, width);
      }
      return next().steps_.short_columns(out, quarters.data(), width, 4, width);
    }
    const bool adjoin = block.row_stride == width * block.column_stride &&
                        lanes * width * kSize <= 4 * kBufferBytes;
    const Workspace<T> partial(used * width);
    for (int64_t lane = 0, joined = 1; lane < used; lane += joined) {
      if (adjoin) joined = (lane < longer ? longer : lanes) - lane;
      add_rows(partial.data() + lane * width,
               {block.data + lane * block.row_stride, block.dtype, lanes * block.row_stride,
                block.column_stride},
               length / lanes + (lane < longer ? 1 : 0), joined * width);
    }
    next().steps_.short_columns(out, partial.data(), width, used, width);
  }

  void add_rows(T* partial, const Block& block, int64_t rows, int64_t width) const {
    if (const Steps* steps = direct_steps(block, width))
      return steps->columns(partial, block.data, pitch(block), rows, width, true);
    const Workspace<T> buffer(kBufferBytes / kSize);
    for (int64_t row = 0; row < rows; row += kTogether) {
      for (int64_t column = 0, columns = 0; column < width; column += columns) {
        const int64_t taken = std::min(kTogether, rows - row);
        columns = std::min(kBufferBytes / kSize / kTogether, width - column);
        table<BlockCopy>().copy(dense_block(buffer.data(), columns), block.from(row, column), taken,
                                columns);
        steps_.columns(partial + column, buffer.data(), columns, taken, columns, row == 0);
      }
    }
  }

  ReduceOp kind_;
  const ReduceLoops<T>& loops_ = table<ReduceLoops<T>>();
  const Steps& steps_ = loops_[kind_];
};

// Reduces the last run of `dims` that is left in `from`, and then the others.
template <class T>
void reduce_runs(const Folder<T>& folder, T* out, int64_t results, const Tensor& from,
                 const ops::Reduced& dims) {
  const Dims& sizes = from.sizes();
  int64_t last = from.dim(), length = 1;
  // A dimension of size 1 joins whichever run it stands in.
  while (last > 0 && (!dims.has(last - 1) || sizes[last - 1] == 1)) --last;
  int64_t first = last;
  for (; first > 0 && (dims.has(first - 1) || sizes[first - 1] == 1); length *= sizes[--first]) {
    // A transposed matrix or a channels-last image has no one stride for a run past these.
    // Floats are cut there in any layout, since the order of their additions shows.
    if (first <= 2 && length >= 32 && from.numel() > 1024 * results &&
        (std::is_floating_point_v<T> || !from.is_contiguous()))
      break;
  }
  const bool is_last = from.numel() == results * length;
  if (is_last && from.numel() <= kGrain / 4 && length <= folder.piece() && from.is_contiguous() &&
      from.dtype() == dtype_of<T>) {
    if (length == 1 || from.strides()[last - 1] == 1)
      return folder.fold_little(out, detail::data<T>(from), results, length);
    if (first == 0) return folder.fold_little_columns(out, detail::data<T>(from), results, length);
  }
  Source lines{detail::data(from), from.dtype(), sizes, from.strides(), length, 1};
  if (length > 1) {
    const auto step = reshaped_strides(
        {sizes.slice(first, last - first), from.strides().slice(first, last - first)}, length);
    if (!step) return reduce_runs(folder, out, results, duplicate(from, from.dtype()), dims);
    lines.step = step->front();
  }
  std::fill(lines.sizes.begin() + first, lines.sizes.begin() + last, 1);
  const Spec spec(lines.sizes, dtype_of<T>);
  if (is_last) return folder.fold(out, spec.strides, lines);
  const Tensor partial = detail::allocate(spec);
  folder.fold(detail::data<T>(partial), spec.strides, lines);
  reduce_runs(folder.next(), out, results, partial, dims);
}

}  // namespace

void reduce(ReduceOp kind, const Tensor& result, const Tensor& source, const ops::Reduced& dims,
            int64_t divisor) {
  const int64_t results = result.numel();
  if (results == 0) return;
  const auto as = [&]<class T>(T, const Tensor& from) {
    write_as<T>(result, [&](T* out) {
      if (from.numel() == 0) {
        std::fill_n(out, results, T{0});
      } else {
        reduce_runs(Folder<T>(kind), out, results, from, dims);
      }
      if (std::is_floating_point_v<T> && divisor != 1)
        table<ReduceLoops<T>>().divide(out, results, static_cast<T>(divisor));
    });
  };
  const DType dtype = result.dtype();
  if ((kind != ReduceOp::Max && kind != ReduceOp::Min) || is_floating(dtype) || dtype == kInt64) {
    with_sum_type(dtype, [&](auto zero) { as(zero, source); });
  } else if (dtype == kBool || dtype == kUInt8) {
    as(std::uint8_t{}, detail::restride(source, {source.spec(), kUInt8}));
  } else {
    as(std::int32_t{}, source);
  }
}

}  // namespace limpid::kernels
