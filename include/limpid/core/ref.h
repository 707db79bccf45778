// Intrusive reference counting. Counts are atomic, so threads may share read-only objects.
#pragma once

#include <limpid/core/allocator.h>

#include <atomic>
#include <cstdint>
#include <utility>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace limpid::detail {

/// True only if the process has never started a second thread.
inline bool is_single_threaded() {
#if __has_include(<sys/single_threaded.h>)
  return __libc_single_threaded != 0;
#else
  return false;
#endif
}

/// An object starts with one reference, which `make_ref` takes over.
class Counted : public Pooled {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  std::uint32_t use_count() const { return count_.load(std::memory_order_acquire); }
  void retain() const {
    if (is_single_threaded()) return count_.store(use_count() + 1, std::memory_order_relaxed);
    count_.fetch_add(1, std::memory_order_relaxed);
  }
  /// Drops a reference; true if it was the last. A sole owner skips the atomic write.
  bool release() const {
    const std::uint32_t count = use_count();
    if (count == 1) return true;
    if (!is_single_threaded()) return count_.fetch_sub(1, std::memory_order_acq_rel) == 1;
    count_.store(count - 1, std::memory_order_relaxed);
    return false;
  }

 private:
  mutable std::atomic<std::uint32_t> count_{1};
};

template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(std::nullptr_t) {}
  Ref(const Ref& other) : Ref(share(other.object_)) {}
  Ref(Ref&& other) noexcept : object_(other.disown()) {}
  template <class Derived>
  Ref(Ref<Derived> other) : object_(other.disown()) {}
  [[gnu::always_inline]] ~Ref() {
    if (object_ != nullptr && object_->release()) destroy(object_);
  }
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  /// Takes over a reference that the caller had.
  static Ref own(T* object) {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  /// Adds a reference.
  static Ref share(T* object) {
    if (object != nullptr) object->retain();
    return own(object);
  }
  T* disown() { return std::exchange(object_, nullptr); }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Ref&) const = default;

 private:
  [[gnu::noinline]] static void destroy(T* object) noexcept { delete object; }

  T* object_ = nullptr;
};

template <class T, class... Args>
[[gnu::always_inline]] inline Ref<T> make_ref(Args&&... args) {
  return Ref<T>::own(new T(std::forward<Args>(args)...));
}

/// Opaque state that a higher layer attaches to a tensor or a storage.
struct LayerState : Counted {
  virtual ~LayerState() = default;
};

}  // namespace limpid::detail
