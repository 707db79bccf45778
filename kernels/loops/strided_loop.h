// The engine behind pointwise operators and copies: it turns arrays of any layout and dtype into
// short contiguous runs, so that a function needs just one inner loop for each dtype it computes
// in.
//
// An operand that already is such a run is passed where it lies. One that is strided, broadcast,
// transposed or of another dtype passes through a buffer that stays in the cache. Large loops are
// shared among threads. An output overlaps no other operand, unless element for element.
#pragma once

#include <limpid/core/function_ref.h>
#include "kernels/loops/loop_nest.h"

#include <optional>

namespace limpid::kernels {

/// The most elements that a tile holds.
inline constexpr int64_t kTile = 1024;

/// Gets `count` adjacent elements of each operand. It sets every element of every output, whose old
/// contents it cannot see, and changes no input. Several threads may call it at once.
using TileBody = detail::FunctionRef<void(void* const* tiles, int64_t count)>;

struct Block;

/// Gets each operand's block where it lies. A row has at least `kShortestBlockRow` elements,
/// which are adjacent or, in an input, one for all.
using BlockBody = detail::FunctionRef<void(const Block* blocks, int64_t rows, int64_t columns)>;

/// A plan that depends on layouts alone, so it can be made once and run many times.
class StridedLoop {
 public:
  /// The first `outputs` operands are written. The body sees operand k as `tile_dtypes[k]`.
  StridedLoop(std::span<const int64_t> sizes, std::span<const Layout> operands,
              std::span<const DType> tile_dtypes, int outputs);

  /// `data` holds the address of each operand's first element. `work` is what the body spends on an
  /// element, counted in additions. Going `backwards` starts with what the last loop left in cache.
  void run(void* const* data, TileBody body, int64_t work = 1, bool backwards = false) const;
  /// The one dtype of all operands, if `run_unbuffered` can spare them a buffer: because they are
  /// to be converted, or because one has a number for each row, as a channel's scale does.
  std::optional<DType> unbuffered_dtype() const;
  void run_unbuffered(void* const* data, BlockBody body) const;

 private:
  struct Operand {
    DType dtype, tile_dtype;
    int64_t buffer;  // Its first cache line among the buffers, or -1 if it needs none.
  };
  class Worker;

  LoopNest nest_;
  Scratch<Operand, 8> operands_;
  int outputs_;
  // Loops 1 and 0 are cut into blocks of this size, whose rows lie `pitch_` elements apart in a
  // buffer.
  int64_t rows_, columns_, pitch_;
  int64_t buffer_lines_ = 0;
  bool rows_adjoin_;  // In every operand or its buffer, so that a block is a single run.
};

/// A copy that comes down to a few runs of bytes.
struct Rows {
  /// For a nest over the destination and the source.
  static std::optional<Rows> of(const LoopNest& nest, DType to, DType from);
  void copy(void* to, const void* from) const;

  int64_t count, bytes, to_stride, from_stride;
};

/// Copies between layouts and dtypes as block_copy.h describes. The source broadcasts to the
/// destination's sizes, so one with no dimensions fills it.
void strided_copy(void* to, const Layout& to_layout, const void* from, const Layout& from_layout);

}  // namespace limpid::kernels
