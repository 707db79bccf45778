// Matrices in 8 or 4 bits: the shape rules, and decompositions that round as the kernels do.
#include <limpid/ops/quantization.h>

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/quantized_tensor.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/nn/quantized_layout.h"

namespace limpid {

using namespace ops;
using namespace quantized;

namespace {

int64_t parts_of(int64_t size, int64_t part) { return size / part + (size % part != 0); }

Dims scale_sizes(const Dims& size) {
  return {parts_of(size[0], kPanel), parts_of(size[1], kBlock), kPanel};
}

Dims code_sizes(const Dims& size, int64_t bits) {
  return {parts_of(size[0], kPanel), parts_of(size[1], kBlock), bits, kPanel, kQuad};
}

void require_packed(const Tensor& codes, const Tensor& scales, const Dims& size) {
  require(size.size() == 2 && size[0] >= 0 && size[1] >= 0,
          "expected the sizes of a matrix, got {}", size);
  const int64_t bits = codes.dim() == 5 && codes.size(2) == 4 ? 4 : 8;
  const Dims of_codes = code_sizes(size, bits), of_scales = scale_sizes(size);
  require(codes.dtype() == kUInt8 && codes.sizes() == of_codes && scales.dtype() == kBFloat16 &&
              scales.sizes() == of_scales,
          "expected codes uint8{} and scales bfloat16{}, as quantize gives for sizes {}, got {} "
          "and {}",
          of_codes, of_scales, size, codes.spec(), scales.spec());
}

/// From [panels, tiles, lines, 16, 4] to [rows, blocks, 4 * lines], with the padding.
Tensor by_rows(const Tensor& tiles) {
  return tiles.permute({0, 3, 1, 2, 4}).flatten(3).flatten(0, 1);
}

Tensor rounded_to_8_bits(const Tensor& input) {
  const int64_t width = input.size(-1), blocks = parts_of(width, kBlock);
  if (width == 0) return input;
  const Tensor x =
      constant_pad_nd(input, {0, blocks * kBlock - width}).unflatten(-1, {blocks, kBlock});
  const Tensor largest = x.abs().amax(-1, true);
  const Tensor codes = (x / largest.masked_fill(largest == 0, 1) * kInputLimit).round();
  return (codes * (largest / kInputLimit)).flatten(-2).narrow(-1, 0, width);
}

}  // namespace

Specs Quantize::shape(Operands in) const {
  require(bits == 8 || bits == 4, "expected 8 or 4 bits, got {}", bits);
  require(in[0].dim() == 2 && in[0].is_floating_point(), "expected a floating-point matrix, got {}",
          in[0].spec());
  return {{code_sizes(in[0].sizes(), bits), kUInt8}, {scale_sizes(in[0].sizes()), kBFloat16}};
}

Spec QuantizedLinear::shape(Operands in) const {
  const Tensor &input = in[0], &bias = in[3];
  require_packed(in[1], in[2], size);
  require(input.is_floating_point() && input.dim() > 0 && input.size(-1) == size[1],
          "expected a floating-point input whose last size is {}, for a weight of sizes {}, got {}",
          size[1], size, input.spec());
  if (bias.defined()) {
    require(bias.dtype() == input.dtype() && bias.dim() == 1 && bias.size(0) == size[0],
            "expected a bias of {}[{}], got {}", input.dtype(), size[0], bias.spec());
  }
  Dims sizes = input.sizes();
  sizes.back() = size[0];
  return {sizes, input.dtype()};
}

Tensor QuantizedLinear::decompose(Operands in) const {
  const Tensor weight = call(Dequantize{size}, in[1], in[2], Tensor()), &bias = in[3];
  if (in[0].dtype() == kFloat64) return linear(in[0], weight.to(kFloat64), bias);
  return linear(rounded_to_8_bits(in[0].to(kFloat32)), weight,
                bias.defined() ? bias.to(kFloat32) : bias)
      .to(in[0].dtype());
}

Spec Dequantize::shape(Operands in) const {
  const Tensor& indices = in[2];
  require_packed(in[0], in[1], size);
  if (!indices.defined()) return {size, kFloat32};
  require(indices.dtype() == kInt64 || indices.dtype() == kInt32,
          "expected int64 or int32 indices, got {}", indices.dtype());
  Dims sizes = indices.sizes();
  sizes.push_back(size[1]);
  return {sizes, kFloat32};
}

Tensor Dequantize::decompose(Operands in) const {
  const auto wanted_rows = [&](const Tensor& tiles) {
    const Tensor rows = by_rows(tiles).narrow(0, 0, size[0]);
    return (in[2].defined() ? rows.index_select(0, in[2].flatten()) : rows).to(kFloat32);
  };
  const int64_t bits = in[0].size(2);
  Tensor codes = wanted_rows(in[0]);
  if (bits == 4) {
    const Tensor high = (codes / 16).floor();
    codes = cat({codes - high * 16, high}, 2);
  }
  const Tensor blocks = (codes - zero_code(bits)) * wanted_rows(in[1].unsqueeze(2).unsqueeze(4));
  return blocks.flatten(1).narrow(1, 0, size[1]).reshape(shape(in).sizes).contiguous();
}

QuantizedTensor quantize(const Tensor& weight, int64_t bits) {
  const Results packed = call_all(Quantize{bits}, weight);
  return {packed[0], packed[1], weight.sizes(), weight.dtype()};
}

Tensor dequantize(const QuantizedTensor& weight) {
  return call(Dequantize{weight.sizes}, weight.codes, weight.scales, Tensor()).to(weight.dtype);
}

Tensor quantized_linear(const Tensor& input, const QuantizedTensor& weight, const Tensor& bias) {
  return call(QuantizedLinear{weight.sizes}, input, weight.codes, weight.scales, bias);
}

Tensor quantized_embedding(const QuantizedTensor& weight, const Tensor& indices) {
  return with_op_name("quantized_embedding", [&] {
    require(indices.defined(), "expected indices, got an undefined tensor");
    return call(Dequantize{weight.sizes}, weight.codes, weight.scales, indices).to(weight.dtype);
  });
}

void declare_quantization() { declare<Quantize, QuantizedLinear, Dequantize>(); }

}  // namespace limpid
