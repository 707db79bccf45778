#include <resnet/config.h>

#include <common/text_files.h>

namespace resnet {
namespace {

using nlohmann::json;

std::vector<std::string> labels_in(const json& file) {
  const json names =
      file.is_array() ? file : file.value("label_names", file.value("id2label", json()));
  std::vector<std::string> labels;
  for (std::size_t i = 0; i < names.size(); ++i) {
    labels.push_back(names.is_array() ? names.at(i) : names.at(std::to_string(i)));
  }
  return labels;
}

Preprocessing preprocessing_in(const json& input) {
  const std::array<int64_t, 3> sizes = input.at("input_size");
  if (sizes[0] != 3 || sizes[1] != sizes[2] || sizes[1] < 1) {
    throw std::runtime_error("expected an input_size of 3 square channels");
  }
  const Preprocessing steps{
      .size = sizes[1],
      .crop_fraction = input.at("crop_pct"),
      .mean = input.at("mean"),
      .deviation = input.at("std"),
      .bilinear = examples::choice(input, "interpolation", {"bicubic", "bilinear"}) == "bilinear",
      .squash = examples::choice(input, "crop_mode", {"center", "squash"}) == "squash"};
  if (steps.crop_fraction <= 0 || steps.crop_fraction > 1) {
    throw std::runtime_error("expected a crop_pct from 0 to 1");
  }
  if (steps.mean.size() != 3 || steps.deviation.size() != 3 ||
      std::ranges::min(steps.deviation) <= 0) {
    throw std::runtime_error("expected a mean and a positive std for each of 3 channels");
  }
  return steps;
}

}  // namespace

Config Config::read(const std::filesystem::path& file) {
  return examples::read_json(file, [](const json& config) -> Config {
    if (config.value("architecture", "") != "resnet18") {
      throw std::runtime_error("expected a timm config whose architecture is resnet18");
    }
    examples::choice(config, "global_pool", {"avg"});
    examples::choice(config, "model_args", {json::object()});
    return {config.at("num_classes"), preprocessing_in(config.at("pretrained_cfg")),
            labels_in(config)};
  });
}

std::vector<std::string> read_labels(const std::filesystem::path& file) {
  return file.extension() == ".json" ? examples::read_json(file, labels_in)
                                     : examples::read_lines(file);
}

}  // namespace resnet
