#include "kernels/pointwise/loops.h"

#include "kernels/simd/inner_loop.h"
#include "kernels/simd/vector_math.h"

#include <cmath>

namespace limpid::kernels {
namespace simd {
namespace {

using enum Pointwise;

constexpr Level kLevel = Level::LIMPID_LEVEL;

// The work of a division of integers or a call to the C library.
constexpr std::uint8_t kSlow = 32;

// ---- Arithmetic in which integers wrap around --------------------------------------------------

// At least as wide as an int, to which C++ would otherwise promote it.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<decltype(+x)>>(x);
  } else {
    return x;
  }
}

// clang-format off
template <class T> T plus(T x, T y) { return static_cast<T>(wrapping(x) + wrapping(y)); }
template <class T> T times(T x, T y) { return static_cast<T>(wrapping(x) * wrapping(y)); }
template <class T> T negated(T x) { return static_cast<T>(-wrapping(x)); }
template <class T> bool is_negative(T x) { return x < T{0}; }
template <class T> bool is_nan(T x) { return std::is_floating_point_v<T> && std::isnan(x); }
template <class T> T larger(T x, T y) { return is_nan(y) ? y : x < y ? y : x; }
template <class T> T smaller(T x, T y) { return is_nan(y) ? y : y < x ? y : x; }
// clang-format on

// The processor traps on a divisor of 0, and on the lowest integer over -1.
template <class T>
bool may_trap(T divisor) {
  return divisor == 0 || (std::is_signed_v<T> && divisor == static_cast<T>(-1));
}

// What is left by a division that rounds towards zero.
template <class T>
T left_over(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return may_trap(y) ? 0 : x % y;
  } else {
    return std::fmod(x, y);
  }
}

// Whether rounding a quotient down is not the same as rounding it towards zero.
template <class T>
bool rounds_away(T left, T y) {
  return left != 0 && is_negative(left) != is_negative(y);
}

template <class T>
T truncated_quotient(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return may_trap(y) ? times(x, y) : x / y;
  } else {
    return std::trunc(x / y);
  }
}

template <class T>
T floored_quotient(T x, T y) {
  const T left = left_over(x, y);
  if constexpr (std::is_integral_v<T>) {
    return truncated_quotient(x, y) - rounds_away(left, y);
  } else {
    // Not floor(x / y), which may round up first: 1 / 0.1 gives 10, but 0.1 fits only 9 times.
    if (y == 0) return x / y;
    const T nearly_whole = (x - left) / y - rounds_away(left, y), whole = std::floor(nearly_whole);
    if (nearly_whole == 0) return std::copysign(T{0}, x / y);
    return nearly_whole - whole > T{0.5} ? whole + 1 : whole;
  }
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    // Only 1 and -1 have an inverse that does not round to 0.
    if (is_negative(exponent) && base != 1 && base != static_cast<T>(-1)) return 0;
    T result = 1;
    for (auto rest = wrapping(exponent); rest != 0; rest >>= 1, base = times(base, base)) {
      if (rest & 1) result = times(result, base);
    }
    return result;
  } else {
    return std::pow(base, exponent);
  }
}

// ---- The tables --------------------------------------------------------------------------------

struct Loops {
  PointwiseLoops::ForDType entries{};

  constexpr InnerLoop& operator[](Pointwise function) {
    return entries[static_cast<int>(function)];
  }

  // The second argument is an input of `function`, and a parameter of `with_scalar`.
  template <int kParameters = 0, class F>
  constexpr void both(Pointwise function, Pointwise with_scalar, F f, std::uint8_t work = 1) {
    (*this)[function] = on_elements<2, kParameters>(f, work);
    (*this)[with_scalar] = on_elements<1, kParameters + 1>(f, work);
  }
};

// Some of these have twins on vectors in chain.cpp, which must round alike.
// clang-format off
template <class T>
constexpr void add_numeric(Loops& t) {
  t[Neg] = on_elements<1>([](T x) { return negated(x); });
  t[Sign] = on_elements<1>([](T x) -> T { return x > 0 ? 1 : is_negative(x) ? -1 : 0; });
  t[Square] = on_elements<1>([](T x) { return times(x, x); });
  t[Cube] = on_elements<1>([](T x) { return times(times(x, x), x); });
  t[Relu] = on_elements<1>([](T x) -> T { return is_negative(x) ? 0 : x; });
  t[IsNan] = on_elements<1>([](T x) { return is_nan(x); });

  t.both<1>(Add, AddScalar, [](T x, T y, T alpha) { return plus(x, times(alpha, y)); });
  t.both(Mul, MulScalar, [](T x, T y) { return times(x, y); });
  t.both(Pow, PowScalar, [](T x, T y) { return power(x, y); }, kSlow);
  t.both(Remainder, RemainderScalar, [](T x, T y) {
    const T left = left_over(x, y);
    return rounds_away(left, y) ? plus(left, y) : left;
  }, kSlow);
  t[DivTrunc] = on_elements<2>([](T x, T y) { return truncated_quotient(x, y); }, kSlow);
  t[DivFloor] = on_elements<2>([](T x, T y) { return floored_quotient(x, y); }, kSlow);
  t[Maximum] = on_elements<2>([](T x, T y) { return larger(x, y); });
  t[Minimum] = on_elements<2>([](T x, T y) { return smaller(x, y); });
  t[Clamp] = on_elements<1, 2>([](T x, T min, T max) { return smaller(larger(x, min), max); });
  t[Addcmul] = on_elements<3, 1>([](T x, T y, T z, T v) { return plus(x, times(times(v, y), z)); });
  t[Where] = on_elements<3>([](bool condition, T x, T y) { return condition ? x : y; });
  t[MaskedFill] = on_elements<2, 1>([](T x, bool mask, T value) { return mask ? value : x; });

  t.both(Eq, EqScalar, [](T x, T y) { return x == y; });
  t.both(Ne, NeScalar, [](T x, T y) { return x != y; });
  t.both(Lt, LtScalar, [](T x, T y) { return x < y; });
  t.both(Le, LeScalar, [](T x, T y) { return x <= y; });
  t.both(Gt, GtScalar, [](T x, T y) { return x > y; });
  t.both(Ge, GeScalar, [](T x, T y) { return x >= y; });
}

template <class T>
constexpr void add_integer(Loops& t) {
  t[Abs] = on_elements<1>([](T x) { return is_negative(x) ? negated(x) : x; });
  t[Floor] = t[Ceil] = t[Round] = on_elements<1>([](T x) { return x; });
  if constexpr (dtype_of<T> == kUInt8) {
    t[LogicalAnd] = on_elements<2>([](bool x, bool y) { return x && y; });
    t[LogicalOr] = on_elements<2>([](bool x, bool y) { return x || y; });
    t[LogicalNot] = on_elements<1>([](bool x) { return !x; });
  }
}

template <class T>
constexpr void add_floating(Loops& t) {
  t[Abs] = on_elements<1>([](T x) { return std::abs(x); });
  t[Floor] = on_elements<1>([](T x) { return std::floor(x); });
  t[Ceil] = on_elements<1>([](T x) { return std::ceil(x); });
  t[Round] = on_elements<1>([](T x) { return std::nearbyint(x); });
  t[Reciprocal] = on_elements<1>([](T x) { return 1 / x; });
  t[Sqrt] = on_elements<1>([](T x) { return std::sqrt(x); }, 2);
  t[Rsqrt] = on_elements<1>([](T x) { return 1 / std::sqrt(x); }, 2);
  t[LeakyRelu] = on_elements<1, 1>([](T x, T slope) { return x > 0 ? x : x * slope; });
  t.both(Div, DivScalar, [](T x, T y) { return x / y; });
  t[Addcdiv] = on_elements<3, 1>([](T x, T y, T z, T value) { return x + value * y / z; });
  // From the nearer end, so that weights of 0 and 1 give the ends exactly.
  t[Lerp] = on_elements<2, 1>([](T start, T end, T weight) {
    const bool early = std::abs(weight) < T{0.5};
    return (early ? start : end) + (early ? weight : weight - 1) * (end - start);
  });

  t[TanhBackward] = on_elements<2>([](T g, T y) { return g * (1 - y * y); });
  t[SigmoidBackward] = on_elements<2>([](T g, T y) { return g * (1 - y) * y; });
  t[ThresholdBackward] = on_elements<2, 1>([](T g, T x, T limit) { return x <= limit ? 0 : g; });
  t[LeakyReluBackward] = on_elements<2, 1>([](T g, T x, T slope) { return x > 0 ? g : g * slope; });
}

template <class T>
constexpr void add_transcendental(Loops& t) {
  using V = hn::Vec<hn::ScalableTag<T>>;
  t[Exp] = on_vectors<T>([](V x) { return exp(x); });
  t[Expm1] = on_vectors<T>([](V x) { return expm1(x); });
  t[Log] = on_vectors<T>([](V x) { return log(x); });
  t[Log1p] = on_vectors<T>([](V x) { return log1p(x); });
  t[Sin] = on_vectors<T>([](V x) { return sin(x); });
  t[Cos] = on_vectors<T>([](V x) { return cos(x); });
  t[Tanh] = on_vectors<T>([](V x) { return tanh(x); });
  t[Sigmoid] = on_vectors<T>([](V x) { return sigmoid(x); });
  t[Erf] = on_vectors<T>([](V x) { return erf(x); });
  t[Gelu] = on_vectors<T>([](V x) { return gelu(x); });
  t[GeluTanh] = on_vectors<T>([](V x) { return gelu_tanh(x); });
  t[Silu] = on_vectors<T>([](V x) { return x * sigmoid(x); });

  t[GeluBackward] = on_vectors<T, 2>([](V g, V x) {
    const V density = exp(x * x * splat<V>(-0.5)) * splat<V>(0.3989422804014327);
    return g * hn::MulAdd(x, density, normal_cdf(x));
  });
  t[GeluTanhBackward] = on_vectors<T, 2>([](V g, V x) {
    const V gate = gelu_tanh_gate(x);
    const V slope = hn::MulAdd(x * x, splat<V>(3 * kGeluCubic), splat<V>(kGeluLinear));
    return g * hn::MulAdd(x * gate * (splat<V>(1) - gate), slope, gate);
  });
  t[SiluBackward] = on_vectors<T, 2>([](V g, V x) {
    const V gate = sigmoid(x);
    return g * hn::MulAdd(x * gate, splat<V>(1) - gate, gate);
  });
}
// clang-format on

template <class T>
constexpr PointwiseLoops::ForDType loops_for() {
  Loops loops;
  if constexpr (std::is_floating_point_v<T>) {
    add_numeric<T>(loops);
    add_floating<T>(loops);
    add_transcendental<T>(loops);
  } else if constexpr (kLevel == Level::Baseline) {
    add_numeric<T>(loops);
    add_integer<T>(loops);
  }
  return loops.entries;
}

template <class T>
constexpr PointwiseLoops::ForDType kLoops = loops_for<T>();

const PointwiseLoops::ForDType& for_dtype(DType dtype) {
  return *visit_dtype(dtype, []<class T>(T) {
    return &kLoops<std::conditional_t<detail::is_half(dtype_of<T>), float, Stored<T>>>;
  });
}

}  // namespace
}  // namespace simd

template <Level>
const PointwiseLoops& PointwiseLoops::at() {
  static constexpr PointwiseLoops kTable{simd::for_dtype};
  return kTable;
}
template const PointwiseLoops& PointwiseLoops::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
