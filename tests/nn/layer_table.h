// Every layer with sample inputs. It is written in what limpid and libtorch have in common, so that
// libtorch.txt can be made by compiling `report` against libtorch.
#pragma once

#include <limpid/nn/nn.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace limpid::test {

using Tensors = std::vector<Tensor>;

struct Row {
  std::shared_ptr<nn::Module> layer;
  std::function<Tensors(const Tensors&)> forward;
  /// The first gets a gradient.
  Tensors inputs;
  /// Whether it draws random numbers in training.
  bool is_random = false;
};

/// Fresh layers, whose parameters are the same each time.
std::vector<Row> layer_table();

/// Calls `forward` and `backward`. Gives the results, the gradients and the buffers.
Tensors exercise(const Row& row);

/// Each layer's printed form and names, and a weighted sum of each tensor that `exercise` gives.
std::string report();

}  // namespace limpid::test
