// `write_onnx_samples GROUP FOLDER [ARGUMENT]` exports a group of programs for check.py. The
// argument is a real model's folder, or else N for one in N of the table's rows.
//
// Program N becomes N.onnx, or N.refused with the message. Its name is printed, and N.safetensors
// records its calls in eager mode: "in0 x" is the first call's input `x`, and "out0 y" its output.
// The group "cases" reads conformance cases instead, which bring their own results.
#include <gpt2/exported.h>
#include <resnet/network.h>

#include <limpid/interop/onnx.h>
#include <limpid/interop/safetensors.h>

#include <fmt/core.h>

#include <cmath>
#include <fstream>

#include "conformance/protocol.h"
#include "onnx/programs.h"

namespace limpid::test {
namespace {

using Path = std::filesystem::path;
using Named = std::map<std::string, Tensor>;

/// Two numbers agree if they are within either.
struct Tolerance {
  double relative, absolute;
  /// Whether the results are logits, whose largest must be the same one.
  bool are_logits = false;
};

class Writer {
 public:
  explicit Writer(Path folder) : folder_(std::move(folder)) {}

  void save(const ExportedProgram& program) {
    ++count_;
    try {
      save_onnx(path("onnx"), program);
    } catch (const Error& error) {
      std::ofstream(path("refused")) << error.what();
    }
  }

  /// Counts a refusal of the export too.
  void attempt(const Trial& trial, Tolerance tolerance) {
    std::optional<ExportedProgram> program;
    try {
      program = trial.exported();
    } catch (const Error& error) {
      ++count_;
      std::ofstream(path("refused")) << error.what();
      return fmt::print("{}\n", trial.name);
    }
    record(trial, *program, tolerance);
  }

  void record(const Trial& trial, Tolerance tolerance) {
    record(trial, trial.exported(), tolerance);
  }

  void record(const Trial& trial, const ExportedProgram& program, Tolerance tolerance) {
    save(program);
    fmt::print("{}\n", trial.name);
    if (exists(path("refused"))) return;
    Named recording;
    const Named state = program.state();
    for (std::size_t call = 0; call < trial.calls.size(); ++call) {
      const auto note = [&](const char* part, const std::string& name, const Tensor& tensor) {
        recording[fmt::format("{}{} {}", part, call, name)] = tensor.detach().clone();
      };
      if (call > 0 && trial.between_calls) {
        trial.between_calls();
        for (const auto& [name, buffer] : trial.options.buffers) note("in", name, buffer);
      }
      const Named inputs = inputs_of(program, trial.calls[call], trial.options.input_names);
      for (const auto& [name, tensor] : inputs) {
        if (call == 0 || !state.contains(name)) note("in", name, tensor);
      }
      const Tensors results = trial.function(trial.calls[call]);
      for (std::size_t i = 0; i < results.size(); ++i)
        note("out", fmt::format("output{}", i), results[i]);
      for (const Signature::Output& output : program.signature().outputs) {
        if (output.input && inputs.contains(output.name) && call + 1 == trial.calls.size()) {
          note("out", output.name + ".new", inputs.at(output.name));
        }
        if (output.kind == OutputKind::Gradient && inputs.contains(output.name)) {
          note("out", output.name + ".grad.new", inputs.at(output.name).grad());
        }
      }
    }
    save_safetensors(path("safetensors"), recording,
                     {{"calls", fmt::format("{}", trial.calls.size())},
                      {"rtol", fmt::format("{}", tolerance.relative)},
                      {"atol", fmt::format("{}", tolerance.absolute)},
                      {"logits", tolerance.are_logits ? "yes" : ""}});
  }

 private:
  Path path(const char* extension) const {
    return folder_ / fmt::format("{}.{}", count_ - 1, extension);
  }

  // The arguments, and the closed-over tensors that are written.
  static Named inputs_of(const ExportedProgram& program, const Tensors& arguments,
                         const std::vector<std::string>& names) {
    const Named state = program.state();
    Named inputs;
    for (std::size_t i = 0; i < arguments.size(); ++i)
      inputs[i < names.size() ? names[i] : fmt::format("input{}", i)] = arguments[i];
    for (const Signature::Output& output : program.signature().outputs) {
      if (output.input && state.contains(output.name)) inputs[output.name] = state.at(output.name);
    }
    return inputs;
  }

  Path folder_;
  int count_ = 0;
};

// Says yes to one call in `n`.
auto one_in(int n) {
  return [n, calls = 0]() mutable { return calls++ % n == 0; };
}

// A sample still has every row in float32.
void write_operators(Writer& writer, int sparseness) {
  auto is_sampled = one_in(sparseness);
  for (const DType dtype : kAllDTypes) {
    for (const int64_t side : {kSmall, int64_t{8}}) {
      for (const Trial& trial : operator_trials(dtype, side)) {
        // A factory has no operand to take the dtype from.
        const double rounding = rounding_of(trial.calls[0].empty() ? kFloat32 : dtype);
        if (is_sampled() || (dtype == kFloat32 && side == kSmall)) {
          writer.record(trial, {rounding, rounding});
        }
      }
    }
  }
}

// A running mean over an infinity is that infinity or NaN, and a causal gradient's NaN reaches the
// masked keys or not, according to the order of the sums. docs/onnx.md says so.
bool spreads_nan_its_own_way(const Trial& trial) {
  const auto has = [&](const char* part) { return trial.name.find(part) != std::string::npos; };
  return (trial.name.starts_with("batch_norm") && trial.calls[0].size() > 3) ||
         ((has("native_batch_norm") || trial.name.starts_with("attention_backward")) &&
          has("True"));
}

// The same rows, with NaN, each infinity and zero among the operands' elements in turn.
void write_edges(Writer& writer, int sparseness) {
  auto is_sampled = one_in(sparseness);
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const double edge : {std::nan(""), HUGE_VAL, -HUGE_VAL, 0.0}) {
      for (Trial& trial : operator_trials(dtype)) {
        const Tensors& operands = trial.calls[0];
        if (operands.empty() || !operands[0].is_floating_point() || operands[0].numel() < 2)
          continue;
        if (!std::isfinite(edge) && spreads_nan_its_own_way(trial)) continue;
        if (!std::isfinite(edge) && trial.name.starts_with("histc")) continue;  // It is refused.
        if (!is_sampled()) continue;
        operands[0].view({-1})[1] = edge;
        trial.name += fmt::format(" with {}", edge);
        writer.record(trial, {rounding_of(dtype), rounding_of(dtype)});
      }
    }
  }
}

void write_resnet(Writer& writer, const Path& folder) {
  const auto network = resnet::load_network(1000, load_safetensors(folder));
  writer.record({"ResNet-18",
                 [&](const Tensors& in) { return Tensors{network(in[0])}; },
                 {{randn({2, 3, 224, 224})},
                  {randn({1, 3, 32, 32})},
                  {randn({64, 3, 33, 47})},
                  {randn({1, 3, 512, 97})},
                  {randn({1, 3, 512, 512})}},
                 {.parameters = network->named_parameters(),
                  .buffers = network->named_buffers(),
                  .dynamic_sizes = {{"input0",
                                     {{0, {"batch", 1, 64}},
                                      {2, {"height", 32, 512}},
                                      {3, {"width", 32, 512}}}}}}},
                {0, 1e-3, true});
}

// One model takes prompts of several lengths, and after each the likeliest tokens one by one.
void write_gpt2(Writer& writer, const Path& folder) {
  constexpr int64_t kTokens = 8;
  const gpt2::Config config = gpt2::Config::read(folder / "config.json");
  const gpt2::Model model(config, load_weights(folder, config), config.positions);
  const auto extend = [&](const Tensors& in) {
    return Tensors{model.extend(in[0], in[1].item<int64_t>())};
  };
  Trial trial{"GPT-2", extend, {}, {.input_names = {"tokens", "position"}}};
  const int64_t longest = config.positions / 2;
  for (const int64_t length : {int64_t{1}, longest / 3, longest}) {
    trial.calls.push_back({randint(config.vocabulary, {length}), scalar_tensor(0, kInt64)});
    for (int64_t position = length; position < length + kTokens; ++position) {
      trial.calls.push_back(
          {extend(trial.calls.back())[0].argmax(0, true), scalar_tensor(position, kInt64)});
    }
  }
  for (const auto& [name, cache] : model.caches()) cache.zero_();
  writer.record(trial, export_model(model, longest), {0, 1e-3, true});
}

void write_group(std::string_view group, Writer writer, const std::string& argument) {
  manual_seed(0);
  if (group == "programs") {
    for (const Trial& trial : program_trials()) writer.record(trial, {1e-5, 1e-6});
  } else if (group == "sizes") {
    for (const Trial& trial : dynamic_trials()) writer.record(trial, {1e-5, 1e-6});
  } else if (group == "numerics") {
    for (const Trial& trial : numeric_trials()) writer.record(trial, {1e-5, 0});
  } else if (group == "operators") {
    write_operators(writer, std::stoi(argument));
  } else if (group == "dynamic-operators") {
    auto is_sampled = one_in(std::stoi(argument));
    for (const Trial& trial : dynamic_operator_trials()) {
      if (is_sampled()) writer.attempt(trial, {rounding_of(kFloat32), rounding_of(kFloat32)});
    }
  } else if (group == "edges") {
    write_edges(writer, std::stoi(argument));
  } else if (group == "resnet") {
    write_resnet(writer, argument);
  } else if (group == "gpt2") {
    write_gpt2(writer, argument);
  } else if (group == "cases") {
    conformance::for_each_case(kCPU, [&](const conformance::Case& test) {
      writer.save(export_program(test.program(), test.make_other_inputs().windows));
    });
  } else {
    throw Error(
        "expected the group programs, sizes, numerics, operators, dynamic-operators, edges, "
        "resnet, gpt2 or cases");
  }
}

}  // namespace
}  // namespace limpid::test

int main(int argc, char** argv) try {
  if (argc < 3) throw limpid::Error("usage: write_onnx_samples GROUP FOLDER [ARGUMENT]");
  limpid::test::write_group(argv[1], limpid::test::Writer(argv[2]), argc > 3 ? argv[3] : "1");
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
