// Says what an image shows, with ResNet-18.
#include <common/command_line.h>
#include <common/text_files.h>
#include <resnet/image.h>
#include <resnet/network.h>

namespace {

using limpid::Tensor;
using nlohmann::json;

struct Options {
  std::vector<std::string> images;
  std::string folder, labels_file, logits_file;
  int64_t top = 5;
};

struct Config {
  int64_t classes;
  resnet::Preprocessing preprocessing;
  std::vector<std::string> labels;
};

// From a list, or from a config of timm's or of transformers'; none if it has none.
std::vector<std::string> labels_in(const json& file) {
  const json names =
      file.is_array() ? file : file.value("label_names", file.value("id2label", json()));
  std::vector<std::string> labels;
  for (std::size_t i = 0; i < names.size(); ++i) {
    labels.push_back(names.is_array() ? names.at(i) : names.at(std::to_string(i)));
  }
  return labels;
}

Config config_in(const json& file) {
  if (file.value("architecture", "") != "resnet18") {
    throw std::runtime_error("expected a timm config whose architecture is resnet18");
  }
  const json& input = file.at("pretrained_cfg");
  const resnet::Preprocessing steps{input.at("input_size").at(1), input.at("crop_pct"),
                                    input.at("mean"), input.at("std")};
  if (steps.size < 1 || steps.crop_fraction <= 0 || steps.crop_fraction > 1 ||
      steps.mean.size() != 3 || steps.deviation.size() != 3) {
    throw std::runtime_error("expected an input of 3 channels, and a crop_pct from 0 to 1");
  }
  return {file.at("num_classes"), steps, labels_in(file)};
}

void print_likeliest(const Tensor& logits, int64_t count, const std::vector<std::string>& labels) {
  const auto [chances, classes] = logits.softmax(0).topk(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto number = classes[i].item<int64_t>();
    fmt::print("{:7.1f}%  class {}{}\n", 100 * chances[i].item<double>(), number,
               labels.empty() ? "" : ": " + labels[number]);
  }
}

void run(const Options& options, const examples::RunMode& mode) {
  const std::filesystem::path folder = options.folder, labels_file = options.labels_file;
  Config config = examples::read_json(folder / "config.json", config_in);
  if (!labels_file.empty()) {
    config.labels = labels_file.extension() == ".json" ? examples::read_json(labels_file, labels_in)
                                                       : examples::read_lines(labels_file);
  }
  const bool named = !labels_file.empty() || !config.labels.empty();
  if (named && std::ssize(config.labels) != config.classes) {
    throw std::runtime_error(fmt::format("expected a name for each of the {} classes, got {} names",
                                         config.classes, config.labels.size()));
  }
  const resnet::Network network(config.classes, limpid::load_safetensors(folder));
  const auto classify =
      mode.prepare([&](const examples::Inputs& in) { return network.forward(in[0]); });

  std::vector<Tensor> inputs, all_logits;
  for (const std::string& image : options.images) {
    const Tensor input = config.preprocessing.apply(resnet::read_image(image));
    const Tensor logits = classify({input});
    fmt::print("{}\n", image);
    print_likeliest(logits[0], std::min(options.top, config.classes), config.labels);
    if (options.logits_file.empty()) continue;
    inputs.push_back(input);
    all_logits.push_back(logits);
  }
  if (!named) std::cerr << "The model's config names no classes; pass --labels FILE.\n";
  if (!options.logits_file.empty()) {
    limpid::save_safetensors(options.logits_file, {{"inputs", limpid::cat(inputs)},
                                                   {"logits", limpid::cat(all_logits)}});
  }
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine line("Says what an image shows, with ResNet-18.");
  line.add_option("images", options.images, "JPEG or PNG files")
      ->required()
      ->take_all()
      ->check(CLI::ExistingFile);
  line.add_option("--model", options.folder, "A timm ResNet-18's folder")
      ->required()
      ->check(CLI::ExistingDirectory);
  line.add_option("--labels", options.labels_file,
                  "The classes' names: one a line, or a .json list or config with id2label")
      ->check(CLI::ExistingFile);
  line.add_option("--top", options.top, "How many classes to show")->check(CLI::Range(1, 1000000));
  line.add_option("--logits", options.logits_file,
                  "A safetensors file to write with the network's inputs and logits");
  return line.run(argc, argv, [&](const examples::RunMode& mode) { run(options, mode); });
}
