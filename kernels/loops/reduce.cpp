#include "kernels/loops/reduce.h"

#include "kernels/loops/lines.h"
#include "kernels/matmul/matrices.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

namespace limpid::kernels {
namespace {

// The length of a piece, where lines lie along the rows of memory and where they lie across them.
constexpr int64_t kRowPiece = 4096, kColumnPiece = 128;
// The elements of a block that passes through a buffer.
constexpr int64_t kBuffered = 8192;

int64_t count_pieces(const Split& split) {
  return split.inner == 1 ? ceil_div(split.length, kRowPiece)
                          : ceil_div(split.length, kColumnPiece);
}

// Fills [outer, pieces, inner] with the reduction of each piece. A task is one piece of several
// lines.
template <class T>
void reduce_pieces(const typename ReduceLoops<T>::Pair& loops, T* out, const Lines& lines) {
  const bool across = lines.inner > 1;
  const auto block_at = [&](int64_t line, int64_t position) {
    Block block = lines.block(line, position);
    if (across) std::swap(block.row_stride, block.column_stride);
    return block;
  };
  const bool direct = lines.is_direct(block_at(0, 0));
  const int64_t piece = std::min(lines.length, across ? kColumnPiece : kRowPiece);
  const int64_t pieces = count_pieces(lines), neighbours = lines.neighbours();
  const int64_t width =
      std::min(neighbours, across && direct ? 2048 : std::max<int64_t>(kBuffered / piece, 32));
  const int64_t strips = ceil_div(neighbours, width), groups = across ? lines.outer : 1;

  parallel_for(
      groups * pieces * strips, grain_for(piece * width / 4), [&](int64_t begin, int64_t end) {
        const Workspace<T> buffer(direct ? 0 : piece * width);
        for (int64_t task = begin; task < end; ++task) {
          const int64_t first = task % strips * width, part = task / strips % pieces;
          const int64_t group = task / strips / pieces, position = part * piece;
          int64_t rows = std::min(width, neighbours - first);
          int64_t columns = std::min(piece, lines.length - position);
          if (across) std::swap(rows, columns);
          Block block = block_at(group * neighbours + first, position);
          if (!direct) {
            const Block packed{reinterpret_cast<std::byte*>(buffer.data()), dtype_of<T>,
                               columns * int64_t{sizeof(T)}, sizeof(T)};
            table<BlockCopy>().copy(packed, block, rows, columns);
            block = packed;
          }
          const T* elements = reinterpret_cast<const T*>(block.data);
          const int64_t pitch = block.row_stride / int64_t{sizeof(T)};
          if (across) {
            loops.columns(out + (group * pieces + part) * neighbours + first, elements, pitch, rows,
                          columns);
          } else {
            loops.rows(out + first * pieces + part, pieces, elements, pitch, rows, columns);
          }
        }
      });
}

template <class T>
void reduce_as(ReduceOp kind, T* out, int64_t results, const Tensor& source,
               const ops::Reduced& dims) {
  const auto& loops = table<ReduceLoops<T>>()[kind];
  const Dims& sizes = source.sizes();
  Tensor partial;
  Split split{1, 1, 1};
  for (int64_t d = source.dim();;) {
    // A dimension of size 1 joins whichever run it stands in.
    for (; d > 0 && (!dims.has(d - 1) || sizes[d - 1] == 1); --d) split.inner *= sizes[d - 1];
    for (; d > 0 && (dims.has(d - 1) || sizes[d - 1] == 1); --d) split.length *= sizes[d - 1];
    split.outer = 1;
    for (int64_t before = 0; before < d; ++before) split.outer *= sizes[before];
    do {
      const Tensor& from = partial.defined() ? partial : source;
      const int64_t pieces = count_pieces(split), left = split.outer * pieces * split.inner;
      if (left == results) {
        // Little enough for one thread, and ready as it lies: nothing needs planning.
        if (from.numel() <= kRowPiece && split.inner == 1 && from.is_contiguous() &&
            from.dtype() == dtype_of<T>) {
          return loops.rows(out, 1, detail::data<T>(from), split.length, left, split.length);
        }
        return reduce_pieces(loops, out, Lines(from, split, dtype_of<T>));
      }
      Tensor next = detail::allocate({left, dtype_of<T>});
      reduce_pieces(loops, detail::data<T>(next), Lines(from, split, dtype_of<T>));
      partial = std::move(next);
      split.length = pieces;
    } while (split.length > 1);
  }
}

}  // namespace

void reduce(ReduceOp kind, const Tensor& result, const Tensor& source, const ops::Reduced& dims,
            int64_t divisor) {
  const int64_t results = result.numel();
  if (results == 0) return;
  with_sum_type(result.dtype(), [&]<class T>(T) {
    write_as<T>(result, [&](T* out) {
      if (source.numel() == 0) {
        std::fill_n(out, results, T{0});
      } else {
        reduce_as(kind, out, results, source, dims);
      }
      if constexpr (std::is_floating_point_v<T>) {
        if (divisor == 1) return;
        for (int64_t i = 0; i < results; ++i) out[i] /= static_cast<T>(divisor);
      }
    });
  });
}

}  // namespace limpid::kernels
