// The options and the handling of failure that the examples share.
#pragma once

#include <common/run_mode.h>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iostream>
#include <string>

namespace examples {

class CommandLine : public CLI::App {
 public:
  explicit CommandLine(std::string description) : App(std::move(description)) {
    option_defaults()->always_capture_default()->take_last();
    std::vector<std::string> modes;
    for (const RunMode& mode : kRunModes) modes.emplace_back(mode.name);
    add_option("--mode", mode_, "How the tensor code runs")->check(CLI::IsMember(modes));
    add_option_function<int>("--threads", limpid::set_num_threads, "Default: one for each core")
        ->check(CLI::Range(1, 1024));
  }

  /// Parses the arguments and calls `body`. Returns the exit status, having reported any failure.
  int run(int argc, char** argv, const std::function<void(const RunMode&)>& body) {
    try {
      parse(argc, argv);
      body(*std::ranges::find(kRunModes, mode_, &RunMode::name));
      return 0;
    } catch (const CLI::ParseError& error) {
      return exit(error);
    } catch (const std::exception& error) {
      std::cerr << "error: " << error.what() << '\n';
      return 1;
    }
  }

 private:
  std::string mode_{kRunModes[0].name};
};

}  // namespace examples
