// Losses and distances, as functions and as layers.
#pragma once

#include <limpid/nn/layer.h>
#include <limpid/ops/functions.h>

namespace limpid::nn {

namespace detail {

/// In the order of `Reduction`.
using Reduce = std::variant<enumtype::kNone, enumtype::kMean, enumtype::kSum>;

/// Keeps the weights in the options as buffers, so that `to` converts them.
template <class Self, class Options>
class WeightedLoss : public Layer<Self, Options> {
 public:
  explicit WeightedLoss(const Options& given = {}) : Layer<Self, Options>(given) {
    WeightedLoss::reset();
  }

  void reset() override {
    keep("weight", weight, this->options.weight());
    if constexpr (requires { this->options.pos_weight(); }) {
      keep("pos_weight", pos_weight, this->options.pos_weight());
    }
  }

  Tensor weight, pos_weight;

 private:
  void keep(const char* name, Tensor& member, Tensor& option) {
    member = option = this->register_buffer(name, own_handle(member, option));
  }
};

}  // namespace detail

// The `reduction` field. A tag alone converts to the options: `mse_loss(x, y, kSum)`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIMPID_REDUCTION(Options, Choices)          \
  using reduction_t = Choices;                      \
  Options() = default;                              \
  template <class Tag, auto = &Tag::tag_name>       \
  Options(Tag reduction) : reduction_(reduction) {} \
  LIMPID_ARG(reduction_t, reduction) = kMean
// NOLINTEND(bugprone-macro-parentheses)

struct L1LossOptions {
  LIMPID_REDUCTION(L1LossOptions, detail::Reduce);
};
struct SmoothL1LossOptions {
  LIMPID_REDUCTION(SmoothL1LossOptions, detail::Reduce);
  /// 1 if it is not given.
  LIMPID_ARG(std::optional<double>, beta);
};
struct HuberLossOptions {
  LIMPID_REDUCTION(HuberLossOptions, detail::Reduce);
  LIMPID_ARG(double, delta) = 1;
};
struct KLDivLossOptions {
  using Choices =
      std::variant<enumtype::kNone, enumtype::kMean, enumtype::kSum, enumtype::kBatchMean>;
  LIMPID_REDUCTION(KLDivLossOptions, Choices);
  LIMPID_ARG(bool, log_target) = false;
};
struct BCELossOptions {
  LIMPID_REDUCTION(BCELossOptions, detail::Reduce);
  LIMPID_ARG(Tensor, weight);
};
struct BCEWithLogitsLossOptions {
  LIMPID_REDUCTION(BCEWithLogitsLossOptions, detail::Reduce);
  LIMPID_ARG(Tensor, weight);
  LIMPID_ARG(Tensor, pos_weight);
};
struct NLLLossOptions {
  LIMPID_REDUCTION(NLLLossOptions, detail::Reduce);
  LIMPID_ARG(Tensor, weight);
  LIMPID_ARG(int64_t, ignore_index) = -100;
};
struct CrossEntropyLossOptions {
  LIMPID_REDUCTION(CrossEntropyLossOptions, detail::Reduce);
  LIMPID_ARG(Tensor, weight);
  LIMPID_ARG(int64_t, ignore_index) = -100;
  LIMPID_ARG(double, label_smoothing) = 0;
};
struct PoissonNLLLossOptions {
  LIMPID_REDUCTION(PoissonNLLLossOptions, detail::Reduce);
  LIMPID_ARG(bool, log_input) = true;
  LIMPID_ARG(bool, full) = false;
  LIMPID_ARG(double, eps) = 1e-8;
};
struct HingeEmbeddingLossOptions {
  LIMPID_REDUCTION(HingeEmbeddingLossOptions, detail::Reduce);
  LIMPID_ARG(double, margin) = 1;
};
struct MarginRankingLossOptions {
  LIMPID_REDUCTION(MarginRankingLossOptions, detail::Reduce);
  LIMPID_ARG(double, margin) = 0;
};
struct MultiMarginLossOptions {
  LIMPID_REDUCTION(MultiMarginLossOptions, detail::Reduce);
  LIMPID_ARG(int64_t, p) = 1;
  LIMPID_ARG(double, margin) = 1;
  LIMPID_ARG(Tensor, weight);
};
struct TripletMarginLossOptions {
  LIMPID_REDUCTION(TripletMarginLossOptions, detail::Reduce);
  LIMPID_ARG(double, margin) = 1;
  LIMPID_ARG(double, p) = 2;
  LIMPID_ARG(double, eps) = 1e-6;
  LIMPID_ARG(bool, swap) = false;
};
struct TripletMarginWithDistanceLossOptions {
  using distance_function_t = std::function<Tensor(const Tensor&, const Tensor&)>;
  LIMPID_REDUCTION(TripletMarginWithDistanceLossOptions, detail::Reduce);
  /// `pairwise_distance` if it is not given.
  LIMPID_ARG(std::optional<distance_function_t>, distance_function);
  LIMPID_ARG(double, margin) = 1;
  LIMPID_ARG(bool, swap) = false;
};
struct CTCLossOptions {
  LIMPID_REDUCTION(CTCLossOptions, detail::Reduce);
  LIMPID_ARG(int64_t, blank) = 0;
  LIMPID_ARG(bool, zero_infinity) = false;
};
struct CosineSimilarityOptions {
  LIMPID_ARG(int64_t, dim) = 1;
  LIMPID_ARG(double, eps) = 1e-8;
};
struct PairwiseDistanceOptions {
  LIMPID_ARG(double, p) = 2;
  LIMPID_ARG(double, eps) = 1e-6;
  LIMPID_ARG(bool, keepdim) = false;
};
#undef LIMPID_REDUCTION
using MSELossOptions = L1LossOptions;
using SoftMarginLossOptions = L1LossOptions;
using MultiLabelMarginLossOptions = L1LossOptions;
using MultiLabelSoftMarginLossOptions = BCELossOptions;
using CosineEmbeddingLossOptions = MarginRankingLossOptions;

// A row declares `functional::function` and its options, and defines the layer that calls it.
// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIMPID_OF_TWO(Name, Base, function, FuncOptions, ...) \
  namespace functional { \
  using FuncOptions = Name##Options; \
  Tensor function(const Tensor& input, const Tensor& target, const FuncOptions& options = {}); \
  } \
  LIMPID_LAYER_WITH(Name, Base, Name##Options, \
    Tensor forward(const Tensor& input, const Tensor& target) { \
      return functional::function(input, target, options); \
    }, __VA_ARGS__)
#define LIMPID_OF_THREE(Name, function, ...) \
  namespace functional { \
  using Name##FuncOptions = Name##Options; \
  Tensor function(const Tensor& a, const Tensor& b, const Tensor& c, \
                  const Name##Options& options = {}); \
  } \
  LIMPID_LAYER_WITH(Name, Layer, Name##Options, \
    Tensor forward(const Tensor& a, const Tensor& b, const Tensor& c) { \
      return functional::function(a, b, c, options); \
    }, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

LIMPID_OF_TWO(L1Loss, Layer, l1_loss, L1LossFuncOptions);
LIMPID_OF_TWO(MSELoss, Layer, mse_loss, MSELossFuncOptions);
LIMPID_OF_TWO(SmoothL1Loss, Layer, smooth_l1_loss, SmoothL1LossFuncOptions);
LIMPID_OF_TWO(HuberLoss, Layer, huber_loss, HuberLossFuncOptions);
LIMPID_OF_TWO(KLDivLoss, Layer, kl_div, KLDivFuncOptions);
LIMPID_OF_TWO(PoissonNLLLoss, Layer, poisson_nll_loss, PoissonNLLLossFuncOptions);
LIMPID_OF_TWO(SoftMarginLoss, Layer, soft_margin_loss, SoftMarginLossFuncOptions);
LIMPID_OF_TWO(MultiLabelMarginLoss, Layer, multilabel_margin_loss, MultilabelMarginLossFuncOptions);
LIMPID_OF_TWO(HingeEmbeddingLoss, Layer, hinge_embedding_loss, HingeEmbeddingLossFuncOptions,
              {"margin", options.margin()});
LIMPID_OF_TWO(NLLLoss, WeightedLoss, nll_loss, NLLLossFuncOptions);
LIMPID_OF_TWO(CrossEntropyLoss, WeightedLoss, cross_entropy, CrossEntropyFuncOptions);
LIMPID_OF_TWO(BCELoss, WeightedLoss, binary_cross_entropy, BinaryCrossEntropyFuncOptions);
LIMPID_OF_TWO(BCEWithLogitsLoss, WeightedLoss, binary_cross_entropy_with_logits,
              BinaryCrossEntropyWithLogitsFuncOptions);
LIMPID_OF_TWO(MultiLabelSoftMarginLoss, WeightedLoss, multilabel_soft_margin_loss,
              MultilabelSoftMarginLossFuncOptions);
LIMPID_OF_TWO(MultiMarginLoss, WeightedLoss, multi_margin_loss, MultiMarginLossFuncOptions,
              {"p", options.p()}, {"margin", options.margin()}, {"weight", options.weight()},
              {"reduction", options.reduction()});
LIMPID_OF_TWO(CosineSimilarity, Layer, cosine_similarity, CosineSimilarityFuncOptions,
              {"dim", options.dim()}, {"eps", options.eps()});
LIMPID_OF_TWO(PairwiseDistance, Layer, pairwise_distance, PairwiseDistanceFuncOptions,
              {"p", options.p()}, {"eps", options.eps()}, {"keepdim", options.keepdim()});
// These take two inputs and the target.
LIMPID_OF_THREE(MarginRankingLoss, margin_ranking_loss);
LIMPID_OF_THREE(CosineEmbeddingLoss, cosine_embedding_loss, {"margin", options.margin()});
// These take the anchor, the positive and the negative.
LIMPID_OF_THREE(TripletMarginLoss, triplet_margin_loss, {"margin", options.margin()},
                {"p", options.p()}, {"eps", options.eps()}, {"swap", options.swap()});
LIMPID_OF_THREE(TripletMarginWithDistanceLoss, triplet_margin_with_distance_loss,
                {"margin", options.margin()}, {"swap", options.swap()});

#undef LIMPID_OF_TWO
#undef LIMPID_OF_THREE
// clang-format on

namespace functional {

using limpid::pdist;
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1LossOptions& options,
                      double beta);
using CTCLossFuncOptions = CTCLossOptions;
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CTCLossOptions& options = {});

}  // namespace functional

LIMPID_LAYER_WITH(
    CTCLoss, Layer, CTCLossOptions,
    Tensor forward(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                   const Tensor& target_lengths) {
      return functional::ctc_loss(log_probs, targets, input_lengths, target_lengths, options);
    });

}  // namespace limpid::nn
