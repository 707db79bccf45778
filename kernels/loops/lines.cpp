#include "kernels/loops/lines.h"

#include "core/layouts.h"
#include "kernels/loops/copy.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

namespace limpid::kernels {
namespace {

constexpr std::size_t kMostOperands = 3;
constexpr int64_t kCacheLine = 64;
// Lines that interleave in memory are buffered this many at a time, to use each cache line whole.
constexpr int64_t kInterleaved = 64;

// An odd number of cache lines keeps the rows of a buffer out of each other's cache sets.
int64_t buffer_pitch(const Lines& lines) {
  const int64_t bytes = lines.length * element_size(lines.seen_as);
  return bytes < 4 * kCacheLine ? bytes : ((bytes + kCacheLine - 1) / kCacheLine | 1) * kCacheLine;
}

// Interleaved lines go a few positions at a time, so that memory is written in order.
void write_back(Block to, Block from, int64_t lines, int64_t length) {
  const int64_t step = to.row_stride < to.column_stride && lines >= 16 ? 8 : length;
  for (int64_t left = length; left > 0; left -= step) {
    table<BlockCopy>().copy(to, from, lines, std::min(step, left));
    to.data += step * to.column_stride;
    from.data += step * from.column_stride;
  }
}

void run_lines(std::span<const Lines> operands, int64_t begin, int64_t end, LineBody body) {
  int64_t pitches[kMostOperands]{}, buffered_bytes = 0, together = 1;
  for (std::size_t k = 0; k < operands.size(); ++k) {
    const Block block = operands[k].block(0);
    if (operands[k].is_direct(block)) continue;
    buffered_bytes += pitches[k] = buffer_pitch(operands[k]);
    if (block.row_stride < block.column_stride) together = kInterleaved;
  }
  if (buffered_bytes < kCacheLine * 1024) {
    together = buffered_bytes == 0 ? INT64_MAX : std::max(together, 16384 / buffered_bytes);
  }
  together = std::min(together, end - begin);
  // Each buffer starts on a cache line.
  const auto room = [&](int64_t pitch) { return (together * pitch / kCacheLine + 1) * kCacheLine; };
  const Workspace<std::byte> workspace(room(pitches[0]) + room(pitches[1]) + room(pitches[2]));

  const int64_t neighbours = operands[0].neighbours();
  while (begin < end) {
    const int64_t count = std::min({together, end - begin, neighbours - begin % neighbours});
    Block blocks[kMostOperands];
    std::byte* next = workspace.data();
    for (std::size_t k = 0; k < operands.size(); ++k) {
      const Lines& lines = operands[k];
      blocks[k] = lines.block(begin);
      if (pitches[k] == 0) continue;
      const Block buffer{next, lines.seen_as, pitches[k], element_size(lines.seen_as)};
      if (k > 0) table<BlockCopy>().copy(buffer, blocks[k], count, lines.length);
      blocks[k] = buffer;
      next += room(pitches[k]);
    }
    for (int64_t i = 0; i < count; ++i) {
      void* lines[kMostOperands];
      for (std::size_t k = 0; k < operands.size(); ++k) {
        lines[k] = blocks[k].data + i * blocks[k].row_stride;
      }
      body(lines);
    }
    if (pitches[0] != 0) write_back(operands[0].block(begin), blocks[0], count, operands[0].length);
    begin += count;
  }
}

}  // namespace

Split Split::of(const Dims& sizes, int64_t first, int64_t last) {
  // Unsigned, because the other sizes of an empty tensor may be large enough to overflow.
  std::uint64_t parts[]{1, 1, 1};
  for (int64_t d = 0; d < std::ssize(sizes); ++d) parts[(d >= first) + (d >= last)] *= sizes[d];
  return {static_cast<int64_t>(parts[0]), static_cast<int64_t>(parts[1]),
          static_cast<int64_t>(parts[2])};
}

Split Split::along(const Dims& sizes, int64_t dim) {
  if (dim < 0) dim += std::ssize(sizes);
  return of(sizes, dim, dim + 1);
}

Lines::Lines(const Tensor& tensor, const Split& split, DType seen_as)
    : Split(split),
      seen_as(seen_as),
      data_(detail::data(tensor)),
      dtype_(tensor.dtype()),
      outer_stride_(length * inner * element_size(dtype_)),
      stride_(inner * element_size(dtype_)),
      inner_stride_(element_size(dtype_)) {
  if (!tensor.is_contiguous() && tensor.numel() > 0) {
    if (const auto strides = reshaped_strides(tensor.spec(), {outer, length, inner})) {
      outer_stride_ = (*strides)[0] * element_size(dtype_);
      stride_ = (*strides)[1] * element_size(dtype_);
      inner_stride_ = (*strides)[2] * element_size(dtype_);
    } else {
      copy_ = duplicate(tensor, dtype_);
      data_ = detail::data(copy_);
    }
  }
  if (length == 1) stride_ = element_size(dtype_);
}

Block Lines::block(int64_t line, int64_t position) const {
  std::byte* start = data_ + position * stride_;
  if (inner == 1) return {start + line * outer_stride_, dtype_, outer_stride_, stride_};
  return {start + line / inner * outer_stride_ + line % inner * inner_stride_, dtype_,
          inner_stride_, stride_};
}

void for_each_line(std::initializer_list<Lines> operands, int64_t work, LineBody body) {
  const Lines &result = *operands.begin(), &last = *std::rbegin(operands);
  if (result.length == 0) return;
  parallel_for(result.outer * result.inner, grain_for(work * (last.length + 16)),
               [&](int64_t begin, int64_t end) { run_lines(operands, begin, end, body); });
}

void for_each_piece(const Lines& lines, int64_t work,
                    detail::FunctionRef<void(const Piece&)> body) {
  constexpr int64_t kPiece = 4096;
  const Block first = lines.block(0);
  const bool direct = lines.is_direct(first);
  const int64_t together = !direct && first.row_stride < first.column_stride ? kInterleaved : 1;
  const int64_t size = element_size(lines.seen_as), pitch = kPiece * size + kCacheLine;
  const int64_t neighbours = lines.neighbours(), grain = grain_for(work * lines.length);
  parallel_for(lines.outer * lines.inner, grain, [&](int64_t line, int64_t end) {
    const Workspace<std::byte> workspace(direct ? 0 : together * pitch);
    const Block buffer{workspace.data(), lines.seen_as, pitch, size};
    for (int64_t rows = 0; line < end; line += rows) {
      rows = std::min({together, end - line, neighbours - line % neighbours});
      for (int64_t start = 0; start < lines.length; start += kPiece) {
        const int64_t count = std::min(kPiece, lines.length - start);
        const Block block = lines.block(line, start);
        if (!direct) table<BlockCopy>().copy(buffer, block, rows, count);
        for (int64_t row = 0; row < rows; ++row) {
          body({line + row, start, count, direct ? block.data : buffer.data + row * pitch});
        }
      }
    }
  });
}

}  // namespace limpid::kernels
