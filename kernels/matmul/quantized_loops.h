// The inner loops on quantized matrices. Every level gives the same bits: sums within a block are
// of integers, and each result adds up its blocks in order.
#pragma once

#include "kernels/runtime/level.h"
#include "ops/nn/quantized_layout.h"

#include <cstdint>

namespace limpid::kernels {

/// 32 elements of an input, in 8 bits. The scale is NaN if any of them was not finite.
struct RoundedBlock {
  std::int8_t codes[quantized::kBlock];
  float scale;
  /// The sum of the codes times minus the weights' zero code, which makes up for that offset.
  std::int32_t correction;
};

/// result[rows, columns] = input[rows, blocks] * weight[columns, blocks]' + bias[columns]
struct QuantizedProduct {
  std::int64_t rows, columns, blocks, bits;
  const RoundedBlock* input;
  const std::uint8_t* codes;
  /// The bits of bfloat16s.
  const std::uint16_t* scales;
  /// May be null.
  const float* bias;
  float* result;
};

struct QuantizedLoops {
  /// Packs a tile that is given column by column.
  void (*quantize_tile)(const float* columns, std::int64_t bits, std::uint8_t* codes,
                        std::uint16_t* scales);
  /// Rounds a row of an input, for weights of that many bits.
  void (*round_row)(const float* row, std::int64_t count, std::int64_t bits, RoundedBlock* blocks);

  /// Computes the columns of the result that these panels of the weight give.
  using Multiply = void (*)(const QuantizedProduct& product, std::int64_t first, std::int64_t end);
  Multiply multiply;
  /// The same, only for a processor that `has_vnni` at this level.
  Multiply multiply_with_vnni;

  template <Level>
  static const QuantizedLoops& at();
};

/// Whether this processor has the dot products of bytes for the level's vectors.
bool has_vnni(Level level);

}  // namespace limpid::kernels
