// Connectionist temporal classification, by the forward algorithm on the whole batch at once.
//
// The states are a target's labels with a blank before, between and after them. At each step a path
// stays in its state, moves to the next, or skips a blank between two labels that differ.
#include <limpid/dispatch/ops/literals.h>
#include <limpid/ops/functions.h>
#include "ops/composite.h"
#include "ops/nn/losses.h"
#include "ops/nn/spatial.h"
#include "ops/precision.h"
#include "ops/value_checks.h"

#include <algorithm>
#include <limits>

namespace limpid {

using namespace ops;

namespace {

// The logarithm of a probability of 0. It is finite, so that no gradient is NaN.
constexpr double kImpossible = -1e30;

// Gives [batch, 2 * longest + 1]. What lies after the end of a target is blank.
Tensor states_of(const Tensor& targets, const Tensor& lengths, int64_t longest, int64_t blank) {
  const Tensor positions = indexes(0, longest, targets), is_over = positions >= lengths;
  Tensor labels = targets.to(kInt64);
  if (targets.dim() == 1) {
    const Tensor places = (lengths.cumsum(0) - lengths + positions).masked_fill(is_over, 0);
    labels = labels.index_select(0, places.flatten()).view(places.sizes());
  }
  labels = labels.narrow(1, 0, longest).masked_fill(is_over, blank);
  return constant_pad_nd(constant_pad_nd(labels.unsqueeze(2), {1, 0}, blank).flatten(1), {0, 1},
                         blank);
}

Tensor shifted(const Tensor& states, int64_t by, const Scalar& fill) {
  return constant_pad_nd(states, {by, 0}, fill).narrow(1, 0, states.size(1));
}

// `longest` is no less than any of the target lengths.
Tensor ctc(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
           const Tensor& target_lengths, int64_t longest, int64_t blank, int64_t reduction,
           bool zero_infinity) {
  require(log_probs.dim() == 2 || log_probs.dim() == 3,
          "expected sizes [steps, classes] or [steps, batch, classes], got {}", log_probs.sizes());
  const Tensor scores = precise_floats(log_probs.dim() == 2 ? log_probs.unsqueeze(1) : log_probs);
  const int64_t batch = scores.size(1);
  require(blank >= 0 && blank < scores.size(2), "expected a blank from 0 to {}, got {}",
          scores.size(2) - 1, blank);
  require(!targets.is_floating_point() &&
              (targets.dim() == 1 || (targets.dim() == 2 && targets.size(0) == batch)),
          "expected integer targets of sizes [{}, longest] or [total], got {}", batch,
          targets.spec());
  for (const Tensor* lengths : {&input_lengths, &target_lengths}) {
    require(!lengths->is_floating_point() && lengths->numel() == batch,
            "expected {} integer lengths, got {}", batch, lengths->spec());
  }
  const Tensor steps = input_lengths.reshape({batch, 1});
  const Tensor lengths = target_lengths.to(kInt64).reshape({batch, 1});
  const Tensor states = states_of(targets, lengths, longest, blank);
  const Tensor cannot_skip = states == shifted(states, 2, blank);
  const Tensor emissions = scores.gather(2, states.expand({scores.size(0), batch, states.size(1)}))
                               .clamp_min(kImpossible);

  Tensor paths = constant_pad_nd(scores.new_zeros({batch, 1}), {0, 2 * longest}, kImpossible);
  for (int64_t t = 0; t < scores.size(0); ++t) {
    const Tensor skipping = shifted(paths, 2, kImpossible).masked_fill(cannot_skip, kImpossible);
    const Tensor arriving = stack({paths, shifted(paths, 1, kImpossible), skipping}).logsumexp(0);
    paths = where(steps > t, arriving + emissions[t], paths);
  }
  const Tensor ends = stack({paths, shifted(paths, 1, kImpossible)}).logsumexp(0);
  Tensor losses = -ends.gather(1, lengths * 2);
  losses = losses.masked_fill(losses > -kImpossible / 2,
                              zero_infinity ? 0 : std::numeric_limits<double>::infinity());
  if (averages(reduction)) losses = losses / lengths.clamp_min(1);
  return reduced(losses.view(log_probs.dim() == 2 ? Dims() : Dims(batch)), reduction)
      .to(log_probs.dtype());
}

int64_t longest_of(const char* name, const Dims& lengths, int64_t limit) {
  int64_t longest = 0;
  for (const int64_t length : lengths) {
    require(length >= 0 && length <= limit, "expected {} from 0 to {}, got {}", name, limit,
            lengths);
    longest = std::max(longest, length);
  }
  return longest;
}

template <class Lengths>
using WithLengths = Tensor (*)(const Tensor&, const Tensor&, const Lengths&, const Lengths&,
                               int64_t, int64_t, bool);

}  // namespace

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Dims& input_lengths,
                const Dims& target_lengths, int64_t blank, int64_t reduction, bool zero_infinity) {
  return with_op_name("ctc_loss", [&] {
    longest_of("input_lengths", input_lengths, log_probs.size(0));
    const int64_t longest = longest_of("target_lengths", target_lengths, targets.size(-1));
    const TensorOptions options = log_probs.options().dtype(kInt64);
    return ctc(log_probs, targets, tensor(input_lengths.vec(), options),
               tensor(target_lengths.vec(), options), longest, blank, reduction, zero_infinity);
  });
}

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, int64_t blank, int64_t reduction,
                bool zero_infinity) {
  return with_op_name("ctc_loss", [&] {
    const auto checked = [](const char* name, const Tensor& lengths, int64_t limit) {
      return assert_all(lengths, (lengths >= 0) & (lengths <= limit),
                        text("expected {} from 0 to {}", name, limit));
    };
    const Tensor steps = checked("input_lengths", input_lengths, log_probs.size(0));
    return ctc(log_probs, targets, steps,
               checked("target_lengths", target_lengths, targets.size(-1)), targets.size(-1), blank,
               reduction, zero_infinity);
  });
}

void declare_ctc_loss() {
  const char* schema =
      "ctc_loss.{0}(Tensor log_probs, Tensor targets, {1} input_lengths, {1} target_lengths,"
      " int blank=0, int reduction=1, bool zero_infinity=False) -> Tensor";
  declare_composite(text(schema, "IntList", "int[]"), static_cast<WithLengths<Dims>>(ctc_loss));
  declare_composite(text(schema, "Tensor", "Tensor"), static_cast<WithLengths<Tensor>>(ctc_loss));
}

}  // namespace limpid
