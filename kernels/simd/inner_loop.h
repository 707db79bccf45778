// Makes an InnerLoop from a formula.
#pragma once

#include "kernels/pointwise/loops.h"
#include "kernels/simd/float_vectors.h"
#include "kernels/simd/formula_elements.h"
#include "kernels/simd/formula_vectors.h"

#include <bit>
#include <cstring>
#include <utility>

namespace limpid::kernels::simd {
namespace {  // Each level must have copies of its own.

namespace hn = hwy::HWY_NAMESPACE;

// A bool's byte may hold anything, after a view of another dtype has written it.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

/// The work of a division of integers or a call to the C library.
inline constexpr std::uint8_t kSlow = 32;

template <class T>
HWY_INLINE T value_of(const Parameter& parameter) {
  if constexpr (std::is_floating_point_v<T>) return static_cast<T>(parameter.real);
  return static_cast<T>(parameter.integer);
}

// The loop of a cheap or a slow formula, on elements. The compiler vectorises what it can.
template <class F, class T, class Inputs, class Parameters>
struct ElementLoop;

template <class F, class T, std::size_t... kInput, std::size_t... kExtra>
struct ElementLoop<F, T, std::index_sequence<kInput...>, std::index_sequence<kExtra...>> {
  using Info = ops::FormulaInfo<F>;
  using Result = std::conditional_t<Info::has(ops::kCompares | ops::kLogical), bool, T>;
  template <std::size_t kIndex>
  using Argument = std::conditional_t<Info::is_condition(kIndex), bool, T>;
  template <std::size_t kIndex>
  using Wrapped =
      std::conditional_t<Info::is_condition(kIndex), elements::Mask<T>, elements::Element<T>>;

  static constexpr std::array<DType, 1 + InnerLoop::kMaxInputs> kDTypes{
      dtype_of<Result>, dtype_of<Argument<kInput>>...};
  static constexpr std::uint8_t kWork = Info::has(ops::kNoSimd) ? kSlow : 1;
  static constexpr int64_t kLine = 64 / sizeof(Result);

  // GCC vectorises no `omp simd` loop whose own body holds a struct.
  static HWY_INLINE Result compute(Argument<kInput>... inputs,
                                   Argument<sizeof...(kInput) + kExtra>... parameters) {
    return F::formula(Wrapped<kInput>{inputs}..., elements::Element<T>(parameters)...).value;
  }

  static HWY_INLINE void line(Stored<Result>* result, const Stored<Argument<kInput>>*... inputs,
                              Argument<sizeof...(kInput) + kExtra>... parameters) {
#pragma omp simd
    for (int64_t i = 0; i < kLine; ++i) result[i] = compute(inputs[i]..., parameters...);
  }

  static HWY_INLINE void loop(Stored<Result>* result, int64_t count,
                              const Stored<Argument<kInput>>*... inputs,
                              Argument<sizeof...(kInput) + kExtra>... parameters) {
    if constexpr (std::is_same_v<Result, float> && HWY_TARGET <= HWY_AVX2) {
      if (count >= 4 * kLine) return by_lines(result, count, inputs..., parameters...);
    }
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) result[i] = compute(inputs[i]..., parameters...);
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

  // Operands of 16-bit floats are widened a line at a time, which stays in registers.
  template <class S>
  static HWY_INLINE void line_of(S* result, const std::array<const S*, sizeof...(kInput)>& inputs,
                                 Argument<sizeof...(kInput) + kExtra>... parameters) {
    if constexpr (std::is_same_v<S, T>) {
      line(result, inputs[kInput]..., parameters...);
    } else {
      alignas(64) T wide[sizeof...(kInput)][kLine], results[kLine];
      (vectors::copy(inputs[kInput], kLine, wide[kInput]), ...);
      line(results, wide[kInput]..., parameters...);
#pragma GCC unroll 2
      for (int64_t i = 0; i < kLine; i += vectors::kLanes)
        vectors::store_rounded(vectors::load(results + i), result + i);
    }
  }

  // A row's one number fills a line of its own, which a mask keeps every index at.
  template <class S>
  static HWY_FLATTEN void run_rows(const Block* given, int64_t rows, int64_t count,
                                   [[maybe_unused]] const Parameter* parameters) {
    static_assert(kLine <= kShortestBlockRow);
    const Block out = given[0], in[]{given[1 + kInput]...};
    const int64_t masks[]{(in[kInput].column_stride == 0 ? 0 : -1)...}, last = count - kLine;
    [[maybe_unused]] const std::array<T, sizeof...(kExtra)> numbers{
        value_of<T>(parameters[kExtra])...};
    // A memcpy could move narrower pieces, which a load of a whole vector must then wait for.
    using Bits = hwy::UnsignedFromSize<sizeof(S)>;
    const hn::CappedTag<Bits, kLine> d;
    const auto fill_line = [&](S* target, const auto& vector_at) {
#pragma GCC unroll 2
      for (int64_t i = 0; i < kLine; i += static_cast<int64_t>(hn::MaxLanes(d)))
        hn::StoreU(vector_at(i), d, reinterpret_cast<Bits*>(target + i));
    };
    alignas(64) S repeated[sizeof...(kInput)][kLine], tail[kLine];
    for (int64_t row = 0; row < rows; ++row) {
      const auto start = [&](const Block& block, S* room) -> const S* {
        const auto* first = reinterpret_cast<const S*>(block.from(row, 0).data);
        if (block.column_stride != 0) return first;
        fill_line(room, [&](int64_t) { return hn::Set(d, std::bit_cast<Bits>(*first)); });
        return room;
      };
      const S* const from[]{start(in[kInput], repeated[kInput])...};
      auto* result = reinterpret_cast<S*>(out.from(row, 0).data);
      line_of(tail, {(from[kInput] + (last & masks[kInput]))...}, numbers[kExtra]...);
      for (int64_t i = 0; i < last; i += kLine)
        line_of(result + i, {(from[kInput] + (i & masks[kInput]))...}, numbers[kExtra]...);
      fill_line(result + last,
                [&](int64_t i) { return hn::LoadU(d, reinterpret_cast<Bits*>(tail + i)); });
    }
  }

  static RowsBody rows_for(DType dtype) {
    if constexpr (std::is_same_v<T, float>) {
      if (dtype == kFloat16) return run_rows<Half>;
      if (dtype == kBFloat16) return run_rows<BFloat16>;
    }
    if constexpr (sizeof...(kInput) > 1) return dtype == dtype_of<T> ? run_rows<T> : nullptr;
    return nullptr;
  }
};

// The loop of a transcendental formula, a power or a remainder, on vectors.
template <class F, class T, class Inputs, class Parameters>
struct VectorLoop;

template <class F, class T, std::size_t... kInput, std::size_t... kExtra>
struct VectorLoop<F, T, std::index_sequence<kInput...>, std::index_sequence<kExtra...>> {
  static_assert(!involves_bools<F>(), "a transcendental formula takes and gives numbers");
  using Tag = hn::ScalableTag<T>;
  using Vector = lanes::Vector<Tag>;

  static constexpr std::array<DType, 1 + InnerLoop::kMaxInputs> kDTypes{dtype_of<T>, dtype_of<T>,
                                                                        dtype_of<T>, dtype_of<T>};
  static constexpr std::uint8_t kWork = sizeof(T);

  // Two vectors at a time give the processor a second chain of instructions to work on.
  static HWY_NOINLINE HWY_FLATTEN void pairs(T* result, const void* const* inputs, int64_t count,
                                             [[maybe_unused]] const Parameter* parameters) {
    const Tag d;
    const auto width = static_cast<int64_t>(hn::Lanes(d));
    const T* const from[]{static_cast<const T*>(inputs[kInput])...};
    [[maybe_unused]] const std::array<double, sizeof...(kExtra)> numbers{
        parameters[kExtra].real...};
    for (int64_t i = 0; i < count; i += 2 * width) {
      const Vector first =
          F::formula(Vector(hn::LoadU(d, from[kInput] + i))..., Vector(numbers[kExtra])...);
      const Vector second =
          F::formula(Vector(hn::LoadU(d, from[kInput] + i + width))..., Vector(numbers[kExtra])...);
      hn::StoreU(first.value, d, result + i);
      hn::StoreU(second.value, d, result + i + width);
    }
  }

  // The tail is padded and goes through the very same instructions.
  static void run(void* result, const void* const* inputs, int64_t count,
                  const Parameter* parameters) {
    constexpr int64_t kStep = 2 * hn::MaxLanes(Tag());
    const int64_t rest = count % kStep, whole = count - rest;
    if (whole != 0) pairs(static_cast<T*>(result), inputs, whole, parameters);
    if (rest == 0) return;
    T padded[sizeof...(kInput)][kStep];
    for (auto& input : padded) {
      for (T& element : input) element = 1;  // No function is slow on ones.
    }
    (std::memcpy(padded[kInput], static_cast<const T*>(inputs[kInput]) + whole, rest * sizeof(T)),
     ...);
    const void* const tails[]{padded[kInput]...};
    pairs(padded[0], tails, rest, parameters);
    std::memcpy(static_cast<T*>(result) + whole, padded[0], rest * sizeof(T));
  }
};

template <class F, class T>
constexpr InnerLoop make_loop() {
  using Info = ops::FormulaInfo<F>;
  static_assert(Info::tensors <= InnerLoop::kMaxInputs &&
                Info::scalars <= InnerLoop::kMaxParameters);
  using Inputs = std::make_index_sequence<Info::tensors>;
  using Parameters = std::make_index_sequence<Info::scalars>;
  constexpr bool kOnVectors =
      Info::has(ops::kTranscendental) ||
      (Info::has(ops::kNoSimd) && std::is_floating_point_v<T> && HWY_NATIVE_FMA);
  using Loop = std::conditional_t<kOnVectors, VectorLoop<F, T, Inputs, Parameters>,
                                  ElementLoop<F, T, Inputs, Parameters>>;
  RowsFor rows_for = nullptr;
  if constexpr (std::is_floating_point_v<T> && HWY_TARGET <= HWY_AVX2 && is_cheap<F>()) {
    rows_for = Loop::rows_for;
  }
  return {.run = Loop::run,
          .rows_for = rows_for,
          .dtypes = Loop::kDTypes,
          .inputs = Info::tensors,
          .work = Loop::kWork,
          .scales = Info::is_factor(Info::tensors - 1),
          .divides = Info::has(ops::kDivides)};
}

}  // namespace
}  // namespace limpid::kernels::simd
