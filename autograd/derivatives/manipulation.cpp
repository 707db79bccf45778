// Derivatives of the operators that arrange elements by their positions. None saves anything.
#include <limpid/ops/manipulation.h>

#include <limpid/autograd/derivative.h>
#include <limpid/ops/functions.h>

namespace limpid::autograd {
namespace {

using namespace ops;

void cat_gradients(const Backward<Cat>& b, Gradients& gradients) {
  const Tensor grad = b.grad();
  int64_t end = 0;
  for (std::size_t i = 0; i < b.operand_count(); ++i) {
    const Dims& sizes = b.sizes(i);
    const bool skipped = Cat::skips(sizes);
    const int64_t start = end;
    if (!skipped) end += sizes[b.op.dim < 0 ? b.op.dim + grad.dim() : b.op.dim];
    if (b.wants(i)) gradients[i] = skipped ? b.zeros(i) : grad.slice(b.op.dim, start, end);
  }
}

// Each dimension that was repeated is seen as two, and the outer one is summed.
Tensor repeat_gradient(const Backward<Repeat>& b) {
  const Dims &own = b.sizes(0), &repeats = b.op.repeats;
  const std::size_t added = repeats.size() - own.size();
  Dims split, summed;
  for (std::size_t d = 0; d < repeats.size(); ++d) {
    if (repeats[d] != 1) {
      summed.push_back(split.size());
      split.push_back(repeats[d]);
    }
    if (d >= added) split.push_back(own[d - added]);
  }
  const Tensor copies = b.grad().reshape(split);
  return summed.empty() ? copies : copies.sum(summed);
}

Tensor pad_gradient(const Backward<ConstantPad>& b) {
  Dims crop;
  for (const int64_t amount : b.op.pad) crop.push_back(-amount);
  return constant_pad_nd(b.grad(), crop);
}

}  // namespace

void install_arrangements() {
  derive<Cat>([](const Cat&, Slots) { return Slots(); }, cat_gradients);
  derive<Repeat>({{{}, repeat_gradient}});
  derive<Flip>({{{}, [](auto& b) { return b.grad().flip(b.op.dims); }}});
  derive<Tril>({{{}, [](auto& b) { return b.grad().tril(b.op.diagonal); }}});
  derive<Triu>({{{}, [](auto& b) { return b.grad().triu(b.op.diagonal); }}});
  derive<ConstantPad>({{{}, pad_gradient}});
}

}  // namespace limpid::autograd
