// The exact overlap tests. Each asks whether bounded multiples of some strides can add up to a
// given distance. In common layouts, trying the largest stride first leaves only one or two
// candidates at each step.
#include <limpid/core/geometry.h>
#include "core/layouts.h"

#include <algorithm>

namespace limpid {
namespace {

class Multiples {
 public:
  /// Allows `stride` to be taken from `low` to `high` times.
  void allow(int64_t stride, int64_t low, int64_t high) {
    if (stride == 0 || low == high) return;
    std::size_t i = 0;
    while (i < terms_.size() && terms_[i].stride > stride) ++i;
    if (i == terms_.size() || terms_[i].stride < stride) terms_.insert_at(i, {stride, 0, 0});
    terms_[i].low += low;
    terms_[i].high += high;
  }

  bool reach(int64_t distance, std::size_t first = 0) const {
    if (first == terms_.size()) return distance == 0;
    int64_t least = 0, most = 0;
    for (std::size_t i = first + 1; i < terms_.size(); ++i) {
      least += terms_[i].stride * terms_[i].low;
      most += terms_[i].stride * terms_[i].high;
    }
    const auto [stride, low, high] = terms_[first];
    const int64_t last = std::min(high, floor_divide(distance - least, stride));
    for (int64_t n = std::max(low, -floor_divide(most - distance, stride)); n <= last; ++n) {
      if (reach(distance - n * stride, first + 1)) return true;
    }
    return false;
  }

 private:
  struct Term {
    int64_t stride, low, high;
  };

  static int64_t floor_divide(int64_t a, int64_t b) { return a / b - (a % b < 0); }

  detail::SmallVector<Term, 8> terms_;
};

}  // namespace

bool Geometry::overlaps_itself() const {
  // The common case: each stride is at least the span of the later dimensions.
  int64_t span = 1, step = 0;
  bool nests = true;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    if (sizes[d] == 0) return false;
    nests &= (sizes[d] == 1 || strides[d] >= span) &&
             !__builtin_mul_overflow(sizes[d] - 1, strides[d], &step) &&
             !__builtin_add_overflow(span, step, &span);
  }
  if (nests) return false;
  // Two colliding indexes first differ in some dimension, by a distance that the later ones cancel.
  Multiples later;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    if (sizes[d] == 1) continue;
    Multiples rest = later;
    rest.allow(strides[d], 0, sizes[d] - 2);
    if (rest.reach(-strides[d])) return true;
    later.allow(strides[d], 1 - sizes[d], sizes[d] - 1);
  }
  return false;
}

bool overlap(const Spec& a, const Spec& b) {
  if (a.numel() == 0 || b.numel() == 0) return false;
  const int64_t width_a = element_size(a.dtype), width_b = element_size(b.dtype);
  Multiples bytes;
  bytes.allow(1, 1 - width_b, width_a - 1);
  // The stride of a dimension of size 1 may be too large to count in bytes.
  for (int64_t d = 0; d < a.rank(); ++d) {
    if (a.sizes[d] > 1) bytes.allow(a.strides[d] * width_a, 0, a.sizes[d] - 1);
  }
  for (int64_t d = 0; d < b.rank(); ++d) {
    if (b.sizes[d] > 1) bytes.allow(b.strides[d] * width_b, 1 - b.sizes[d], 0);
  }
  return bytes.reach(b.offset * width_b - a.offset * width_a);
}

}  // namespace limpid
