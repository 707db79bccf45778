// Runs a pure graph on a device, split where the CPU has to take over. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>
#include <limpid/graph/signature.h>
#include "graph/device/port.h"

#include <deque>

namespace limpid::devices {

class Stages {
 public:
  /// Decomposes and splits the graph, and has the device compile its parts. `replaced` gives, for
  /// each output, the input whose new value it is.
  Stages(Port& port, Graph graph, std::span<const std::optional<std::size_t>> replaced);

  /// From values to values. An input that had to be uploaded is replaced by its upload.
  std::vector<Tensor> run(std::span<Tensor> inputs) const;

 private:
  /// A run of consecutive nodes in one place.
  struct Stage {
    std::vector<const ir::Node*> nodes;
    bool on_device;
    std::vector<ir::Value*> inputs, outputs;
    /// The inputs that no later stage reads, and that are not outputs.
    std::vector<bool> is_last_use;
    Graph graph;
    Signature signature;
    DeviceBackend::Program program;
  };

  bool supports(const Call& call) const;
  void connect();
  void compile(Stage& stage, std::span<const std::optional<std::size_t>> replaced);
  std::vector<Tensor> run_on_device(const Stage& stage, std::vector<Tensor>& values) const;
  std::vector<Tensor> run_on_cpu(const Stage& stage, const std::vector<Tensor>& values) const;

  Port& port_;
  Graph graph_;
  std::deque<Stage> stages_;
  /// For each input, whether the caller gives it up for an output.
  std::vector<bool> is_replaced_;
  /// Uploaded when they are first needed.
  mutable std::vector<Tensor> constants_;
};

/// Counts and logs a call that the CPU runs for the device, or throws if the device forbids that.
void fall_back(Port& port, const Call& call);

}  // namespace limpid::devices
