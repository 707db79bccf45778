// The table of inner loops: one for each formula and each dtype that it takes.
#include "kernels/pointwise/loops.h"

#include "kernels/simd/inner_loop.h"

namespace limpid::kernels {
namespace simd {
namespace {

template <class F, class T>
constexpr bool takes() {
  if constexpr (has_formula<F>) {
    using Info = ops::FormulaInfo<F>;
    if (Info::has(ops::kLogical)) return dtype_of<T> == kUInt8;
    return std::is_floating_point_v<T> || !Info::has(ops::kFloatOnly | ops::kToFloat);
  }
  return false;
}

template <class F, class T>
constexpr InnerLoop loop_for() {
  if constexpr (takes<F, T>()) return make_loop<F, T>();
  return {};
}

template <class T, class... F>
constexpr PointwiseLoops::ForDType loops_for(ops::TypeList<F...>) {
  return {loop_for<F, T>()...};
}

template <class T>
constexpr PointwiseLoops::ForDType kLoops = loops_for<T>(Formulas::Types());

template <Level kLevel>
const PointwiseLoops::ForDType* integers(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) -> const PointwiseLoops::ForDType* {
    if constexpr (kLevel == Level::Baseline && std::is_integral_v<T>) return &kLoops<Stored<T>>;
    return nullptr;
  });
}

}  // namespace
}  // namespace simd

template <Level kLevel>
const PointwiseLoops& PointwiseLoops::at() {
  static constexpr PointwiseLoops kTable{simd::kLoops<float>, simd::kLoops<double>,
                                         simd::integers<kLevel>};
  return kTable;
}
template const PointwiseLoops& PointwiseLoops::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
