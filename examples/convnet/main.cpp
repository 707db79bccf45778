// Trains a convolutional network on Fashion-MNIST, and tests it after each epoch. Under mpirun the
// ranks split each batch, and only the first tests, prints and touches the checkpoint.
#include <common/command_line.h>
#include <common/devices.h>
#include <convnet/dataset.h>
#include <convnet/progress_bar.h>
#include <convnet/ranks.h>
#include <convnet/trainer.h>

#include <csignal>

namespace {

using convnet::Dataset, convnet::rank, convnet::world_size;
using examples::Inputs;
using examples::Program;
using limpid::Tensor;

struct Options {
  std::string folder = "/usr/share/datasets/fashion-mnist", checkpoint, device = "cpu";
  int64_t epochs = 2, batch = 50, seed = 0;
  std::optional<int64_t> steps, save_every;
  bool print_losses = false;
};

volatile std::sig_atomic_t interrupted = 0;

double accuracy(const Program& predict, const Dataset& set, int64_t batch) {
  const limpid::NoGradGuard no_grad;
  int64_t right = 0;
  for (int64_t i = 0; i < set.size(); i += batch) {
    const Tensor guesses = predict({set.images.slice(0, i, i + batch)}).argmax(1);
    right += (guesses == set.labels.slice(0, i, i + batch)).sum().item<int64_t>();
  }
  return static_cast<double>(right) / set.size();
}

// The order of each epoch follows from the seed, so that and a count of the images seen say where
// in the data a run stands.
class Run {
 public:
  Run(const Options& options, const examples::RunMode& mode)
      : options_(options),
        step_(mode.prepare([this](const Inputs& in) {
          return trainer_.step(in[0].to(device_), in[1].to(device_), in[2]);
        })),
        predict_(mode.prepare([this](const Inputs& in) {
          trainer_.network->eval();
          return trainer_.network(in[0].to(device_)).cpu();
        })) {
    if (rank() == 0) resume();
    const Tensor position = limpid::tensor({seed_, seen_});
    const limpid::NoGradGuard no_grad;
    for (const auto& entry : trainer_.state()) convnet::broadcast_(entry.second);
    convnet::broadcast_(position);
    seed_ = position[0].item<int64_t>();
    seen_ = position[1].item<int64_t>();
  }

  void train() {
    if (done()) report("nothing is left to train");
    while (!done()) {
      const int64_t epoch = seen_ / train_.size() + 1;
      const double loss = train_within(epoch);
      save();
      report(fmt::format("epoch {}, step {}: mean loss {:.4f}", epoch, steps(), loss));
    }
  }

 private:
  void resume() {
    // A path that cannot be written should fail before the work, not after it.
    if (!std::filesystem::exists(options_.checkpoint)) return save();
    const limpid::Safetensors saved = limpid::load_safetensors(options_.checkpoint);
    trainer_.restore(saved);
    seed_ = saved.at("seed").item<int64_t>();
    seen_ = std::max<int64_t>(saved.at("images_seen").item<int64_t>(), 0);
    fmt::print("resuming from {} after step {}\n", options_.checkpoint, steps());
  }

  int64_t steps() const { return trainer_.steps.item<int64_t>(); }
  bool done() const {
    return interrupted != 0 || seen_ >= options_.epochs * train_.size() ||
           steps() >= options_.steps.value_or(INT64_MAX);
  }

  // The ranks' gradients are averaged, so each weights its loss by the size of its share. One
  // that gets no image takes any, with a weight of 0.
  float learn(const Tensor& batch) {
    Tensor own = batch.tensor_split(world_size())[rank()];
    const auto weight = static_cast<float>(own.size(0) * world_size()) / batch.size(0);
    if (own.size(0) == 0) own = batch.narrow(0, 0, 1);
    const Tensor loss = step_({train_.images.index_select(0, own),
                               train_.labels.index_select(0, own), limpid::tensor(weight)});
    return convnet::all_reduce(loss.cpu()).item<float>() / world_size();
  }

  // Takes at least one step, and returns the mean loss.
  double train_within(int64_t epoch) {
    limpid::manual_seed(static_cast<std::uint64_t>(seed_) + epoch);
    const Tensor order = limpid::randperm(train_.size());
    const convnet::ProgressBar bar(fmt::format("epoch {}", epoch), train_.size());
    const int64_t start = (epoch - 1) * train_.size();
    double total = 0, count = 0;
    do {
      const Tensor chosen = order.slice(0, seen_ - start, seen_ - start + options_.batch);
      const float loss = learn(chosen);
      seen_ += chosen.size(0);
      total += loss;
      ++count;
      if (rank() != 0) continue;
      if (options_.save_every && steps() % *options_.save_every == 0) save();
      if (options_.print_losses) {
        fmt::print("step {}: loss {}\n", steps(), loss);
      } else {
        bar.show(seen_ - start, fmt::format("loss {:.3f}", total / count));
      }
    } while (seen_ < start + train_.size() && !done());
    return total / count;
  }

  void save() const {
    if (options_.checkpoint.empty() || rank() != 0) return;
    limpid::NamedTensors state = trainer_.state();
    state["seed"] = limpid::tensor(seed_);
    state["images_seen"] = limpid::tensor(seen_);
    limpid::save_safetensors(options_.checkpoint, state);
  }

  void report(const std::string& progress) const {
    if (rank() != 0) return;
    fmt::print("{}; test accuracy {:.2f}%\n", progress,
               100 * accuracy(predict_, test_, options_.batch));
    std::fflush(stdout);
  }

  const Options& options_;
  const Dataset train_ = Dataset::read(options_.folder, "train");
  const Dataset test_ = Dataset::read(options_.folder, "t10k");
  const limpid::Device device_ = examples::open_device(options_.device);
  convnet::Trainer trainer_{device_};
  const convnet::Replica replica_{trainer_.network};
  Program step_, predict_;
  int64_t seed_ = options_.seed, seen_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  rank();  // Joins the job first, so that --threads overrides this rank's share of the cores.
  Options options;
  examples::CommandLine line("Trains a convolutional network on Fashion-MNIST.");
  const CLI::Range positive(1, 1000000000);
  line.add_option("--data", options.folder, "A folder with the four IDX files, gzipped or not");
  line.add_option("--epochs", options.epochs, "Stop after this epoch")->check(positive);
  line.add_option("--steps", options.steps, "Stop after this step, if it is sooner")
      ->check(positive);
  line.add_option("--batch", options.batch, "The images in a step")->check(positive);
  line.add_option("--device", options.device, examples::kDevicesHelp);
  line.add_option("--seed", options.seed, "For a new run's first weights and order of images");
  line.add_option("--checkpoint", options.checkpoint,
                  "A file to resume from if it exists, saved after each epoch and on Ctrl-C");
  line.add_option("--save-every", options.save_every, "Also save after every so many steps")
      ->check(positive);
  line.add_flag("--print-losses", options.print_losses, "Print each step's loss in full");
  return line.run(argc, argv, [&](const examples::RunMode& mode) {
    limpid::manual_seed(options.seed);
    Run run(options, mode);
    std::signal(SIGINT, [](int) { interrupted = 1; });
    run.train();
    if (interrupted != 0) throw std::runtime_error("interrupted");
  });
}
