// Linear layers and embeddings.
#pragma once

#include <limpid/nn/containers.h>
#include <limpid/nn/layer.h>
#include <limpid/nn/quantize.h>
#include <limpid/ops/functions.h>

namespace limpid::nn {

namespace detail {

/// A layer whose weight `quantize` can replace.
template <class Self>
class Quantizable : public Cloneable<Self> {
 public:
  /// Drops the float weight for this one.
  void set_quantized(const QuantizedWeight& packed) {
    this->parameters_["weight"] = weight = Tensor();
    quantized = quantized ? this->replace_module("weight", packed)
                          : this->register_module("weight", packed);
  }

  /// Undefined once the layer is quantized.
  Tensor weight;
  /// Empty until then.
  QuantizedWeight quantized = nullptr;

 protected:
  Tensor project(const Tensor& x, const Tensor& bias) const {
    return quantized ? quantized_linear(x, quantized->packed, bias) : linear(x, weight, bias);
  }
  /// What `reset` registers in the clone of a quantized layer.
  void register_quantized() {
    this->register_parameter("weight", Tensor(), false);
    quantized = this->register_module("weight", QuantizedWeight(quantized->packed));
  }
};

}  // namespace detail

struct LinearOptions {
  LinearOptions(int64_t in_features, int64_t out_features)
      : in_features_(in_features), out_features_(out_features) {}
  LIMPID_ARG(int64_t, in_features);
  LIMPID_ARG(int64_t, out_features);
  LIMPID_ARG(bool, bias) = true;
};

struct LinearImpl : detail::Quantizable<LinearImpl> {
  explicit LinearImpl(const LinearOptions& given);
  LinearImpl(int64_t in_features, int64_t out_features);

  Tensor forward(const Tensor& x) { return project(x, bias); }
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& stream) const override;

  LinearOptions options;
  Tensor bias;
};
LIMPID_MODULE(Linear);

struct BilinearOptions {
  BilinearOptions(int64_t in1_features, int64_t in2_features, int64_t out_features)
      : in1_features_(in1_features), in2_features_(in2_features), out_features_(out_features) {}
  LIMPID_ARG(int64_t, in1_features);
  LIMPID_ARG(int64_t, in2_features);
  LIMPID_ARG(int64_t, out_features);
  LIMPID_ARG(bool, bias) = true;
};

struct BilinearImpl : Cloneable<BilinearImpl> {
  explicit BilinearImpl(const BilinearOptions& given);
  BilinearImpl(int64_t in1_features, int64_t in2_features, int64_t out_features);

  Tensor forward(const Tensor& x1, const Tensor& x2) { return bilinear(x1, x2, weight, bias); }
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& stream) const override;

  BilinearOptions options;
  Tensor weight, bias;
};
LIMPID_MODULE(Bilinear);

/// In the order of `embedding_bag`'s numbers.
using EmbeddingBagMode = std::variant<enumtype::kSum, enumtype::kMean, enumtype::kMax>;

// The fields of every lookup, and those that bags add. Gradients are dense, whatever `sparse` says.
#define LIMPID_LOOKUP_FIELDS                       \
  LIMPID_ARG(std::optional<int64_t>, padding_idx); \
  LIMPID_ARG(std::optional<double>, max_norm);     \
  LIMPID_ARG(double, norm_type) = 2;               \
  LIMPID_ARG(bool, scale_grad_by_freq) = false;    \
  LIMPID_ARG(bool, sparse) = false
#define LIMPID_BAG_FIELDS                     \
  LIMPID_LOOKUP_FIELDS;                       \
  LIMPID_ARG(EmbeddingBagMode, mode) = kMean; \
  LIMPID_ARG(bool, include_last_offset) = false

struct EmbeddingOptions {
  EmbeddingOptions(int64_t num_embeddings, int64_t embedding_dim)
      : num_embeddings_(num_embeddings), embedding_dim_(embedding_dim) {}
  LIMPID_ARG(int64_t, num_embeddings);
  LIMPID_ARG(int64_t, embedding_dim);
  LIMPID_ARG(Tensor, _weight);
  LIMPID_LOOKUP_FIELDS;
};
struct EmbeddingBagOptions {
  EmbeddingBagOptions(int64_t num_embeddings, int64_t embedding_dim)
      : num_embeddings_(num_embeddings), embedding_dim_(embedding_dim) {}
  LIMPID_ARG(int64_t, num_embeddings);
  LIMPID_ARG(int64_t, embedding_dim);
  LIMPID_ARG(Tensor, _weight);
  LIMPID_BAG_FIELDS;
};
struct EmbeddingFromPretrainedOptions {
  LIMPID_ARG(bool, freeze) = true;
  LIMPID_LOOKUP_FIELDS;
};
struct EmbeddingBagFromPretrainedOptions {
  LIMPID_ARG(bool, freeze) = true;
  LIMPID_BAG_FIELDS;
};

namespace functional {

struct EmbeddingFuncOptions {
  LIMPID_LOOKUP_FIELDS;
};
struct EmbeddingBagFuncOptions {
  LIMPID_ARG(Tensor, offsets);
  LIMPID_ARG(Tensor, per_sample_weights);
  LIMPID_BAG_FIELDS;
};

using limpid::bilinear, limpid::linear, limpid::one_hot;
Tensor embedding(const Tensor& indices, const Tensor& weight,
                 const EmbeddingFuncOptions& options = {});
/// Takes a bag in each row of `indices`, or one list with the `offsets` at which bags start.
Tensor embedding_bag(const Tensor& indices, const Tensor& weight,
                     const EmbeddingBagFuncOptions& options = {});

}  // namespace functional

#undef LIMPID_LOOKUP_FIELDS
#undef LIMPID_BAG_FIELDS

struct EmbeddingImpl : detail::Quantizable<EmbeddingImpl> {
  explicit EmbeddingImpl(EmbeddingOptions given);
  EmbeddingImpl(int64_t num_embeddings, int64_t embedding_dim);

  Tensor forward(const Tensor& indices);
  /// The table as an output layer that is tied to it: from [..., embedding_dim] to
  /// [..., num_embeddings].
  Tensor as_linear(const Tensor& x) const { return project(x, {}); }
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& stream) const override;

  EmbeddingOptions options;
};
struct Embedding : ModuleHolder<EmbeddingImpl> {
  using ModuleHolder::ModuleHolder;
  static Embedding from_pretrained(const Tensor& embeddings,
                                   const EmbeddingFromPretrainedOptions& options = {});
};

struct EmbeddingBagImpl : Cloneable<EmbeddingBagImpl> {
  explicit EmbeddingBagImpl(EmbeddingBagOptions given);
  EmbeddingBagImpl(int64_t num_embeddings, int64_t embedding_dim);

  Tensor forward(const Tensor& indices, const Tensor& offsets = {},
                 const Tensor& per_sample_weights = {});
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& stream) const override;

  EmbeddingBagOptions options;
  Tensor weight;
};
struct EmbeddingBag : ModuleHolder<EmbeddingBagImpl> {
  using ModuleHolder::ModuleHolder;
  static EmbeddingBag from_pretrained(const Tensor& embeddings,
                                      const EmbeddingBagFromPretrainedOptions& options = {});
};

struct AdaptiveLogSoftmaxWithLossOptions {
  AdaptiveLogSoftmaxWithLossOptions(int64_t in_features, int64_t n_classes,
                                    std::vector<int64_t> cutoffs)
      : in_features_(in_features), n_classes_(n_classes), cutoffs_(std::move(cutoffs)) {}
  LIMPID_ARG(int64_t, in_features);
  LIMPID_ARG(int64_t, n_classes);
  LIMPID_ARG(std::vector<int64_t>, cutoffs);
  LIMPID_ARG(double, div_value) = 4;
  LIMPID_ARG(bool, head_bias) = false;
};

/// Each target's log-probability, and minus their mean.
struct ASMoutput {
  Tensor output;
  double loss;
};

/// A softmax over many classes. `head` scores the first classes and each cluster of the others, and
/// a narrower layer in `tail` scores the classes within a cluster.
struct AdaptiveLogSoftmaxWithLossImpl : Cloneable<AdaptiveLogSoftmaxWithLossImpl> {
  explicit AdaptiveLogSoftmaxWithLossImpl(AdaptiveLogSoftmaxWithLossOptions given);
  AdaptiveLogSoftmaxWithLossImpl(int64_t in_features, int64_t n_classes,
                                 std::vector<int64_t> cutoffs);

  ASMoutput forward(const Tensor& x, const Tensor& target);
  Tensor log_prob(const Tensor& x);
  Tensor predict(const Tensor& x) { return log_prob(x).argmax(-1); }
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& stream) const override;

  AdaptiveLogSoftmaxWithLossOptions options;
  /// Those of the options, and then the number of classes.
  std::vector<int64_t> cutoffs;
  Linear head = nullptr;
  ModuleList tail = nullptr;
};
LIMPID_MODULE(AdaptiveLogSoftmaxWithLoss);

}  // namespace limpid::nn
