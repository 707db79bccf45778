#include <limpid/kernels/threads.h>
#include "tools/cli/invocation.h"
#include "tools/cli/subcommands.h"

#include <chrono>
#include <cstdio>

namespace limpid::command {
namespace {

struct Options {
  Source source;
  std::vector<std::string> modes{"eager", "compiled"};
  double seconds = 2;
  std::optional<int> threads;
};

double milliseconds(const std::function<void()>& job) {
  const auto start = std::chrono::steady_clock::now();
  job();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

/// Undoes a call's writes, so that every call does the same work and no cache overflows.
class Checkpoint {
 public:
  explicit Checkpoint(const Tensors& variables) {
    for (const Tensor& tensor : variables) {
      if (!tensor.spec().overlaps_itself())
        entries_.push_back({tensor.detach(), tensor.detach().clone(), tensor._version()});
    }
  }

  void restore() {
    std::erase_if(entries_,
                  [](const Entry& entry) { return entry.tensor._version() == entry.version; });
    for (const Entry& entry : entries_) entry.tensor.copy_(entry.value);
  }

 private:
  struct Entry {
    Tensor tensor, value;
    int64_t version;
  };
  std::vector<Entry> entries_;
};

void bench(const Options& options) {
  if (options.threads) set_num_threads(*options.threads);
  std::optional<Invocation> call;
  const double loading = milliseconds([&] { call.emplace(options.source, IfAbsent::UseZeros); });
  std::printf("loaded in %.1f ms; threads: %d\n", loading, get_num_threads());
  std::printf("%-8s %12s %12s %12s %8s\n", "mode", "first ms", "median ms", "least ms", "calls");
  Checkpoint checkpoint(call->variables);
  const AutoGradMode grad_mode(call->grad_enabled);
  for (const std::string& mode : options.modes) {
    const auto time_call = [&] {
      const double time = milliseconds(mode == "eager" ? call->eager : call->compiled);
      checkpoint.restore();
      return time;
    };
    const double first = time_call();
    constexpr std::size_t kFewest = 5;
    std::vector<double> times;
    for (double spent = 0; times.size() < kFewest || spent < 1000 * options.seconds;) {
      spent += milliseconds([&] { times.push_back(time_call()); });
    }
    std::ranges::sort(times);
    std::printf("%-8s %12.3f %12.3f %12.3f %8zu\n", mode.c_str(), first, times[times.size() / 2],
                times[0], times.size());
  }
}

}  // namespace

void add_bench(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("bench", "Time the program's calls");
  add_file(*command, options->source);
  command
      ->add_option("--inputs", options->source.inputs,
                   "As for `run`. An input that is left out is zeros of its example's sizes")
      ->allow_extra_args(false);
  command->add_option("--mode", options->modes, "Time just this one")
      ->check(CLI::IsMember(options->modes))
      ->allow_extra_args(false);
  command->add_option("--seconds", options->seconds, "For each mode")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  command->add_option("--threads", options->threads, "The most that an operator uses")
      ->check(CLI::PositiveNumber);
  command->callback([options] { bench(*options); });
}

}  // namespace limpid::command
