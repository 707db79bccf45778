#include "tools/cli/invocation.h"
#include "tools/cli/subcommands.h"

#include <iostream>

namespace limpid::command {
namespace {

struct Options {
  Source source;
  bool dot = false;
};

void print(const ExportedProgram& program, bool dot) {
  std::cout << (dot ? program.graph().dot() : program.str());
  if (dot && program.has_backward()) std::cout << program.backward_graph().dot();
}

void show(const Options& options) {
  Source source = options.source;
  if (is_pt2(source.file) && !options.dot) {
    std::cout << load_pt2(source.file);
  } else if (is_pt2(source.file) || !source.name.empty()) {
    source.has_example_sizes = options.dot;
    print(load_snapshot(source), options.dot);
  } else {
    const NamedPrograms programs = load_all(source.file);
    for (const auto& [name, program] : programs) {
      if (programs.size() > 1 && !options.dot) std::cout << "program " << name << ":\n";
      print(program, options.dot);
    }
  }
}

}  // namespace

void add_show(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("show", "Print the signature and the graph");
  add_file(*command, options->source);
  command->add_flag("--dot", options->dot, "Print just the graph, for Graphviz");
  command->callback([options] { show(*options); });
}

}  // namespace limpid::command
