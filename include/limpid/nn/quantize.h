// A module's weights in 8 or 4 bits; see docs/quantization.md.
//
//   quantize(model, {.bits = 4});
//   save_safetensors("small.safetensors", model->state_dict());
#pragma once

#include <limpid/nn/module.h>
#include <limpid/ops/quantized_tensor.h>

namespace limpid {

struct QuantizeOptions {
  /// 8 or 4, for the `Linear` layers.
  int64_t bits = 8;
  /// The same for each `Embedding`, and for a `Linear` that shares its weight. Language models lose
  /// much in 4 bits there.
  int64_t embedding_bits = 8;
  /// If given, only the layers for which it returns true are quantized. `name` is as in
  /// `named_modules`.
  std::function<bool(const std::string& name, const nn::Module& layer)> filter = nullptr;
};

/// Changes the `Linear` and `Embedding` layers of a module in place. The parameter `weight` of each
/// becomes undefined, and gives way to the buffers `weight.codes` and `weight.scales`. Layers that
/// shared a weight share those. `MultiheadAttention` and layers that are already quantized stay as
/// they are.
void quantize(nn::Module& module, const QuantizeOptions& options = {});
template <class M>
void quantize(const nn::ModuleHolder<M>& module, const QuantizeOptions& options = {}) {
  quantize(*module, options);
}

namespace nn {

using limpid::quantize, limpid::QuantizeOptions;

/// Holds a quantized matrix as the buffers `codes` and `scales`, which keep their dtypes: `to`
/// changes only that of the rows that are looked up.
struct QuantizedWeightImpl : Cloneable<QuantizedWeightImpl> {
  explicit QuantizedWeightImpl(QuantizedTensor given);

  void reset() override;
  using Module::to;
  void to(Device device, DType dtype, bool non_blocking = false) override;
  void to(DType dtype, bool non_blocking = false) override;
  void pretty_print(std::ostream& stream) const override;

  QuantizedTensor packed;
};
LIMPID_MODULE(QuantizedWeight);

}  // namespace nn
}  // namespace limpid
