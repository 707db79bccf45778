// Losses, beside the three in nn.h. Each gives its terms as they are, their mean or their sum.
#pragma once

#include <limpid/ops/functions/nn.h>

namespace limpid {

/// The absolute difference.
Tensor l1_loss(const Tensor& self, const Tensor& target, int64_t reduction = Reduction::Mean);
/// `l1_loss`, rounded off to a parabola within `beta` of the target.
Tensor smooth_l1_loss(const Tensor& self, const Tensor& target, int64_t reduction = Reduction::Mean,
                      double beta = 1);
/// Half the squared difference within `delta` of the target, and a straight line beyond.
Tensor huber_loss(const Tensor& self, const Tensor& target, int64_t reduction = Reduction::Mean,
                  double delta = 1);
/// The cross entropy of probabilities. Their logarithms count as at least -100.
Tensor binary_cross_entropy(const Tensor& self, const Tensor& target, const Tensor& weight = {},
                            int64_t reduction = Reduction::Mean);
/// The cross entropy of `sigmoid(self)`. `pos_weight` scales the part of the positive targets.
Tensor binary_cross_entropy_with_logits(const Tensor& self, const Tensor& target,
                                        const Tensor& weight = {}, const Tensor& pos_weight = {},
                                        int64_t reduction = Reduction::Mean);
/// The terms of the Kullback-Leibler divergence, where `self` holds logarithms of probabilities.
Tensor kl_div(const Tensor& self, const Tensor& target, int64_t reduction = Reduction::Mean,
              bool log_target = false);
/// The negative log-likelihood of counts. `full` adds Stirling's estimate of log(target!).
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input, bool full,
                        double eps, int64_t reduction);
/// log(1 + exp(-self * target)).
Tensor soft_margin_loss(const Tensor& self, const Tensor& target,
                        int64_t reduction = Reduction::Mean);
/// `self` where the target is 1, and how far it is below the margin where the target is -1.
Tensor hinge_embedding_loss(const Tensor& self, const Tensor& target, double margin = 1,
                            int64_t reduction = Reduction::Mean);
/// How far target * (input1 - input2) is below the margin.
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           double margin = 0, int64_t reduction = Reduction::Mean);
/// 1 - cosine where the target is 1, and how far the cosine is above the margin where it is -1.
Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             double margin = 0, int64_t reduction = Reduction::Mean);
/// How far the anchor is from being closer to `positive` than to `negative` by the margin.
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           double margin = 1, double p = 2, double eps = 1e-6, bool swap = false,
                           int64_t reduction = Reduction::Mean);
/// The hinge loss of the target's score against each other class's, to the power `p`, 1 or 2.
Tensor multi_margin_loss(const Tensor& self, const Tensor& target, const Scalar& p = 1,
                         const Scalar& margin = 1, const Tensor& weight = {},
                         int64_t reduction = Reduction::Mean);
/// The hinge loss for several target classes, whose list ends at the first negative number.
Tensor multilabel_margin_loss(const Tensor& self, const Tensor& target,
                              int64_t reduction = Reduction::Mean);
/// Connectionist temporal classification of [steps, batch, classes]. The targets are
/// [batch, longest], or one after the other.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Dims& input_lengths,
                const Dims& target_lengths, int64_t blank = 0, int64_t reduction = Reduction::Mean,
                bool zero_infinity = false);
/// The same, with the lengths in tensors.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, int64_t blank = 0,
                int64_t reduction = Reduction::Mean, bool zero_infinity = false);

}  // namespace limpid
