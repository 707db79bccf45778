// Kernels of the pointwise operators that have no formula.
#include <limpid/kernels/kernel.h>
#include <limpid/ops/bitwise.h>
#include <limpid/ops/gamma.h>
#include <limpid/ops/special.h>
#include "kernels/loops/copy.h"
#include "kernels/loops/strided_loop.h"
#include "kernels/pointwise/function_loops.h"

#include <cmath>

namespace limpid::kernels {
namespace {

using namespace ops;
using detail::declared;

void for_each_tile(Operands in, const Tensor& out, DType dtype, int64_t work, TileBody body) {
  if (out.numel() == 0) return;
  const Layout layouts[]{layout_of(out), layout_of(in.front()), layout_of(in.back())};
  void* const starts[]{detail::data(out), detail::data(in.front()), detail::data(in.back())};
  const DType dtypes[]{dtype, dtype, dtype};
  const std::size_t count = 1 + in.size();
  StridedLoop(out.sizes(), {layouts, count}, {dtypes, count}, 1).run(starts, body, work);
}

template <class T, class... Other>
void set_function(Operator* op, T (*function)(T, Other...)) {
  op->set_entry(CpuKernel{[function](const void*, Operands in, Operands out) {
    for_each_tile(in, out[0], dtype_of<T>, std::is_integral_v<T> ? 4 : 64,
                  [function](void* const* tiles, int64_t count) {
                    for (int64_t i = 0; i < count; ++i) {
                      static_cast<T*>(tiles[0])[i] = function(static_cast<T*>(tiles[1])[i],
                                                              static_cast<Other*>(tiles[2])[i]...);
                    }
                  });
  }});
}

void set_loop(Operator* op, FunctionLoops::OnReals FunctionLoops::*function) {
  op->set_entry(CpuKernel{[function](const void*, Operands in, Operands out) {
    const DType dtype = promote_types(out[0].dtype(), kFloat32);
    const FunctionLoops::OnReals& loops = table<FunctionLoops>().*function;
    const auto loop = dtype == kFloat32 ? loops.float32 : loops.float64;
    for_each_tile(in, out[0], dtype, 8, [loop](void* const* tiles, int64_t count) {
      loop(tiles[0], tiles + 1, count, nullptr);
    });
  }});
}

void set_loop(Operator* op, FunctionLoops::OnBytes FunctionLoops::*loop) {
  op->set_entry(CpuKernel{[loop](const void*, Operands in, Operands out) {
    const DType dtype = out[0].dtype();
    for_each_tile(in, out[0], dtype, 1, [loop, dtype](void* const* tiles, int64_t count) {
      (table<FunctionLoops>().*loop)(tiles[0], tiles + 1, count * element_size(dtype),
                                     dtype == kBool);
    });
  }});
}

// A float's sign is that of the integer with the same bits.
void sign_bits(const Signbit&, Operands in, Operands out) {
  const int64_t size = in[0].element_size();
  const DType integer = size == 2 ? kInt16 : size == 4 ? kInt32 : kInt64;
  kernels::copy(out[0], (in[0].is_floating_point() ? in[0].view(integer) : in[0]).lt(0));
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
  set_loop(declared<Tan>, &FunctionLoops::tan);
  set_loop(declared<Asin>, &FunctionLoops::asin);
  set_loop(declared<Acos>, &FunctionLoops::acos);
  set_loop(declared<Atan>, &FunctionLoops::atan);
  set_loop(declared<Sinh>, &FunctionLoops::sinh);
  set_loop(declared<Cosh>, &FunctionLoops::cosh);
  set_loop(declared<Asinh>, &FunctionLoops::asinh);
  set_loop(declared<Acosh>, &FunctionLoops::acosh);
  set_loop(declared<Atanh>, &FunctionLoops::atanh);
  set_loop(declared<Exp2>, &FunctionLoops::exp2);
  set_loop(declared<Log2>, &FunctionLoops::log2);
  set_loop(declared<Log10>, &FunctionLoops::log10);
  set_loop(declared<Erfc>, &FunctionLoops::erfc);
  set_loop(declared<Atan2>, &FunctionLoops::atan2);
  set_loop(declared<Hypot>, &FunctionLoops::hypot);
  set_kernel<Signbit>(sign_bits);
}

void install_gamma() {
  // std::lgamma writes the sign to a global, for which threads would race.
  set_function(declared<Lgamma>, +[](double x) { int sign = 0; return lgamma_r(x, &sign); });
  set_kernel<Polygamma>(decompose_in_float64<Polygamma>);
  set_loop(declared<Erfinv>, &FunctionLoops::erfinv);
  set_kernel<Ndtri>(decompose_in_float64<Ndtri>);
}

void install_bitwise() {
  set_loop(declared<BitwiseAnd>, &FunctionLoops::bitwise_and);
  set_loop(declared<BitwiseOr>, &FunctionLoops::bitwise_or);
  set_loop(declared<BitwiseXor>, &FunctionLoops::bitwise_xor);
  set_function(declared<LeftShift>, +[](int64_t x, int64_t n) { return is_shift(n) ? x << n : 0; });
  set_function(declared<RightShift>, +[](int64_t x, int64_t n) { return x >> (is_shift(n) ? n : 63); });
}
// clang-format on

}  // namespace limpid::kernels
