// ResNet-18 for inference, with its tensors under the names that timm and torchvision give them.
#pragma once

#include <common/checkpoint.h>

#include <limpid/limpid.h>

namespace resnet {

using limpid::NamedTensors;
using limpid::Tensor;

class Network {
 public:
  /// Makes the tensor of a name and sizes, such as by taking it from a checkpoint.
  using Source = std::function<Tensor(const std::string&, const limpid::Dims&)>;

  Network(int64_t classes, const Source& source) {
    const auto add_layer = [&](const std::string& conv, const std::string& norm,
                               const limpid::Dims& sizes) {
      parameters[conv + ".weight"] = source(conv + ".weight", sizes);
      for (const char* part : {".weight", ".bias"}) {
        parameters[norm + part] = source(norm + part, {sizes[0]});
      }
      for (const char* part : {".running_mean", ".running_var"}) {
        buffers[norm + part] = source(norm + part, {sizes[0]});
      }
    };
    add_layer("conv1", "bn1", {64, 3, 7, 7});
    for (const auto& [name, in, out] : blocks()) {
      add_layer(name + ".conv1", name + ".bn1", {out, in, 3, 3});
      add_layer(name + ".conv2", name + ".bn2", {out, out, 3, 3});
      if (in != out) add_layer(name + ".downsample.0", name + ".downsample.1", {out, in, 1, 1});
    }
    parameters["fc.weight"] = source("fc.weight", {classes, 512});
    parameters["fc.bias"] = source("fc.bias", {classes});
  }

  Network(int64_t classes, const limpid::Safetensors& checkpoint)
      : Network(classes, [&](const std::string& name, const limpid::Dims& sizes) {
          return examples::weight_of_sizes(checkpoint, name, sizes);
        }) {
    for (const auto& [name, tensor] : checkpoint.tensors) {  // ResNet-34 has all of ours, and more.
      if (parameters.contains(name) || buffers.contains(name) || name.ends_with("_tracked"))
        continue;
      throw std::runtime_error(checkpoint.path.string() + ": ResNet-18 has no " + name);
    }
  }

  /// From normalised images ([batch, 3, height, width]) to logits ([batch, classes]).
  Tensor forward(const Tensor& images) const {
    Tensor x = max_pool2d(layer("conv1", "bn1", images, 2).relu_(), 3, 2, 1);
    for (const auto& [name, in, out] : blocks()) {
      const int64_t stride = in == out ? 1 : 2;
      const Tensor shortcut =
          in == out ? x : layer(name + ".downsample.0", name + ".downsample.1", x, stride);
      x = layer(name + ".conv1", name + ".bn1", x, stride).relu_();
      x = layer(name + ".conv2", name + ".bn2", x, 1).add_(shortcut).relu_();
    }
    return linear(x.mean({2, 3}), parameters.at("fc.weight"), parameters.at("fc.bias"));
  }

  NamedTensors parameters, buffers;

 private:
  // Two convolutions and a shortcut. One that doubles the channels halves the height and width.
  struct Block {
    std::string name;
    int64_t in, out;
  };

  static std::vector<Block> blocks() {
    return {{"layer1.0", 64, 64},   {"layer1.1", 64, 64},   {"layer2.0", 64, 128},
            {"layer2.1", 128, 128}, {"layer3.0", 128, 256}, {"layer3.1", 256, 256},
            {"layer4.0", 256, 512}, {"layer4.1", 512, 512}};
  }

  Tensor layer(const std::string& conv, const std::string& norm, const Tensor& x,
               int64_t stride) const {
    const Tensor& weight = parameters.at(conv + ".weight");
    return batch_norm(conv2d(x, weight, {}, stride, weight.size(-1) / 2),
                      parameters.at(norm + ".weight"), parameters.at(norm + ".bias"),
                      buffers.at(norm + ".running_mean"), buffers.at(norm + ".running_var"),
                      /*training=*/false, /*momentum=*/0, /*eps=*/1e-5);
  }
};

}  // namespace resnet
