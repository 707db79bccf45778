// The operators that draw random numbers. Each writes the generator's state, its first operand.
//
// An element depends on the state and on its row-major position, and on nothing else. A call adds 1
// to the state's count of draws, whatever it draws. Users call the composites without the state.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// The elements of the state.
enum StateField : std::uint8_t { kSeed, kDraws, kStateSize };

/// The state that a draw on this device advances.
Tensor state_for(Device device);

/// From `from` up to, but not including, `to`.
struct Rand {
  static constexpr auto schema =
      "rand.generator(Tensor! state, int[] size, float from, float to, dtype dtype) -> Tensor";
  static constexpr Traits traits = kRandom;
  Dims size;
  double from, to;
  DType dtype;
  Spec shape(Operands in) const;
};

struct Randn {
  static constexpr auto schema =
      "randn.generator(Tensor! state, int[] size, float mean, float std, dtype dtype) -> Tensor";
  static constexpr Traits traits = kRandom;
  Dims size;
  double mean, std;
  DType dtype;
  Spec shape(Operands in) const;
};

struct Bernoulli {
  static constexpr auto schema =
      "bernoulli.generator(Tensor! state, int[] size, float p, dtype dtype) -> Tensor";
  static constexpr Traits traits = kRandom;
  Dims size;
  double p;
  DType dtype;
  Spec shape(Operands in) const;
};

struct Randint {
  static constexpr auto schema =
      "randint.generator(Tensor! state, int low, int high, int[] size, dtype dtype) -> Tensor";
  static constexpr Traits traits = kRandom;
  int64_t low, high;
  Dims size;
  DType dtype;
  Spec shape(Operands in) const;
};

struct Randperm {
  static constexpr auto schema = "randperm.generator(Tensor! state, int n, dtype dtype) -> Tensor";
  static constexpr Traits traits = kRandom;
  int64_t n;
  DType dtype;
  Spec shape(Operands in) const;
};

struct Multinomial {
  static constexpr auto schema =
      "multinomial.generator(Tensor! state, Tensor self, int num_samples, bool replacement) -> "
      "Tensor";
  static constexpr Traits traits = kRandom | kChecksValues;
  int64_t num_samples;
  bool replacement;
  Spec shape(Operands in) const;
};

}  // namespace limpid::ops
