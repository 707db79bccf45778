// Kernels of the operators that read or write along one dimension.
#include "ops/indexing/gathers.h"

#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "kernels/loops/copy.h"
#include "kernels/loops/indexed_loop.h"

#include <cstring>

namespace limpid::kernels {
namespace {

using namespace ops;
using detail::data;
using Array = IndexedLoop::Array;

Array array_of(const Tensor& tensor) { return {data(tensor), at_least_1d(tensor.strides())}; }

// A number, as an array that has it at every position.
class Constant {
 public:
  Constant(const Scalar& value, const Tensor& like) : rank_(std::max<int64_t>(like.dim(), 1)) {
    visit_dtype(like.dtype(), [&]<class T>(T element) {
      element = value.to<T>();
      std::memcpy(bytes_, &element, sizeof element);
    });
  }
  operator Array() { return {bytes_, Dims::filled(rank_, 0)}; }

 private:
  int64_t rank_;
  alignas(8) std::byte bytes_[8];
};

// Moves the slices of `self` that a list names.
void move_slices(Access access, const Tensor& self, int64_t dim, const Tensor& index, Array plain,
                 Negatives negatives = Negatives::Refused) {
  dim = wrap_dim(dim, self.dim());
  IndexedLoop loop{at_least_1d(self.sizes()), self.dtype(), std::move(plain), array_of(self)};
  const Tensor table = checked_index(index, loop.sizes[dim], dim, negatives);
  loop.sizes[dim] = table.numel();
  loop.step = std::exchange(loop.indexed.strides[dim], 0);
  loop.table = {data(table), Dims::filled(loop.sizes.size(), 0)};
  if (table.dim() == 1) loop.table.strides[dim] = table.strides()[0];
  loop.run(access);
}

// Moves the element of `self` that each position of `index` names.
void move_elements(Access access, const Tensor& self, int64_t dim, const Tensor& index,
                   Array plain) {
  if (index.numel() == 0) return;
  dim = wrap_dim(dim, self.dim());
  const Tensor table =
      checked_index(index, at_least_1d(self.sizes())[dim], dim, Negatives::Refused);
  IndexedLoop loop{at_least_1d(index.sizes()), self.dtype(), std::move(plain), array_of(self),
                   array_of(table)};
  loop.step = std::exchange(loop.indexed.strides[dim], 0);
  loop.run(access);
}

Tensor scaled(const Tensor& source, const Scalar& alpha) {
  if (alpha.to<double>() == 1) return source;
  if (source.is_floating_point()) return source.mul(alpha);
  return source.dtype() == kBool ? source.mul(alpha.to<bool>()) : source.mul(alpha.to<int64_t>());
}

void embedding(const Embedding&, Operands in, Operands out) {
  const Tensor rows = in[1].dim() <= 1 ? in[1] : packed(in[1], kInt64).view(in[1].numel());
  move_slices(Access::Read, in[0], 0, rows, {data(out[0]), {in[0].size(1), 1}});
}

// Floats are multiplied in float64, where a partial product seldom overflows.
void scatter_combine(const ScatterCombine& op, Operands in, Operands out) {
  const Access access = op.reduce == "prod"   ? Access::Multiply
                        : op.reduce == "amax" ? Access::Maximize
                                              : Access::Minimize;
  const DType dtype =
      !out[0].is_floating_point()
          ? kInt64
          : promote_types(out[0].dtype(), access == Access::Multiply ? kFloat64 : kFloat32);
  const Tensor totals = duplicate(in[0], dtype);
  move_elements(access, totals, op.dim, in[1],
                array_of(in[2].dtype() == dtype ? in[2] : duplicate(in[2], dtype)));
  kernels::copy(out[0], totals);
}

}  // namespace

void install_scatter_reduce() { set_kernel<ScatterCombine>(scatter_combine); }

void install_gathers() {
  set_kernel<IndexSelect>([](const IndexSelect& op, Operands in, Operands out) {
    move_slices(Access::Read, in[0], op.dim, in[1], array_of(out[0]));
  });
  set_kernel<IndexAdd>([](const IndexAdd& op, Operands in, Operands out) {
    move_slices(Access::Add, out[0], op.dim, in[1], array_of(scaled(in[2], op.alpha)));
  });
  set_kernel<IndexCopy>([](const IndexCopy& op, Operands in, Operands out) {
    move_slices(Access::Write, out[0], op.dim, in[1], array_of(in[2]));
  });
  set_kernel<IndexFill>([](const IndexFill& op, Operands in, Operands out) {
    move_slices(Access::Write, out[0], op.dim, in[1], Constant(op.value, out[0]),
                Negatives::Wrapped);
  });
  set_kernel<Gather>([](const Gather& op, Operands in, Operands out) {
    move_elements(Access::Read, in[0], op.dim, in[1], array_of(out[0]));
  });
  set_kernel<Scatter>([](const Scatter& op, Operands in, Operands out) {
    move_elements(Access::Write, out[0], op.dim, in[1], array_of(in[2]));
  });
  set_kernel<ScatterValue>([](const ScatterValue& op, Operands in, Operands out) {
    move_elements(Access::Write, out[0], op.dim, in[1], Constant(op.value, out[0]));
  });
  set_kernel<ScatterAdd>([](const ScatterAdd& op, Operands in, Operands out) {
    move_elements(Access::Add, out[0], op.dim, in[1], array_of(in[2]));
  });
  set_kernel<Embedding>(embedding);
}

}  // namespace limpid::kernels
