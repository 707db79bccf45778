// A tensor seen as lines: the elements that differ only in their indexes along a run of dimensions.
//
// A kernel gets lines in the dtype that it computes in, where they lie or through a buffer: each as
// adjacent elements, or *across*, with a line for each lane of a vector. The sizes alone choose
// which, so a kernel's bits cannot depend on the strides.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/core/tensor.h>
#include "kernels/loops/block_copy.h"
#include "kernels/loops/row_loops.h"

#include <span>

namespace limpid::kernels {

/// Sizes multiplied together: those before a run of dimensions, those in it and those after it.
struct Split {
  static constexpr int64_t kLongestAcross = 2048;

  int64_t outer, length, inner;

  /// Around dimensions [first, last).
  static Split of(const Dims& sizes, int64_t first, int64_t last);
  /// Around one dimension, which may count from the end. A 0-dim tensor is one line of one element.
  static Split along(const Dims& sizes, int64_t dim);

  Split with_length(int64_t other) const { return {outer, other, inner}; }
  /// Whether a line for each lane is quicker: if lines are short, or interleave when contiguous.
  /// `outer` has no say, so that a sample has the same bits alone as in a batch.
  bool goes_across(int64_t short_length = 64) const {
    return length > 0 && length <= (inner >= 16 ? kLongestAcross : short_length);
  }
};

class Lines : public Split {
 public:
  /// Copies the tensor if three strides cannot describe it, which a contiguous or channels-last one
  /// never needs.
  Lines(const Tensor& tensor, const Split& split, DType seen_as);

  /// The block whose first element is `position` along line `line`, and each of whose rows is part
  /// of one line. Lines count in row-major order; a block stays within a run of `neighbours`.
  Block block(int64_t line, int64_t position = 0) const;
  /// How many lines from this one on lie evenly spaced.
  int64_t neighbours(int64_t line) const { return period_ - line % period_; }
  /// Whether a block's rows are adjacent elements of `seen_as` as they lie.
  bool is_direct(const Block& block) const {
    return block.dtype == seen_as && block.column_stride == element_size(seen_as);
  }

  DType seen_as;

 private:
  bool find_strides(const Spec& spec);

  Tensor copy_;
  std::byte* data_;
  DType dtype_;
  int64_t period_;                             // Lines come in runs of this many.
  int64_t run_stride_, line_stride_, stride_;  // In bytes.
};

/// Sets all of the result's lines. Several threads may call it at once.
using BatchBody = detail::FunctionRef<void(const LineBatch& batch)>;
using LineBody = detail::FunctionRef<void(void* const* lines)>;

/// The operands, at most three, differ in length only; the first is the result, and is contiguous.
/// To go `across`, all are seen as one dtype and the result is no longer than the rest.
/// `work` is what the body spends on an element of the last, counted in additions.
void for_each_batch(std::initializer_list<Lines> operands, bool across, int64_t work,
                    BatchBody body);
/// The same for lines [begin, end) on this thread. Which lane a line gets follows from those alone.
void run_batches(std::span<const Lines> operands, bool across, int64_t begin, int64_t end,
                 BatchBody body);
/// The same for one line of adjacent elements at a time.
void for_each_line(std::initializer_list<Lines> operands, int64_t work, LineBody body);

/// A buffer for a longer line could take several times the tensor's own memory.
inline constexpr int64_t kLongestBufferedLine = 65536;

/// Part of a line, as adjacent elements of the dtype that the lines are seen as.
struct Piece {
  int64_t line, start, count;
  const void* elements;
};

/// Reads lines in pieces of one fixed length. One thread gets all pieces of a line, in order.
void for_each_piece(const Lines& lines, int64_t work, detail::FunctionRef<void(const Piece&)> body);

}  // namespace limpid::kernels
