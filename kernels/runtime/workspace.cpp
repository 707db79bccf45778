#include "kernels/runtime/workspace.h"

#include "core/check.h"
#include "core/out_of_memory.h"
#include "core/per_thread.h"

#include <cstdlib>
#include <memory>
#include <vector>

namespace limpid::kernels {
namespace {

constexpr std::int64_t kLine = 64, kLargestKept = 16 << 20, kLargestLoan = std::int64_t{1} << 40;

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};

struct Buffer {
  std::unique_ptr<void, Free> memory;
  std::int64_t bytes = 0;
};

struct Stack {
  std::vector<Buffer> buffers;
  std::size_t lent = 0;
};

}  // namespace

void* borrow_workspace(std::int64_t count, std::int64_t element_size) {
  require(count >= 0 && count <= kLargestLoan,
          "out of memory: cannot allocate working memory for {} elements", count);
  Stack& stack = detail::per_thread<Stack>();
  if (stack.lent == stack.buffers.size()) stack.buffers.emplace_back();
  Buffer& buffer = stack.buffers[stack.lent];
  if (buffer.bytes < count * element_size) {
    buffer = {};
    const std::int64_t bytes = (count * element_size + kLine - 1) / kLine * kLine;
    buffer.memory.reset(detail::allocate_uncached(bytes));
    buffer.bytes = bytes;
  }
  ++stack.lent;
  return buffer.memory.get();
}

void return_workspace() noexcept {
  Stack& stack = detail::per_thread<Stack>();
  Buffer& buffer = stack.buffers[--stack.lent];
  if (buffer.bytes > kLargestKept) buffer = {};
}

}  // namespace limpid::kernels
