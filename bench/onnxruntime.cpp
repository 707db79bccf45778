// Times a token of GPT-2 on the device "onnxruntime", beside the runtime's own time for the
// exported step. `onnxruntime MODEL_FOLDER`
#include <gpt2/model.h>

#include <limpid/backends/onnxruntime.h>
#include <limpid/dispatch/device.h>
#include <limpid/interop/onnx.h>

#include <fmt/core.h>
#include <onnxruntime_cxx_api.h>

#include "stopwatch.h"

namespace {

using namespace limpid;

constexpr int64_t kCapacity = 128, kToken = 464;

Ort::SessionOptions options_for(int threads) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads).AddConfigEntry("session.force_spinning_stop", "1");
  return options;
}

/// The exported step, as a user of the runtime would run it: each new cache is the next input.
class Exported {
 public:
  Exported(const std::filesystem::path& file, const gpt2::Model& model, int threads)
      : session_(environment_, file.c_str(), options_for(threads)),
        output_names_(session_.GetOutputNames()) {
    for (const char* name : {"token", "position"}) inputs_.emplace(name, zeros_of<int64_t>({1}));
    for (const auto& [name, cache] : model.caches())
      inputs_.emplace(name, zeros_of<float>(cache.sizes()));
    *inputs_.at("token").GetTensorMutableData<int64_t>() = kToken;
  }

  void step() {
    Ort::IoBinding binding(session_);
    for (const auto& [name, value] : inputs_) binding.BindInput(name.c_str(), value);
    for (const std::string& name : output_names_)
      binding.BindOutput(name.c_str(), allocator_.GetInfo());
    session_.Run(Ort::RunOptions(), binding);
    for (auto name = output_names_.begin(); Ort::Value & output : binding.GetOutputValues()) {
      if (name->ends_with(".new"))
        inputs_.at(name->substr(0, name->size() - 4)) = std::move(output);
      ++name;
    }
    int64_t& position = *inputs_.at("position").GetTensorMutableData<int64_t>();
    position = (position + 1) % kCapacity;
  }

 private:
  template <class T>
  Ort::Value zeros_of(const Dims& sizes) {
    Ort::Value value = Ort::Value::CreateTensor<T>(allocator_, sizes.data(), sizes.size());
    std::fill_n(value.GetTensorMutableData<T>(), product(sizes), 0);
    return value;
  }

  Ort::Env environment_;
  Ort::AllocatorWithDefaultOptions allocator_;
  Ort::Session session_;
  std::vector<std::string> output_names_;
  std::map<std::string, Ort::Value> inputs_;
};

void compare(const gpt2::Model& on_cpu, const gpt2::Config& config,
             const std::filesystem::path& file, int threads) {
  const Device device =
      onnxruntime::register_device({.threads = threads}, fmt::format("onnxruntime:{}", threads));
  const gpt2::Model model(config, on_cpu.weights(), kCapacity, device);
  const Tensor position = zeros(1, dtype(kInt64).device(device));
  int64_t steps = 0;
  const auto step = [&] {
    const Tensor logits = model.decode(full(1, kToken).to(device), position);
    position.add_(1).masked_fill_(position == kCapacity, 0);
    logits.cpu();
    ++steps;
  };
  Exported exported(file, on_cpu, threads);
  for (int warm_up = 0; warm_up < 20; ++warm_up) step();
  const DeviceStats before = device_stats(device);
  steps = 0;
  const std::vector<double> times = bench::by_turns({[&] { exported.step(); }, step}, 101);
  const DeviceStats after = device_stats(device);
  fmt::print("| {} | {:.1f} | {:.1f} | {:.2f} | {} | {} | {} |\n", threads, times[0] * 1e3,
             times[1] * 1e3, times[1] / times[0],
             (after.bytes_uploaded - before.bytes_uploaded) / steps,
             (after.bytes_downloaded - before.bytes_downloaded) / steps, after.fallbacks);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("expected the folder of a GPT-2 model");
  const std::filesystem::path folder = argv[1], file = std::filesystem::path(argv[0]) += ".onnx";
  const auto config = gpt2::Config::read(folder / "config.json");
  const gpt2::Model model(config, load_weights(folder, config), kCapacity);
  const auto decode = [&](const Tensor& token, const Tensor& position) {
    return model.decode(token, position);
  };
  save_onnx(file, export_program(decode, std::tuple(full(1, kToken), full(1, 0)),
                                 {.parameters = model.weights(),
                                  .buffers = model.caches(),
                                  .input_names = {"token", "position"}}));

  fmt::print(
      "ONNX Runtime {}\n\n| threads | exported, ms | device, ms | ratio | bytes up | bytes down | "
      "fallbacks |\n"
      "| --- | --- | --- | --- | --- | --- | --- |\n",
      Ort::GetVersionString());
  for (const int threads : {1, 2}) compare(model, config, file, threads);
  remove(file);
  remove(std::filesystem::path(file) += ".data");
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
