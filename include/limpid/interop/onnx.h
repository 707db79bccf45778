// Writes an exported program as an ONNX model of opset 17; see docs/onnx.md. Link `limpid::onnx`.
#pragma once

#include <limpid/graph/export.h>

#include <filesystem>

namespace limpid {

struct OnnxOptions {
  /// Names for the function's results, in order. The rest are "output0", "output1" and so on.
  std::vector<std::string> output_names;
  /// Weights of at least this many bytes go to a second file, named as the model's plus ".data".
  /// If the model's path is a symbolic link, that is the file which it leads to.
  int64_t external_data_from = int64_t{1} << 20;
  /// Makes constants of the named buffers that are only read. No caller can feed them then, but a
  /// runtime can fold them, as it does a batch norm's statistics into a convolution.
  bool freeze_buffers = false;
};

/// A tensor `x` that the program writes becomes the input "x" and the output "x.new". Those that it
/// closes over and only reads become weights, with their present values; a named buffer among them
/// is also an optional input. What ONNX cannot say is refused with the operator and its place, and
/// then no file has changed.
void save_onnx(const std::filesystem::path& path, const ExportedProgram& program,
               const OnnxOptions& options = {});

}  // namespace limpid
