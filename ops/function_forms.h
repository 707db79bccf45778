// Macros that define an operator's function, its methods and its `_out` function.
#pragma once

#include <limpid/dispatch/call.h>

// No template can define a function of a given name. `parameters` follow `self`, and `arguments`
// are the operator and its operands; both come in parentheses.
// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define LIMPID_THEN(...) __VA_OPT__(,) __VA_ARGS__
#define LIMPID_FRESH(name, parameters, arguments)                                              \
  Tensor name(const Tensor& self LIMPID_THEN parameters) { return call arguments; }            \
  Tensor Tensor::name parameters const { const Tensor& self = *this; return call arguments; }
#define LIMPID_IN_PLACE(name, parameters, arguments)                                           \
  const Tensor& Tensor::name##_ parameters const {                                             \
    const Tensor& self = *this;                                                                \
    return call_in_place arguments;                                                            \
  }
#define LIMPID_OUT(name, parameters, arguments)                                                \
  const Tensor& name##_out(const Tensor& out, const Tensor& self LIMPID_THEN parameters) {     \
    return call_out(out LIMPID_THEN arguments);                                                \
  }
#define LIMPID_FORMS(...)                                                                      \
  LIMPID_FRESH(__VA_ARGS__) LIMPID_IN_PLACE(__VA_ARGS__) LIMPID_OUT(__VA_ARGS__)
#define LIMPID_UNARY(name, Op) LIMPID_FORMS(name, (), (Op{}, self))
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
