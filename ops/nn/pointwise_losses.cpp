// The losses that compare elements, or rows, by a formula.
#include <limpid/core/function_ref.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/pointwise.h>
#include "core/layouts.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/nn/losses.h"
#include "ops/precision.h"

#include <numbers>

namespace limpid {

using namespace ops;

namespace {

// `terms` gets the two operands in at least float32.
Tensor loss(const char* name, const Tensor& first, const Tensor& second, int64_t reduction,
            detail::FunctionRef<Tensor(const Tensor&, const Tensor&)> terms) {
  return with_op_name(name, [&] {
    const DType dtype = promote_types(first.dtype(), second.dtype());
    require(is_floating(dtype), "expected floating-point tensors, got {} and {}; use to(kFloat32)",
            first.dtype(), second.dtype());
    return reduced(terms(precise(first.to(dtype)), precise(second.to(dtype))), reduction).to(dtype);
  });
}

void require_same_sizes(const Tensor& self, const Tensor& target) {
  require(self.sizes() == target.sizes(), "expected a target of sizes {}, got {}", self.sizes(),
          target.sizes());
}

Tensor weighted(const Tensor& terms, const Tensor& weight) {
  if (!weight.defined()) return terms;
  require(broadcasts_to(weight.sizes(), terms.sizes()),
          "cannot broadcast a weight of sizes {} to {}", weight.sizes(), terms.sizes());
  return terms * weight;
}

void require_scores(const Tensor& self) {
  require((self.dim() == 1 || self.dim() == 2) && self.size(-1) > 0,
          "expected scores of sizes [classes] or [batch, classes], got {}", self.sizes());
}

}  // namespace

Spec BinaryCrossEntropy::shape(Operands in) const {
  require_floating(in[0]);
  require_one_dtype(in[0], in);
  require_same_sizes(in[0], in[1]);
  return {in[0].sizes(), in[0].dtype()};
}

Tensor BinaryCrossEntropy::decompose(Operands in) const {
  const Tensor p = precise(in[0]), target = precise(in[1]);
  return ((target - 1) * p.neg().log1p().clamp_min(-100) - target * p.log().clamp_min(-100))
      .to(in[0].dtype());
}

Tensor l1_loss(const Tensor& self, const Tensor& target, int64_t reduction) {
  return loss("l1_loss", self, target, reduction,
              [](const Tensor& x, const Tensor& y) { return (x - y).abs(); });
}

Tensor smooth_l1_loss(const Tensor& self, const Tensor& target, int64_t reduction, double beta) {
  return loss("smooth_l1_loss", self, target, reduction, [&](const Tensor& x, const Tensor& y) {
    require(beta >= 0, "expected a beta that is not negative, got {}", beta);
    return beta == 0 ? (x - y).abs() : call(Huber{beta, 1 / beta}, x, y);
  });
}

Tensor huber_loss(const Tensor& self, const Tensor& target, int64_t reduction, double delta) {
  return loss("huber_loss", self, target, reduction, [&](const Tensor& x, const Tensor& y) {
    require(delta > 0, "expected a positive delta, got {}", delta);
    return call(Huber{delta, 1}, x, y);
  });
}

Tensor binary_cross_entropy(const Tensor& self, const Tensor& target, const Tensor& weight,
                            int64_t reduction) {
  return loss("binary_cross_entropy", self, target, reduction,
              [&](const Tensor& p, const Tensor& y) {
                return weighted(call(BinaryCrossEntropy{}, p, y), weight);
              });
}

Tensor binary_cross_entropy_with_logits(const Tensor& self, const Tensor& target,
                                        const Tensor& weight, const Tensor& pos_weight,
                                        int64_t reduction) {
  const auto terms = [&](const Tensor& x, const Tensor& y) {
    require_same_sizes(x, y);
    if (!pos_weight.defined()) return weighted(call(LogisticLoss{}, x, y), weight);
    return weighted((y - 1) * log_sigmoid(-x) - weighted(y * log_sigmoid(x), pos_weight), weight);
  };
  return loss("binary_cross_entropy_with_logits", self, target, reduction, terms);
}

Tensor kl_div(const Tensor& self, const Tensor& target, int64_t reduction, bool log_target) {
  return loss("kl_div", self, target, reduction, [&](const Tensor& x, const Tensor& y) {
    return log_target ? y.exp() * (y - x) : y * (y.masked_fill(y == 0, 1).log() - x);
  });
}

Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input, bool full,
                        double eps, int64_t reduction) {
  return loss("poisson_nll_loss", input, target, reduction, [&](const Tensor& x, const Tensor& y) {
    Tensor terms = log_input ? x.exp() - y * x : x - y * (x + eps).log();
    if (!full) return terms;
    const Tensor n = y.clamp_min(1);
    return terms +
           (n * n.log() - n + (n * (2 * std::numbers::pi)).log() / 2).masked_fill(y <= 1, 0);
  });
}

Tensor soft_margin_loss(const Tensor& self, const Tensor& target, int64_t reduction) {
  return loss("soft_margin_loss", self, target, reduction,
              [](const Tensor& x, const Tensor& y) { return -log_sigmoid(x * y); });
}

Tensor hinge_embedding_loss(const Tensor& self, const Tensor& target, double margin,
                            int64_t reduction) {
  return loss("hinge_embedding_loss", self, self, reduction, [&](const Tensor& x, const Tensor&) {
    return where(target != 1, (margin - x).clamp_min(0), 0) + where(target != -1, x, 0);
  });
}

Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           double margin, int64_t reduction) {
  return loss("margin_ranking_loss", input1, input2, reduction,
              [&](const Tensor& a, const Tensor& b) {
                require(a.dim() == b.dim() && a.dim() == target.dim(),
                        "expected inputs and a target of one rank, got sizes {}, {} and {}",
                        a.sizes(), b.sizes(), target.sizes());
                return (margin - target * (a - b)).clamp_min(0);
              });
}

Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             double margin, int64_t reduction) {
  return loss("cosine_embedding_loss", input1, input2, reduction,
              [&](const Tensor& a, const Tensor& b) {
                require(target.dim() <= 1 && a.dim() == target.dim() + 1 && b.dim() == a.dim(),
                        "expected a target for each pair of rows, got sizes {} for {} and {}",
                        target.sizes(), a.sizes(), b.sizes());
                const auto squares = [](const Tensor& x) { return x.square().sum(-1) + 1e-12; };
                const Tensor cosine = (a * b).sum(-1) / (squares(a) * squares(b)).sqrt();
                return where(target == 1, 1 - cosine,
                             where(target == -1, (cosine - margin).clamp_min(0), 0));
              });
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           double margin, double p, double eps, bool swap, int64_t reduction) {
  return loss("triplet_margin_loss", anchor, positive, reduction,
              [&](const Tensor& a, const Tensor& near) {
                require(a.dim() == near.dim() && a.dim() == negative.dim(),
                        "expected inputs of one rank, got sizes {}, {} and {}", a.sizes(),
                        near.sizes(), negative.sizes());
                Tensor far = pairwise_distance(a, negative, p, eps);
                if (swap) far = minimum(far, pairwise_distance(near, negative, p, eps));
                return (margin + pairwise_distance(a, near, p, eps) - far).clamp_min(0);
              });
}

Tensor multi_margin_loss(const Tensor& self, const Tensor& target, const Scalar& p,
                         const Scalar& margin, const Tensor& weight, int64_t reduction) {
  return loss("multi_margin_loss", self, self, reduction, [&](const Tensor& x, const Tensor&) {
    require_scores(x);
    require(p.to<double>() == 1 || p.to<double>() == 2, "expected a p of 1 or 2, got {}", p);
    const Tensor rows = x.dim() == 1 ? x.unsqueeze(0) : x;
    require(target.dim() <= 1 && target.numel() == rows.size(0),
            "expected a target for each row of sizes {}, got sizes {}", x.sizes(), target.sizes());
    const Tensor classes = target.reshape({rows.size(0), 1});
    const Tensor hinges = (rows - rows.gather(1, classes) + margin).relu().pow(p);
    Tensor terms = hinges.scatter(1, classes, 0).mean(1);
    if (weight.defined()) {
      require(weight.sizes() == x.size(-1),
              "expected a weight for each of {} classes, got sizes {}", x.size(-1), weight.sizes());
      terms = terms * weight.index_select(0, classes.flatten());
    }
    return terms.view(target.sizes());
  });
}

Tensor multilabel_margin_loss(const Tensor& self, const Tensor& target, int64_t reduction) {
  return loss("multilabel_margin_loss", self, self, reduction, [&](const Tensor& x, const Tensor&) {
    require_scores(x);
    require_same_sizes(x, target);
    const Tensor listed = (target < 0).cumsum(-1) == 0, classes = target * listed;
    const Tensor is_other =
        zeros_like(classes).scatter_add(-1, classes, listed.to(classes.dtype())) == 0;
    const Tensor hinges = (1 - x.gather(-1, classes).unsqueeze(-1) + x.unsqueeze(-2)).relu();
    return where(listed.unsqueeze(-1) & is_other.unsqueeze(-2), hinges, 0).sum(-2).mean(-1);
  });
}

void declare_pointwise_losses() {
  declare<BinaryCrossEntropy>();
  declare_composite("l1_loss(Tensor self, Tensor target, int reduction=1) -> Tensor", l1_loss);
  declare_composite(
      "smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.0) -> Tensor",
      smooth_l1_loss);
  declare_composite(
      "huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.0) -> Tensor",
      huber_loss);
  declare_composite(
      "binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=1) -> "
      "Tensor",
      binary_cross_entropy);
  declare_composite(
      "binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, Tensor? "
      "pos_weight=None, int reduction=1) -> Tensor",
      binary_cross_entropy_with_logits);
  declare_composite(
      "kl_div(Tensor self, Tensor target, int reduction=1, bool log_target=False) -> Tensor",
      kl_div);
  declare_composite(
      "poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, int "
      "reduction) -> Tensor",
      poisson_nll_loss);
  declare_composite("soft_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
                    soft_margin_loss);
  declare_composite(
      "hinge_embedding_loss(Tensor self, Tensor target, float margin=1.0, int reduction=1) -> "
      "Tensor",
      hinge_embedding_loss);
  declare_composite(
      "margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int "
      "reduction=1) -> Tensor",
      margin_ranking_loss);
  declare_composite(
      "cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int "
      "reduction=1) -> Tensor",
      cosine_embedding_loss);
  declare_composite(
      "triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, "
      "float p=2.0, float eps=1e-06, bool swap=False, int reduction=1) -> Tensor",
      triplet_margin_loss);
  declare_composite(
      "multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? "
      "weight=None, int reduction=1) -> Tensor",
      multi_margin_loss);
  declare_composite("multilabel_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
                    multilabel_margin_loss);
}

}  // namespace limpid
