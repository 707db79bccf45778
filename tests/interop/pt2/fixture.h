// Loads archives from a folder that goes when the test does.
#pragma once

#include <limpid/interop/pt2.h>

#include <interop/pt2/writer.h>
#include <support/matchers.h>
#include <support/scratch_folder.h>

namespace limpid::test {

struct Pt2Test : ::testing::Test {
  Pt2Program load(const Pt2Writer& writer) const {
    writer.save(file);
    return load_pt2(file);
  }
  Pt2Program sample(const std::string& name) const { return load(sample_pt2_programs().at(name)); }

  ScratchFolder folder;
  std::filesystem::path file = folder / "model.pt2";
};

}  // namespace limpid::test
