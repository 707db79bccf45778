// Kernels of the factories.
#include "ops/creation/factories.h"

#include <limpid/kernels/kernel.h>
#include "kernels/loops/copy.h"
#include "ops/views/views.h"

namespace limpid::kernels {
namespace {

using namespace ops;

template <class Number>
void tabulate(const Tensor& out, const Number& number) {
  visit_dtype(out.dtype(), [&]<class T>(T) {
    T* elements = detail::data<T>(out);
    for (int64_t i = 0, count = out.numel(); i < count; ++i) {
      elements[i] = Scalar(number(i)).template to<T>();
    }
  });
}

void arange(const Arange& op, Operands, Operands out) {
  if (op.is_integral() || !out[0].is_floating_point()) {
    const auto start = op.start.to<std::uint64_t>(), step = op.step.to<std::uint64_t>();
    tabulate(out[0], [=](int64_t i) { return static_cast<int64_t>(start + i * step); });
  } else {
    const auto start = op.start.to<double>(), step = op.step.to<double>();
    tabulate(out[0], [=](int64_t i) { return start + static_cast<double>(i) * step; });
  }
}

// Each half is counted from its own end, so that both ends are exact.
void linspace(const Linspace& op, Operands, Operands out) {
  const auto bound = [&](const Scalar& value) {
    return out[0].is_floating_point() ? value.to<double>()
                                      : static_cast<double>(value.to<int64_t>());
  };
  const double start = bound(op.start), end = bound(op.end);
  const double step = (end - start) / static_cast<double>(op.steps - 1);
  tabulate(out[0], [&](int64_t i) {
    if (i == 0) return start;
    return i < op.steps / 2 ? start + step * static_cast<double>(i)
                            : end - step * static_cast<double>(op.steps - 1 - i);
  });
}

void eye(const Eye&, Operands, Operands out) {
  Spec diagonal = out[0].spec();
  Diagonal{0, 0, 1}.view(diagonal);
  fill(out[0], 0);
  fill(detail::restride(out[0], diagonal), 1);
}

}  // namespace

void install_factories() {
  const auto constant = [](const auto& op, Operands, Operands out) { fill(out[0], op.fill_value); };
  set_kernel<Empty>([](const Empty&, Operands, Operands) {});
  set_kernel<Full>(constant);
  set_kernel<FullLike>(constant);
  set_kernel<Arange>(arange);
  set_kernel<Linspace>(linspace);
  set_kernel<Eye>(eye);
}

}  // namespace limpid::kernels
