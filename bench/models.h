// Whole models, written as the workloads of peer/ are. GPT-2 and ResNet-18 have their published
// weights, and are offered if $LIMPID_CACHE holds them.
#pragma once

#define main peer_main
#include "peer/workloads.cpp"  // NOLINT(bugprone-suspicious-include)
#undef main

#include <limpid/interop/safetensors.h>

#include <filesystem>

namespace {

inline std::filesystem::path weights_of(const std::string& model) {
  const char* cache = std::getenv("LIMPID_CACHE");
  return std::filesystem::path(cache != nullptr ? cache : "") / model / "model.safetensors";
}

// Adds a file's tensors to the inputs. limpid reads it for both libraries.
struct Checkpoint {
  Inputs& in;
  limpid::Safetensors file;

  Tensor read(const std::string& name) const {
    const limpid::Tensor& tensor = file.tensors.at(name);
    return tx::from_blob(tensor.data_ptr(), tensor.sizes().vec(), tx::kFloat32);
  }
  void add(const std::string& name) const { in.tensors.push_back(read(name).clone()); }
  void add_affine(const std::string& name) const { add(name + ".weight"), add(name + ".bias"); }
  // GPT-2 stores its matrices transposed.
  void add_projection(const std::string& name) const {
    in.tensors.push_back(read(name + ".weight").t().contiguous());
    add(name + ".bias");
  }
  void add_filter(const std::string& filter, const std::string& norm) const {
    add(filter + ".weight"), add_affine(norm), add(norm + ".running_mean"),
        add(norm + ".running_var");
  }
};

inline const std::string kGpt2 = "openai-community/gpt2", kResnet18 = "timm/resnet18.a1_in1k";

inline constexpr int64_t kBlocks = 12, kPrompt = 128;

inline void gpt2_inputs(Inputs& in, int64_t count) {
  std::vector<int64_t> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 1000);
  const Checkpoint model{in, limpid::load_safetensors(weights_of(kGpt2))};
  model.add("wte.weight"), in.indices(tokens), model.add("wpe.weight");
  for (int block = 0; block < kBlocks; ++block) {
    const std::string name = "h." + std::to_string(block);
    model.add_affine(name + ".ln_1"), model.add_projection(name + ".attn.c_attn");
    in.uniform({1, kHeads, 2 * kPrompt, kHeadSize}).uniform({1, kHeads, 2 * kPrompt, kHeadSize});
    model.add_projection(name + ".attn.c_proj"), model.add_affine(name + ".ln_2");
    model.add_projection(name + ".mlp.c_fc"), model.add_projection(name + ".mlp.c_proj");
  }
  model.add_affine("ln_f");
}

// Reads the tokens into the caches from `start` on, and gives the logits of the next.
inline Tensors gpt2(const Tensors& in, int64_t start) {
  Reader args{in.begin()};
  const Tensor &words = args.next(), &tokens = args.next(), &positions = args.next();
  const int64_t count = tokens.size(0), end = start + count;
  const Tensor x = words.index_select(0, tokens) + positions.slice(0, start, end);
  for (int block = 0; block < kBlocks; ++block) {
    const Tensor qkv = args.linear(args.layer_norm(x))
                           .view({1, count, 3, kHeads, kHeadSize})
                           .permute({2, 0, 3, 1, 4});
    const Tensor &keys = args.next(), &values = args.next();
    keys.slice(2, start, end).copy_(qkv[1]);
    values.slice(2, start, end).copy_(qkv[2]);
    const Tensor mixed = tx::scaled_dot_product_attention(
        qkv[0], keys.slice(2, 0, end), values.slice(2, 0, end), {}, 0, /*is_causal=*/start == 0);
    x.add_(args.linear(mixed.transpose(1, 2).reshape({count, kWidth})));
    x.add_(args.linear(tx::gelu(args.linear(args.layer_norm(x)), "tanh")));
  }
  return {tx::matmul(args.layer_norm(x.slice(0, count - 1)), words.t())};
}

inline Tensor filter(Reader& args, const Tensor& x, int64_t stride, bool training) {
  const Tensor &weight = args.next(), &scale = args.next(), &shift = args.next();
  const Tensor &mean = args.next(), &var = args.next();
  return tx::batch_norm(tx::conv2d(x, weight, {}, stride, weight.size(-1) / 2), scale, shift, mean,
                        var, training, 0.1, 1e-5, false);
}

inline constexpr std::array<int64_t, 9> kChannels{64, 64, 64, 128, 128, 256, 256, 512, 512};

inline void resnet18_inputs(Inputs& in) {
  const Checkpoint model{in.uniform({1, 3, 224, 224}),
                         limpid::load_safetensors(weights_of(kResnet18))};
  model.add_filter("conv1", "bn1");
  for (std::size_t i = 1; i < kChannels.size(); ++i) {
    const std::string name = "layer" + std::to_string((i + 1) / 2) + (i % 2 == 1 ? ".0." : ".1.");
    if (kChannels[i - 1] != kChannels[i])
      model.add_filter(name + "downsample.0", name + "downsample.1");
    model.add_filter(name + "conv1", name + "bn1"), model.add_filter(name + "conv2", name + "bn2");
  }
  model.add_affine("fc");
}

inline Tensors resnet18(const Tensors& in) {
  Reader args{in.begin() + 1};
  Tensor x = tx::max_pool2d(filter(args, in[0], 2, false).relu_(), 3, 2, 1);
  for (std::size_t i = 1; i < kChannels.size(); ++i) {
    const int64_t stride = kChannels[i] / kChannels[i - 1];
    const Tensor shortcut = stride == 1 ? x : filter(args, x, stride, false);
    x = filter(args, filter(args, x, stride, false).relu_(), 1, false).add_(shortcut).relu_();
  }
  return {args.linear(x.mean({2, 3}))};
}

inline void add_filter(Inputs& in, int64_t from, int64_t to, int64_t side) {
  in.uniform({to, from, side, side}, 2 / std::sqrt(static_cast<float>(from * side * side)));
  in.scale_and_shift(to).uniform({to}, 0.125F).uniform({to}, 0.25F, 1);
}

// The network of examples/convnet.
inline void convnet_train_inputs(Inputs& in) {
  std::vector<int64_t> labels(50);
  for (int64_t i = 0; i < std::ssize(labels); ++i) labels[i] = i % 10;
  add_filter(in.uniform({50, 1, 28, 28}).indices(labels), 1, 16, 3);
  add_filter(in, 16, 32, 3);
  in.linear(32 * 7 * 7, 10);
}

inline Tensors convnet_train(const Tensors& in) {
  Tensors state;
  for (std::size_t i = 0; i + 2 < in.size(); ++i) {
    state.push_back(in[i + 2].detach().requires_grad_(i % 5 < 3));  // Not the running statistics.
  }
  Reader args{state.begin()};
  Tensor x = in[0];
  for (int block = 0; block < 2; ++block) x = tx::max_pool2d(filter(args, x, 1, true).relu_(), 2);
  const Tensor loss = tx::nll_loss(tx::log_softmax(args.linear(x.flatten(1)), 1), in[1]);
  loss.backward();
  const tx::NoGradGuard no_grad;
  for (const Tensor& each : state) {
    if (each.requires_grad()) each.sub_(each.grad(), 0.002);
  }
  return {loss.detach()};
}

inline std::vector<Workload> whole_models() {
  std::vector<Workload> models;
  if (exists(weights_of(kGpt2))) {
    models.push_back({"gpt2_prompt", [](Inputs& in) { gpt2_inputs(in, kPrompt); },
                      [](auto& in) { return gpt2(in, 0); }});
    models.push_back({"gpt2_decode", [](Inputs& in) { gpt2_inputs(in, 1); },
                      [](auto& in) { return gpt2(in, kPrompt); }});
  }
  if (exists(weights_of(kResnet18))) models.push_back({"resnet18", resnet18_inputs, resnet18});
  models.push_back({"convnet_train", convnet_train_inputs, convnet_train, 1, /*needs_grad=*/true});
  return models;
}

}  // namespace
