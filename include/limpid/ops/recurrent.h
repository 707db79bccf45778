// What an LSTM comes down to. The other recurrent layers are composites.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// One layer in one direction. `gates` is what the input and the biases add to the four gates, as
/// [steps, batch, 4 * size], and `h` and `c` are the first state. Gives h and c after each step.
struct LstmSweep {
  static constexpr auto schema =
      "lstm_sweep(Tensor gates, Tensor h, Tensor c, Tensor w_hh, bool backwards)"
      " -> (Tensor, Tensor)";
  static constexpr Traits traits = kExpensive;
  bool backwards;
  Specs shape(Operands in) const;
  Results decompose(Operands in) const;

  /// The place in the sequence of the `i`th step that is taken.
  int64_t place(int64_t i, int64_t steps) const { return backwards ? steps - 1 - i : i; }
};

}  // namespace limpid::ops
