// A tensor seen as lines: the elements that differ only in their indexes along a run of dimensions.
//
// A kernel gets each line as adjacent elements of the dtype that it computes in, where it lies or
// through a buffer. So it has one inner loop, and its bits cannot depend on the strides.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/core/tensor.h>
#include "kernels/loops/block_copy.h"

namespace limpid::kernels {

/// Sizes multiplied together: those before a run of dimensions, those in it and those after it.
struct Split {
  int64_t outer, length, inner;

  /// Around dimensions [first, last).
  static Split of(const Dims& sizes, int64_t first, int64_t last);
  /// Around one dimension, which may count from the end. A 0-dim tensor is one line of one element.
  static Split along(const Dims& sizes, int64_t dim);

  Split with_length(int64_t other) const { return {outer, other, inner}; }
};

class Lines : public Split {
 public:
  /// Copies the tensor if three strides cannot describe it, which a contiguous one never needs.
  Lines(const Tensor& tensor, const Split& split, DType seen_as);

  /// The block whose first element is `position` along line `line`, and each of whose rows is part
  /// of one line. Lines count in row-major order; a block stays within a run of `neighbours`.
  Block block(int64_t line, int64_t position = 0) const;
  /// How many lines in a row lie evenly spaced.
  int64_t neighbours() const { return inner == 1 ? outer : inner; }
  /// Whether a block's rows are adjacent elements of `seen_as` as they lie.
  bool is_direct(const Block& block) const {
    return block.dtype == seen_as && block.column_stride == element_size(seen_as);
  }

  DType seen_as;

 private:
  Tensor copy_;
  std::byte* data_;
  DType dtype_;
  int64_t outer_stride_, stride_, inner_stride_;  // In bytes.
};

/// Gets one line of each operand, and sets all of the first. Several threads may call it at once.
using LineBody = detail::FunctionRef<void(void* const* lines)>;

/// The operands, at most three, differ in length only; the first is the result, and is contiguous.
/// `work` is what the body spends on an element of the last, counted in additions.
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
