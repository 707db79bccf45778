// A recurrent network written with scan. It learns to repeat its input from two steps before, and
// its training step is a graph of the same size however long the sequences are.
#include <limpid/graph/compile.h>
#include <limpid/graph/control_flow.h>
#include <limpid/nn/nn.h>

#include <iostream>

namespace {

namespace nn = limpid::nn;
using limpid::Tensor;

constexpr int64_t kWidth = 16, kBatch = 32, kDelay = 2;

struct Learner : nn::Module {
  /// Learns from sequences of [steps, batch, 1], and returns the loss.
  Tensor step(const Tensor& inputs) {
    const auto advance = [&](const Tensor& state, const Tensor& input) {
      const Tensor next = cell(input, state);
      return std::pair(next, readout(next));
    };
    const Tensor outputs = limpid::scan(advance, limpid::zeros({kBatch, kWidth}), inputs).second;
    const Tensor loss = mse_loss(outputs.slice(0, kDelay), inputs.slice(0, 0, -kDelay));
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    return loss.detach();
  }

  nn::RNNCell cell = register_module("cell", nn::RNNCell(1, kWidth));
  nn::Linear readout = register_module("readout", nn::Linear(kWidth, 1));
  limpid::optim::AdamW optimizer{parameters(), limpid::optim::AdamWOptions(0.01)};
};

std::size_t count_nodes(const limpid::Graph& graph) {
  std::size_t count = graph.size();
  for (const limpid::ir::Node* node : graph.nodes()) {
    for (const limpid::Subgraph& body : node->subgraphs()) count += count_nodes(*body);
  }
  return count;
}

}  // namespace

int main() try {
  limpid::manual_seed(0);
  Learner learner;
  const auto step = [&](const Tensor& inputs) { return learner.step(inputs); };
  const auto nodes_for = [&](int64_t steps) {
    const Tensor example = limpid::empty({steps, kBatch, 1}, limpid::kMeta);
    return count_nodes(limpid::export_program(step, example).graph());
  };
  const std::size_t few = nodes_for(10), many = nodes_for(10'000);
  std::cout << "nodes in a training step: " << few << " at 10 steps, " << many << " at 10,000\n";

  const auto train = limpid::compile(step);
  float loss = 0;
  for (int round = 0; round <= 300; ++round) {
    loss = train(limpid::randn({20, kBatch, 1})).item<float>();
    if (round % 100 == 0) std::cout << "round " << round << ": loss " << loss << '\n';
  }
  return few == many && loss < 0.05 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
