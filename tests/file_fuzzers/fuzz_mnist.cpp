// Reads any bytes as MNIST's two files, and then every element of what loads. The first byte is the
// length of the labels' file, which the images' file follows.
#include <limpid/data/datasets.h>
#include <limpid/limpid.h>
#include "support/scratch_folder.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  static const limpid::test::ScratchFolder folder;
  if (size == 0) return 0;
  const std::string_view files(data + 1, size - 1),
      labels = files.substr(0, static_cast<unsigned char>(data[0]));
  folder.write("train-labels-idx1-ubyte", labels);
  folder.write("train-images-idx3-ubyte", files.substr(labels.size()));
  limpid::data::datasets::MNIST examples(folder.path());
  if (examples.images().max().item<float>() > 1) std::abort();
  examples.get(*examples.size() - 1).target.item<std::int64_t>();
  return 0;
} catch (const limpid::Error&) {
  return 0;
}
