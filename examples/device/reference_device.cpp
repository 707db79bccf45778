#include "reference_device.h"

#include <limpid/ops/views.h>

#include <sys/mman.h>

#include <cstring>

#include "kernels.h"

namespace reference {
namespace {

/// Pages that can be touched only through `read` and `write`. Any other access crashes.
class Memory {
 public:
  explicit Memory(std::size_t size)
      : size_(size), pages_(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (pages_ == MAP_FAILED) throw std::bad_alloc();
  }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() { munmap(pages_, size_); }

  void read(std::byte* to) const { copy(to, pages_); }
  void write(const std::byte* from) const { copy(pages_, from); }

 private:
  void copy(void* to, const void* from) const {
    if (mprotect(pages_, size_, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
    std::memcpy(to, from, size_);
    mprotect(pages_, size_, PROT_NONE);
  }

  std::size_t size_;
  void* pages_;
};

}  // namespace

limpid::Tensor Backend::upload(std::span<const std::byte> elements, const limpid::Spec& spec) {
  auto memory = std::make_shared<Memory>(elements.size());
  memory->write(elements.data());
  return make_value(spec, std::move(memory));
}

void Backend::download(const limpid::Tensor& value, std::span<std::byte> elements) {
  buffer_as<Memory>(value).read(elements.data());
}

limpid::Results Backend::run(const limpid::Call& call, std::span<const limpid::Spec> results) {
  const limpid::Spec& spec = results[0];
  // Values never change, so a reshaped one can share its operand's memory.
  if (call.as<limpid::ops::View>()) return {make_value(spec, buffer_of(call.operands[0]))};

  std::vector<Array> operands;
  for (const limpid::Tensor& operand : call.operands) {
    download(operand, operands.emplace_back(operand.spec()).bytes);
  }
  Array result(spec);
  compute(call, operands, result);

  // Nothing can fail from here on, so a donated operand may become the result.
  for (const limpid::Tensor& operand : call.operands) {
    if (!may_overwrite(operand) || operand.nbytes() != std::ssize(result.bytes)) continue;
    buffer_as<Memory>(operand).write(result.bytes.data());
    return {make_value(spec, buffer_of(operand))};
  }
  return {upload(result.bytes, spec)};
}

limpid::Device device() {
  static const limpid::Device registered =
      register_device("reference", std::make_shared<Backend>());
  return registered;
}

}  // namespace reference
