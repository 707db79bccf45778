// Writes an exported program as an ONNX model of opset 17; see docs/onnx.md. Link `limpid::onnx`.
#pragma once

#include <limpid/graph/export.h>

#include <filesystem>

namespace limpid {

struct OnnxOptions {
  /// Names for the function's results, in order. The rest are "output0", "output1" and so on.
  std::vector<std::string> output_names;
  /// Weights of at least this many bytes go to a second file, the model's path plus ".data". A
  /// symbolic link in that path is resolved first.
  int64_t external_data_from = int64_t{1} << 20;
  /// Makes constants of the named buffers that are only read. No caller can feed them then, but a
  /// runtime can fold them, as it does a batch norm's statistics into a convolution.
  bool freeze_buffers = false;
};

/// A tensor `x` that the program writes becomes the input "x" and the output "x.new". Closed-over
/// tensors that it only reads become weights with their current values; a named buffer among them
/// is also an optional input. If ONNX cannot express an operator, the error names it and its label,
/// and no file is changed.
void save_onnx(const std::filesystem::path& path, const ExportedProgram& program,
               const OnnxOptions& options = {});

}  // namespace limpid
