// The kernel of `scatter_combine`. One thread takes the source in row-major order.
#include <limpid/kernels/kernel.h>
#include <limpid/ops/functions/creation.h>
#include <limpid/ops/gathers.h>
#include "kernels/loops/copy.h"

#include <cmath>

namespace limpid::kernels {
namespace {

using detail::data;

// Integers wrap around.
double times(double x, double y) { return x * y; }
int64_t times(int64_t x, int64_t y) {
  return static_cast<int64_t>(static_cast<std::uint64_t>(x) * y);
}

template <class T>
void combine(const ops::ScatterCombine& op, Operands in, const Tensor& out) {
  const Tensor places = arange(out.numel()).view(out.sizes()).gather(op.dim, in[1]);
  const Tensor totals = duplicate(in[0], dtype_of<T>), values = packed(in[2], dtype_of<T>);
  const bool multiplies = op.reduce == "prod", maximises = op.reduce == "amax";
  for (int64_t i = 0; i < places.numel(); ++i) {
    T& total = data<T>(totals)[data<int64_t>(places)[i]];
    const T value = data<T>(values)[i];
    if (multiplies) {
      total = times(total, value);
    } else if (std::isnan(value) || (maximises ? value > total : value < total)) {
      total = value;
    }
  }
  kernels::copy(out, totals);
}

}  // namespace

void install_scatter_reduce() {
  set_kernel<ops::ScatterCombine>([](const ops::ScatterCombine& op, Operands in, Operands out) {
    (out[0].is_floating_point() ? combine<double> : combine<int64_t>)(op, in, out[0]);
  });
}

}  // namespace limpid::kernels
