// What `compile` costs beside eager mode and beside a frozen program, on one thread. The two sides
// of each ratio run by turns in one process.
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "models.h"
#include "stopwatch.h"

namespace {

using namespace limpid;
using bench::by_turns;

constexpr double kMicro = 1e6, kMilli = 1e3;

void print_heading(const std::vector<std::string>& columns) {
  std::string names = "\n|", rule = "\n|";
  for (const std::string& column : columns) names += " " + column + " |", rule += " --- |";
  fmt::print("{}{}\n", names, rule);
}

Tensors inputs_of(const std::function<void(Inputs&)>& make) {
  Inputs inputs;
  make(inputs);
  return inputs.tensors;
}

struct Times {
  double eager, frozen, compiled;
};

Times times_of(const Workload& workload, const Tensors& in, int rounds) {
  const AutoGradMode grad_mode(workload.needs_grad);
  const Function frozen = compile(workload.step, {.frozen = true}), plain = compile(workload.step);
  const auto times =
      by_turns({[&] { workload.step(in); }, [&] { frozen(in); }, [&] { plain(in); }}, rounds);
  return {times[0], times[1], times[2]};
}

Tensors small_chain(const Tensors& in) {
  Tensor x = in[0];
  for (int round = 0; round < 100; ++round) x = (x * in[1] + in[0]).tanh();
  return {x};
}

// For mlp_train.
void small_mlp_inputs(Inputs& in) {
  in.uniform({4, 16}).indices({0, 1, 2, 3}).linear(16, 16).linear(16, 16).linear(16, 4);
}

int64_t count_operators(const Function& step, const Tensors& in) {
  OpLog log;
  step(in);
  return std::ssize(log.names());
}

void recording() {
  print_heading(
      {"small operators", "operators", "eager", "frozen", "compiled", "over frozen, each"});
  for (const Workload& workload :
       {Workload{"a pointwise chain", shapes({{4}, {4}}), small_chain},
        Workload{"a training step", small_mlp_inputs, mlp_train, 1, /*needs_grad=*/true}}) {
    const Tensors in = inputs_of(workload.make_inputs);
    const int64_t count = count_operators(workload.step, in);
    const auto [eager, frozen, compiled] = times_of(workload, in, 31);
    fmt::print("| {} | {} | {:.1f} µs | {:.1f} µs | {:.1f} µs | {:.2f} µs |\n", workload.name,
               count, kMicro * eager, kMicro * frozen, kMicro * compiled,
               kMicro * (compiled - frozen) / count);
  }
}

void models() {
  print_heading({"whole models", "eager", "frozen", "compiled", "over frozen"});
  for (const Workload& model : whole_models()) {
    const auto [eager, frozen, compiled] =
        times_of(model, inputs_of(model.make_inputs), model.name == "gpt2_prompt" ? 21 : 99);
    fmt::print("| {} | {:.1f} ms | {:.1f} ms | {:.1f} ms | {:+.1f}% |\n", model.name,
               kMilli * eager, kMilli * frozen, kMilli * compiled, 100 * (compiled / frozen - 1));
  }
}

// Runs step(0), step(1), ... eagerly and newly compiled, so the times include the compiling.
void beside_eager(const char* name, int64_t calls, const std::function<Tensors(int64_t)>& step) {
  std::vector<double> eager_times, ratios, late_ratios;
  std::size_t programs = 0;
  for (int round = 0; round < 3; ++round) {
    const auto compiled = compile(step);
    double eager[2]{}, other[2]{};  // In the first half of the calls, and in the second.
    for (int64_t i = 0; i < calls; ++i) {
      const int64_t half = 2 * i / calls;
      const auto run_eagerly = [&] { eager[half] += bench::seconds([&] { step(i); }); };
      if (i % 2 == 0) run_eagerly();
      other[half] += bench::seconds([&] { compiled(i); });
      if (i % 2 == 1) run_eagerly();
    }
    eager_times.push_back((eager[0] + eager[1]) / calls);
    ratios.push_back((other[0] + other[1]) / (eager[0] + eager[1]));
    late_ratios.push_back(other[1] / eager[1]);
    programs = compiled.captures();
  }
  fmt::print("| {} | {} | {:.0f} µs | {:.2f} | {:.2f} | {} |\n", name, calls,
             kMicro * bench::median(eager_times), bench::median(ratios), bench::median(late_ratios),
             programs);
}

void time_small_decoder() {
  constexpr int64_t kLength = 512, kSide = 256;
  const NoGradGuard no_grad;
  const Tensor token = randn({1, kSide}), weights = randn({4, 4, kSide, kSide}) / kSide;
  const Tensor keys = zeros({4, kLength, kSide}), values = zeros({4, kLength, kSide});
  beside_eager("decoding, 4 layers of width 256", kLength, [&](int64_t position) {
    Tensor x = token;
    for (int64_t layer = 0; layer < 4; ++layer) {
      const Tensor own = weights[layer];
      keys[layer].narrow(0, position, 1).copy_(matmul(x, own[0]));
      values[layer].narrow(0, position, 1).copy_(matmul(x, own[1]));
      const Tensor scores = matmul(matmul(x, own[2]), keys[layer].narrow(0, 0, position + 1).t());
      const Tensor mixed = matmul(scores.softmax(-1), values[layer].narrow(0, 0, position + 1));
      x = x + matmul(mixed, own[3]);
    }
    return Tensors{x};
  });
}

void time_gpt2_decoder() {
  const NoGradGuard no_grad;
  const Tensors in = inputs_of([](Inputs& inputs) { gpt2_inputs(inputs, 1); });
  beside_eager("decoding, GPT-2", 64, [&](int64_t i) { return gpt2(in, kPrompt + i); });
}

void time_nine_sizes() {
  const NoGradGuard no_grad;
  const Tensor weight = randn({64, 64}) / 8, bias = randn({64}), rows = randn({72, 64});
  beside_eager("nine sizes in rotation", 9000, [&](int64_t i) {
    Tensor x = rows.narrow(0, 0, 8 * (1 + i % 9));
    for (int layer = 0; layer < 4; ++layer) x = x + linear(x, weight, bias).tanh() * 0.5;
    return Tensors{x};
  });
}

void time_decaying_rate() {
  const Tensor x = randn({64, 64}), y = randn({64, 64}), weight = zeros({64, 64}).requires_grad_();
  beside_eager("a decaying learning rate", 5000, [&](int64_t i) {
    const Tensor loss = mse_loss(matmul(x, weight).tanh(), y);
    const Tensor gradient = autograd::grad({loss}, {weight})[0];
    const NoGradGuard no_grad;
    weight.sub_(gradient * (0.1 * std::pow(0.999, i)));
    return Tensors{loss.detach()};
  });
}

void changing() {
  print_heading({"what changes from call to call", "calls", "eager, each", "compiled over eager",
                 "in the second half", "programs"});
  time_small_decoder();
  if (exists(weights_of(kGpt2))) time_gpt2_decoder();
  time_nine_sizes();
  time_decaying_rate();
}

void recurrence(const Tensor& x) {
  for (int64_t i = 1; i < x.size(0); ++i) x[i] = x[i - 1] + 1;
}

void write_to_live_views(const Tensor& x) {
  for (const Tensor& row : x.unbind(0)) row.add_(1);
}

void growth() {
  constexpr int kCalls = 4;  // Enough for the default to have its optimised program.
  print_heading({"the first 4 calls", "1,000 rows", "10,000 rows", "30,000 rows"});
  for (const auto& [name, function] : {std::pair("`x[i] = x[i-1] + 1`", &recurrence),
                                       {"a write to each of many views", &write_to_live_views}}) {
    for (const bool frozen : {false, true}) {
      fmt::print("| {}, {} |", name, frozen ? "frozen" : "compiled");
      for (const int64_t rows : {1000, 10'000, 30'000}) {
        const auto compiled = compile(function, {.frozen = frozen});
        const Tensor x = zeros({rows, 4});
        fmt::print(" {:.3f} s |", bench::seconds([&] {
                     for (int call = 0; call < kCalls; ++call) compiled(x);
                   }));
      }
      fmt::print("\n");
    }
  }
}

// Its intermediate results take 64 to 92 MB each.
Tensors large_intermediates(const Tensors& in) {
  const Tensor scores = matmul(in[0], in[1].t());
  return {matmul(scores.softmax(1) * scores.sum(0), in[1])};
}

// In a process of its own.
double peak_megabytes(const Function& function) {
  std::fflush(stdout);
  if (fork() == 0) {
    for (int64_t call = 0; call < 32; ++call)
      function({ones({4096 + 256 * (call % 8), 8}), ones({4096, 8})});
    std::_Exit(0);
  }
  int status = 0;
  rusage usage{};
  if (wait3(&status, 0, &usage) < 0 || status != 0) throw std::runtime_error("a run failed");
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void memory() {
  print_heading({"peak memory", "eager", "frozen", "compiled"});
  fmt::print("| eight sizes of one function | {:.0f} MB | {:.0f} MB | {:.0f} MB |\n",
             peak_megabytes(large_intermediates),
             peak_megabytes(compile(large_intermediates, {.frozen = true})),
             peak_megabytes(compile(large_intermediates)));
}

void caches() {
  print_heading({"writing one token", "1,000 positions", "100,000 positions", "ratio"});
  const auto inputs_for = [](int64_t positions) {
    return Tensors{zeros({kHeads, positions, kHeadSize}), ones({kHeads, 1, kHeadSize}),
                   tensor({kPosition})};
  };
  const Tensors few = inputs_for(1000), many = inputs_for(100'000);
  for (const Workload& workload : all_workloads()) {
    if (!workload.name.starts_with("kv_update")) continue;
    for (const std::string mode : {"mutations", "mutations_and_views", "compiled"}) {
      const Function step = in_mode(workload, mode);
      const auto times = by_turns({[&] { step(many); }, [&] { step(few); }}, 9);
      fmt::print("| {}, {} | {:.2f} µs | {:.2f} µs | {:.2f} |\n", workload.name, mode,
                 kMicro * times[1], kMicro * times[0], times[0] / times[1]);
    }
  }
}

// `memory` comes first, while this process holds nothing that its children would inherit.
constexpr std::pair<std::string_view, void (*)()> kParts[]{
    {"memory", memory},     {"recording", recording}, {"models", models},
    {"changing", changing}, {"growth", growth},       {"caches", caches}};

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string_view> asked(argv + 1, argv + argc);
  std::vector<void (*)()> chosen;
  std::string names;
  for (const auto& [name, part] : kParts) {
    if (argc == 1 || std::erase(asked, name) > 0) chosen.push_back(part);
    names += fmt::format(" [{}]", name);
  }
  if (!asked.empty()) {
    fmt::print(stderr, "usage: ./dev bench compile{}\n", names);
    return 2;
  }
  set_num_threads(1);
  for (const auto part : chosen) part();
}
