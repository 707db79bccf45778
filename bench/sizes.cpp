// `sizes GPT2_FOLDER RESNET_FOLDER [TOKENS]` times exports with dynamic sizes and their calls, and
// checks each saved program against eager mode.
#include <gpt2/exported.h>
#include <resnet/network.h>

#include <limpid/graph/compile.h>
#include <limpid/interop/program_file.h>
#include <limpid/interop/safetensors.h>

#include <fmt/core.h>

#include <unistd.h>
#include <algorithm>
#include <chrono>

namespace {

using namespace limpid;
using Path = std::filesystem::path;

double milliseconds(const std::function<void()>& job) {
  const auto start = std::chrono::steady_clock::now();
  job();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

ExportedProgram through_a_file(const char* name, const std::function<ExportedProgram()>& make) {
  std::optional<ExportedProgram> program;
  fmt::print("{}: exported in {:.1f} s\n", name, milliseconds([&] { program = make(); }) / 1000);
  const Path file =
      std::filesystem::temp_directory_path() / fmt::format("limpid-sizes-{}", getpid());
  save_program(file, *program);
  program = load_program(file);
  std::filesystem::remove(file);
  return *program;
}

struct Timing {
  double eager, ratio;
};

// The two take turns at each token, so that they meet the same load on the machine. Unless it is
// `prepared` for each position just before, they are all new to the program.
Timing decode(const gpt2::Model& model, const ExportedProgram& program, Tensor tokens, int64_t end,
              bool prepared) {
  std::vector<double> eager, ratios;
  for (int64_t position = 0; position < end;) {
    Tensor expected, got;
    const auto call = [&] { got = program({tokens}, {position})[0]; };
    if (prepared) program.specialize({{"length", tokens.size(0)}, {"position", position}}), call();
    eager.push_back(milliseconds([&] { expected = model.extend(tokens, position); }));
    ratios.push_back(milliseconds(call) / eager.back());
    position += tokens.size(0);
    tokens = expected.argmax(0, true);
    if (!got.argmax(0, true).equal(tokens))
      throw Error("GPT-2", "a token differs from eager mode's");
  }
  return {median(eager), median(ratios)};
}

void time_decoding(const char* name, const gpt2::Config& config, const NamedTensors& weights,
                   int64_t count) {
  const gpt2::Model model(config, weights, config.positions);
  const int64_t longest = config.positions / 2;
  const ExportedProgram loaded = through_a_file(name, [&] { return export_model(model, longest); });
  for (const int64_t length : {int64_t{1}, int64_t{37}, longest}) {
    const Tensor prompt = randint(config.vocabulary, {length});
    const int64_t end = std::min(length + count, config.positions);
    const Timing unseen = decode(model, compile(loaded), prompt, end, false);
    const Timing known = decode(model, compile(loaded), prompt, end, true);
    fmt::print(
        "  after {} tokens, the next {} are eager mode's, which takes {:.3f} ms for each; the "
        "program "
        "{:.3f} times that at a new position, {:.3f} at a known one\n",
        length, end - length + 1, unseen.eager, unseen.ratio, known.ratio);
  }
}

void time_gpt2(const Path& folder, int64_t count) {
  const gpt2::Config tiny{
      .layers = 2, .heads = 2, .width = 32, .inner_width = 128, .positions = 256, .vocabulary = 64};
  NamedTensors random;
  for (const auto& [name, sizes] : tiny.weight_sizes()) random[name] = randn(sizes);
  time_decoding("GPT-2 with 2 layers of width 32", tiny, random, 128);
  const gpt2::Config config = gpt2::Config::read(folder / "config.json");
  time_decoding("GPT-2", config, load_weights(folder, config), count);
}

void time_resnet(const Path& folder) {
  const auto network = resnet::load_network(1000, load_safetensors(folder));
  const auto forward = [&](const Tensor& images) { return network(images); };
  const ExportedProgram program = through_a_file("ResNet-18", [&] {
    return export_program(
        forward, zeros({1, 3, 224, 224}),
        {.parameters = network->named_parameters(),
         .buffers = network->named_buffers(),
         .dynamic_sizes = {
             {"input0",
              {{0, {"batch", 1, 64}}, {2, {"height", 32, 512}}, {3, {"width", 32, 512}}}}}});
  });
  for (const Dims& sizes :
       {Dims{1, 3, 32, 32}, Dims{64, 3, 33, 47}, Dims{2, 3, 512, 97}, Dims{1, 3, 512, 512}}) {
    const Tensor images = randn(sizes);
    const auto gap = (program(images)[0] - forward(images)).abs().max().item<double>();
    fmt::print("  {} images of {} by {}: the largest difference is {}\n", sizes[0], sizes[2],
               sizes[3], gap);
    if (!(gap < 1e-3)) throw Error("ResNet-18", "the logits differ from eager mode's");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw Error("usage: sizes GPT2_FOLDER RESNET_FOLDER [TOKENS]");
  const NoGradGuard inference;
  time_gpt2(argv[1], argc > 3 ? std::stoll(argv[3]) : 32);
  time_resnet(argv[2]);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
