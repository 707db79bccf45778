// Prints the seconds for per-sample gradients on one thread, by vmap and by the plain loop: first
// of a convnet, then of a perceptron. transforms.py sets them beside torch.func's.
#include <limpid/graph/transforms.h>
#include <limpid/nn/nn.h>

#include <fmt/core.h>

#include "stopwatch.h"

namespace {

using namespace limpid;

constexpr int64_t kBatch = 64;

/// The median seconds of vmap and of the loop.
std::vector<double> time_model(const nn::Sequential& model, const Dims& sample) {
  Dims sizes{kBatch, 1};
  sizes.append(sample);
  const Tensor inputs = randn(sizes), labels = randint(10, {kBatch, 1}, kInt64);
  const auto loss = [&](const NamedTensors& weights, const Tensor& input, const Tensor& label) {
    return cross_entropy_loss(func::functional_call(model, weights, input), label);
  };
  NamedTensors weights;
  for (const auto& each : model->named_parameters()) weights[each.key()] = each->detach();
  const std::function<void()> mapped = [&] {
    func::vmap(func::grad(loss), {std::nullopt, 0, 0})(weights, inputs, labels);
  };
  const std::vector<Tensor> parameters = model->parameters();
  const auto looped = [&] {
    std::vector<std::vector<Tensor>> rows(parameters.size());
    for (int64_t i = 0; i < kBatch; ++i) {
      const auto gradients =
          autograd::grad({cross_entropy_loss(model->forward(inputs[i]), labels[i])}, parameters);
      for (std::size_t j = 0; j < rows.size(); ++j) rows[j].push_back(gradients[j]);
    }
    for (const std::vector<Tensor>& each : rows) stack(each);
  };
  return bench::by_turns({mapped, looped}, 15);
}

}  // namespace

int main() {
  set_num_threads(1);
  const auto block = [](int64_t in, int64_t out) {
    return nn::Conv2d(nn::Conv2dOptions(in, out, 3).padding(1).bias(false));
  };
  const nn::Sequential convnet(block(1, 16), nn::BatchNorm2d(16), nn::ReLU(), nn::MaxPool2d(2),
                               block(16, 32), nn::BatchNorm2d(32), nn::ReLU(), nn::MaxPool2d(2),
                               nn::Flatten(), nn::Linear(32 * 7 * 7, 10));
  convnet->eval();
  const nn::Sequential perceptron(nn::Linear(16, 32), nn::ReLU(), nn::Linear(32, 10));
  const std::vector<double> first = time_model(convnet, {1, 28, 28}),
                            second = time_model(perceptron, {16});
  fmt::print("{} {} {} {}\n", first[0], first[1], second[0], second[1]);
}
