#include <limpid/graph/compile.h>
#include <limpid/interop/program_file.h>
#include <limpid/interop/safetensors.h>
#include <limpid/limpid.h>
#include "interop/program/named_call.h"
#include "tools/cli/subcommands.h"

#include <iostream>

namespace limpid::command {
namespace {

struct Options {
  std::string file, outputs;
  std::vector<std::string> inputs;
  std::optional<std::uint64_t> seed;
};

void fill(const detail::NamedCall& call, const std::vector<std::string>& paths) {
  NamedTensors values;
  for (const std::string& path : paths) {
    const Safetensors file = load_safetensors(path, {.skip_unsupported = true});
    for (const auto& [name, tensor] : file.tensors) {
      if (std::ranges::count(call.inputs(), name, &detail::NamedCall::Input::name) > 0) continue;
      std::cerr << "limpid: the program has no input `" << name << "`; passing over it\n";
    }
    for (const detail::NamedCall::Input& input : call.inputs()) {
      if (file.tensors.contains(input.name) || file.unsupported.contains(input.name)) {
        values[input.name] = file.at(input.name);
      }
    }
  }
  with_op_name("--inputs", [&] { call.fill(values); });
}

void run(const Options& options) {
  if (std::error_code absent; std::filesystem::equivalent(options.file, options.outputs, absent)) {
    throw Error("--outputs", "expected a file other than the program's own");
  }
  const detail::NamedCall call(load_program(options.file));
  fill(call, options.inputs);
  if (options.seed) manual_seed(*options.seed);
  const AutoGradMode as_exported(call.program().grad_enabled());
  save_safetensors(options.outputs, call.outputs(compile(call.program())(call.arguments())));
}

}  // namespace

void add_run(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("run", "Call the program once, on safetensors files");
  command->add_option("FILE", options->file, "A saved program")->required();
  command
      ->add_option("--inputs", options->inputs,
                   "The user inputs, and any new values for parameters and buffers, by the names "
                   "that `show` prints. If it is repeated, the later file wins")
      ->allow_extra_args(false);
  command
      ->add_option("--outputs", options->outputs,
                   "Gets output0, output1 and so on, the inputs that were written, and gradients")
      ->required();
  command->add_option("--seed", options->seed, "For random numbers");
  command->callback([options] { run(*options); });
}

}  // namespace limpid::command
