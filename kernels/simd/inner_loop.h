// Makes an InnerLoop from a function of one element, or of one vector.
#pragma once

#include "kernels/pointwise/loops.h"

#include <hwy/highway.h>

#include <cstring>
#include <tuple>
#include <utility>

namespace limpid::kernels::simd {
namespace {  // Each level must have copies of its own.

namespace hn = hwy::HWY_NAMESPACE;

// A bool's byte may hold anything, after a view of another dtype has written it.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class T>
HWY_INLINE T value_of(const Parameter& parameter) {
  if constexpr (std::is_floating_point_v<T>) return static_cast<T>(parameter.real);
  return static_cast<T>(parameter.integer);
}

template <class F, class Signature, class Inputs, class Parameters>
struct ElementLoop;

template <class F, class Result, class... Arguments, std::size_t... kInput, std::size_t... kExtra>
struct ElementLoop<F, Result (F::*)(Arguments...) const, std::index_sequence<kInput...>,
                   std::index_sequence<kExtra...>> {
  template <std::size_t kIndex>
  using Argument = std::tuple_element_t<kIndex, std::tuple<Arguments...>>;

  static constexpr int64_t kLine = 64 / sizeof(Result);

  static HWY_INLINE void line(Stored<Result>* result, const Stored<Argument<kInput>>*... inputs,
                              Argument<sizeof...(kInput) + kExtra>... parameters) {
#pragma omp simd
    for (int64_t i = 0; i < kLine; ++i) result[i] = F{}(inputs[i]..., parameters...);
  }

  static HWY_INLINE void loop(Stored<Result>* result, int64_t count,
                              const Stored<Argument<kInput>>*... inputs,
                              Argument<sizeof...(kInput) + kExtra>... parameters) {
    if constexpr (std::is_same_v<Result, float> && HWY_TARGET <= HWY_AVX2) {
      if (count >= 4 * kLine) return by_lines(result, count, inputs..., parameters...);
    }
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) result[i] = F{}(inputs[i]..., parameters...);
  }

  static HWY_INLINE void by_lines(Stored<Result>* result, int64_t count,
                                  const Stored<Argument<kInput>>*... inputs,
                                  Argument<sizeof...(kInput) + kExtra>... parameters) {
    // Whole cache lines are stored, and a line's worth at each end covers the rest. Those two are
    // computed first and stored last, since the result may overwrite an input.
    Stored<Result> head[kLine], tail[kLine];
    const int64_t last = count - kLine;
    line(head, inputs..., parameters...);
    line(tail, (inputs + last)..., parameters...);
    const int64_t first = kLine - reinterpret_cast<std::uintptr_t>(result) % 64 / sizeof(Result);
#pragma GCC unroll 2
    for (int64_t i = first; i < last; i += kLine) line(result + i, (inputs + i)..., parameters...);
    std::memcpy(result, head, sizeof head);
    std::memcpy(result + last, tail, sizeof tail);
  }

  static HWY_FLATTEN void run(void* result, const void* const* inputs, int64_t count,
                              [[maybe_unused]] const Parameter* parameters) {
    loop(static_cast<Stored<Result>*>(result), count,
         static_cast<const Stored<Argument<kInput>>*>(inputs[kInput])...,
         value_of<Argument<sizeof...(kInput) + kExtra>>(parameters[kExtra])...);
  }

  static constexpr InnerLoop describe(std::uint8_t work) {
    return {run, {dtype_of<Result>, dtype_of<Argument<kInput>>...}, sizeof...(kInput), work};
  }
};

/// From a lambda on elements, which the compiler vectorises. Its arguments are `kInputs` inputs and
/// then `kParameters` parameters.
template <int kInputs, int kParameters = 0, class F>
constexpr InnerLoop on_elements(F /*function*/, std::uint8_t work = 1) {
  return ElementLoop<F, decltype(&F::operator()), std::make_index_sequence<kInputs>,
                     std::make_index_sequence<kParameters>>::describe(work);
}

template <class T, class F, std::size_t... kInput>
struct VectorLoop {
  // Two vectors at a time give the processor a second chain of instructions to work on.
  static HWY_NOINLINE HWY_FLATTEN void pairs(T* result, const void* const* inputs, int64_t count) {
    const hn::ScalableTag<T> d;
    const auto lanes = static_cast<int64_t>(hn::Lanes(d));
    const T* const from[]{static_cast<const T*>(inputs[kInput])...};
    for (int64_t i = 0; i < count; i += 2 * lanes) {
      const auto first = F{}(hn::LoadU(d, from[kInput] + i)...);
      const auto second = F{}(hn::LoadU(d, from[kInput] + i + lanes)...);
      hn::StoreU(first, d, result + i);
      hn::StoreU(second, d, result + i + lanes);
    }
  }

  // The tail is padded and goes through the very same instructions.
  static void run(void* result, const void* const* inputs, int64_t count, const Parameter*) {
    constexpr int64_t kStep = 2 * hn::MaxLanes(hn::ScalableTag<T>());
    const int64_t rest = count % kStep, whole = count - rest;
    if (whole != 0) pairs(static_cast<T*>(result), inputs, whole);
    if (rest == 0) return;
    T padded[sizeof...(kInput)][kStep]{};
    (std::memcpy(padded[kInput], static_cast<const T*>(inputs[kInput]) + whole, rest * sizeof(T)),
     ...);
    const void* const tails[]{padded[kInput]...};
    pairs(padded[0], tails, rest);
    std::memcpy(static_cast<T*>(result) + whole, padded[0], rest * sizeof(T));
  }
};

/// From a lambda on `kInputs` Highway vectors of T.
template <class T, int kInputs = 1, class F>
constexpr InnerLoop on_vectors(F /*function*/) {
  constexpr DType kDType = dtype_of<T>;
  constexpr std::uint8_t kWork = kDType == kFloat32 ? 4 : 32;
  const auto describe = []<std::size_t... kInput>(std::index_sequence<kInput...>) {
    return InnerLoop{VectorLoop<T, F, kInput...>::run, {kDType, kDType, kDType}, kInputs, kWork};
  };
  return describe(std::make_index_sequence<kInputs>());
}

}  // namespace
}  // namespace limpid::kernels::simd
