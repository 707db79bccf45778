// Says what an image shows, with ResNet-18.
#include <common/command_line.h>
#include <resnet/config.h>
#include <resnet/network.h>

#include <fmt/core.h>

namespace {

using limpid::Tensor;

struct Options {
  std::vector<std::string> images;
  std::string folder, labels_file, logits_file;
  int64_t top = 5;
};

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
  auto config = resnet::Config::read(folder / "config.json");
  if (!labels_file.empty()) config.labels = resnet::read_labels(labels_file);
  const bool named = !labels_file.empty() || !config.labels.empty();
  if (named && std::ssize(config.labels) != config.classes) {
    throw std::runtime_error(fmt::format("expected a name for each of the {} classes, got {} names",
                                         config.classes, config.labels.size()));
  }
  const auto network = resnet::load_network(config.classes, limpid::load_safetensors(folder));
  const auto classify = mode.prepare([&](const examples::Inputs& in) { return network(in[0]); });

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
