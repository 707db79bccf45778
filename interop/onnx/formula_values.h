// What the formula of a pointwise operator computes on to write ONNX: each function adds nodes.
#pragma once

#include "interop/onnx/algebra.h"

#include <optional>

namespace limpid::to_onnx::formula {

/// A value of the model, or a number in the formula's text.
struct Symbol {
  Symbol(Value value, std::optional<Scalar> known = {}) : term(std::move(value)), known(known) {}
  Symbol(double number) : term(number), known(number) {}

  Term term;
  /// The number, if it is one at export.
  std::optional<Scalar> known;
};

struct Mask {
  Value value;
  /// What the formula computes in, for `where(mask, 1, 0)`.
  DType dtype;
};

Symbol operator-(const Symbol& x);
Symbol operator+(const Symbol& x, const Symbol& y);
Symbol operator-(const Symbol& x, const Symbol& y);
Symbol operator*(const Symbol& x, const Symbol& y);
Symbol operator/(const Symbol& x, const Symbol& y);

Mask operator==(const Symbol& x, const Symbol& y);
Mask operator<(const Symbol& x, const Symbol& y);
Mask operator<=(const Symbol& x, const Symbol& y);
Mask operator>(const Symbol& x, const Symbol& y);
Mask operator>=(const Symbol& x, const Symbol& y);
Mask isnan(const Symbol& x);
Mask operator&(const Mask& a, const Mask& b);
Mask operator|(const Mask& a, const Mask& b);
Mask operator~(const Mask& a);
Symbol where(const Mask& mask, const Symbol& x, const Symbol& y);

Symbol maximum(const Symbol& x, const Symbol& y);
Symbol minimum(const Symbol& x, const Symbol& y);
Symbol relu(const Symbol& x);
Symbol abs(const Symbol& x);
Symbol floor(const Symbol& x);
Symbol ceil(const Symbol& x);
Symbol round(const Symbol& x);
Symbol sqrt(const Symbol& x);

Symbol pow(const Symbol& x, const Symbol& y);
Symbol div_trunc(const Symbol& x, const Symbol& y);
Symbol div_floor(const Symbol& x, const Symbol& y);
Symbol remainder(const Symbol& x, const Symbol& y);

Symbol mul_add(const Symbol& x, const Symbol& y, const Symbol& z);
Symbol exp(const Symbol& x);
Symbol expm1(const Symbol& x);
Symbol log(const Symbol& x);
Symbol log1p(const Symbol& x);
Symbol sin(const Symbol& x);
Symbol cos(const Symbol& x);
Symbol tanh(const Symbol& x);
Symbol erf(const Symbol& x);
Symbol normal_cdf(const Symbol& x);

}  // namespace limpid::to_onnx::formula
