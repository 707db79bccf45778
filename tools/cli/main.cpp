// The `limpid` command, for saved programs and PyTorch's exported ones.
#include "tools/cli/subcommands.h"

#include <iostream>

int main(int argc, char** argv) try {
  CLI::App app("Works on a program that save_program or torch.export.save wrote.", "limpid");
  app.set_version_flag("--version", LIMPID_VERSION);
  app.require_subcommand(1);
  limpid::command::add_show(app);
  limpid::command::add_run(app);
  limpid::command::add_bench(app);
  limpid::command::add_convert(app);
#ifdef LIMPID_HAS_ONNX
  limpid::command::add_onnx(app);
#endif
  CLI11_PARSE(app, argc, argv);
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "limpid: " << error.what() << '\n';
  return EXIT_FAILURE;
}
