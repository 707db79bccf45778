#include <limpid/interop/safetensors.h>
#include <limpid/limpid.h>
#include "tools/cli/invocation.h"
#include "tools/cli/subcommands.h"

namespace limpid::command {
namespace {

struct Options {
  Source source;
  std::string outputs;
  std::optional<std::uint64_t> seed;
};

void run(const Options& options) {
  if (std::error_code absent;
      std::filesystem::equivalent(options.source.file, options.outputs, absent)) {
    throw Error("--outputs", "expected a file other than the program's own");
  }
  const Invocation call(options.source, IfAbsent::Refuse);
  if (options.seed) manual_seed(*options.seed);
  const AutoGradMode mode(call.grad_enabled);
  // Recording a .pt2 program would not pay for one call.
  save_safetensors(options.outputs,
                   call.outputs(is_pt2(options.source.file) ? call.eager() : call.compiled()));
}

}  // namespace

void add_run(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("run", "Call the program once, on safetensors files");
  add_file(*command, options->source);
  command
      ->add_option("--inputs", options->source.inputs,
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
