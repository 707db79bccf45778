#include <limpid/interop/program_file.h>
#include "tools/cli/subcommands.h"

#include <iostream>

namespace limpid::command {

void add_size_options(CLI::App& command, Source& source) {
  command
      .add_option("--max-size", source.max_size,
                  "The most for each dynamic size that a .pt2 file leaves unbounded")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  command.add_option("--inputs", source.inputs, "Fix the dynamic sizes at those of these inputs")
      ->allow_extra_args(false);
  command.add_flag("--example-sizes", source.has_example_sizes, "Fix them at those of the example");
}

ExportedProgram load_for_conversion(const Source& source, const Paths& written) {
  for (const std::string& file : written) {
    if (std::error_code absent; std::filesystem::equivalent(source.file, file, absent)) {
      throw Error("OUT", file + " is the program's own file; name another");
    }
  }
  ExportedProgram program = load_snapshot(source);
  for (const DynamicSize& size : program.dynamic_sizes()) {
    std::cout << "size " << size.name << ": from " << size.min << " to " << size.max;
    std::cout << (size.step > 1 ? " in steps of " + std::to_string(size.step) : "") << '\n';
  }
  return program;
}

void add_convert(CLI::App& app) {
  const auto source = std::make_shared<Source>();
  const auto out = std::make_shared<std::string>();
  CLI::App* command =
      app.add_subcommand("convert", "Write the program as one of limpid's own files");
  add_file(*command, *source);
  command->add_option("OUT", *out, "The new file")->required();
  add_size_options(*command, *source);
  command->callback([=] { save_program(*out, load_for_conversion(*source, {*out})); });
}

}  // namespace limpid::command
