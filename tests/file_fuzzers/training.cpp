#include "training.h"

#include <limpid/limpid.h>

#include <sstream>

namespace limpid::test {
namespace {

constexpr int64_t kWords = 5;

nn::Sequential make_model(int64_t kind) {
  manual_seed(0);
  nn::Sequential model(nn::Embedding(kWords, 3), nn::Linear(3, 2), nn::BatchNorm1d(2));
  if (kind % 3 > 0) quantize(model, {.bits = kind % 3 == 1 ? 8 : 4});
  return model;
}

std::unique_ptr<optim::Optimizer> make_optimizer(int64_t kind, const std::vector<Tensor>& weights) {
  using namespace optim;
  switch (kind) {
    case 0: return std::make_unique<SGD>(weights, SGDOptions(0.1).momentum(0.9));
    case 1: return std::make_unique<Adam>(weights, AdamOptions().amsgrad(true));
    case 2: return std::make_unique<AdamW>(weights);
    case 3: return std::make_unique<RMSprop>(weights, RMSpropOptions().centered(true));
    case 4: return std::make_unique<Adagrad>(weights);
    default: return std::make_unique<LBFGS>(weights, LBFGSOptions().max_iter(2));
  }
}

std::string bytes_of(const auto& part) {
  std::ostringstream bytes;
  limpid::save(part, bytes);
  return std::move(bytes).str();
}

}  // namespace

Training::Training(int64_t kind)
    : model_(make_model(kind)),
      optimizer_(make_optimizer(kind, model_->parameters())),
      steps_(*optimizer_, 2),
      cosine_(*optimizer_, 1, 8),
      plateau_(*optimizer_),
      order_(kWords),
      stream_(kWords) {}

template <class Self, class Visit>
void Training::for_each_part(Self& self, const Visit& visit) {
  visit("model", *self.model_);
  visit("optimizer", *self.optimizer_);
  visit("steps", self.steps_);
  visit("cosine", self.cosine_);
  visit("plateau", self.plateau_);
  visit("order", self.order_);
  visit("stream", self.stream_);
}

void Training::step() {
  for (const std::size_t index : order_.next(2).value_or(std::vector<std::size_t>())) {
    if (index >= kWords) std::abort();
  }
  stream_.next(2);
  cosine_.step();
  steps_.step();
  plateau_.step(1);
  int evaluations = 0;
  optimizer_->step([&] {
    // A sound file may ask LBFGS for any number of them.
    if (++evaluations > 8) throw Error("step", "enough");
    optimizer_->zero_grad();
    Tensor loss = (model_->forward(arange(kWords)) - 1).pow(4).mean();
    loss.backward();
    return loss;
  });
}

void Training::save(serialize::OutputArchive& archive) const {
  for_each_part(*this, [&](const char* key, const auto& part) {
    serialize::OutputArchive nested;
    part.save(nested);
    archive.write(key, nested);
  });
}

void Training::load(const serialize::InputArchive& archive) {
  for_each_part(*this, [&](const char* key, auto& part) {
    const std::string before = bytes_of(part);
    serialize::InputArchive nested = archive.nested(key);
    try {
      part.load(nested);
    } catch (const Error&) {
      if (bytes_of(part) != before) std::abort();
    }
  });
}

}  // namespace limpid::test
