// Scaled dot-product attention of one head, on raw memory. Scores exist for a strip of queries at
// a time, forward and backward, so memory grows with the sequence and not with its square.
#pragma once

#include "kernels/matmul/gemm.h"
#include "kernels/runtime/level.h"

namespace limpid::kernels {

struct Head {
  int64_t queries, keys, width, value_width;
  Matrix query, key, value;  ///< A row for each position. Of types that `gemm` takes for T.
  Matrix mask;               ///< If it has data, queries x keys: bools that keep, or T's to add.
  bool causal;               ///< Query i sees only keys 0 to i.
  double scale;
};

inline constexpr int64_t kQueriesInStrip = 48;

/// Writes the strip of the contiguous `out` that begins with query `first`. A query that sees no
/// key gives zeros. T is float or double.
template <class T>
void attend(const Head& head, int64_t first, T* out);

/// Writes the queries' gradient, and adds to those of the keys and the values. All are contiguous.
template <class T>
void attend_backward(const Head& head, const Matrix& out_grad, T* query_grad, T* key_grad,
                     T* value_grad);

/// Loops over a row of scores. They work in whole vectors, for which the row must have room.
template <class T>
struct ScoreLoops {
  /// Softmax in place, but zeros if every score is minus infinity.
  void (*to_weights)(T* scores, int64_t count);
  /// Turns the weights' gradient into that of the scores.
  void (*to_score_grads)(T* weights, T* grads, int64_t count);

  template <Level>
  static const ScoreLoops& at();
};

}  // namespace limpid::kernels
