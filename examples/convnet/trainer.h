// One step of training. All that it changes is in named tensors and it reads no element in C++, so
// it runs alike in every mode, can be captured, and resumes exactly from a file.
#pragma once

#include <common/checkpoint.h>
#include <convnet/network.h>

#include <limpid/optim/optim.h>

namespace convnet {

using limpid::NamedTensors;

class Trainer {
 public:
  explicit Trainer(limpid::Device device = limpid::kCPU) : network(make_network(device)) {}

  /// Learns from uint8 images and their int64 labels. Returns the loss before the update, times
  /// any `weight`.
  Tensor step(const Tensor& images, const Tensor& labels, const Tensor& weight = {}) {
    network->train();
    Tensor loss = cross_entropy_loss(network(images), labels);
    if (weight.defined()) loss = loss * weight;
    loss.backward();
    optimizer_.lr().copy_(kFirstRate / (1 + steps / kStepsToHalveRate));
    optimizer_.step();
    optimizer_.zero_grad();
    steps.add_(1);
    return loss.detach();
  }

  /// The live tensors: the network's parameters and buffers, the optimiser's state, and "steps".
  NamedTensors state() const {
    NamedTensors all = optimizer_.state();
    all.merge(NamedTensors(network->named_parameters()));
    all.merge(NamedTensors(network->named_buffers()));
    all["steps"] = steps;
    return all;
  }

  void restore(const limpid::Safetensors& checkpoint) {
    const limpid::NoGradGuard no_grad;
    for (const auto& [name, own] : state()) {
      own.copy_(examples::tensor_of_sizes(checkpoint, name, own.sizes()));
    }
  }

  const nn::Sequential network;
  const Tensor steps = limpid::zeros({}, limpid::kInt64);

 private:
  static constexpr double kFirstRate = 4e-3, kStepsToHalveRate = 500;

  limpid::optim::AdamW optimizer_{NamedTensors(network->named_parameters())};
};

}  // namespace convnet
