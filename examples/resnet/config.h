// What timm's config.json says about a model and its input.
#pragma once

#include <resnet/image.h>

namespace resnet {

struct Config {
  int64_t classes;
  Preprocessing preprocessing;
  /// The names of the classes; empty if the config has none.
  std::vector<std::string> labels;

  /// Refuses the settings that Network and Preprocessing cannot honour.
  static Config read(const std::filesystem::path& file);
};

/// From a text file with a name on each line, a JSON list, or a config of timm's or transformers'.
std::vector<std::string> read_labels(const std::filesystem::path& file);

}  // namespace resnet
