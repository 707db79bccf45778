#include <limpid/graph/compile.h>
#include <limpid/graph/export.h>
#include <limpid/interop/archive.h>
#include <limpid/interop/program_file.h>
#include <limpid/interop/safetensors.h>
#include <limpid/nn/nn.h>
#include <support/matchers.h>
#include <support/scratch_folder.h>
#include "reference_device.h"

namespace limpid::test {
namespace {

struct TiedImpl : nn::Cloneable<TiedImpl> {
  TiedImpl() { TiedImpl::reset(); }
  void reset() override {
    table = register_module("table", nn::Embedding(21, 40));
    body = register_module("body", nn::Linear(40, 40));
    head = register_module("head", nn::Linear(nn::LinearOptions(40, 21).bias(false)));
    head->weight.set_data(table->weight);
  }
  Tensor forward(const Tensor& tokens) { return head(body(table(tokens))); }

  nn::Embedding table = nullptr;
  nn::Linear body = nullptr, head = nullptr;
};
LIMPID_MODULE(Tied);

Tied quantized_model() {
  Tied model;
  quantize(model, {.bits = 4});
  return model;
}

Tensor tokens() { return tensor({3, 20, 0}); }

TEST(Quantize, ReplacesWeightsWithBuffersAndKeepsTies) {
  const Tied model;
  const Tensor before = model(tokens());
  quantize(model, {.bits = 4});
  EXPECT_THAT(model->named_parameters().keys(), ElementsAre("body.bias"));
  EXPECT_THAT(model->body->named_buffers().keys(),
              ElementsAre("weight.codes", "weight.scales", "weight.sizes"));
  EXPECT_EQ(model->body->quantized->packed.bits(), 4);
  EXPECT_EQ(model->head->quantized->packed.bits(), 8);
  EXPECT_EQ(model->head->quantized.get(), model->table->quantized.get());
  EXPECT_LT(((model(tokens()) - before).norm() / before.norm()).item<double>(), 0.15);
  const Tensor x = randn({40});
  EXPECT_TRUE(model->table->as_linear(x).equal(model->head(x)));
}

TEST(Quantize, LeavesWhatItIsToldToAndWhatItCannotChange) {
  const Tied model;
  const auto only = [](const char* wanted) {
    return QuantizeOptions{
        .filter = [=](const std::string& name, auto&) { return name == wanted; }};
  };
  EXPECT_THAT(refusal([&] { quantize(model, only("head")); }), HasSubstr("share a weight"));
  EXPECT_THAT(refusal([&] { quantize(model, {.bits = 3}); }), HasSubstr("8 or 4 bits, got 3"));
  EXPECT_THAT(model->buffers(), IsEmpty());
  quantize(model, only("body"));
  EXPECT_TRUE(model->body->quantized && !model->head->quantized);
  EXPECT_THAT(refusal([&] { model->body->reset_parameters(); }), HasSubstr("a quantized one"));
  quantize(model, {.bits = 4, .embedding_bits = 4});
  EXPECT_EQ(model->body->quantized->packed.bits(), 8);
  EXPECT_EQ(model->head->quantized->packed.bits(), 4);

  const nn::TransformerEncoderLayer layer(nn::TransformerEncoderLayerOptions(8, 2));
  quantize(layer);
  EXPECT_TRUE(layer->linear1->quantized && !layer->self_attn->out_proj->quantized);
  EXPECT_EQ(layer(ones({3, 1, 8})).sizes(), Dims({3, 1, 8}));
  EXPECT_THAT(refusal([] { quantize(nn::Embedding(nn::EmbeddingOptions(2, 2).max_norm(1))); }),
              HasSubstr("max_norm"));
}

TEST(Quantize, SurvivesFilesClonesAndConversions) {
  const Tied model = quantized_model(), other = quantized_model();
  const Tensor expected = model(tokens());
  const ScratchFolder folder;
  save_safetensors(folder.path() / "model.safetensors", model->state_dict());
  other->load_state_dict(load_safetensors(folder.path()).tensors);
  EXPECT_TRUE(other(tokens()).equal(expected));
  const Tied archived = quantized_model();
  save(model, (folder.path() / "model.pt").string());
  load(archived, (folder.path() / "model.pt").string());
  EXPECT_TRUE(archived(tokens()).equal(expected));

  other->to(reference::device());
  const Tensor there = other(tokens().to(reference::device())).to(kCPU);
  EXPECT_TRUE(there.allclose(expected, 0, 0.05));
  model->to(kFloat16);
  EXPECT_EQ(model(tokens()).dtype(), kFloat16);
  EXPECT_TRUE(model(tokens()).to(kFloat32).allclose(expected, 0, 0.2));
}

TEST(Quantize, RefusesToLoadOtherSizesThatPadToTheSameTiles) {
  const nn::Embedding saved(21, 40);
  quantize(saved);
  const ScratchFolder folder;
  const std::string path = (folder.path() / "table.pt").string();
  save(saved, path);
  for (const auto& other : {nn::Embedding(23, 40), nn::Embedding(21, 48)}) {
    quantize(other);
    const Tensor before = other(tokens());
    EXPECT_THAT(refusal([&] { other->load_state_dict(saved->state_dict()); }),
                HasSubstr("got [21, 40, 0]"));
    EXPECT_THAT(refusal([&] { load(other, path); }), HasSubstr("got [21, 40, 0]"));
    EXPECT_TRUE(other(tokens()).equal(before));
  }
}

TEST(Quantize, ACloneHasCodesOfItsOwn) {
  const nn::Sequential model(nn::Embedding(21, 8), nn::Linear(8, 5));
  quantize(model);
  const Tensor expected = model->forward(tokens());
  const auto copy = model->clone();
  for (const Tensor& buffer : model->buffers()) buffer.zero_();
  EXPECT_TRUE(copy->as<nn::Sequential>()->forward(tokens()).equal(expected));
}

TEST(Quantize, RunsUnderAGuardCompiledAndSaved) {
  const Tied model = quantized_model();
  const NoGradGuard no_grad;
  const auto forward = [&](const Tensor& input) { return model(input); };
  const Tensor expected = forward(tokens());
  EXPECT_TRUE(functionalize(forward, Remove::MutationsAndViews)(tokens()).equal(expected));
  EXPECT_TRUE(compile(forward)(tokens()).equal(expected));
  const ScratchFolder folder;
  const auto path = folder.path() / "model.limpid";
  save_program(path,
               export_program(model, tokens(),
                              {.input_names = {"tokens"},
                               .dynamic_sizes = {{"tokens", {{0, DynamicSize{"length", 1, 6}}}}}}));
  const ExportedProgram loaded = load_program(path);
  EXPECT_TRUE(loaded(tokens().narrow(0, 0, 2))[0].equal(expected.narrow(0, 0, 2)));
}

TEST(Quantize, LowRankAdaptersTrainThroughQuantizedLayers) {
  const nn::Linear first(nn::LinearOptions(40, 24).bias(false)),
      second(nn::LinearOptions(24, 10).bias(false));
  quantize(first, {.bits = 4});
  quantize(second, {.bits = 4});
  const Tensor x = randn({64, 40});
  const auto adapted = [&](const Tensor& down, const Tensor& up) {
    return second((first(x) + x.matmul(down).matmul(up)).tanh());
  };
  const Tensor target = adapted(randn({40, 2}) / 8, randn({2, 24}) / 2);
  const Tensor down = (randn({40, 4}) / 8).requires_grad_(), up = zeros({4, 24}).requires_grad_();
  optim::Adam optimizer({down, up}, 0.02);
  const auto loss = [&] { return mse_loss(adapted(down, up), target); };
  const auto at_first = loss().item<double>();
  for (int step = 0; step < 200; ++step) {
    optimizer.zero_grad();
    loss().backward();
    optimizer.step();
  }
  EXPECT_LT(loss().item<double>(), at_first / 30);

  const Tensor input = randn({3, 40}).requires_grad_(), grad = randn({3, 24});
  first(input).backward(grad);
  EXPECT_TRUE(input.grad().equal(grad.matmul(dequantize(first->quantized->packed))));
}

}  // namespace
}  // namespace limpid::test
