#include "kernels/pointwise/pointwise.h"

#include "core/check.h"
#include "dispatch/declare.h"
#include "kernels/loops/copy.h"
#include "kernels/loops/strided_loop.h"
#include "kernels/runtime/parallel.h"
#include "ops/pointwise/pointwise.h"

#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>

namespace limpid::kernels {
namespace {

using detail::data;
using P = Pointwise;

// ---- Running a plan ----------------------------------------------------------------------------

void require_no_zero(const Tensor& divisor, DType dtype) {
  const Layout layout = layout_of(divisor);
  void* const start = data(divisor);
  const InnerLoop& is_zero = inner_loop(P::EqScalar, dtype);
  std::atomic<bool> found = false;
  StridedLoop(layout.sizes, {&layout, 1}, {&dtype, 1}, 0)
      .run(&start, [&](void* const* tile, int64_t count) {
        const Parameter zero{.integer = 0};
        std::uint8_t zeros[kTile];
        is_zero.run(zeros, tile, count, &zero);
        if (std::memchr(zeros, 1, count) != nullptr) found = true;
      });
  require(!found, "cannot divide integers by zero, which the divisor holds");
}

[[gnu::noinline]] void run_strided(const PointwisePlan& plan, Operands in, const Tensor& out) {
  constexpr int kMaxInputs = InnerLoop::kMaxInputs;
  Tensor rounded[kMaxInputs];
  Layout layouts[1 + kMaxInputs]{layout_of(out)};
  void* starts[1 + kMaxInputs]{data(out)};
  for (std::size_t k = 0; k < in.size(); ++k) {
    if (plan.rounds(k, in[k].spec())) rounded[k] = duplicate(in[k], plan.dtype);
    const Tensor& input = rounded[k].defined() ? rounded[k] : in[k];
    layouts[1 + k] = layout_of(input);
    starts[1 + k] = data(input);
  }
  const auto run_tile = [&](void* const* tiles, int64_t count) {
    plan.loop->run(tiles[0], tiles + 1, count, plan.parameters.data());
  };
  StridedLoop(layouts[0].sizes, {layouts, 1 + in.size()}, plan.loop->dtypes, 1)
      .run(starts, run_tile, plan.loop->work);
}

void run(const PointwisePlan& plan, Operands in, const Tensor& out) {
  const InnerLoop& loop = *plan.loop;
  const int64_t count = out.impl()->numel();
  if (plan.divides_integers() && count > 0) require_no_zero(in[1], plan.dtype);

  const auto is_run_of = [count](const Tensor& tensor, DType dtype) {
    const detail::TensorImpl& impl = *tensor.impl();
    return impl.is_contiguous() && impl.numel() == count && impl.spec().dtype == dtype;
  };
  if (count * loop.work >= 2 * kGrain || !is_run_of(out, loop.dtypes[0]))
    return run_strided(plan, in, out);
  const void* inputs[InnerLoop::kMaxInputs];
  for (std::size_t k = 0; k < in.size(); ++k) {
    if (!is_run_of(in[k], loop.dtypes[1 + k])) return run_strided(plan, in, out);
    inputs[k] = data(in[k]);
  }
  loop.run(data(out), inputs, count, plan.parameters.data());
}

// ---- Making a plan -----------------------------------------------------------------------------

PointwisePlan plan(P function, DType dtype, Parameter first = {}, Parameter second = {}) {
  return {&inner_loop(function, dtype), {first, second}, dtype, function};
}

// A factor keeps the precision that is computed in, so that float16 can be scaled by 1e5.
[[gnu::always_inline]] inline Parameter factor(const Scalar& scalar, DType dtype) {
  if (is_floating(dtype)) return {.real = scalar.to<double>()};
  return {.integer = dtype == kBool ? scalar.to<bool>() : scalar.to<int64_t>()};
}

// Any other scalar is a value of the dtype, so that float16's 0.1 equals 0.1.
Parameter value(const Scalar& scalar, DType dtype) {
  if (!detail::is_half(dtype)) return factor(scalar, dtype);
  return {.real = dtype == kFloat16 ? float{scalar.to<Half>()} : float{scalar.to<BFloat16>()}};
}

Parameter negated(const Scalar& scalar, DType dtype) {
  if (is_floating(dtype)) return {.real = -value(scalar, dtype).real};
  return {.integer = static_cast<int64_t>(-scalar.to<std::uint64_t>())};
}

PointwisePlan plan_power(const Scalar& exponent, DType dtype) {
  static constexpr std::pair<double, P> kShortcuts[]{
      {2, P::Square}, {3, P::Cube}, {0.5, P::Sqrt}, {-0.5, P::Rsqrt}, {-1, P::Reciprocal}};
  for (const auto& [special, function] : kShortcuts) {
    if (exponent.to<double>() == special) return plan(function, dtype);
  }
  return plan(P::PowScalar, dtype, value(exponent, dtype));
}

PointwisePlan plan_clamp(const ops::Clamp& op, DType dtype) {
  const auto [lowest, highest] = visit_dtype(dtype, []<class T>(T) -> std::pair<Scalar, Scalar> {
    if constexpr (is_floating(dtype_of<T>)) return {-HUGE_VAL, HUGE_VAL};
    return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  });
  return plan(P::Clamp, dtype, value(op.min.value_or(lowest), dtype),
              value(op.max.value_or(highest), dtype));
}

// ---- The operators -----------------------------------------------------------------------------

struct Planner {
  const Operator* op;
  PointwisePlan (*plan)(const void* attributes, Operands in, DType result);
};

// Never destroyed, like the operators themselves.
std::vector<Planner>& planners() {
  static auto& all = *new std::vector<Planner>;
  return all;
}

// Whether the operands are short runs of the same sizes and dtype, of which the first, if it is to
// be written, either is another or lies apart from it.
[[gnu::always_inline]] inline bool are_short_runs(Operands in, bool writes, const void** starts) {
  const detail::TensorImpl& first = *in[0].impl();
  const DType dtype = first.spec().dtype;
  if (!first.is_contiguous() || first.numel() == 0 || first.numel() > kTile) return false;
  const std::byte* const start = first.data();
  const int64_t bytes = first.numel() * element_size(dtype);
  starts[0] = start;
  for (std::size_t k = 1; k < in.size(); ++k) {
    const detail::TensorImpl& other = *in[k].impl();
    if (!other.is_contiguous() || other.spec().dtype != dtype ||
        other.spec().sizes != first.spec().sizes)
      return false;
    const std::byte* const own = other.data();
    if (writes && own != start && own < start + bytes && start < own + bytes) return false;
    starts[k] = own;
  }
  return true;
}

// Whether the shape rule finds no fault with these attributes, for floats.
template <class Op>
bool needs_no_check(const Op& op) {
  if constexpr (std::is_same_v<Op, ops::Add> || std::is_same_v<Op, ops::Sub>) {
    return op.alpha.dtype() == kInt64;
  } else {
    return std::is_empty_v<Op> || std::is_same_v<Op, ops::MulScalar> ||
           std::is_same_v<Op, ops::DivScalar>;
  }
}

// With few elements, most of a call's time would go on finding that it is an easy one.
bool is_easy(const Call& call, const void** starts) {
  const DType dtype = call.operands[0].impl()->spec().dtype;
  return call.form != Form::Out && (dtype == kFloat32 || dtype == kFloat64) &&
         are_short_runs(call.operands, call.form == Form::InPlace || call.reuse, starts);
}

[[gnu::noinline]] void check(const Call& call) {
  Specs unused;
  call.op->shape(call.attributes, call.operands, unused);
}

bool short_cut(const Call& call, Tensor& result, const PointwisePlan& plan,
               const void* const* starts) {
  const Tensor& first = call.operands[0];
  for (std::size_t k = 0; k <= call.operands.size(); ++k) {
    if (plan.loop->dtypes[k] != plan.dtype) return false;  // A truth value is involved.
  }
  if (call.form == Form::Fresh) {
    using detail::TensorImpl;
    result =
        call.reuse ? first : Tensor(detail::make_ref<TensorImpl>(TensorImpl::Like{*first.impl()}));
  }
  plan.loop->run(data(result.defined() ? result : first), starts, first.impl()->numel(),
                 plan.parameters.data());
  return true;
}

// `Make` is a lambda that captures nothing: (attributes, operands, the result's dtype) -> plan.
template <class Op, class Make>
void install(Make /*make*/) {
  set_kernel<Op>([](const Op& op, Operands in, Operands out) {
    run(Make{}(op, in, out[0].impl()->spec().dtype), in, out[0]);
  });
  detail::declared<Op>->short_cut = [](const Call& call, Tensor& result) {
    const void* starts[InnerLoop::kMaxInputs];
    if (!is_easy(call, starts)) return false;
    const Op& op = detail::unerase<Op>(call.attributes);
    if (!needs_no_check(op)) check(call);
    const DType dtype = call.operands[0].impl()->spec().dtype;
    return short_cut(call, result, Make{}(op, call.operands, dtype), starts);
  };
  planners().push_back({detail::declared<Op>, [](const void* op, Operands in, DType result) {
                          return Make{}(detail::unerase<Op>(op), in, result);
                        }});
}

template <class Op, P kFunction>
void plain() {
  install<Op>([](const Op&, Operands, DType dtype) { return plan(kFunction, dtype); });
}

template <class Op, P kFunction, auto kParameter>
void with_scalar() {
  install<Op>([](const Op& op, Operands, DType dtype) {
    const auto& [scalar] = op;
    return plan(kFunction, dtype, kParameter(scalar, dtype));
  });
}

template <class Op, P kFunction, class ScalarOp, P kScalarFunction>
void comparison() {
  install<Op>([](const Op&, Operands in, DType) { return plan(kFunction, result_type(in)); });
  install<ScalarOp>([](const ScalarOp& op, Operands in, DType) {
    const DType dtype = result_type(in[0], op.other);
    return plan(kScalarFunction, dtype, value(op.other, dtype));
  });
}

template <class Op, auto kAlpha>
void sum_with_scalar() {
  install<Op>([](const Op& op, Operands, DType dtype) {
    return plan(P::AddScalar, dtype, value(op.other, dtype), kAlpha(op.alpha, dtype));
  });
}

template <class Op, P kExact, P kApproximate>
void gelu() {
  install<Op>([](const Op& op, Operands, DType dtype) {
    return plan(op.approximate == "tanh" ? kApproximate : kExact, dtype);
  });
}

}  // namespace

bool PointwisePlan::rounds(std::size_t k, const Spec& input) const {
  if (!detail::is_half(dtype) || input.dtype == dtype) return false;
  if (!is_floating(input.dtype) && detail::info(input.dtype).digits <= detail::info(dtype).digits)
    return false;
  const bool is_factor = (function == P::Mul || function == P::Div) && k == 1 && input.rank() == 0;
  return !is_factor;
}

bool PointwisePlan::divides_integers() const {
  return !is_floating(dtype) &&
         (function == P::DivTrunc || function == P::DivFloor || function == P::Remainder);
}

std::optional<PointwisePlan> plan_pointwise(const Call& call) {
  for (const Planner& planner : planners()) {
    if (planner.op != call.op) continue;
    Specs results;
    call.op->shape(call.attributes, call.operands, results);
    return planner.plan(call.attributes, call.operands, results[0].dtype);
  }
  return std::nullopt;
}

void install_pointwise() {
  using namespace ops;
  plain<Neg, P::Neg>();
  plain<Abs, P::Abs>();
  plain<Sign, P::Sign>();
  plain<Floor, P::Floor>();
  plain<Ceil, P::Ceil>();
  plain<Round, P::Round>();
  plain<Reciprocal, P::Reciprocal>();
  plain<Sqrt, P::Sqrt>();
  plain<Rsqrt, P::Rsqrt>();
  plain<Exp, P::Exp>();
  plain<Expm1, P::Expm1>();
  plain<Log, P::Log>();
  plain<Log1p, P::Log1p>();
  plain<Sin, P::Sin>();
  plain<Cos, P::Cos>();
  plain<Tanh, P::Tanh>();
  plain<Sigmoid, P::Sigmoid>();
  plain<Erf, P::Erf>();
  plain<Relu, P::Relu>();
  plain<Silu, P::Silu>();
  plain<Mul, P::Mul>();
  plain<Div, P::Div>();
  plain<Remainder, P::Remainder>();
  plain<Pow, P::Pow>();
  plain<Maximum, P::Maximum>();
  plain<Minimum, P::Minimum>();
  plain<Where, P::Where>();
  plain<LogicalAnd, P::LogicalAnd>();
  plain<LogicalOr, P::LogicalOr>();
  plain<LogicalNot, P::LogicalNot>();
  plain<TanhBackward, P::TanhBackward>();
  plain<SigmoidBackward, P::SigmoidBackward>();
  plain<SiluBackward, P::SiluBackward>();

  with_scalar<Add, P::Add, value>();
  with_scalar<Sub, P::Add, negated>();
  with_scalar<MulScalar, P::MulScalar, factor>();
  with_scalar<DivScalar, P::DivScalar, factor>();
  with_scalar<RemainderScalar, P::RemainderScalar, value>();
  with_scalar<Addcmul, P::Addcmul, factor>();
  with_scalar<Addcdiv, P::Addcdiv, factor>();
  with_scalar<Lerp, P::Lerp, factor>();
  with_scalar<MaskedFill, P::MaskedFill, value>();
  with_scalar<LeakyRelu, P::LeakyRelu, factor>();
  with_scalar<LeakyReluBackward, P::LeakyReluBackward, factor>();
  with_scalar<ThresholdBackward, P::ThresholdBackward, value>();

  comparison<Eq, P::Eq, EqScalar, P::EqScalar>();
  comparison<Ne, P::Ne, NeScalar, P::NeScalar>();
  comparison<Lt, P::Lt, LtScalar, P::LtScalar>();
  comparison<Le, P::Le, LeScalar, P::LeScalar>();
  comparison<Gt, P::Gt, GtScalar, P::GtScalar>();
  comparison<Ge, P::Ge, GeScalar, P::GeScalar>();

  sum_with_scalar<AddScalar, value>();
  sum_with_scalar<SubScalar, negated>();
  gelu<Gelu, P::Gelu, P::GeluTanh>();
  gelu<GeluBackward, P::GeluBackward, P::GeluTanhBackward>();
  install<IsNan>([](const IsNan&, Operands in, DType) { return plan(P::IsNan, in[0].dtype()); });
  install<Clamp>([](const Clamp& op, Operands, DType dtype) { return plan_clamp(op, dtype); });
  install<PowScalar>(
      [](const PowScalar& op, Operands, DType dtype) { return plan_power(op.other, dtype); });
  install<DivMode>([](const DivMode& op, Operands, DType dtype) {
    if (!op.rounding_mode) return plan(P::Div, dtype);
    return plan(op.rounding_mode == "floor" ? P::DivFloor : P::DivTrunc, dtype);
  });
}

}  // namespace limpid::kernels
