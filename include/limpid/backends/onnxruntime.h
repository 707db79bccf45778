// ONNX Runtime as a device and as a backend of `compile`; see docs/onnxruntime.md. Link
// limpid::onnxruntime.
#pragma once

#include <limpid/graph/compile_guard.h>

#include <string>
#include <unordered_map>

namespace limpid::onnxruntime {

struct Options {
  /// The execution provider: "CPU", "CUDA", "TensorRT", or a name that the runtime's
  /// AppendExecutionProvider takes, such as "OpenVINO", "QNN", "CoreML" or "WebGPU".
  std::string provider = "CPU";
  /// The provider's own options, such as {"device_id", "1"}.
  std::unordered_map<std::string, std::string> provider_options;
  /// Entries for each session's configuration.
  std::unordered_map<std::string, std::string> session_config;
  /// How many CPU threads a session uses. 0 means `get_num_threads()`.
  int threads = 0;
  /// How many sessions a device keeps.
  std::size_t max_sessions = 64;
};

/// Registers a lazy device whose tensors stay in the provider's memory. Throws if the runtime lacks
/// the provider.
Device register_device(const Options& options = {}, std::string_view name = "onnxruntime");

/// For `CompileOptions::backend`. The tensors stay on the CPU, and the runtime reads them there.
Backend backend(const Options& options = {});

}  // namespace limpid::onnxruntime
