#include "kernels/runtime/workspace.h"

#include <limpid/core/error.h>

#include <cstdlib>
#include <memory>
#include <string>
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

thread_local Stack stack;

}  // namespace

void* borrow_workspace(std::int64_t count, std::int64_t element_size) {
  if (stack.lent == stack.buffers.size()) stack.buffers.emplace_back();
  Buffer& buffer = stack.buffers[stack.lent];
  const bool sane = count >= 0 && count <= kLargestLoan;
  if (!sane || buffer.bytes < count * element_size) {
    buffer = {};
    const std::int64_t bytes = sane ? (count * element_size + kLine - 1) / kLine * kLine : 0;
    if (sane) buffer.memory.reset(std::aligned_alloc(kLine, bytes));
    if (!buffer.memory) {
      throw Error("cannot allocate working memory for " + std::to_string(count) + " elements");
    }
    buffer.bytes = bytes;
  }
  ++stack.lent;
  return buffer.memory.get();
}

void return_workspace() noexcept {
  Buffer& buffer = stack.buffers[--stack.lent];
  if (buffer.bytes > kLargestKept) buffer = {};
}

}  // namespace limpid::kernels
