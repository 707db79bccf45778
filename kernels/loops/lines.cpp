#include "kernels/loops/lines.h"

#include "core/layouts.h"
#include "kernels/loops/copy.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

namespace limpid::kernels {
namespace {

constexpr std::size_t kMostOperands = LineBatch::kMostOperands;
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

void run_along(std::span<const Lines> operands, int64_t begin, int64_t end, BatchBody body) {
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

  while (begin < end) {
    int64_t count = std::min(together, end - begin);
    for (const Lines& lines : operands) count = std::min(count, lines.neighbours(begin));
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
    LineBatch batch{.lines = count, .length = operands.back().length, .across = false};
    for (std::size_t k = 0; k < operands.size(); ++k) {
      batch.data[k] = blocks[k].data;
      batch.pitch[k] = blocks[k].row_stride;
    }
    body(batch);
    if (pitches[0] != 0) write_back(operands[0].block(begin), blocks[0], count, operands[0].length);
    begin += count;
  }
}

// Calls `copy(memory, buffer, lines)` on each evenly spaced run of `count` lines.
template <class Copy>
void for_each_run(const Lines& lines, int64_t first, int64_t count, Block buffer,
                  const Copy& copy) {
  for (int64_t taken = 0; count > 0; first += taken, count -= taken) {
    taken = std::min(count, lines.neighbours(first));
    copy(lines.block(first), buffer, taken);
    buffer.data += taken * buffer.row_stride;
  }
}

// Always through buffers: interleaved lines often lie a power of two apart, which the cache hates.
void run_across(std::span<const Lines> operands, int64_t begin, int64_t end, BatchBody body) {
  const DType dtype = operands[0].seen_as;
  const int64_t length = operands.back().length, size = element_size(dtype);
  const int64_t together =
      std::clamp<int64_t>(4096 / length / 16 * 16, kInterleaved, LineBatch::kMostAcross);
  const auto whole_vectors = [&](int64_t lines) {
    return (lines * size + kCacheLine - 1) / kCacheLine;
  };
  const int64_t pitch = (whole_vectors(std::min(together, end - begin)) | 1) * kCacheLine;
  const Workspace<std::byte> workspace((std::ssize(operands) - 1) * length * pitch);
  std::byte *first = workspace.data(), *last = first + (std::ssize(operands) - 2) * length * pitch;
  LineBatch batch{{first, first, last}, {pitch, pitch, pitch}, 0, length, true};
  const auto copy = table<BlockCopy>().copy;
  for (; begin < end; begin += batch.lines) {
    batch.lines = std::min(together, end - begin);
    const int64_t spare = whole_vectors(batch.lines) * kCacheLine - batch.lines * size;
    for (std::size_t k = 1; k < operands.size(); ++k) {
      for_each_run(operands[k], begin, batch.lines, {batch.data[k], dtype, size, pitch},
                   [&](const Block& memory, const Block& buffer, int64_t lines) {
                     copy(buffer.flipped(), memory.flipped(), length, lines);
                   });
      std::byte zero{};
      copy({batch.data[k] + batch.lines * size, kUInt8, pitch, 1}, {&zero, kUInt8, 0, 0},
           spare > 0 ? length : 0, spare);
    }
    body(batch);
    for_each_run(operands[0], begin, batch.lines, {first, dtype, size, pitch},
                 [&](const Block& memory, const Block& buffer, int64_t lines) {
                   if (operands[0].inner == 1)
                     return copy(memory, buffer, lines, operands[0].length);
                   copy(memory.flipped(), buffer.flipped(), operands[0].length, lines);
                 });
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
      period_(inner == 1 ? outer : inner),
      run_stride_(length * inner),
      line_stride_(inner == 1 ? length : 1),
      stride_(inner) {
  if (!tensor.is_contiguous() && tensor.numel() > 0 && !find_strides(tensor.spec())) {
    copy_ = duplicate(tensor, dtype_);
    data_ = detail::data(copy_);
  }
  if (length == 1) stride_ = 1;
  for (int64_t* stride : {&run_stride_, &line_stride_, &stride_}) *stride *= element_size(dtype_);
}

// With nothing after the lines, the dimensions before them may form runs, as a batch's samples do.
bool Lines::find_strides(const Spec& spec) {
  for (int64_t d = 0, runs = 1; d < spec.rank() && runs <= outer; runs *= spec.sizes[d++]) {
    const auto strides = reshaped_strides(
        spec, inner == 1 ? Dims{runs, outer / runs, length} : Dims{outer, length, inner});
    if (!strides) continue;
    if (inner == 1) period_ = outer / runs;
    run_stride_ = (*strides)[0];
    line_stride_ = (*strides)[inner == 1 ? 1 : 2];
    stride_ = (*strides)[inner == 1 ? 2 : 1];
    return true;
  }
  return false;
}

Block Lines::block(int64_t line, int64_t position) const {
  const int64_t run = line < period_ ? 0 : line / period_;
  return {data_ + run * run_stride_ + (line - run * period_) * line_stride_ + position * stride_,
          dtype_, line_stride_, stride_};
}

void run_batches(std::span<const Lines> operands, bool across, int64_t begin, int64_t end,
                 BatchBody body) {
  (across ? run_across : run_along)(operands, begin, end, body);
}

void for_each_batch(std::initializer_list<Lines> operands, bool across, int64_t work,
                    BatchBody body) {
  const Lines &result = *operands.begin(), &last = *std::rbegin(operands);
  if (result.length == 0) return;
  const int64_t grain = across ? std::max(grain_for(work * last.length), kInterleaved)
                               : grain_for(work * (last.length + 16));
  parallel_for(result.outer * result.inner, grain, [&](int64_t begin, int64_t end) {
    run_batches(operands, across, begin, end, body);
  });
}

void for_each_line(std::initializer_list<Lines> operands, int64_t work, LineBody body) {
  for_each_batch(operands, false, work, [&](const LineBatch& batch) {
    for (int64_t i = 0; i < batch.lines; ++i) {
      void* lines[kMostOperands];
      for (std::size_t k = 0; k < operands.size(); ++k)
        lines[k] = batch.data[k] + i * batch.pitch[k];
      body(lines);
    }
  });
}

void for_each_piece(const Lines& lines, int64_t work,
                    detail::FunctionRef<void(const Piece&)> body) {
  constexpr int64_t kPiece = 4096;
  const Block first = lines.block(0);
  const bool direct = lines.is_direct(first);
  const int64_t together = !direct && first.row_stride < first.column_stride ? kInterleaved : 1;
  const int64_t size = element_size(lines.seen_as), pitch = kPiece * size + kCacheLine;
  const int64_t grain = grain_for(work * lines.length);
  parallel_for(lines.outer * lines.inner, grain, [&](int64_t line, int64_t end) {
    const Workspace<std::byte> workspace(direct ? 0 : together * pitch);
    const Block buffer{workspace.data(), lines.seen_as, pitch, size};
    for (int64_t rows = 0; line < end; line += rows) {
      rows = std::min({together, end - line, lines.neighbours(line)});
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
