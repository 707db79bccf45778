// The workloads of peer/, which stay as they are, and whole models measured in the same way. The
// models have their real sizes and generated weights, so that nothing is downloaded.
#define main peer_main
#include "peer/workloads.cpp"  // NOLINT(bugprone-suspicious-include)
#undef main

namespace {

constexpr int64_t kBlocks = 12, kTokens = 50257, kPrompt = 128;

void gpt2_inputs(Inputs& in, int64_t count) {
  std::vector<int64_t> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 1000);
  in.uniform({kTokens, kWidth}, 0.125F).indices(tokens).uniform({kContext, kWidth}, 0.125F);
  for (int block = 0; block < kBlocks; ++block) {
    in.scale_and_shift(kWidth).linear(kWidth, 3 * kWidth);
    in.uniform({1, kHeads, 2 * kPrompt, kHeadSize}).uniform({1, kHeads, 2 * kPrompt, kHeadSize});
    in.linear(kWidth, kWidth);
    in.scale_and_shift(kWidth).linear(kWidth, 4 * kWidth).linear(4 * kWidth, kWidth);
  }
  in.scale_and_shift(kWidth);
}

// Reads the tokens into the caches from `start` on, and gives the logits of the next.
Tensors gpt2(const Tensors& in, int64_t start) {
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

void add_filter(Inputs& in, int64_t from, int64_t to, int64_t side) {
  in.uniform({to, from, side, side}, 2 / std::sqrt(static_cast<float>(from * side * side)));
  in.scale_and_shift(to).uniform({to}, 0.125F).uniform({to}, 0.25F, 1);
}

Tensor filter(Reader& args, const Tensor& x, int64_t stride, bool training) {
  const Tensor &weight = args.next(), &scale = args.next(), &shift = args.next();
  const Tensor &mean = args.next(), &var = args.next();
  return tx::batch_norm(tx::conv2d(x, weight, {}, stride, weight.size(-1) / 2), scale, shift, mean,
                        var, training, 0.1, 1e-5, false);
}

constexpr std::array<int64_t, 9> kChannels{64, 64, 64, 128, 128, 256, 256, 512, 512};

void resnet18_inputs(Inputs& in) {
  add_filter(in.uniform({1, 3, 224, 224}), 3, 64, 7);
  for (std::size_t i = 1; i < kChannels.size(); ++i) {
    if (kChannels[i - 1] != kChannels[i]) add_filter(in, kChannels[i - 1], kChannels[i], 1);
    add_filter(in, kChannels[i - 1], kChannels[i], 3);
    add_filter(in, kChannels[i], kChannels[i], 3);
  }
  in.linear(512, 1000);
}

Tensors resnet18(const Tensors& in) {
  Reader args{in.begin() + 1};
  Tensor x = tx::max_pool2d(filter(args, in[0], 2, false).relu_(), 3, 2, 1);
  for (std::size_t i = 1; i < kChannels.size(); ++i) {
    const int64_t stride = kChannels[i] / kChannels[i - 1];
    const Tensor shortcut = stride == 1 ? x : filter(args, x, stride, false);
    x = filter(args, filter(args, x, stride, false).relu_(), 1, false).add_(shortcut).relu_();
  }
  return {args.linear(x.mean({2, 3}))};
}

// The network of examples/convnet.
void convnet_train_inputs(Inputs& in) {
  std::vector<int64_t> labels(50);
  for (int64_t i = 0; i < std::ssize(labels); ++i) labels[i] = i % 10;
  add_filter(in.uniform({50, 1, 28, 28}).indices(labels), 1, 16, 3);
  add_filter(in, 16, 32, 3);
  in.linear(32 * 7 * 7, 10);
}

Tensors convnet_train(const Tensors& in) {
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

}  // namespace

int main(int argc, char** argv) try {
  const Workload models[]{
      {"gpt2_prompt", [](Inputs& in) { gpt2_inputs(in, kPrompt); },
       [](auto& in) { return gpt2(in, 0); }},
      {"gpt2_decode", [](Inputs& in) { gpt2_inputs(in, 1); },
       [](auto& in) { return gpt2(in, kPrompt); }},
      {"resnet18", resnet18_inputs, resnet18},
      {"convnet_train", convnet_train_inputs, convnet_train, 1, /*needs_grad=*/true}};
  const std::vector<std::string> args(argv + 1, argv + argc);
  for (const Workload& model : models) {
    if (args.size() == 3 && args[0] == model.name)
      return measure(model, args[1], std::stoi(args[2]));
  }
  const int status = peer_main(argc, argv);
  for (const Workload& model : models) {
    if (status == 0 && args[0] == "--list") std::printf("%s eager compiled\n", model.name.c_str());
  }
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
