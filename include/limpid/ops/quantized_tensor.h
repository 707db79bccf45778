// Matrices in 8 or 4 bits, and the products and lookups that read them as they are; see
// docs/quantization.md. limpid.h does not include this.
//
//   const QuantizedTensor packed = quantize(weight, 4);
//   const Tensor y = quantized_linear(x, packed, bias);  // about linear(x, weight, bias)
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// A matrix as integer codes, with a scale for each 32 elements of a row. Both are ordinary
/// tensors, whose layout is the same on every machine.
struct QuantizedTensor {
  /// uint8 [ceil(rows / 16), ceil(columns / 32), bits, 16, 4].
  Tensor codes;
  /// bfloat16 [ceil(rows / 16), ceil(columns / 32), 16].
  Tensor scales;
  /// The rows and columns of the matrix.
  Dims sizes;
  /// What `dequantize` and `quantized_embedding` give.
  DType dtype = kFloat32;

  bool defined() const { return codes.defined(); }
  int64_t bits() const { return codes.size(2); }
  QuantizedTensor to(Device device) const {
    return {codes.to(device), scales.to(device), sizes, dtype};
  }
};

/// Packs a floating-point matrix in 8 or 4 bits. A NaN or an infinity turns all 32 elements that
/// share its scale into NaN.
QuantizedTensor quantize(const Tensor& weight, int64_t bits);

/// The matrix that the codes stand for.
Tensor dequantize(const QuantizedTensor& weight);

/// As `linear`, for a weight of sizes [out, in] and a bias of sizes [out]. Unless it is float64,
/// the input is first rounded to 8 bits, with a scale for each 32 elements. The input and the bias
/// get the gradients of `linear(input, dequantize(weight), bias)`.
Tensor quantized_linear(const Tensor& input, const QuantizedTensor& weight,
                        const Tensor& bias = {});

/// As `embedding(dequantize(weight), indices)`, but unpacks only those rows.
Tensor quantized_embedding(const QuantizedTensor& weight, const Tensor& indices);

}  // namespace limpid
