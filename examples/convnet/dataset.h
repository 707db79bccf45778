// Fashion-MNIST, or any set in its four IDX files, such as MNIST.
#pragma once

#include <limpid/limpid.h>

#include <filesystem>
#include <string>

namespace convnet {

struct Dataset {
  /// `part` is "train" or "t10k". The files may be gzipped or not.
  static Dataset read(const std::filesystem::path& folder, const std::string& part);

  int64_t size() const { return labels.size(0); }

  limpid::Tensor images;  ///< uint8 [size, 28, 28]
  limpid::Tensor labels;  ///< int64 [size], from 0 to 9
};

}  // namespace convnet
