// Kernels of the matrix products. Floating-point operands are read where they lie.
#include "ops/matmul.h"
#include <limpid/kernels/kernel.h>
#include "core/layouts.h"
#include "kernels/matmul/matrices.h"
#include "kernels/matmul/small_products.h"
#include "kernels/runtime/parallel.h"

namespace limpid::kernels {
namespace {

Tensor readable(const Tensor& operand) {
  return operand.is_floating_point() || operand.dtype() == kInt64 ? operand
                                                                  : duplicate(operand, kInt64);
}

Dims followed_by(Dims batch, int64_t rows, int64_t cols) {
  batch.push_back(rows);
  batch.push_back(cols);
  return batch;
}

// `first` is the first product of a batch whose results are contiguous.
template <class T>
void multiply_small(const Product<T>& first, const Dims& batch, const Dims& a_strides,
                    const Dims& b_strides) {
  const Layout layouts[]{{dtype_of<T>, batch, a_strides}, {dtype_of<T>, batch, b_strides}};
  const LoopNest nest(batch, layouts, LoopNest::Order::Logical);
  constexpr int64_t kSize = sizeof(T);
  const int64_t work = (first.rows + 4) * (2 * first.depth + 4), size = first.rows * first.cols;
  const auto& loops = table<SmallProducts<T>>();
  const auto loop =
      first.cols == 1 && first.rows <= 4 && first.depth >= 16 ? loops.take_dots : loops.multiply;
  parallel_for(nest.count(), grain_for(work), [&](int64_t begin, int64_t end) {
    Product<T> p = first;
    p.out += begin * size;
    nest.for_each_run(begin, end, [&](const int64_t* offsets, int64_t count) {
      p.a.data = static_cast<const std::byte*>(first.a.data) + offsets[0];
      p.b.data = static_cast<const std::byte*>(first.b.data) + offsets[1];
      loop(p, {count, nest.stride(0, 0) / kSize, nest.stride(0, 1) / kSize, size});
      p.out += count * size;
    });
  });
}

void matmul(const ops::Matmul&, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  Tensor a = readable(in[0]);
  const Tensor b = readable(in[1]);
  const int64_t depth = a.size(-1), cols = b.dim() > 1 ? b.size(-1) : 1;
  int64_t rows = a.dim() > 1 ? a.size(-2) : 1;
  Dims batch = out[0].sizes().slice(0, out[0].dim() - (a.dim() > 1) - (b.dim() > 1));
  Dims a_strides = broadcast_strides(a.spec(), followed_by(batch, rows, depth));

  // A batch that shares one b is one tall product, whatever a's strides: they decide no sum's
  // order.
  if (!batch.empty() && b.numel() == depth * cols) {
    const Dims tall{product(batch) * rows, depth};
    if (!reshaped_strides(a.spec(), tall)) a = duplicate(a, a.dtype());
    batch = {};
    rows = tall[0];
    a_strides = reshaped_strides(a.spec(), tall).value();
  }
  const Dims b_sizes = followed_by(batch, depth, cols);
  const Matrices left(a, followed_by(batch, rows, depth), a_strides);
  const Matrices right =
      batch.empty() || b.dim() == 1
          ? Matrices(b, {depth, cols}, {b.stride(b.dim() > 1 ? -2 : 0), b.stride(-1)})
          : Matrices(b, b_sizes);

  // With fewer products than threads, it is each product that the threads share.
  const int64_t count = product(batch);
  const int64_t grain =
      count < get_num_threads() ? count : grain_for(product_work(rows, cols, depth));
  with_sum_type(a.dtype(), [&]<class T>(T) {
    write_as<T>(out[0], [&](T* result) {
      if constexpr (std::is_floating_point_v<T>) {
        if (count > 1 && a.dtype() == dtype_of<T> && is_small(rows, cols, depth)) {
          return multiply_small<T>({rows, cols, depth, left[0], right[0], result, cols}, batch,
                                   a_strides, broadcast_strides(b.spec(), b_sizes));
        }
      }
      parallel_for(count, grain, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          gemm(Product<T>{rows, cols, depth, left[i], right[i], result + i * rows * cols, cols});
        }
      });
    });
  });
}

void addmm(const ops::Addmm& op, Operands in, Operands out) {
  const Tensor a = readable(in[1]), b = readable(in[2]);
  const int64_t rows = a.size(0), cols = b.size(1);
  with_sum_type(a.dtype(), [&]<class T>(T) {
    const bool fits = in[0].dtype() == dtype_of<T> &&
                      (in[0].is_contiguous() || (in[0].stride(-1) <= 1 && cols > 1));
    const Matrices addend(fits ? in[0] : duplicate(in[0], dtype_of<T>), {rows, cols});
    write_as<T>(out[0], [&](T* result) {
      gemm(Product<T>{rows, cols, a.size(1),
                      Matrix(detail::data(a), a.dtype(), a.stride(0), a.stride(1)),
                      Matrix(detail::data(b), b.dtype(), b.stride(0), b.stride(1)), result, cols,
                      op.alpha.to<T>(), op.beta.to<T>(), addend[0]});
    });
  });
}

void linear(const ops::Linear&, Operands in, Operands out) {
  const Tensor &input = in[0], &bias = in[2], weight = in[1].t();
  if (!bias.defined()) return matmul({}, detail::Borrowed(input, weight), out);
  const Tensor addend =
      bias.dim() > 1 && input.dim() != 2 ? ops::as_rows(bias.expand(out[0].sizes())) : bias;
  const Tensor rows = ops::as_rows(input);
  addmm({1, 1}, detail::Borrowed(addend, rows, weight), out);
}

}  // namespace

void install_products() {
  set_kernel<ops::Matmul>(matmul);
  set_kernel<ops::Addmm>(addmm);
  set_kernel<ops::Linear>(linear);
}

}  // namespace limpid::kernels
