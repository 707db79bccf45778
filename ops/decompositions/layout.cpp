// Decompositions of the operators that place elements by their positions alone: views and their
// inverses, copies, factories and arrangements.
#include <limpid/ops/copies.h>
#include <limpid/ops/factories.h>
#include <limpid/ops/manipulation.h>
#include <limpid/ops/scatters.h>
#include "core/check.h"
#include "core/dimension_order.h"
#include "dispatch/handlers.h"
#include "ops/decompositions/rules.h"

#include <algorithm>
#include <cmath>

namespace limpid::decompositions {
namespace {

using namespace ops;

// ---- Views and their inverses ------------------------------------------------------------------

// Where a view lies on a row-major base.
template <class View>
Spec placed(const View& view, X base) {
  Spec spec(base.sizes(), base.dtype());
  view.view(spec);
  return spec;
}

// The position in the base of each element of a view, as a list.
Tensor positions(const Spec& view) {
  Tensor all = number(view.offset, kInt64);
  for (int64_t d = 0; d < view.rank(); ++d) {
    all = all + along(scaled(arange(view.sizes[d]), view.strides[d]), d, view.rank());
  }
  return flat(all);
}

template <class View>
Tensor strided_view(const View& op, Operands in, Out) {
  const Spec view = placed(op, in[0]);
  if (view.is_contiguous()) return sliced(flat(in[0]), 0, view.offset, view.numel());
  return index_select(flat(in[0]), 0, positions(view));
}

template <class Scatter>
Tensor strided_scatter(const Scatter& op, Operands in, Out out) {
  if (in[1].numel() == 0) return in[0];
  const Spec view = placed(op.region(), in[0]);
  const Tensor base = flat(in[0]), source = flat(in[1].to(out.dtype));
  if (!view.is_contiguous()) return base.scatter(0, positions(view), source);
  return slice_scatter(base, source, 0, view.offset, view.offset + view.numel());
}

// The same slice, which is not empty, with bounds that lie inside the base.
Slice normal(const Slice& op, X base) {
  const int64_t dim = wrap_dim(op.dim, base.dim());
  Spec line(base.size(dim), kBool);
  Slice{0, op.start, op.end, op.step}.view(line);
  const int64_t step = line.numel() > 1 ? op.step : 1;
  return {dim, line.offset, line.offset + (line.numel() - 1) * step + 1, step};
}

Slice as_slice(const Select& op, X base) {
  const int64_t index = op.index < 0 ? op.index + base.size(op.dim) : op.index;
  return {wrap_dim(op.dim, base.dim()), index, index + 1, 1};
}

Tensor put_slice(const Slice& region, X base, X source) {
  const Tensor part = reshaped(source.to(base.dtype()), placed(region, base).sizes);
  if (part.numel() == base.numel()) return part;
  return slice_scatter(base, part, region.dim, region.start, region.end, region.step);
}

Tensor swapped(X x, int64_t first, int64_t second) {
  if (x.dim() == 0) return x;
  Dims order = all_dims(x.dim());
  std::swap(order[wrap_dim(first, x.dim())], order[wrap_dim(second, x.dim())]);
  return permuted(x, order);
}

void install_views() {
  define<Alias, Detach, Squeeze, SqueezeDim, Unsqueeze, Clone>(
      [](const auto&, Operands in, Out) { return in[0]; });
  define<T>([](const T&, Operands in, Out) { return swapped(in[0], 0, -1); });
  define<Transpose>([](auto& op, Operands in, Out) { return swapped(in[0], op.dim0, op.dim1); });
  define<Permute>([](const Permute& op, Operands in, Out out) {
    Dims order = op.dims;
    for (int64_t& dim : order) dim = wrap_dim(dim, out.rank());
    return permuted(in[0], order);
  });
  define<Expand>([](const Expand&, Operands in, Out out) {
    Dims sizes = Dims::filled(out.rank() - in[0].dim(), 1);
    sizes.append(in[0].sizes());
    return expanded(reshaped(in[0], sizes), out.sizes);
  });
  define<Select>([](auto& op, Operands in, Out) { return call_copy(as_slice(op, in[0]), in[0]); });
  define<Slice>([](const Slice& op, Operands in, Out out) {
    return out.numel() == in[0].numel() ? in[0] : call_copy(normal(op, in[0]), in[0]);
  });
  define<Diagonal>(strided_view<Diagonal>);
  define<Unfold>(strided_view<Unfold>);
  define<Window>(strided_view<Window>);

  define<SelectScatter>([](const SelectScatter& op, Operands in, Out) {
    return put_slice(as_slice(op.region(), in[0]), in[0], in[1]);
  });
  define<SliceScatter>([](const SliceScatter& op, Operands in, Out) {
    return in[1].numel() == 0 ? in[0] : put_slice(normal(op.region(), in[0]), in[0], in[1]);
  });
  define<DiagonalScatter>(strided_scatter<DiagonalScatter>);
  define<UnfoldScatter>(strided_scatter<UnfoldScatter>);
  define<WindowScatter>(strided_scatter<WindowScatter>);
}

// ---- Copies and factories ----------------------------------------------------------------------

// Steps that are not whole need float64 to come out right, so the CPU makes a constant of them.
template <class Op>
Tensor tabulated(const Op& op) {
  const detail::BackendGuard backend;
  return call(op);
}

Tensor range(const Arange& op, Operands, Out out) {
  const auto is_whole = [](const Scalar& value) {
    return std::abs(value.toDouble()) < 0x1p24 && std::trunc(value.toDouble()) == value.toDouble();
  };
  if (is_floating(out.dtype) && !op.is_integral() && !(is_whole(op.start) && is_whole(op.step))) {
    return tabulated(op);
  }
  const Tensor steps = scaled(arange(out.numel()), op.step.to<int64_t>());
  return op.start.to<int64_t>() == 0 ? steps : steps + op.start.to<int64_t>();
}

// A list of one has no index but 0. The result depends on the look-up, so no backend drops it.
Tensor assertion(const AssertAll&, Operands in, Out) {
  const Tensor failures = flat(in[1].logical_not().sum());
  return where(reshaped(index_select(ones(1, kBool), 0, failures), {}), in[0], in[0]);
}

void install_copies() {
  define<Copy>(
      [](auto&, Operands in, Out out) { return expanded(in[1].to(out.dtype), out.sizes); });
  define<Fill, FullLike>([](auto& op, Operands, Out out) { return op.without_self(out, {}); });
  define<AssertAll>(assertion);
  define<Empty>([](const Empty&, Operands, Out out) { return zeros(out.sizes, out.dtype); });
  define<Arange>(range);
  define<Linspace>([](const Linspace& op, Operands, Out) { return tabulated(op); });
  define<Eye>([](const Eye& op, Operands, Out) {
    const Tensor rows = along(arange(op.n), 0, 2);
    return rows == arange(op.m);
  });
}

// ---- Arrangements ------------------------------------------------------------------------------

Tensor joined(const Cat& op, Operands in, Out out) {
  std::vector<Tensor> parts;
  for (X part : in) {
    if (part.numel() > 0) parts.push_back(part.to(out.dtype));
  }
  return parts.size() == 1 ? parts[0] : cat(parts, wrap_dim(op.dim, out.rank()));
}

// Each dimension gets one before it, along which it is repeated.
Tensor repeated(const Repeat& op, Operands in, Out out) {
  Dims once, often;
  for (int64_t d = 0; d < out.rank(); ++d) {
    if (op.repeats[d] > 1) {
      once.push_back(1);
      often.push_back(op.repeats[d]);
    }
    once.push_back(out.sizes[d] / op.repeats[d]);
    often.push_back(once.back());
  }
  return expanded(reshaped(in[0], once), often);
}

Tensor flipped(const Flip& op, Operands in, Out) {
  Tensor x = with_a_dim(in[0]);
  for (const int64_t dim : op.dims) {
    if (x.size(dim) > 1) x = index_select(x, dim, arange(x.size(dim) - 1, -1, -1));
  }
  return x;
}

template <class Op>
Tensor triangle(const Op& op, Operands in, Out out) {
  const int64_t rows = in[0].size(-2), columns = in[0].size(-1);
  const int64_t first = std::clamp(op.diagonal, -rows, columns);
  const Tensor edge = along(arange(first, first + rows), 0, 2), column = arange(columns);
  const Tensor is_outside = std::is_same_v<Op, Tril> ? edge < column : column < edge;
  return where(is_outside, number(0, out.dtype), in[0]);
}

Tensor padded(const ConstantPad& op, Operands in, Out out) {
  Tensor x = in[0];
  for (int64_t i = 0; 2 * i < std::ssize(op.pad); ++i) {
    const int64_t dim = out.rank() - 1 - i, before = op.pad[2 * i], after = op.pad[2 * i + 1];
    const int64_t start = std::max<int64_t>(-before, 0);
    x = sliced(x, dim, start, x.size(dim) - start + std::min<int64_t>(after, 0));
    std::vector<Tensor> parts{x};
    Dims sizes = x.sizes();
    sizes[dim] = before;
    if (before > 0) parts.insert(parts.begin(), full(sizes, op.value, out.dtype));
    sizes[dim] = after;
    if (after > 0) parts.push_back(full(sizes, op.value, out.dtype));
    if (parts.size() > 1) x = cat(parts, dim);
  }
  return x;
}

}  // namespace

void install_layout() {
  install_views();
  install_copies();
  define<Cat>(joined);
  define<Repeat>(repeated);
  define<Flip>(flipped);
  define<Tril>(triangle<Tril>);
  define<Triu>(triangle<Triu>);
  define<ConstantPad>(padded);
}

}  // namespace limpid::decompositions
