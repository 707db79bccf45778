#include "tools/cli/invocation.h"
#include "tools/cli/subcommands.h"

#include <iostream>

namespace limpid::command {
namespace {

struct Options {
  std::string file;
  bool dot = false;
};

void show(const Options& options) {
  if (is_pt2(options.file) && !options.dot) {
    std::cout << load_pt2(options.file);
    return;
  }
  const ExportedProgram program = load_snapshot(options.file, {});
  if (options.dot) {
    std::cout << program.graph().dot();
    if (program.has_backward()) std::cout << program.backward_graph().dot();
    return;
  }
  std::cout << program.signature() << program.graph();
  if (program.has_backward()) {
    std::cout << "\nbackward:\n" << program.backward_signature() << program.backward_graph();
  }
}

}  // namespace

void add_show(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("show", "Print the signature and the graph");
  command->add_option("FILE", options->file, kProgramFile)->required();
  command->add_flag("--dot", options->dot, "Print just the graph, for Graphviz");
  command->callback([options] { show(*options); });
}

}  // namespace limpid::command
