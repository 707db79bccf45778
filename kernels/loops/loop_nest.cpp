#include "kernels/loops/loop_nest.h"

namespace limpid::kernels {

LoopNest::LoopNest(std::span<const int64_t> sizes, std::span<const Layout> operands, Order order)
    : operands_(static_cast<int>(operands.size())),
      table_(std::max<std::size_t>(sizes.size(), 2) * (1 + operands.size())) {
  // The other sizes and the strides of an empty array can be anything, even enough to overflow.
  if (std::find(sizes.begin(), sizes.end(), 0) != sizes.end()) count_ = 0;
  for (std::size_t back = 1; back <= sizes.size() && count_ != 0; ++back) {
    const int64_t size = sizes[sizes.size() - back];
    if (size == 1) continue;
    count_ *= size;
    int64_t* entry = row(depth_++);
    *entry = size;
    for (const Layout& operand : operands) {
      const std::size_t dim = operand.sizes.size() - back;
      const bool repeats = back > operand.sizes.size() || operand.sizes[dim] == 1;
      *++entry = repeats ? 0 : operand.strides[dim] * element_size(operand.dtype);
    }
  }
  if (depth_ > 1) {
    if (order == Order::Memory) sort_loops();
    merge_loops();
  }
  for (; depth_ < 2; ++depth_) {
    int64_t* entry = row(depth_);
    *entry = depth_ == 0 ? count_ : 1;
    for (const Layout& operand : operands) *++entry = depth_ == 0 ? element_size(operand.dtype) : 0;
  }
}

void LoopNest::sort_loops() {
  const auto belongs_inside = [&](int loop, int other) {
    for (int k = 0; k < operands_; ++k) {
      const int64_t mine = stride(loop, k), theirs = stride(other, k);
      if (mine != 0 && theirs != 0 && mine != theirs) return mine < theirs;
    }
    return false;
  };
  for (int next = 1; next < depth_; ++next) {
    for (int loop = next; loop > 0 && belongs_inside(loop, loop - 1); --loop) {
      swap_loops(loop, loop - 1);
    }
  }
}

void LoopNest::merge_loops() {
  int kept = 0;
  for (int loop = 1; loop < depth_; ++loop) {
    bool continues = true;
    for (int k = 0; k < operands_ && continues; ++k) {
      continues = stride(loop, k) == size(kept) * stride(kept, k);
    }
    if (continues) {
      *row(kept) *= size(loop);
    } else if (++kept != loop) {
      swap_loops(kept, loop);
    }
  }
  depth_ = kept + 1;
}

LoopNest::Cursor::Cursor(const LoopNest& nest, int first, int64_t position)
    : nest_(nest), first_(first), state_(nest.operands_ + nest.depth_) {
  std::fill_n(state_.data(), nest.operands_ + nest.depth_, 0);
  for (int loop = first; position != 0 && loop < nest.depth_; ++loop) {
    const int64_t index = position % nest.size(loop);
    position /= nest.size(loop);
    state_[nest.operands_ + loop] = index;
    for (int k = 0; k < nest.operands_; ++k) state_[k] += index * nest.stride(loop, k);
  }
}

}  // namespace limpid::kernels
