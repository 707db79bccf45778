// Turns pure graphs into sessions of ONNX Runtime, through the ONNX exporter's rules.
#pragma once

#include <limpid/backends/onnxruntime.h>
#include <limpid/graph/graph.h>
#include "core/mutex.h"

#include <onnxruntime_cxx_api.h>

namespace limpid::onnxruntime {

/// The runtime's value for contiguous elements on the host, which it neither copies nor owns.
Ort::Value borrow(const void* elements, const Spec& spec);

/// A model whose inputs and outputs are those of a graph, in order.
class Session {
 public:
  Session(Ort::Session session, std::size_t inputs, std::size_t outputs);

  /// The outputs lie where the provider computes them. An input that is a constant is null.
  std::vector<Ort::Value> run(std::span<const Ort::Value* const> inputs);
  /// Fills the given outputs, wherever they lie.
  void run_into(std::span<const Ort::Value* const> inputs, std::span<const Ort::Value> outputs);

 private:
  Ort::IoBinding bind(std::span<const Ort::Value* const> inputs);

  Ort::Session session_;
  std::vector<std::string> input_names_, output_names_;
  std::vector<Ort::ConstMemoryInfo> output_memories_;
};

class Runtime {
 public:
  /// Throws if the provider cannot be had.
  explicit Runtime(const Options& options);

  /// Whether a session gives the CPU's result for the call, and refuses what that refuses.
  bool supports(const Call& call);
  /// An input that has one of the `constants`, which lie on the host and outlive the session,
  /// becomes a weight of the model.
  Session compile(Graph graph, std::span<const Ort::Value* const> constants = {}) const;
  /// Copies its one input, of any sizes. It is how values reach any provider's memory, and leave
  /// it.
  Session copier(DType dtype) const;

 private:
  bool has_kernels_for(const Call& call);

  Ort::SessionOptions options_;
  detail::Mutex mutex_;
  /// By operator and dtypes.
  std::unordered_map<std::string, bool> has_kernels_;
};

}  // namespace limpid::onnxruntime
