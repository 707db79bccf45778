#include <limpid/interop/onnx.h>
#include "interop/onnx/model.h"
#include "tools/cli/invocation.h"
#include "tools/cli/subcommands.h"

namespace limpid::command {
namespace {

struct Options {
  std::string file, out;
  Paths inputs;
  OnnxOptions onnx;
};

void convert(const Options& options) {
  const ExportedProgram program = load_snapshot(options.file, options.inputs);
  const std::string data = to_onnx::external_data_path(options.out);
  for (const std::string& written : {options.out, data}) {
    std::error_code absent;
    if (std::filesystem::equivalent(options.file, written, absent)) {
      throw Error("onnx", written + " is the program's own file; name another OUT");
    }
  }
  save_onnx(options.out, program, options.onnx);
}

}  // namespace

void add_onnx(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("onnx", "Write the program as an ONNX model");
  command->add_option("FILE", options->file, kProgramFile)->required();
  command->add_option("OUT", options->out, "The model's file")->required();
  command
      ->add_option("--inputs", options->inputs,
                   "For a .pt2 file: inputs of the sizes that the model is to take")
      ->allow_extra_args(false);
  command->add_option("--output-name", options->onnx.output_names, "A name for the next result")
      ->allow_extra_args(false);
  command
      ->add_option("--external-data-from", options->onnx.external_data_from,
                   "Weights of this many bytes or more go to OUT.data")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  command->add_flag("--freeze-buffers", options->onnx.freeze_buffers,
                    "Make constants of the buffers that are only read, not optional inputs");
  command->callback([options] { convert(*options); });
}

}  // namespace limpid::command
