// Kernels of the negative log-likelihood loss. They touch one score for each target.
#include "ops/nn/losses.h"
#include <limpid/kernels/kernel.h>
#include "core/check.h"
#include "kernels/loops/lines.h"
#include "kernels/matmul/matrices.h"

namespace limpid::kernels {
namespace {

// The targets of a call, which have all been checked.
template <class T>
class Targets {
 public:
  Targets(const Dims& score_sizes, const Tensor& target, const Tensor& weight, int64_t ignored)
      : split_(Split::along(score_sizes, ops::class_dim(std::ssize(score_sizes)))),
        count_(target.numel()),
        ignored_(ignored),
        classes_(target),
        weights_(weight) {
    for (const int64_t chosen : std::span(classes_.data(), count_)) {
      require(chosen == ignored || (chosen >= 0 && chosen < split_.length),
              "expected a class from 0 to {} or the ignore_index {}, got a target of {}",
              split_.length - 1, ignored, chosen);
    }
  }

  /// Calls `body(target's index, its score's index, its weight)` for each that is not ignored.
  template <class Body>
  void for_each(const Body& body) const {
    const int64_t *classes = classes_.data(), inner = split_.inner;
    const T* weights = weights_.data();
    for (int64_t i = 0, first = 0; i < count_; first += split_.length * inner) {
      for (int64_t place = first; place < first + inner; ++place, ++i) {
        if (classes[i] != ignored_)
          body(i, place + classes[i] * inner, weights ? weights[classes[i]] : T{1});
      }
    }
  }

 private:
  Split split_;
  int64_t count_, ignored_;
  ReadAs<int64_t> classes_;
  ReadAs<T> weights_;
};

void nll_loss(const ops::NllLoss& op, Operands in, Operands out) {
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const Targets<T> targets(in[0].sizes(), in[1], in[2], op.ignore_index);
    const ReadAs<T> scores(in[0]);
    write_as<T>(out[0], [&](T* losses) {
      std::fill_n(losses, out[0].numel(), T{0});
      double total = 0, total_weight = 0;
      targets.for_each([&](int64_t i, int64_t score, T weight) {
        const T loss = -scores.data()[score] * weight;
        if (!ops::reduces(op.reduction)) losses[i] = loss;
        total += loss;
        total_weight += weight;
      });
      if (ops::averages(op.reduction)) total /= total_weight;
      if (ops::reduces(op.reduction)) *losses = static_cast<T>(total);
      *detail::data<T>(out[1]) = static_cast<T>(total_weight);
    });
  });
}

void nll_loss_backward(const ops::NllLossBackward& op, Operands in, Operands out) {
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const Targets<T> targets(out[0].sizes(), in[1], in[2], op.ignore_index);
    const ReadAs<T> grad(in[0]);
    const T divisor = ops::averages(op.reduction) ? *ReadAs<T>(in[3]).data() : 1;
    write_as<T>(out[0], [&](T* scores) {
      std::fill_n(scores, out[0].numel(), T{0});
      targets.for_each([&](int64_t i, int64_t score, T weight) {
        scores[score] = -grad.data()[ops::reduces(op.reduction) ? 0 : i] / divisor * weight;
      });
    });
  });
}

}  // namespace

void install_losses() {
  set_kernel<ops::NllLoss>(nll_loss);
  set_kernel<ops::NllLossBackward>(nll_loss_backward);
}

}  // namespace limpid::kernels
