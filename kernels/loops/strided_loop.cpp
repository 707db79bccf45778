#include "kernels/loops/strided_loop.h"

#include "kernels/loops/block_copy.h"
#include "kernels/runtime/parallel.h"

#include <cstring>

namespace limpid::kernels {
namespace {

struct alignas(64) CacheLine {
  std::byte bytes[64];
};

// A block that needs no buffer is only a share of work for a thread, so it can be long.
constexpr int64_t kLongBlock = 8 * kTile;
// Below this, gathering several rows into one run costs less than a call for each.
constexpr int64_t kShortRow = 16;
// A transposed operand is read down this many rows and the others along this many columns: far
// enough, both ways, for the prefetcher to follow.
constexpr int64_t kTransposedRows = 64, kTransposedColumns = 256;
// Rows that lie a multiple of this many bytes apart compete for a few sets of the cache.
constexpr int64_t kClashingStride = 512;

// At least one.
int64_t pieces(int64_t count, int64_t step) { return count <= step ? 1 : (count - 1) / step + 1; }

// Finds an operand that takes shorter steps in an outer loop than in the innermost. If there is
// one, that loop becomes loop 1, so that a block holds whole cache lines of it.
bool bring_transposed_loop_inside(LoopNest& nest) {
  if (nest.size(1) == 1) return false;
  for (int k = 0; k < nest.operands(); ++k) {
    int shortest = 0;
    for (int loop = 1; loop < nest.depth(); ++loop) {
      const int64_t stride = nest.stride(loop, k);
      if (stride != 0 && stride < nest.stride(shortest, k)) shortest = loop;
    }
    if (shortest > 1) nest.swap_loops(1, shortest);
    if (shortest > 0) return true;
  }
  return false;
}

struct Extent {
  int64_t rows, columns;
};

// The largest block of at most `elements` that holds either whole rows or part of one.
Extent block_of(const LoopNest& nest, int64_t elements) {
  if (nest.size(0) * nest.size(1) <= elements) return {nest.size(1), nest.size(0)};
  if (nest.size(0) >= elements) return {1, elements};
  return {elements / nest.size(0), nest.size(0)};
}

Extent transposed_block(const LoopNest& nest) {
  if (nest.size(0) < kShortRow) return block_of(nest, kTile);
  const int64_t rows = std::min(nest.size(1), kTransposedRows);
  return {rows, std::min(nest.size(0), std::max(kTransposedColumns, kTile / rows))};
}

// Calls `visit(offsets, row, column, extent)` on blocks [begin, end), given the offsets of the
// plane that loops 1 and 0 span, and the block's corner in it.
template <class Visit>
void for_each_block(const LoopNest& nest, Extent block, int64_t begin, int64_t end, Visit&& visit) {
  const int64_t height = nest.size(1), width = nest.size(0);
  int64_t plane = 0, row = 0, column = 0;
  if (begin != 0) {
    const int64_t across = pieces(width, block.columns), down = pieces(height, block.rows);
    column = begin % across * block.columns;
    row = begin / across % down * block.rows;
    plane = begin / across / down;
  }
  for (LoopNest::Cursor cursor(nest, 2, plane); begin < end; ++begin) {
    visit(cursor.offsets(), row, column,
          Extent{std::min(block.rows, height - row), std::min(block.columns, width - column)});
    if ((column += block.columns) < width) continue;
    column = 0;
    if ((row += block.rows) < height) continue;
    row = 0;
    cursor.advance();
  }
}

// Calls `body(begin, end)` on ranges of the nest's blocks.
template <class Body>
void share_blocks(const LoopNest& nest, Extent block, int64_t work, const Body& body) {
  int64_t blocks = pieces(nest.size(0), block.columns) * pieces(nest.size(1), block.rows);
  for (int loop = 2; loop < nest.depth(); ++loop) blocks *= nest.size(loop);
  if (blocks == 1) return body(0, 1);
  parallel_for(blocks, pieces(kGrain, nest.count() / blocks * work), body);
}

Block block_at(const LoopNest& nest, int operand, const void* plane, DType dtype, int64_t offset,
               int64_t row, int64_t column) {
  const int64_t down = nest.stride(1, operand), across = nest.stride(0, operand);
  auto* start = static_cast<std::byte*>(const_cast<void*>(plane));
  return {start + offset + row * down + column * across, dtype, down, across};
}

}  // namespace

StridedLoop::StridedLoop(std::span<const int64_t> sizes, std::span<const Layout> operands,
                         std::span<const DType> tile_dtypes, int outputs)
    : nest_(sizes, operands), operands_(operands.size()), outputs_(outputs) {
  const bool transposed = bring_transposed_loop_inside(nest_);
  const int64_t width = nest_.size(0);
  const bool short_rows = width < kShortRow && nest_.size(1) > 4;

  bool buffered = false;
  rows_adjoin_ = true;
  for (int k = 0; k < nest_.operands(); ++k) {
    const int64_t size = element_size(tile_dtypes[k]);
    const bool runs = operands[k].dtype == tile_dtypes[k] && nest_.stride(0, k) == size;
    const bool adjoins = nest_.stride(1, k) == width * size;
    // A row that repeats is buffered only once, and then a call takes several rows.
    const bool repeats =
        nest_.stride(1, k) == 0 && width <= kTile / 4 && nest_.size(1) * width >= 4 * kTile;
    const bool direct = runs && (adjoins || !(short_rows || repeats));
    operands_[k] = {operands[k].dtype, tile_dtypes[k], direct ? -1 : 0};
    buffered |= !direct;
    rows_adjoin_ &= adjoins || !direct;
  }

  const Extent block =
      transposed ? transposed_block(nest_) : block_of(nest_, buffered ? kTile : kLongBlock);
  rows_ = block.rows;
  columns_ = block.columns;
  const bool rows_clash = transposed && columns_ * sizeof(float) % kClashingStride == 0;
  pitch_ = columns_ + (rows_clash ? 16 : 0);
  rows_adjoin_ &= pitch_ == width && columns_ == width;
  for (int k = 0; buffered && k < nest_.operands(); ++k) {
    if (operands_[k].buffer < 0) continue;
    operands_[k].buffer = buffer_lines_;
    buffer_lines_ += pieces(rows_ * pitch_ * element_size(tile_dtypes[k]), sizeof(CacheLine));
  }
}

// One thread's buffers, and what they hold.
class StridedLoop::Worker {
 public:
  Worker(const StridedLoop& loop, void* const* data, TileBody body)
      : loop_(loop),
        data_(data),
        body_(body),
        operands_(loop.nest_.operands()),
        views_(operands_),
        tiles_(operands_),
        buffers_(loop.buffer_lines_) {
    for (int k = 0; k < operands_; ++k) views_[k].memory.data = nullptr;
  }

  void operator()(const int64_t* offsets, int64_t row, int64_t column, Extent extent) {
    const auto memory = [&](int k) {
      return block_at(loop_.nest_, k, data_[k], loop_.operands_[k].dtype, offsets[k], row, column);
    };
    for (int k = 0; k < operands_; ++k) {
      if (loop_.operands_[k].buffer >= 0) {
        open(k, memory(k), extent);
      } else {
        views_[k].seen = memory(k);
      }
    }
    call_body(loop_.rows_adjoin_ ? Extent{1, extent.rows * extent.columns} : extent);
    for (int k = 0; k < loop_.outputs_; ++k) {
      if (loop_.operands_[k].buffer < 0) continue;
      table<BlockCopy>().copy(views_[k].memory, views_[k].seen, extent.rows, extent.columns);
    }
  }

 private:
  struct View {
    Block seen;     // What the body gets: the operand's own memory, or its buffer.
    Block memory;   // What the buffer stands for,
    Extent extent;  // and how much of it.
  };

  void open(int k, const Block& memory, Extent extent) {
    const Operand& operand = loop_.operands_[k];
    View& view = views_[k];
    // A broadcast operand is often the same from one block to the next.
    if (memory.data == view.memory.data && extent.rows <= view.extent.rows &&
        extent.columns <= view.extent.columns) {
      return;
    }
    const int64_t size = element_size(operand.tile_dtype);
    auto* buffer = reinterpret_cast<std::byte*>(buffers_.data() + operand.buffer);
    view = {{buffer, operand.tile_dtype, loop_.pitch_ * size, size}, memory, extent};
    if (k >= loop_.outputs_)
      table<BlockCopy>().copy(view.seen, memory, extent.rows, extent.columns);
  }

  void call_body(Extent extent) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      for (int64_t column = 0; column < extent.columns; column += kTile) {
        for (int k = 0; k < operands_; ++k) {
          const Block& seen = views_[k].seen;
          tiles_[k] = seen.data + row * seen.row_stride + column * seen.column_stride;
        }
        body_(tiles_.data(), std::min(kTile, extent.columns - column));
      }
    }
  }

  const StridedLoop& loop_;
  void* const* data_;
  TileBody body_;
  int operands_;
  Scratch<View, 8> views_;
  Scratch<void*, 8> tiles_;
  Scratch<CacheLine, 256> buffers_;
};

void StridedLoop::run(void* const* data, TileBody body, int64_t work, bool backwards) const {
  if (nest_.count() == 0) return;
  const Extent block{rows_, columns_};
  share_blocks(nest_, block, work, [&](int64_t begin, int64_t end) {
    Worker worker(*this, data, body);
    const int64_t stretch = backwards ? pieces(kGrain, rows_ * columns_) : end - begin;
    for (; end > begin; end -= stretch)
      for_each_block(nest_, block, std::max(begin, end - stretch), end, worker);
  });
}

std::optional<DType> StridedLoop::unbuffered_dtype() const {
  const DType dtype = operands_[0].dtype;
  const int64_t width = nest_.size(0);
  if (width < kShortestBlockRow || nest_.count() == 0) return std::nullopt;
  bool gains = dtype != operands_[0].tile_dtype;
  for (int k = 0; k < nest_.operands(); ++k) {
    const int64_t stride = nest_.stride(0, k);
    if (operands_[k].dtype != dtype || (stride != 0 && stride != element_size(dtype)))
      return std::nullopt;
    // Along a longer row, a buffer is filled seldom enough.
    gains |= stride == 0 && nest_.stride(1, k) != 0 && width <= 4 * kTile;
  }
  return gains ? std::optional(dtype) : std::nullopt;
}

void StridedLoop::run_unbuffered(void* const* data, BlockBody body) const {
  const Extent block = block_of(nest_, kLongBlock);
  share_blocks(nest_, block, 1, [&](int64_t begin, int64_t end) {
    Scratch<Block, 4> blocks(nest_.operands());
    const auto visit = [&](const int64_t* offsets, int64_t row, int64_t column, Extent extent) {
      // The end of a row goes with the block before it, if it is too short to be one.
      const int64_t left = nest_.size(0) - column;
      if (left < kShortestBlockRow) return;
      for (int k = 0; k < nest_.operands(); ++k)
        blocks[k] = block_at(nest_, k, data[k], operands_[k].dtype, offsets[k], row, column);
      body(blocks.data(), extent.rows,
           left < extent.columns + kShortestBlockRow ? left : extent.columns);
    };
    for_each_block(nest_, block, begin, end, visit);
  });
}

std::optional<Rows> Rows::of(const LoopNest& nest, DType to, DType from) {
  const int64_t size = element_size(to);
  if (to != from || nest.depth() > 2 || nest.count() >= 2 * kGrain || nest.stride(0, 0) != size ||
      nest.stride(0, 1) != size || (nest.size(0) < kShortRow && nest.size(1) > 4)) {
    return std::nullopt;
  }
  return Rows{nest.size(1), nest.size(0) * size, nest.stride(1, 0), nest.stride(1, 1)};
}

void Rows::copy(void* to, const void* from) const {
  for (int64_t row = 0; row < count; ++row) {
    std::memmove(static_cast<std::byte*>(to) + row * to_stride,
                 static_cast<const std::byte*>(from) + row * from_stride, bytes);
  }
}

void strided_copy(void* to, const Layout& to_layout, const void* from, const Layout& from_layout) {
  const Layout layouts[]{to_layout, from_layout};
  LoopNest nest(to_layout.sizes, layouts);
  if (nest.count() == 0) return;
  if (const auto rows = Rows::of(nest, to_layout.dtype, from_layout.dtype))
    return rows->copy(to, from);
  const bool transposed = bring_transposed_loop_inside(nest);
  if (transposed && nest.stride(1, 0) % kClashingStride == 0 &&
      nest.stride(0, 1) % kClashingStride == 0 && nest.size(1) >= kShortRow) {
    // Transposing writes a little to each of many rows; by way of a buffer, one row at a time.
    const DType dtypes[]{to_layout.dtype, to_layout.dtype};
    void* const data[]{to, const_cast<void*>(from)};
    const auto copy_tile = [size = element_size(dtypes[0])](void* const* tiles, int64_t count) {
      std::memmove(tiles[0], tiles[1], count * size);
    };
    return StridedLoop(to_layout.sizes, layouts, dtypes, 1).run(data, copy_tile);
  }
  // Several passes over the memory cost less than a call for each tiny block.
  if (nest.depth() > 2 && nest.size(1) <= 8 && nest.size(0) * nest.size(1) <= 64 &&
      nest.size(2) > 4 * nest.size(1)) {
    nest.swap_loops(1, 2);
  }
  const Extent block = transposed ? transposed_block(nest) : block_of(nest, kLongBlock);
  const auto copy = table<BlockCopy>().copy;
  const auto copy_block = [&](const int64_t* offsets, int64_t row, int64_t column, Extent extent) {
    copy(block_at(nest, 0, to, to_layout.dtype, offsets[0], row, column),
         block_at(nest, 1, from, from_layout.dtype, offsets[1], row, column), extent.rows,
         extent.columns);
  };
  share_blocks(nest, block, 1, [&](int64_t begin, int64_t end) {
    for_each_block(nest, block, begin, end, copy_block);
  });
}

}  // namespace limpid::kernels
