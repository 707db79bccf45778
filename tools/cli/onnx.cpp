#include <limpid/interop/onnx.h>
#include "interop/onnx/model.h"
#include "tools/cli/invocation.h"
#include "tools/cli/subcommands.h"

namespace limpid::command {
namespace {

struct Options {
  Source source;
  std::string out;
  OnnxOptions onnx;
};

void convert(const Options& options) {
  const Paths written{options.out, to_onnx::external_data_path(options.out)};
  save_onnx(options.out, load_for_conversion(options.source, written), options.onnx);
}

}  // namespace

void add_onnx(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("onnx", "Write the program as an ONNX model");
  add_file(*command, options->source);
  command->add_option("OUT", options->out, "The model's file")->required();
  add_size_options(*command, options->source);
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
