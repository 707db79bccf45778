// Kernels of the pointwise operators that call a function on each element, as a double or an int64.
#include <limpid/kernels/kernel.h>
#include <limpid/ops/bitwise.h>
#include <limpid/ops/gamma.h>
#include <limpid/ops/special.h>
#include "kernels/loops/copy.h"
#include "kernels/loops/strided_loop.h"

#include <cmath>

namespace limpid::kernels {
namespace {

using namespace ops;
using detail::declared;

void for_each_tile(Operands in, const Tensor& out, DType dtype, TileBody body) {
  if (out.numel() == 0) return;
  const Layout layouts[]{layout_of(out), layout_of(in.front()), layout_of(in.back())};
  void* const starts[]{detail::data(out), detail::data(in.front()), detail::data(in.back())};
  const DType dtypes[]{dtype, dtype, dtype};
  const std::size_t count = 1 + in.size();
  StridedLoop(out.sizes(), {layouts, count}, {dtypes, count}, 1)
      .run(starts, body, is_floating(dtype) ? 64 : 4);
}

template <class T, class... Other>
void set_function(Operator* op, T (*function)(T, Other...)) {
  op->set_entry(CpuKernel{[function](const void*, Operands in, Operands out) {
    for_each_tile(in, out[0], dtype_of<T>, [function](void* const* tiles, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        static_cast<T*>(tiles[0])[i] =
            function(static_cast<T*>(tiles[1])[i], static_cast<Other*>(tiles[2])[i]...);
      }
    });
  }});
}

template <class Op>
void decompose_in_float64(const Op& op, Operands in, Operands out) {
  const Tensor wide = packed(in[0], kFloat64);
  kernels::copy(out[0], op.decompose({&wide, 1}));
}

bool is_shift(int64_t count) { return count >= 0 && count < 64; }

}  // namespace

// clang-format off
void install_special() {
  set_function(declared<Tan>, +[](double x) { return std::tan(x); });
  set_function(declared<Asin>, +[](double x) { return std::asin(x); });
  set_function(declared<Acos>, +[](double x) { return std::acos(x); });
  set_function(declared<Atan>, +[](double x) { return std::atan(x); });
  set_function(declared<Sinh>, +[](double x) { return std::sinh(x); });
  set_function(declared<Cosh>, +[](double x) { return std::cosh(x); });
  set_function(declared<Asinh>, +[](double x) { return std::asinh(x); });
  set_function(declared<Acosh>, +[](double x) { return std::acosh(x); });
  set_function(declared<Atanh>, +[](double x) { return std::atanh(x); });
  set_function(declared<Exp2>, +[](double x) { return std::exp2(x); });
  set_function(declared<Log2>, +[](double x) { return std::log2(x); });
  set_function(declared<Log10>, +[](double x) { return std::log10(x); });
  set_function(declared<Erfc>, +[](double x) { return std::erfc(x); });
  set_function(declared<Atan2>, +[](double y, double x) { return std::atan2(y, x); });
  set_function(declared<Hypot>, +[](double x, double y) { return std::hypot(x, y); });
  set_function(declared<Signbit>, +[](double x) { return std::signbit(x) ? 1.0 : 0.0; });
}

void install_gamma() {
  // std::lgamma writes the sign to a global, for which threads would race.
  set_function(declared<Lgamma>, +[](double x) { int sign = 0; return lgamma_r(x, &sign); });
  set_kernel<Polygamma>(decompose_in_float64<Polygamma>);
  set_kernel<Erfinv>(decompose_in_float64<Erfinv>);
  set_kernel<Ndtri>(decompose_in_float64<Ndtri>);
}

void install_bitwise() {
  set_function(declared<BitwiseAnd>, +[](int64_t x, int64_t y) { return x & y; });
  set_function(declared<BitwiseOr>, +[](int64_t x, int64_t y) { return x | y; });
  set_function(declared<BitwiseXor>, +[](int64_t x, int64_t y) { return x ^ y; });
  set_function(declared<LeftShift>, +[](int64_t x, int64_t n) { return is_shift(n) ? x << n : 0; });
  set_function(declared<RightShift>, +[](int64_t x, int64_t n) { return x >> (is_shift(n) ? n : 63); });
}
// clang-format on

}  // namespace limpid::kernels
