// A vector that stores its first N elements inline, so that a call allocates only its results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <new>
#include <type_traits>
#include <utility>

namespace limpid::detail {

template <class T, std::uint32_t N>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // Leaves the inline buffer uninitialised.
  SmallVector(std::initializer_list<T> items) { append(items); }
  SmallVector(const SmallVector& other) { copy(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    clear();
    copy(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    release();
    data_ = room();
    capacity_ = N;
    take(other);
    return *this;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  /// The arguments must not refer into this vector.
  template <class... Args>
  T& emplace_back(Args&&... args) {
    reserve(size_ + 1);
    T* item = new (end()) T(std::forward<Args>(args)...);
    ++size_;
    return *item;
  }
  /// Adds `make()` without moving it.
  template <class Make>
  void emplace_result_of(const Make& make) {
    reserve(size_ + 1);
    new (end()) T(make());
    ++size_;
  }
  void push_back(T item) { emplace_back(std::move(item)); }
  void pop_back() { data_[--size_].~T(); }
  template <class Range>
  void append(const Range& items) {
    reserve(size_ + std::size(items));
    for (const auto& item : items) {
      new (end()) T(item);
      ++size_;
    }
  }
  void insert_at(std::size_t position, T item) {
    push_back(std::move(item));
    for (std::size_t i = size_ - 1; i > position; --i) std::swap(data_[i], data_[i - 1]);
  }
  void erase_at(std::size_t position) {
    for (T *at = data_ + position, *last = end() - 1; at != last; ++at) std::swap(at[0], at[1]);
    pop_back();
  }
  void resize(std::size_t count, const T& item = T()) {
    reserve(count);
    while (size_ > count) pop_back();
    for (T *at = end(), *stop = data_ + count; at != stop; ++at, ++size_) new (at) T(item);
  }
  void reserve(std::size_t count) {
    if (count > capacity_) [[unlikely]] {
      grow(count);
    }
  }
  void clear() {
    for (T& item : *this) item.~T();
    size_ = 0;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (std::size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  static constexpr bool kPlain = std::is_trivially_copyable_v<T>;

  T* room() { return reinterpret_cast<T*>(room_); }

  // Copies into an empty vector. Trivially copyable elements take one fixed-size memcpy.
  void copy(const SmallVector& other) {
    if constexpr (kPlain) {
      if (other.size_ <= N) [[likely]] {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
        std::memcpy(static_cast<void*>(data_), other.data_, sizeof room_);
#pragma GCC diagnostic pop
        size_ = other.size_;
        return;
      }
    }
    append(other);
  }
  void take(SmallVector& other) {
    size_ = 0;
    if (other.capacity_ > N) {
      data_ = std::exchange(other.data_, other.room());
      capacity_ = std::exchange(other.capacity_, N);
      size_ = std::exchange(other.size_, 0);
    } else if constexpr (kPlain) {
      copy(other);
    } else {
      for (T& item : other) new (data_ + size_++) T(std::move(item));
      other.clear();
    }
  }
  [[gnu::noinline]] void grow(std::size_t count) {
    const std::size_t capacity = count + capacity_;
    T* grown = static_cast<T*>(::operator new(capacity * sizeof(T[1])));
    for (std::size_t i = 0; i < size_; ++i) new (grown + i) T(std::move(data_[i]));
    release();
    data_ = grown;
    capacity_ = capacity;
  }
  void release() {
    for (T& item : *this) item.~T();
    if (capacity_ > N) ::operator delete(data_);
  }

  T* data_ = room();
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = N;
  alignas(T) std::byte room_[sizeof(T[N])];
};

}  // namespace limpid::detail
