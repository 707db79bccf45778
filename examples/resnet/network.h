// ResNet-18, with its tensors under the names that timm and torchvision give them.
#pragma once

#include <common/checkpoint.h>

#include <limpid/nn/nn.h>

namespace resnet {

namespace nn = limpid::nn;
using limpid::Tensor;

inline nn::Conv2d conv(int64_t in, int64_t out, int64_t size, int64_t stride) {
  return nn::Conv2d(nn::Conv2dOptions(in, out, size).stride(stride).padding(size / 2).bias(false));
}

/// Two convolutions and a shortcut. One that doubles the channels halves the height and width.
struct Block : nn::Module {
  Block(int64_t in, int64_t out)
      : conv1(register_module("conv1", conv(in, out, 3, out / in))),
        conv2(register_module("conv2", conv(out, out, 3, 1))),
        bn1(register_module("bn1", nn::BatchNorm2d(out))),
        bn2(register_module("bn2", nn::BatchNorm2d(out))) {
    if (in == out) return;
    downsample =
        register_module("downsample", nn::Sequential(conv(in, out, 1, 2), nn::BatchNorm2d(out)));
  }

  Tensor forward(const Tensor& x) {
    return bn2(conv2(bn1(conv1(x)).relu_())).add_(downsample ? downsample(x) : x).relu_();
  }

  nn::Conv2d conv1, conv2;
  nn::BatchNorm2d bn1, bn2;
  nn::Sequential downsample = nullptr;
};

/// From normalised images ([batch, 3, height, width]) to logits ([batch, classes]).
inline nn::Sequential make_network(int64_t classes) {
  const auto stage = [](int64_t in, int64_t out) {
    return nn::Sequential(Block(in, out), Block(out, out));
  };
  return nn::Sequential({{"conv1", conv(3, 64, 7, 2)},
                         {"bn1", nn::BatchNorm2d(64)},
                         {"relu", nn::ReLU(/*inplace=*/true)},
                         {"maxpool", nn::MaxPool2d(nn::MaxPool2dOptions(3).stride(2).padding(1))},
                         {"layer1", stage(64, 64)},
                         {"layer2", stage(64, 128)},
                         {"layer3", stage(128, 256)},
                         {"layer4", stage(256, 512)},
                         {"avgpool", nn::Functional([](const Tensor& x) {
                            return x.mean({2, 3});
                          })},
                         {"fc", nn::Linear(512, classes)}});
}

/// The network with a checkpoint's weights, frozen for inference.
inline nn::Sequential load_network(int64_t classes, const limpid::Safetensors& checkpoint) {
  nn::Sequential network = make_network(classes);
  limpid::NamedTensors state = checkpoint.tensors;
  for (const auto& [name, own] : network->state_dict()) {
    if (own.is_floating_point())
      state[name] = examples::weight_of_sizes(checkpoint, name, own.sizes());
  }
  // ResNet-34 has all of our tensors, and more.
  const auto extra = network->load_state_dict(state, /*strict=*/false).unexpected_keys;
  if (!extra.empty())
    throw std::runtime_error(checkpoint.path.string() + ": ResNet-18 has no " + extra[0]);
  for (const Tensor& parameter : network->parameters()) parameter.requires_grad_(false);
  network->eval();
  return network;
}

}  // namespace resnet
