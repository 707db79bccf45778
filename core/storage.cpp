#include <limpid/core/storage.h>

#include "core/check.h"

#include <cstring>

namespace limpid::detail {
namespace {

struct OwnBlock final : LayerState {
  explicit OwnBlock(std::size_t size) : data(allocate_block(size)), size(size) {}
  ~OwnBlock() override { free_block(data, size); }

  void* data;
  std::size_t size;
};

struct GivenBlock final : LayerState {
  GivenBlock(void* data, std::function<void(void*)> deleter)
      : data(data), deleter(std::move(deleter)) {}
  ~GivenBlock() override { deleter(data); }

  void* data;
  std::function<void(void*)> deleter;
};

}  // namespace

Storage::Storage(void* data, int64_t size, std::function<void(void*)> deleter)
    : data_(static_cast<std::byte*>(data)),
      size_(size),
      origin_(deleter ? Origin::Given : Origin::Borrowed) {
  if (deleter) keeper_ = make_ref<GivenBlock>(data, std::move(deleter));
}

void Storage::allocate_block() {
  Ref<OwnBlock> block = make_ref<OwnBlock>(size_);
  data_ = static_cast<std::byte*>(block->data);
  keeper_ = std::move(block);
}

void Storage::share_bytes_of(const Storage& other) {
  const bool few = other.data_ == other.inline_bytes_;
  if (few) std::memcpy(inline_bytes_, other.inline_bytes_, kInlineBytes);
  data_ = few ? inline_bytes_ : other.data_;
  keeper_ = other.keeper_;
  // Another thread may ask for the origin of a recorded result while this gives it its bytes.
  if (origin_ != other.origin_) origin_ = other.origin_;
}

void Storage::borrow_bytes_of(const Storage& other) {
  data_ = other.data_;
  keeper_ = other.keeper_;
  origin_ = Origin::Borrowed;
}

void Storage::reserve(int64_t size) {
  if (size <= size_) return;
  require(origin_ == Origin::Own,
          "cannot grow {} bytes of outside memory to {}; clone the tensor first", size_, size);
  if (data_ != nullptr) {
    const Storage grown(size);
    std::memcpy(grown.data_, data_, size_);
    std::memset(grown.data_ + size_, 0, size - size_);
    share_bytes_of(grown);
  }
  size_ = size;
}

}  // namespace limpid::detail
