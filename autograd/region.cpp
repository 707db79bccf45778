#include "autograd/region.h"

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "core/dimension_order.h"
#include "ops/precision.h"
#include "ops/views/views.h"

#include <algorithm>

namespace limpid::autograd {
namespace {

Tensor run(const BoundOp& op, Operands operands) {
  if (const auto* view = op.as<ops::View>()) return operands[0].reshape(view->size);
  return detail::dispatch_one(op.op(), op.attributes(), operands, op.op().plain_form);
}

Tensor run(const BoundOp& op, const Tensor& operand) { return run(op, {&operand, 1}); }

// The geometry that `view` gives to a contiguous tensor.
Spec seen(const BoundOp& view, const Dims& sizes) {
  Spec spec(sizes, kFloat32);
  view.op().view(view.attributes(), spec);
  return spec;
}

BoundOp inverse(const BoundOp& view, const Dims& sizes) {
  return view.op().inverse(view.attributes(), {sizes, kFloat32});
}

ops::Window window_of(const Geometry& geometry) {
  return {geometry.sizes, geometry.strides, geometry.offset};
}

// Zeros of these sizes, with each slice of `terms` added at its place along `dim`.
Tensor add_at(const Dims& sizes, int64_t dim, const Tensor& places, const Tensor& terms) {
  const Tensor wide = ops::precise(terms);
  return zeros(sizes, wide.options()).index_add(dim, places.reshape(-1), wide).to(terms.dtype());
}

// Adds each element of `gradient` to the place among `count` that `window` has for it.
Tensor add_up(ops::Window window, int64_t count, Tensor gradient) {
  Dims repeated;
  for (int64_t d = 0; d < gradient.dim(); ++d) {
    if (window.stride[d] == 0 && window.size[d] > 1) repeated.push_back(d);
  }
  if (!repeated.empty()) gradient = gradient.sum(repeated, true);
  window.size = gradient.sizes();
  if (!Geometry{window.size, window.stride}.overlaps_itself()) {
    const Tensor flat = zeros(count, gradient.options());
    return window_scatter(flat, gradient, window.size, window.stride, window.offset);
  }
  const Tensor places = call(window, arange(count, gradient.options().dtype(kInt64)));
  return add_at(count, 0, places, gradient.reshape(-1));
}

Tensor add_up(const ops::Unfold& unfold, const Dims& sizes, const Tensor& gradient) {
  const int64_t dim = wrap_dim(unfold.dimension, std::ssize(sizes));
  const Tensor places =
      arange(sizes[dim], gradient.options().dtype(kInt64)).unfold(0, unfold.size, unfold.step);
  return add_at(sizes, dim, places, gradient.movedim(-1, dim + 1).flatten(dim, dim + 1));
}

}  // namespace

Tensor view_gradient(const BoundOp& view, const Dims& sizes, const Tensor& gradient) {
  if (const auto* window = view.as<ops::Window>()) return add_up(*window, sizes[0], gradient);
  // Whether windows do overlap depends on their count too, which may be a dynamic size.
  if (const auto* unfold = view.as<ops::Unfold>();
      unfold != nullptr && !sizes.empty() && (unfold->size > unfold->step || unfold->step == 1)) {
    return add_up(*unfold, sizes, gradient);
  }
  const BoundOp back = inverse(view, sizes);
  if (back.op().has(kView)) return run(back, gradient);
  if (view.as<ops::Slice>() != nullptr && gradient.sizes() == sizes) return gradient;
  const Results operands{zeros(sizes, gradient.options()), gradient};
  return dispatch({.op = &back.op(),
                   .attributes = back.attributes(),
                   .operands = operands,
                   .reuse = !GradMode::is_enabled()})[0];
}

Region::Region(const Geometry& base, const Geometry& view)
    : base_(base), view_(view), reached_(base.sizes) {
  if (base.numel() > 0 && view.numel() > 0 && view.offset >= base.offset &&
      !base.overlaps_itself()) {
    box_ = find_box();
    direct_ = box_ || find_window();
  }
  if (direct_) return;
  const int64_t start = std::min(base.offset, view.offset);
  base_.offset -= start;
  view_.offset -= start;
  span_ = std::max(base_.offset + base.extent(), view_.offset + view.extent());
}

void Region::add_step(BoundOp view) {
  const Dims next = seen(view, reached_).sizes;
  const auto* permute = view.as<ops::Permute>();
  const bool idle = permute != nullptr ? std::ranges::is_sorted(permute->dims) : next == reached_;
  if (idle && view.as<ops::Window>() == nullptr) return;
  steps_.push_back({std::move(view), std::exchange(reached_, next)});
}

// The common case: each dimension of the view runs along one dimension of the base.
bool Region::find_box() {
  const Dims order = outermost_first(base_.strides);
  Dims start = Dims::filled(base_.rank(), 0), runner = Dims::filled(base_.rank(), -1);
  int64_t rest = view_.offset - base_.offset;
  for (const int64_t d : order) {
    if (base_.sizes[d] == 1) continue;
    start[d] = std::min(rest / base_.strides[d], base_.sizes[d] - 1);
    rest -= start[d] * base_.strides[d];
  }
  if (rest != 0) return false;
  for (int64_t v = 0; v < view_.rank(); ++v) {
    if (view_.sizes[v] == 1) continue;
    const int64_t stride = view_.strides[v];
    const auto* along = std::ranges::find_if(order, [&](int64_t d) {
      return runner[d] < 0 && base_.sizes[d] > 1 && stride > 0 && stride % base_.strides[d] == 0 &&
             start[d] + (view_.sizes[v] - 1) * (stride / base_.strides[d]) < base_.sizes[d];
    });
    if (along == order.end()) return false;
    runner[*along] = v;
  }

  Dims kept;  // For each remaining dimension, the view's dimension.
  for (int64_t d = 0; d < base_.rank(); ++d) {
    const int64_t dim = std::ssize(kept), v = runner[d];
    if (v >= 0) {
      const int64_t step = view_.strides[v] / base_.strides[d];
      add_step(ops::Slice{dim, start[d], start[d] + (view_.sizes[v] - 1) * step + 1, step});
    } else if (base_.sizes[d] > 1) {
      add_step(ops::Select{dim, start[d]});
      continue;
    }
    kept.push_back(v >= 0 || kept.empty() ? v : kept.back());
  }
  Dims permutation = all_dims(std::ssize(kept));
  std::ranges::stable_sort(permutation, {}, [&](int64_t dim) { return kept[dim]; });
  add_step(ops::Permute{permutation});
  add_step(ops::View{view_.sizes});
  return true;
}

// A dense base is a flat range of the storage, up to a permutation of its dimensions.
bool Region::find_window() {
  const int64_t count = base_.numel(), offset = view_.offset - base_.offset;
  if (base_.extent() != count || offset + view_.extent() > count) return false;
  if (!base_.is_contiguous()) add_step(ops::Permute{outermost_first(base_.strides)});
  if (view_.is_contiguous() && view_.numel() == count) {
    add_step(ops::View{view_.sizes});
  } else {
    add_step(ops::View{count});
    add_step(ops::Window{view_.sizes, view_.strides, offset});
  }
  return true;
}

Tensor Region::take(const Tensor& of_base) const {
  if (!direct_) return call(window_of(view_), add_up(window_of(base_), span_, of_base));
  Tensor part = of_base;
  for (const ViewStep& step : steps_) part = run(step.view, part);
  return part;
}

Tensor Region::clear(const Tensor& of_base) const {
  if (direct_) return cleared(of_base, 0);
  const TensorOptions flags = of_base.options().dtype(kBool);
  const Tensor written = window_scatter(zeros(span_, flags), ones(view_.sizes, flags), view_.sizes,
                                        view_.strides, view_.offset);
  return of_base.masked_fill(call(window_of(base_), written), 0);
}

Tensor Region::cleared(const Tensor& gradient, std::size_t first_step) const {
  if (gradient.numel() == view_.numel()) return zeros(gradient.sizes(), gradient.options());
  const ViewStep& step = steps_[first_step];
  const Dims sizes = seen(step.view, step.from).sizes;
  const Tensor part = product(sizes) == view_.numel()
                          ? zeros(sizes, gradient.options())
                          : cleared(run(step.view, gradient), first_step + 1);
  const BoundOp back = inverse(step.view, step.from);
  return back.op().has(kView) ? run(back, part) : run(back, Results{gradient, part});
}

Tensor Region::spread(const Tensor& of_view) const {
  Tensor gradient = of_view;
  if (direct_) {
    for (std::size_t i = steps_.size(); i-- > 0;) {
      gradient = view_gradient(steps_[i].view, steps_[i].from, gradient);
    }
    return gradient;
  }
  const ops::Window base = window_of(base_);
  gradient = call(base, add_up(window_of(view_), span_, gradient));
  if (!base_.overlaps_itself()) return gradient;
  // Elements of the base that overlap share the gradient of their memory location.
  return gradient / call(base, add_up(base, span_, ones(base_.sizes, gradient.options())));
}

}  // namespace limpid::autograd
