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

// The ways take turns at each token, so that they meet the same load on the machine.
void time_gpt2(const Path& folder, int64_t count) {
  const gpt2::Config config = gpt2::Config::read(folder / "config.json");
  const gpt2::Model model(config, load_weights(folder, config), config.positions);
  const auto program = compile(through_a_file("GPT-2", [&] { return export_model(model, 512); }));
  for (const int64_t length : {1, 37, 512}) {
    Tensor tokens = randint(config.vocabulary, {length}), got;
    std::vector<double> eager, first, again;
    for (int64_t position = 0; position < length + count;) {
      const auto call = [&] { got = program({tokens}, {position})[0]; };
      Tensor expected;
      eager.push_back(milliseconds([&] { expected = model.extend(tokens, position); }));
      first.push_back(milliseconds(call));
      again.push_back(milliseconds(call));
      position += tokens.size(0);
      tokens = expected.argmax(0, true);
      if (!got.argmax(0, true).equal(tokens))
        throw Error("GPT-2", "a token differs from eager mode's");
    }
    fmt::print(
        "  after {} tokens, eager mode takes {:.2f} ms a token; the program {:.3f} times that at a "
        "new position, {:.3f} at a known one\n",
        length, median(eager), median(first) / median(eager), median(again) / median(eager));
  }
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
  for (const Dims& sizes : {Dims{1, 3, 32, 32}, Dims{64, 3, 33, 47}, Dims{2, 3, 512, 97}}) {
    const Tensor images = randn(sizes);
    fmt::print("  {} images of {} by {}: the largest difference is {}\n", sizes[0], sizes[2],
               sizes[3], (program(images)[0] - forward(images)).abs().max().item<double>());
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
