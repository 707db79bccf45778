// The kernel of an LSTM: for each step one product, and then the pointwise loops over each row.
#include <limpid/ops/recurrent.h>

#include <limpid/kernels/kernel.h>
#include "kernels/matmul/matrices.h"
#include "kernels/pointwise/loops.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

namespace limpid::kernels {
namespace {

// The formula, with 1 for any number that it takes.
template <class Formula, class T, class... Inputs>
void apply(T* result, int64_t count, const Inputs*... inputs) {
  const void* const rows[]{inputs...};
  const Parameter one{.real = 1};
  inner_loop(Formulas::id<Formula>, dtype_of<T>).run(result, rows, count, &one);
}

// Overwrites `gates`.
template <class T>
void update_cell(T* gates, const T* old_c, T* h, T* c, int64_t size) {
  T *input = gates, *forget = gates + size, *fresh = gates + 2 * size, *output = gates + 3 * size;
  apply<ops::Sigmoid>(input, 2 * size, input);
  apply<ops::Tanh>(fresh, size, fresh);
  apply<ops::Sigmoid>(output, size, output);
  apply<ops::Mul>(c, size, forget, old_c);
  apply<ops::Addcmul>(c, size, c, input, fresh);
  apply<ops::Tanh>(h, size, c);
  apply<ops::Mul>(h, size, output, h);
}

template <class T>
void sweep(const ops::LstmSweep& op, Operands in, T* all_h, T* all_c) {
  const int64_t steps = in[0].size(0), batch = in[1].size(0), size = in[1].size(1),
                width = 4 * size;
  const ReadAs<T> of_input(in[0]), first_h(in[1]), first_c(in[2]), weight(in[3].t());
  const Workspace<T> gates(batch * width);
  const T *old_h = first_h.data(), *old_c = first_c.data();
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t first_row = op.place(i, steps) * batch;
    gemm(Product<T>{batch, width, size, Matrix(old_h, size), Matrix(weight.data(), width),
                    gates.data(), width, 1, 1, Matrix(of_input.data() + first_row * width, width)});
    T *h = all_h + first_row * size, *c = all_c + first_row * size;
    parallel_for(batch, grain_for(4 * width), [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * size; at < end * size; at += size) {
        update_cell(gates.data() + 4 * at, old_c + at, h + at, c + at, size);
      }
    });
    old_h = h;
    old_c = c;
  }
}

}  // namespace

void install_recurrent() {
  set_kernel<ops::LstmSweep>([](const ops::LstmSweep& op, Operands in, Operands out) {
    if (out[0].numel() == 0) return;
    with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
      write_as<T>(out[0], [&](T* h) { write_as<T>(out[1], [&](T* c) { sweep(op, in, h, c); }); });
    });
  });
}

}  // namespace limpid::kernels
