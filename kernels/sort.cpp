#include "kernels/sort.h"

#include "kernels/loops/lines.h"
#include "kernels/matmul/matrices.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <vector>

namespace limpid::kernels {
namespace {

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, std::int32_t, int64_t>;

// An integer that orders as the value does, with NaN last and the two zeros equal.
template <class T>
int64_t sort_key(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    using Bits = BitsOf<T>;
    constexpr int64_t kInfinity = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
    const int64_t bits = std::bit_cast<Bits>(value), size = bits & std::numeric_limits<Bits>::max();
    const int64_t sign = bits >> 63;
    return size > kInfinity ? kInfinity + 1 : (size ^ sign) - sign;
  }
}

template <class T>
T value_of(int64_t key) {
  if constexpr (std::is_integral_v<T>) {
    return key;
  } else {
    const T size = std::bit_cast<T>(static_cast<BitsOf<T>>(std::abs(key)));
    return key < 0 ? -size : size;
  }
}

struct Candidate {
  int64_t key, index;
  bool operator<(const Candidate& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }
};

// ---- Whole lines, with no branch on a comparison -----------------------------------------------

constexpr int64_t kShortLine = 32;

// An element's place is the number of those that come before it.
template <class T>
void sort_short(const T* elements, int64_t count, int64_t flip, int64_t k, int64_t* out) {
  int64_t keys[kShortLine], order[kShortLine];
  for (int64_t i = 0; i < count; ++i) keys[i] = sort_key(elements[i]) ^ flip;
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = 0;
    for (int64_t j = 0; j < i; ++j) place += keys[j] <= keys[i];
    for (int64_t j = i + 1; j < count; ++j) place += keys[j] < keys[i];
    order[place] = i;
  }
  for (int64_t i = 0; i < k; ++i) out[i] = order[i];
}

// A stable radix sort, from the lowest digit up, over as many bits as the keys' range needs.
// `from` holds the candidates, and `to` has room for them. Returns whichever has them sorted.
const Candidate* sort_by_digits(Candidate* from, Candidate* to, int64_t count) {
  int64_t least = from[0].key, most = least;
  for (const Candidate& each : std::span(from, count)) {
    least = std::min(least, each.key);
    most = std::max(most, each.key);
  }
  const auto excess = [least](int64_t key) { return static_cast<std::uint64_t>(key) - least; };
  constexpr int kWidest = 11;
  const int bits = std::bit_width(excess(most));
  const int widest = std::min<int>(std::bit_width<std::uint64_t>(count) + 1, kWidest);
  const auto width = static_cast<int>(even_piece(bits, widest));
  for (int shift = 0; shift < bits; shift += width, std::swap(from, to)) {
    const auto digit = [&](const Candidate& each) {
      return excess(each.key) >> shift & ((1U << width) - 1);
    };
    int64_t starts[1 << kWidest];
    std::fill_n(starts, 1 << width, 0);
    for (const Candidate& each : std::span(from, count)) ++starts[digit(each)];
    std::exclusive_scan(starts, starts + (1 << width), starts, int64_t{0});
    for (const Candidate& each : std::span(from, count)) to[starts[digit(each)]++] = each;
  }
  return from;
}

template <class T>
void sort_long(const T* elements, int64_t count, int64_t flip, int64_t k, int64_t* out) {
  const Workspace<Candidate> room(2 * count);
  for (int64_t i = 0; i < count; ++i) room.data()[i] = {sort_key(elements[i]) ^ flip, i};
  const Candidate* sorted = sort_by_digits(room.data(), room.data() + count, count);
  for (int64_t i = 0; i < k; ++i) out[i] = sorted[i].index;
}

// ---- A few of many -----------------------------------------------------------------------------

// The best k elements of one line. The worst of them is the bar that a further element must pass,
// so most cost one comparison. A few are kept in order; more fill a buffer of 2k, which is then
// cut.
template <class T>
class TopK {
 public:
  static int64_t capacity_for(int64_t k) { return 2 * k; }

  TopK(Candidate* buffer, int64_t k, bool largest)
      : best_(buffer), k_(k), flip_(largest ? -1 : 0) {}

  /// The elements of the line from `start` on, which must follow those that were added before.
  void add(const T* elements, int64_t count, int64_t start) {
    for (int64_t i = next_to_pass(elements, 0, count); i < count;
         i = next_to_pass(elements, i + 1, count)) {
      const Candidate candidate{sort_key(elements[i]) ^ flip_, start + i};
      if (k_ <= kMostInOrder) {
        insert(candidate);
      } else {
        best_[size_++] = candidate;
        if (size_ == capacity_for(k_)) cut();
      }
    }
  }

  void write_indexes(int64_t* out, int64_t stride) {
    if (k_ > kMostInOrder) {
      cut();
      std::sort(best_, best_ + k_);
    }
    for (int64_t i = 0; i < k_; ++i) out[i * stride] = best_[i].index;
  }

 private:
  static constexpr int64_t kMostInOrder = 64;

  // A NaN on either side passes, and is then judged by its key.
  int64_t next_to_pass(const T* elements, int64_t i, int64_t count) const {
    if (!bar_) return i;
    const T bar = *bar_;
    while (flip_ != 0 && i < count && elements[i] <= bar) ++i;
    while (flip_ == 0 && i < count && elements[i] >= bar) ++i;
    return i;
  }

  void insert(const Candidate& candidate) {
    int64_t place = size_;
    for (; place > 0 && candidate.key < best_[place - 1].key; --place)
      best_[place] = best_[place - 1];
    best_[place] = candidate;
    size_ = std::min(size_ + 1, k_);
    if (size_ == k_) raise_bar();
  }

  void cut() {
    std::nth_element(best_, best_ + k_ - 1, best_ + size_);
    size_ = k_;
    raise_bar();
  }

  void raise_bar() { bar_ = value_of<T>(best_[k_ - 1].key ^ flip_); }

  Candidate* best_;
  int64_t k_, flip_, size_ = 0;
  std::optional<T> bar_;
};

template <class T>
void by_whole_lines(const Tensor& result, const Lines& lines, int64_t k, bool largest) {
  const int64_t length = lines.length, flip = largest ? -1 : 0;
  for_each_line({{result, lines.with_length(k), kInt64}, lines}, 16, [&](void* const* line) {
    const auto* elements = static_cast<const T*>(line[1]);
    auto* out = static_cast<int64_t*>(line[0]);
    if (length <= kShortLine) return sort_short(elements, length, flip, k, out);
    if (k > length / 16 + 4) return sort_long(elements, length, flip, k, out);
    const Workspace<Candidate> buffer(TopK<T>::capacity_for(k));
    TopK<T> top(buffer.data(), k, largest);
    top.add(elements, length, 0);
    top.write_indexes(out, 1);
  });
}

template <class T>
void by_pieces(const Tensor& result, const Lines& lines, int64_t k, bool largest) {
  const int64_t capacity = TopK<T>::capacity_for(k), count = lines.outer * lines.inner;
  const Workspace<Candidate> buffers(count * capacity);
  std::vector<TopK<T>> tops;
  tops.reserve(count);
  for (int64_t line = 0; line < count; ++line) {
    tops.emplace_back(buffers.data() + line * capacity, k, largest);
  }
  const Lines out(result, lines.with_length(k), kInt64);
  for_each_piece(lines, 32, [&](const Piece& piece) {
    TopK<T>& top = tops[piece.line];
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
