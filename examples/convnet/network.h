// A small batch-normalised convolutional network for grey images of 28 by 28.
#pragma once

#include <common/checkpoint.h>

#include <limpid/limpid.h>

#include <cmath>

namespace convnet {

using limpid::NamedTensors;
using limpid::Tensor;

inline constexpr int64_t kSide = 28, kClasses = 10;

class Network {
 public:
  /// Draws the first weights from this thread's generator.
  explicit Network(limpid::Device device) {
    add_block("block1", 1, 16);
    add_block("block2", 16, 32);
    parameters["head.weight"] = drawn({kClasses, 32 * (kSide / 4) * (kSide / 4)});
    parameters["head.bias"] = limpid::zeros({kClasses});
    for (auto& named : parameters) named.second = named.second.to(device).requires_grad_();
    for (auto& named : buffers) named.second = named.second.to(device);
  }

  /// From uint8 [batch, 28, 28] to logits. In training it writes the buffers.
  Tensor forward(const Tensor& images, bool training) const {
    Tensor x = images.unsqueeze(1) / 255.0;
    for (const std::string block : {"block1", "block2"}) {
      x = conv2d(x, parameters.at(block + ".kernel"), {}, /*stride=*/1, /*padding=*/1);
      x = batch_norm(x, parameters.at(block + ".scale"), parameters.at(block + ".shift"),
                     buffers.at(block + ".running_mean"), buffers.at(block + ".running_var"),
                     training, /*momentum=*/0.1, /*eps=*/1e-5);
      x = max_pool2d(x.relu_(), 2);
    }
    return linear(x.flatten(1), parameters.at("head.weight"), parameters.at("head.bias"));
  }

  NamedTensors parameters, buffers;

 private:
  static Tensor drawn(const limpid::Dims& sizes) {
    const double bound = 1 / std::sqrt(product(sizes.slice(1)));
    return limpid::empty(sizes).uniform_(-bound, bound);
  }

  void add_block(const std::string& name, int64_t in, int64_t out) {
    parameters[name + ".kernel"] = drawn({out, in, 3, 3});
    parameters[name + ".scale"] = limpid::ones({out});
    parameters[name + ".shift"] = limpid::zeros({out});
    buffers[name + ".running_mean"] = limpid::zeros({out});
    buffers[name + ".running_var"] = limpid::ones({out});
  }
};

}  // namespace convnet
