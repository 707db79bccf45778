// Kernels of the operators on quantized matrices.
#include <limpid/kernels/kernel.h>
#include <limpid/ops/quantization.h>
#include "core/check.h"
#include "kernels/matmul/matrices.h"
#include "kernels/matmul/quantized_loops.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/workspace.h"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace limpid::kernels {
namespace {

using namespace quantized;

// As many rows of the input as take this many bytes stay in the cache while the weight passes by.
constexpr int64_t kCachedBytes = 192 << 10;

template <class T>
T* elements(const Tensor& tensor) {
  return reinterpret_cast<T*>(detail::data(tensor));
}

void quantize(const ops::Quantize& op, Operands in, Operands out) {
  const Tensor& weight = in[0];
  const int64_t rows = weight.size(0), columns = weight.size(1), blocks = out[1].size(1);
  const int64_t down = weight.stride(0), across = weight.stride(1);
  const auto pack = table<QuantizedLoops>().quantize_tile;
  visit_dtype(weight.dtype(), [&]<class T>(T) {
    parallel_for(out[1].numel() / kPanel, grain_for(8 * kPanel * kBlock),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t i = begin; i < end; ++i) {
                     const int64_t top = i / blocks * kPanel, left = i % blocks * kBlock;
                     const int64_t height = std::min(kPanel, rows - top),
                                   width = std::min(kBlock, columns - left);
                     const T* corner = elements<T>(weight) + top * down + left * across;
                     float tile[kBlock * kPanel]{};
                     for (int64_t r = 0; r < height; ++r) {
                       for (int64_t c = 0; c < width; ++c) {
                         tile[c * kPanel + r] = static_cast<float>(corner[r * down + c * across]);
                       }
                     }
                     pack(tile, op.bits, elements<std::uint8_t>(out[0]) + i * op.bits * kLine,
                          elements<std::uint16_t>(out[1]) + i * kPanel);
                   }
                 });
  });
}

void unpack_block(const std::uint8_t* quads, int64_t bits, float scale, float* block) {
  std::uint8_t codes[kBlock]{};
  for (int64_t i = 0; i < bits; ++i) std::memcpy(codes + i * kQuad, quads + i * kLine, kQuad);
  if (bits == 4) {
    for (int64_t c = 0; c < kBlock / 2; ++c) {
      codes[c + kBlock / 2] = codes[c] >> 4;
      codes[c] &= 15;
    }
  }
  const int zero = zero_code(bits);
  for (int64_t c = 0; c < kBlock; ++c) block[c] = static_cast<float>(codes[c] - zero) * scale;
}

void dequantize(const ops::Dequantize& op, Operands in, Operands out) {
  const ReadAs<std::uint8_t> codes(in[0]);
  const ReadAs<BFloat16> scales(in[1]);
  const ReadAs<int64_t> indices(in[2]);
  const bool is_lookup = in[2].defined();
  const int64_t count = is_lookup ? in[2].numel() : op.size[0], width = op.size[1];
  const int64_t blocks = in[0].size(1), bits = in[0].size(2);
  for (int64_t i = 0; is_lookup && i < count; ++i) {
    const int64_t row = indices.data()[i];
    require(row >= 0 && row < op.size[0], "index {} is out of range for {} rows", row, op.size[0]);
  }
  parallel_for(count, grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = is_lookup ? indices.data()[i] : i, lane = row % kPanel;
      for (int64_t b = 0; b < blocks; ++b) {
        const int64_t tile = row / kPanel * blocks + b;
        float block[kBlock];
        unpack_block(codes.data() + tile * bits * kLine + lane * kQuad, bits,
                     scales.data()[tile * kPanel + lane], block);
        std::copy_n(block, std::min(kBlock, width - b * kBlock),
                    elements<float>(out[0]) + i * width + b * kBlock);
      }
    }
  });
}

// A level below the processor's best stands for an older processor, which has no VNNI either.
QuantizedLoops::Multiply best_multiply() {
  static const Level best = best_level();
  static const bool best_has_vnni = has_vnni(best);
  const QuantizedLoops& loops = table<QuantizedLoops>();
  return level() == best && best_has_vnni ? loops.multiply_with_vnni : loops.multiply;
}

void linear(const ops::QuantizedLinear& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  if (out[0].dtype() == kFloat64) {
    return run_decomposition(operator_of<ops::QuantizedLinear>(), &op, in, out);
  }
  const ReadAs<float> input(in[0]), bias(in[3]);
  const ReadAs<std::uint8_t> codes(in[1]);
  const ReadAs<BFloat16> scales(in[2]);
  const int64_t columns = op.size[0], depth = op.size[1], rows = out[0].numel() / columns;
  const int64_t panels = in[1].size(0), blocks = in[1].size(1), bits = in[1].size(2);
  const auto round_row = table<QuantizedLoops>().round_row;
  const auto multiply = best_multiply();

  const Workspace<RoundedBlock> rounded(rows * blocks);
  parallel_for(rows, grain_for(2 * depth), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      round_row(input.data() + i * depth, depth, bits, rounded.data() + i * blocks);
    }
  });
  const int64_t batch = 8 * (kCachedBytes / (8 * sizeof(RoundedBlock)) / (blocks + 1) + 1);
  write_as<float>(out[0], [&](float* result) {
    // A piece of work is one panel for one batch of rows.
    const int64_t pieces = (rows + batch - 1) / batch * panels;
    const int64_t work = blocks * kLine * (bits + std::min(rows, batch)) / 2;
    parallel_for_balanced(pieces, grain_for(work), [&](int64_t begin, int64_t end) {
      for (int64_t start = begin - begin % panels; start < end; start += panels) {
        const int64_t top = start / panels * batch;
        multiply({std::min(batch, rows - top), columns, blocks, bits, rounded.data() + top * blocks,
                  codes.data(), reinterpret_cast<const std::uint16_t*>(scales.data()), bias.data(),
                  result + top * columns},
                 std::max(begin, start) - start, std::min(end - start, panels));
      }
    });
  });
}

}  // namespace

bool has_vnni([[maybe_unused]] Level level) {
#ifdef __x86_64__
  constexpr unsigned kAvx512Vnni = 1U << 11, kAvxVnni = 1U << 4;
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (level == Level::Baseline || level > best_level()) return false;
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) == 0) return false;
  if (level == Level::Avx512) return (c & kAvx512Vnni) != 0;
  return a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & kAvxVnni) != 0;
#else
  return false;
#endif
}

void install_quantization() {
  set_kernel<ops::Quantize>(quantize);
  set_kernel<ops::Dequantize>(dequantize);
  set_kernel<ops::QuantizedLinear>(linear);
}

}  // namespace limpid::kernels
