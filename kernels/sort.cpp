#include "kernels/sort.h"

#include "kernels/loops/lines.h"
#include "kernels/matmul/matrices.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace limpid::kernels {
namespace {

// An integer that orders as the value does, with NaN last and the two zeros equal.
template <class T>
int64_t sort_key(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    if (std::isnan(value)) return INT64_MAX;
    const auto bits = std::bit_cast<int64_t>(static_cast<double>(value));
    return bits < 0 ? -(bits & INT64_MAX) : bits;
  }
}

struct Candidate {
  int64_t key, index;
  bool operator<(const Candidate& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }
};

// The best k elements of one line. Candidates fill a buffer of about 2k and are then cut to the
// best k, the worst of which is the threshold for the rest. For a small k, most cost one
// comparison.
class TopK {
 public:
  static int64_t capacity_for(int64_t k, int64_t length) { return std::min(length, 2 * k + 32); }

  TopK(Candidate* buffer, int64_t capacity, int64_t k, bool largest)
      : best_(buffer), capacity_(capacity), k_(k), flip_(largest ? -1 : 0) {}

  /// The elements of the line from `start` on, which must follow those that were added before.
  template <class T>
  void add(const T* elements, int64_t count, int64_t start) {
    const int64_t flip = flip_;
    Candidate *const full = best_ + capacity_, *end = best_ + size_;
    int64_t i = 0;
    for (const int64_t room = std::min(count, capacity_ - start); i < room; ++i) {
      *end++ = {sort_key(elements[i]) ^ flip, start + i};
    }
    while (i < count) {
      if (end == full) end = cut(end);
      for (const int64_t threshold = best_[k_ - 1].key; i < count && end < full; ++i) {
        const int64_t key = sort_key(elements[i]) ^ flip;
        if (key < threshold) *end++ = {key, start + i};
      }
    }
    size_ = end - best_;
  }

  void write_indexes(int64_t* out, int64_t stride) {
    std::sort(best_, cut(best_ + size_));
    for (int64_t i = 0; i < k_; ++i) out[i * stride] = best_[i].index;
  }

 private:
  Candidate* cut(Candidate* end) const {
    if (end - best_ > k_) std::nth_element(best_, best_ + k_ - 1, end);
    return best_ + k_;
  }

  Candidate* best_;
  int64_t capacity_, k_, flip_, size_ = 0;
};

template <class T>
void by_whole_lines(const Tensor& result, const Lines& lines, int64_t k, bool largest) {
  const int64_t capacity = TopK::capacity_for(k, lines.length);
  for_each_line({{result, lines.with_length(k), kInt64}, lines}, 32, [&](void* const* line) {
    const Workspace<Candidate> buffer(capacity);
    TopK top(buffer.data(), capacity, k, largest);
    top.add(static_cast<const T*>(line[1]), lines.length, 0);
    top.write_indexes(static_cast<int64_t*>(line[0]), 1);
  });
}

template <class T>
void by_pieces(const Tensor& result, const Lines& lines, int64_t k, bool largest) {
  const int64_t capacity = TopK::capacity_for(k, lines.length), count = lines.outer * lines.inner;
  const Workspace<Candidate> buffers(count * capacity);
  std::vector<TopK> tops;
  tops.reserve(count);
  for (int64_t line = 0; line < count; ++line) {
    tops.emplace_back(buffers.data() + line * capacity, capacity, k, largest);
  }
  const Lines out(result, lines.with_length(k), kInt64);
  for_each_piece(lines, 32, [&](const Piece& piece) {
    TopK& top = tops[piece.line];
    top.add(static_cast<const T*>(piece.elements), piece.count, piece.start);
    if (piece.start + piece.count < lines.length) return;
    top.write_indexes(reinterpret_cast<int64_t*>(out.block(piece.line).data), lines.inner);
  });
}

}  // namespace

void argtopk(const ops::Argtopk& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const int64_t k = in[0].dim() > 0 ? op.k : 1;
  with_sum_type(in[0].dtype(), [&]<class T>(T) {
    const Lines lines(in[0], Split::along(in[0].sizes(), op.dim), dtype_of<T>);
    // With a large k, a whole line costs little beside the result.
    const bool streams = lines.length > kLongestBufferedLine && k < lines.length / 32;
    (streams ? by_pieces<T> : by_whole_lines<T>)(out[0], lines, k, op.largest);
  });
}

}  // namespace limpid::kernels
