#include "kernels/pointwise/pointwise.h"

#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "kernels/loops/copy.h"
#include "kernels/loops/strided_loop.h"
#include "kernels/runtime/parallel.h"

#include <atomic>
#include <cstring>

namespace limpid::kernels {
namespace {

using detail::data;

// ---- Running a plan ----------------------------------------------------------------------------

void require_no_zero(const Tensor& divisor, DType dtype) {
  const Layout layout = layout_of(divisor);
  void* const start = data(divisor);
  const InnerLoop& is_zero = inner_loop(Formulas::id<ops::EqScalar>, dtype);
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
  const StridedLoop loop(layouts[0].sizes, {layouts, 1 + in.size()}, plan.loop->dtypes, 1);
  if (plan.run_unbuffered(loop, starts)) return;
  const auto run_tile = [&](void* const* tiles, int64_t count) {
    plan.loop->run(tiles[0], tiles + 1, count, plan.parameters.data());
  };
  loop.run(starts, run_tile, plan.loop->work);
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

template <class Op>
[[gnu::always_inline]] inline PointwisePlan plan(const Op& op, Operands in, DType result) {
  return ops::with_formula(op, [&]<class F>(const F&, const auto&... scalars) -> PointwisePlan {
    using Info = ops::FormulaInfo<F>;
    static_assert(!Info::has(ops::kScales) || Info::scalars <= 1);
    const DType dtype = Info::common_dtype(in, result, scalars...);
    return {&inner_loop(Formulas::id<F>, dtype),
            {(Info::has(ops::kScales) ? factor(scalars, dtype) : value(scalars, dtype))...},
            dtype,
            Formulas::id<F>};
  });
}

/// The entry of a pointwise operator.
struct Planner {
  PointwisePlan (*plan)(const void* attributes, Operands in, DType result);
};

// ---- The fast path -----------------------------------------------------------------------------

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

bool run_short(const Call& call, Tensor& result, const PointwisePlan& plan,
               const void* const* starts) {
  const Tensor& first = call.operands[0];
  if (call.form == Form::Fresh) {
    using detail::TensorImpl;
    result =
        call.reuse ? first : Tensor(detail::make_ref<TensorImpl>(TensorImpl::Like{*first.impl()}));
  }
  plan.loop->run(data(result.defined() ? result : first), starts, first.impl()->numel(),
                 plan.parameters.data());
  return true;
}

template <class Op>
bool fast_path(const Call& call, Tensor& result) {
  const void* starts[InnerLoop::kMaxInputs];
  if (!is_easy(call, starts)) return false;
  const Op& op = detail::unerase<Op>(call.attributes);
  if (!needs_no_check(op)) check(call);
  const DType dtype = call.operands[0].impl()->spec().dtype;
  return run_short(call, result, plan(op, call.operands, dtype), starts);
}

// ---- The operators -----------------------------------------------------------------------------

void install(Operator& op, Planner planner) {
  op.set_entry(planner);
  op.set_entry(CpuKernel{[planner](const void* attributes, Operands in, Operands out) {
    run(planner.plan(attributes, in, out[0].impl()->spec().dtype), in, out[0]);
  }});
}

template <class Op>
void install() {
  install(*detail::declared<Op>, {[](const void* op, Operands in, DType result) {
    return plan(detail::unerase<Op>(op), in, result);
  }});
  if constexpr (!involves_bools<Op>()) detail::declared<Op>->fast_path = fast_path<Op>;
}

}  // namespace

bool PointwisePlan::rounds(std::size_t k, const Spec& input) const {
  if (!detail::is_half(dtype) || input.dtype == dtype) return false;
  if (!is_floating(input.dtype) && detail::info(input.dtype).digits <= detail::info(dtype).digits)
    return false;
  return !(loop->scales && k + 1 == loop->inputs && input.rank() == 0);
}

bool PointwisePlan::run_unbuffered(const StridedLoop& walk, void* const* data) const {
  const auto stored = loop->rows_for != nullptr ? walk.unbuffered_dtype() : std::nullopt;
  const RowsBody body = stored ? loop->rows_for(*stored) : nullptr;
  if (body == nullptr) return false;
  walk.run_unbuffered(data, [&](const Block* blocks, int64_t rows, int64_t columns) {
    body(blocks, rows, columns, parameters.data());
  });
  return true;
}

std::optional<PointwisePlan> plan_pointwise(const Call& call) {
  const auto* planner = call.op->entry<Planner>();
  if (planner == nullptr) return std::nullopt;
  Specs results;
  call.op->shape(call.attributes, call.operands, results);
  return planner->plan(call.attributes, call.operands, results[0].dtype);
}

void install_pointwise() {
  []<class... Ops>(ops::TypeList<Ops...>) { (install<Ops>(), ...); }(ops::PointwiseOperators());
}

}  // namespace limpid::kernels
