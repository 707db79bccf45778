// An option in libtorch's style, whose setters chain: `Options().eps(1e-6).eps()`.
#pragma once

/// Declares a private member, and leaves room for its default: `LIMPID_ARG(double, eps) = 1e-5;`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIMPID_ARG(T, name)                          \
 public:                                             \
  auto name(const T& value)->decltype(*this) {       \
    name##_ = value;                                 \
    return *this;                                    \
  }                                                  \
  const T& name() const noexcept { return name##_; } \
  T& name() noexcept { return name##_; }             \
                                                     \
 private:                                            \
  T name##_
// NOLINTEND(bugprone-macro-parentheses)
