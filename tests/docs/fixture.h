// Where the manual's code runs: in a folder of its own, with what it prints kept.
#pragma once

#include <support/matchers.h>
#include <support/scratch_folder.h>

#include <iostream>
#include <sstream>

#include "reference_device.h"

class Docs : public ::testing::Test {
 protected:
  Docs() { current_path(folder_.path()); }
  ~Docs() override {
    std::cout.rdbuf(console_);
    current_path(home_);
  }

  /// Since it was last asked.
  std::string printed() { return std::exchange(output_, {}).str(); }

 private:
  std::filesystem::path home_ = std::filesystem::current_path();
  limpid::test::ScratchFolder folder_;
  std::stringbuf output_;
  std::streambuf* console_ = std::cout.rdbuf(&output_);
};
