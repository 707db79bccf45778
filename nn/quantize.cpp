#include <limpid/nn/quantize.h>

#include <limpid/nn/attention.h>
#include <limpid/nn/linear.h>
#include "core/layouts.h"
#include "nn/parts.h"

namespace limpid {
namespace nn {

QuantizedWeightImpl::QuantizedWeightImpl(QuantizedTensor given) : packed(std::move(given)) {
  QuantizedWeightImpl::reset();
}

void QuantizedWeightImpl::reset() {
  packed.codes = register_buffer("codes", packed.codes.detach());
  packed.scales = register_buffer("scales", packed.scales.detach());
  // Matrices of several sizes pad to the same tiles. With this, none loads in another's place.
  Dims sizes = packed.sizes;
  sizes.push_back(0);
  register_buffer("sizes", packed.codes.new_empty(sizes));
}

void QuantizedWeightImpl::to(Device device, DType dtype, bool non_blocking) {
  Module::to(device, non_blocking);
  packed.dtype = dtype;
}

void QuantizedWeightImpl::to(DType dtype, bool) { packed.dtype = dtype; }

void QuantizedWeightImpl::pretty_print(std::ostream& stream) const {
  stream << "limpid::nn::QuantizedWeight(bits=" << packed.bits() << ')';
}

}  // namespace nn

namespace {

using nn::detail::expect;

/// A layer that has a float weight.
struct Candidate {
  std::string name;
  nn::Module* layer;
  Tensor weight;
  bool is_embedding, is_chosen;
};

std::vector<Candidate> candidates_in(nn::Module& root, const QuantizeOptions& options) {
  std::vector<Candidate> found;
  std::vector<const nn::Module*> projections;  // Their parent reads `weight` itself.
  root.apply([&](const std::string& name, nn::Module& layer) {
    if (auto* parent = layer.as<nn::MultiheadAttention>()) {
      projections.push_back(parent->out_proj.get());
    }
    const auto* linear = layer.as<nn::Linear>();
    const auto* embedding = layer.as<nn::Embedding>();
    if (linear == nullptr && embedding == nullptr) return;
    const Tensor& weight = linear != nullptr ? linear->weight : embedding->weight;
    if (!weight.defined() || std::ranges::count(found, &layer, &Candidate::layer) > 0) return;
    const bool is_chosen = std::ranges::count(projections, &layer) == 0 &&
                           (!options.filter || options.filter(name, layer));
    expect("quantize", !is_chosen || linear != nullptr || !embedding->options.max_norm(),
           "expected no max_norm in '{}', as that writes the weight; leave it out with a filter",
           name);
    found.push_back({name, &layer, weight, embedding != nullptr, is_chosen});
  });
  return found;
}

bool are_tied(const Tensor& a, const Tensor& b) {
  return a.is_alias_of(b) && same_elements(a.spec(), b.spec());
}

}  // namespace

void quantize(nn::Module& module, const QuantizeOptions& options) {
  for (const int64_t bits : {options.bits, options.embedding_bits}) {
    expect("quantize", bits == 8 || bits == 4, "expected 8 or 4 bits, got {}", bits);
  }
  const std::vector<Candidate> layers = candidates_in(module, options);
  // All are packed before any layer changes, so that a refusal leaves the module as it was.
  std::vector<nn::QuantizedWeight> weights(layers.size(), nullptr);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (!layers[i].is_chosen) continue;
    int64_t bits = options.bits;
    for (std::size_t j = 0; j < layers.size(); ++j) {
      if (!are_tied(layers[i].weight, layers[j].weight)) continue;
      expect("quantize", layers[j].is_chosen,
             "expected both or neither of '{}' and '{}', which share a weight; change the filter",
             layers[i].name, layers[j].name);
      if (layers[j].is_embedding) bits = options.embedding_bits;
      if (j < i) weights[i] = weights[j];
    }
    if (!weights[i]) weights[i] = nn::QuantizedWeight(quantize(layers[i].weight, bits));
  }
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (!weights[i]) continue;
    nn::Module& layer = *layers[i].layer;
    if (auto* embedding = layer.as<nn::Embedding>()) {
      embedding->set_quantized(weights[i]);
      embedding->options._weight(Tensor());
    } else {
      layer.as<nn::Linear>()->set_quantized(weights[i]);
    }
  }
}

}  // namespace limpid
