// Trains a classifier with each sample's gradient clipped and with noise added, as differentially
// private training does. One sample in fifty is wildly wrong, and the clipping keeps it from
// mattering.
#include <limpid/graph/transforms.h>
#include <limpid/nn/nn.h>
#include <limpid/optim/optim.h>

#include <iostream>

namespace {

using namespace limpid;

constexpr int64_t kBatch = 100, kSteps = 100;
constexpr double kLongestGradient = 1, kNoise = 0.5;

/// Points in the plane, and whether their coordinates have the same sign.
std::pair<Tensor, Tensor> draw(int64_t count) {
  const Tensor points = randn({count, 2});
  return {points, (points.prod(1) > 0).to(kInt64)};
}

}  // namespace

int main() {
  manual_seed(0);
  const nn::Sequential model(nn::Linear(2, 16), nn::ReLU(), nn::Linear(16, 2));
  optim::Adam optimizer(model->parameters(), 0.03);

  const auto loss = [&](const NamedTensors& weights, const Tensor& point, const Tensor& label) {
    return cross_entropy_loss(func::functional_call(model, weights, point), label);
  };
  // Written for one sample.
  const auto clipped = [&](const Tensor& point, const Tensor& label) {
    const NamedTensors gradients = func::grad(loss)(model->state_dict(), point, label);
    const Tensor square = zeros({});
    for (const auto& [name, each] : gradients) square.add_(each.square().sum());
    for (const auto& [name, each] : gradients)
      each.div_((square.sqrt() / kLongestGradient).clamp_min(1));
    return gradients;
  };

  for (int64_t step = 0; step < kSteps; ++step) {
    const auto [points, labels] = draw(kBatch);
    points.slice(0, 0, kBatch / 50).select(1, 0).mul_(-1000);
    const NamedTensors gradients = func::vmap(clipped)(points, labels);
    for (const auto& parameter : model->named_parameters()) {
      const Tensor noise = randn_like(*parameter) * (kNoise * kLongestGradient);
      parameter->mutable_grad() = (gradients.at(parameter.key()).sum(0) + noise) / kBatch;
    }
    optimizer.step();
  }

  const auto [points, labels] = draw(1000);
  const auto accuracy =
      (model->forward(points).argmax(1) == labels).to(kFloat32).mean().item<double>();
  std::cout << "accuracy " << 100 * accuracy << "%\n";
  return accuracy > 0.9 ? 0 : 1;
}
