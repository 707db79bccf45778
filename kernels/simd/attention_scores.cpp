#include "kernels/nn/attention_head.h"
#include "kernels/simd/vector_math.h"

#include <limits>

namespace limpid::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Fills the rest of the last vector, and returns the count that includes it.
template <class T>
int64_t pad_row(T* row, int64_t count, T filler) {
  for (; count % hn::MaxLanes(hn::ScalableTag<T>()) != 0; ++count) row[count] = filler;
  return count;
}

template <class T>
void to_weights(T* scores, int64_t count) {
  constexpr T kNothing = -std::numeric_limits<T>::infinity();
  const hn::ScalableTag<T> d;
  const int64_t lanes = hn::Lanes(d), end = pad_row(scores, count, kNothing);
  // Whatever the maximum makes of a NaN, the sum passes it on.
  auto highest = hn::Set(d, kNothing), sums = hn::Zero(d);
  for (int64_t j = 0; j < end; j += lanes) highest = hn::Max(highest, hn::LoadU(d, scores + j));
  const T top = hn::GetLane(hn::MaxOfLanes(d, highest));
  const auto shift = hn::Set(d, top == kNothing ? 0 : top);
  for (int64_t j = 0; j < end; j += lanes) {
    const auto weights = simd::exp(hn::LoadU(d, scores + j) - shift);
    sums += weights;
    hn::StoreU(weights, d, scores + j);
  }
  const T sum = hn::GetLane(hn::SumOfLanes(d, sums));
  const auto factor = hn::Set(d, sum == 0 ? 0 : 1 / sum);
  for (int64_t j = 0; j < end; j += lanes) {
    hn::StoreU(hn::LoadU(d, scores + j) * factor, d, scores + j);
  }
}

template <class T>
void to_score_grads(T* weights, T* grads, int64_t count) {
  const hn::ScalableTag<T> d;
  const int64_t lanes = hn::Lanes(d), end = pad_row(grads, count, T{0});
  pad_row(weights, count, T{0});
  auto sums = hn::Zero(d);
  for (int64_t j = 0; j < end; j += lanes) {
    sums = hn::MulAdd(hn::LoadU(d, weights + j), hn::LoadU(d, grads + j), sums);
  }
  const auto mean = hn::SumOfLanes(d, sums);
  for (int64_t j = 0; j < end; j += lanes) {
    hn::StoreU(hn::LoadU(d, weights + j) * (hn::LoadU(d, grads + j) - mean), d, grads + j);
  }
}

}  // namespace

template <class T>
template <Level>
const ScoreLoops<T>& ScoreLoops<T>::at() {
  static constexpr ScoreLoops kTable{kernels::to_weights<T>, kernels::to_score_grads<T>};
  return kTable;
}
template const ScoreLoops<float>& ScoreLoops<float>::at<Level::LIMPID_LEVEL>();
template const ScoreLoops<double>& ScoreLoops<double>::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
