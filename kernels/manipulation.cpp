// Kernels of the operators that arrange elements by their positions.
#include <limpid/ops/manipulation.h>

#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "kernels/loops/copy.h"
#include "kernels/loops/indexed_loop.h"
#include "kernels/loops/strided_loop.h"
#include "kernels/runtime/parallel.h"

#include <cstring>

namespace limpid::kernels {
namespace {

using namespace ops;
using detail::data;
using detail::restride;

Spec narrowed(Spec spec, std::size_t dim, int64_t start, int64_t length) {
  spec.offset += start * spec.strides[dim];
  spec.sizes[dim] = length;
  return spec;
}

void cat(const Cat& op, Operands in, Operands out) {
  const Tensor& result = out[0];
  if (result.numel() == 0) return;
  const int64_t dim = wrap_dim(op.dim, result.dim());
  const int64_t step = result.strides()[dim] * result.element_size();
  const bool adjoins = result.is_contiguous() && step * result.sizes()[dim] == result.nbytes();
  std::byte* place = data(result);
  for (const Tensor& part : in) {
    if (part.numel() == 0) continue;
    if (adjoins && part.is_contiguous() && part.dtype() == result.dtype() &&
        part.numel() < kGrain) {
      std::memcpy(place, data(part), part.nbytes());
    } else {
      strided_copy(place, {result.dtype(), part.sizes(), result.strides()}, data(part),
                   layout_of(part));
    }
    place += part.sizes()[dim] * step;
  }
}

// Each dimension of the result is seen as two, of which the operand is broadcast along the outer.
void repeat(const Repeat& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const std::size_t added = op.repeats.size() - in[0].dim();
  Dims sizes, to, from;
  for (std::size_t d = 0; d < op.repeats.size(); ++d) {
    const int64_t size = d < added ? 1 : in[0].sizes()[d - added], stride = out[0].strides()[d];
    sizes.append(Dims{op.repeats[d], size});
    to.append(Dims{size * stride, stride});
    from.append(Dims{0, d < added ? 0 : in[0].strides()[d - added]});
  }
  const DType dtype = in[0].dtype();
  strided_copy(data(out[0]), {dtype, sizes, to}, data(in[0]), {dtype, sizes, from});
}

// Reads from the far end with negative strides, which the indexed loop takes. Its table is one 0.
void flip(const Flip& op, Operands in, Operands out) {
  const Tensor& self = in[0];
  if (self.numel() <= 1) return copy(out[0], self);
  int64_t shift = 0;
  IndexedLoop loop{.sizes = self.sizes(),
                   .dtype = self.dtype(),
                   .plain = {data(out[0]), out[0].strides()},
                   .indexed = {data(self), self.strides()},
                   .table = {reinterpret_cast<std::byte*>(&shift), Dims::filled(self.dim(), 0)},
                   .step = 1};
  for (const int64_t dim : op.dims) {
    int64_t& stride = loop.indexed.strides[wrap_dim(dim, self.dim())];
    shift += (self.size(dim) - 1) * stride;
    stride = -stride;
  }
  loop.run(Access::Read);
}

// Zeroes what lies beyond a diagonal: to its right if `kRight`, else to its left.
template <bool kRight>
void blank(const Tensor& matrices, int64_t diagonal) {
  if (matrices.numel() == 0) return;
  const int64_t columns = matrices.size(-1), size = matrices.element_size();
  const int64_t across = matrices.stride(-1) * size;
  const int64_t edge = std::clamp(diagonal, -matrices.size(-2), columns) + kRight;
  // The second operand is no array: its offset is the number of the row.
  const Dims rows = matrices.sizes().slice(0, matrices.dim() - 1), one{1};
  const Layout layouts[]{{matrices.dtype(), rows, matrices.strides()},
                         {kUInt8, std::span(rows).last(1), one}};
  const LoopNest nest(rows, layouts, LoopNest::Order::Logical);
  parallel_for(nest.count(), grain_for(columns / 2), [&](int64_t first, int64_t last) {
    nest.for_each_run(first, last, [&](const int64_t* offsets, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        std::byte* row = data(matrices) + offsets[0] + i * nest.stride(0, 0);
        const int64_t cut =
            std::clamp<int64_t>(offsets[1] + i * nest.stride(0, 1) + edge, 0, columns);
        const int64_t begin = kRight ? cut : 0, end = kRight ? columns : cut;
        if (across == size) {
          std::memset(row + begin * size, 0, (end - begin) * size);
        } else {
          for (int64_t j = begin; j < end; ++j) std::memset(row + j * across, 0, size);
        }
      }
    });
  });
}

// Fills the margins of each dimension in turn, which leaves the part that is to be copied.
void constant_pad(const ConstantPad& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  Spec from = in[0].spec(), to = out[0].spec();
  for (std::size_t i = op.pad.size(); i > 0; i -= 2) {
    const std::size_t dim = to.sizes.size() - i / 2;
    const int64_t before = std::max<int64_t>(op.pad[i - 2], 0);
    const int64_t after = std::max<int64_t>(op.pad[i - 1], 0),
                  kept = to.sizes[dim] - before - after;
    if (before > 0) fill(restride(out[0], narrowed(to, dim, 0, before)), op.value);
    if (after > 0) fill(restride(out[0], narrowed(to, dim, before + kept, after)), op.value);
    if (kept == 0) return;
    to = narrowed(to, dim, before, kept);
    from = narrowed(from, dim, before - op.pad[i - 2], kept);
  }
  copy(restride(out[0], to), restride(in[0], from));
}

}  // namespace

void install_arrangements() {
  set_kernel<Cat>(cat);
  set_kernel<Repeat>(repeat);
  set_kernel<Flip>(flip);
  set_kernel<Tril>(
      [](const Tril& op, Operands, Operands out) { blank<true>(out[0], op.diagonal); });
  set_kernel<Triu>(
      [](const Triu& op, Operands, Operands out) { blank<false>(out[0], op.diagonal); });
  set_kernel<ConstantPad>(constant_pad);
}

}  // namespace limpid::kernels
