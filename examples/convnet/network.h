// A small batch-normalised convolutional network for grey images of 28 by 28.
#pragma once

#include <limpid/nn/nn.h>

#include <cmath>

namespace convnet {

namespace nn = limpid::nn;
using limpid::Tensor;

inline constexpr int64_t kSide = 28, kClasses = 10;

/// Halves the height and width. Its tensors have the names that they have in checkpoints.
struct Block : nn::Module {
  Block(int64_t in, int64_t out)
      : kernel(register_parameter("kernel", limpid::empty({out, in, 3, 3}))),
        scale(register_parameter("scale", limpid::ones({out}))),
        shift(register_parameter("shift", limpid::zeros({out}))),
        mean(register_buffer("running_mean", limpid::zeros({out}))),
        variance(register_buffer("running_var", limpid::ones({out}))) {
    nn::init::kaiming_uniform_(kernel, std::sqrt(5));
  }

  Tensor forward(const Tensor& images) {
    const Tensor x =
        batch_norm(conv2d(images, kernel, {}, /*stride=*/1, /*padding=*/1), scale, shift, mean,
                   variance, is_training(), /*momentum=*/0.1, /*eps=*/1e-5);
    return max_pool2d(x.relu_(), 2);
  }

  Tensor kernel, scale, shift, mean, variance;
};

/// From uint8 [batch, 28, 28] to logits. The first weights come from this thread's generator.
inline nn::Sequential make_network(limpid::Device device) {
  nn::Sequential network(
      {{"scale", nn::Functional([](const Tensor& x) { return x.unsqueeze(1) / 255.0; })},
       {"block1", Block(1, 16)},
       {"block2", Block(16, 32)},
       {"flatten", nn::Flatten()},
       {"head", nn::Linear(32 * (kSide / 4) * (kSide / 4), kClasses)}});
  nn::init::zeros_(network->named_parameters()["head.bias"]);
  network->to(device);
  return network;
}

}  // namespace convnet
