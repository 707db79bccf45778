#include "kernels/nn/attention_head.h"

#include "kernels/matmul/gemm_blocks.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>
#include <limits>

namespace limpid::kernels {
namespace {

// The queries from `first` on, and the keys that any of them sees.
struct Strip {
  Strip(const Head& head, int64_t first_query)
      : first(first_query),
        rows(std::min(kQueriesInStrip, head.queries - first)),
        keys(head.causal ? std::min(head.keys, first + rows) : head.keys),
        stride(spread(keys)) {}

  int64_t first, rows, keys, stride;
};

template <class T>
void apply_mask(const Matrix& mask, int64_t count, T* scores) {
  const int64_t step = mask.col_stride;
  if (mask.dtype == kBool) {
    constexpr T kTerms[]{-std::numeric_limits<T>::infinity(), 0};
    const auto* keeps = static_cast<const std::uint8_t*>(mask.data);
    for (int64_t j = 0; j < count; ++j) scores[j] += kTerms[keeps[j * step] != 0];
  } else {
    const auto* terms = static_cast<const T*>(mask.data);
    for (int64_t j = 0; j < count; ++j) scores[j] += terms[j * step];
  }
}

template <class T>
void compute_weights(const Head& head, const Strip& strip, T* weights) {
  gemm(Product<T>{strip.rows, strip.keys, head.width, head.query.from(strip.first, 0),
                  head.key.transposed(), weights, strip.stride, static_cast<T>(head.scale)});
  const auto to_weights = table<ScoreLoops<T>>().to_weights;
  for (int64_t i = strip.first; i < strip.first + strip.rows; ++i, weights += strip.stride) {
    const int64_t seen = head.causal ? std::min(i + 1, strip.keys) : strip.keys;
    if (head.mask.data != nullptr) apply_mask(head.mask.from(i, 0), seen, weights);
    to_weights(weights, seen);
    std::fill(weights + seen, weights + strip.keys, T{0});
  }
}

}  // namespace

template <class T>
void attend(const Head& head, int64_t first, T* out) {
  const Strip strip(head, first);
  const Workspace<T> weights(strip.rows * spread(head.keys));
  compute_weights(head, strip, weights.data());
  gemm(Product<T>{strip.rows, head.value_width, strip.keys, Matrix(weights.data(), strip.stride),
                  head.value, out + first * head.value_width, head.value_width});
}

template <class T>
void attend_backward(const Head& head, const Matrix& out_grad, T* query_grad, T* key_grad,
                     T* value_grad) {
  const int64_t room = std::min(kQueriesInStrip, head.queries) * spread(head.keys);
  const Workspace<T> weights(room), grads(room);
  const int64_t width = head.width, value_width = head.value_width;
  const auto scale = static_cast<T>(head.scale);
  for (int64_t first = 0; first < head.queries; first += kQueriesInStrip) {
    const Strip strip(head, first);
    const auto [_, rows, keys, stride] = strip;
    const Matrix grad = out_grad.from(first, 0), score_grads(grads.data(), stride);
    compute_weights(head, strip, weights.data());
    gemm(Product<T>{keys, value_width, rows, Matrix(weights.data(), 1, stride), grad, value_grad,
                    value_width, 1, 1, Matrix(value_grad, value_width)});
    gemm(Product<T>{rows, keys, value_width, grad, head.value.transposed(), grads.data(), stride});
    for (int64_t i = 0; i < rows; ++i) {
      table<ScoreLoops<T>>().to_score_grads(weights.data() + i * stride, grads.data() + i * stride,
                                            keys);
    }
    gemm(Product<T>{rows, width, keys, score_grads, head.key, query_grad + first * width, width,
                    scale});
    gemm(Product<T>{keys, width, rows, score_grads.transposed(), head.query.from(first, 0),
                    key_grad, width, scale, 1, Matrix(key_grad, width)});
  }
}

template void attend(const Head&, int64_t, float*);
template void attend(const Head&, int64_t, double*);
template void attend_backward(const Head&, const Matrix&, float*, float*, float*);
template void attend_backward(const Head&, const Matrix&, double*, double*, double*);

}  // namespace limpid::kernels
