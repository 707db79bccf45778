// The rows of the layers and losses that are composites. Since the kernels that they call have rows
// of their own, these are small whatever the side.
#include "check/table/table.h"

namespace limpid::test::rows {
namespace {

Recipe small(const Dims& sizes) { return {sizes, -0.7, 0.7}; }
Recipe probabilities(const Dims& sizes) { return {sizes, 0.1, 0.9}; }

Recipe adjusted(Recipe recipe, Tensor (*adjust)(const Tensor&)) {
  recipe.adjust = adjust;
  return recipe;
}
Recipe signs(const Dims& sizes) {
  return constant(adjusted(any(sizes), [](const Tensor& x) { return where(x < 0, -1, 1); }));
}
// 0, 2, 4 and so on.
Recipe even_numbers(const Dims& sizes) {
  return adjusted(below(1, sizes),
                  [](const Tensor& x) { return arange(x.numel()).view(x.sizes()) * 2; });
}

constexpr int64_t kEach = Reduction::None, kMean = Reduction::Mean, kSum = Reduction::Sum;
const Recipe kSignal = any({2, 4, 6}), kImage = any({2, 2, 4, 5}), kVolume = any({2, 2, 3, 4, 3});

}  // namespace

void Table::convolutions() {
  const Recipe bias = any({4}), taps1 = any({4, 2, 2}), taps2 = any({4, 2, 2, 3}),
               taps3 = any({4, 1, 2, 3, 2});
  row("conv1d", {kSignal, taps1, bias, 2, 1, 2, 2});
  row("conv1d", {any({2, 5}), taps1});
  row("conv3d", {kVolume, taps3, bias, {2, 1, 1}, 1, {2, 1, 1}, 2});
  row("conv1d.padding", {kSignal, taps1, bias, 1, "valid", 1, 2});
  row("conv2d.padding", {kImage, taps2, bias, 1, "same"});
  row("conv3d.padding", {kVolume, taps3, None, 1, "same", 1, 2});
  row("conv_transpose1d", {kSignal, taps1, bias, 2, 1, 2, 2, 3});
  row("conv_transpose2d.input", {any({4, 3, 2}), taps2, None, 2, 1, {1, 0}});
  row("conv_transpose3d.input",
      {kVolume, any({2, 2, 2, 2, 1}), bias, {2, 1, 2}, {1, 0, 0}, {1, 0, 0}, 2});
  row("convolution", {kImage, taps2, bias, 1, 1, 1, false, 0, 1});
  row("convolution", {kSignal, taps1, None, 2, 0, 1, true, 1, 1});
  row("convolution_backward",
      {any({2, 4, 2, 2, 2}), kVolume, taps3, None, 1, 0, 1, false, 0, 2, {1, 1, 1}});
  row("convolution_backward",
      {any({2, 2, 9}), kSignal, taps1, None, 1, 0, 2, true, 1, 1, {1, 1, 1}});
  row("im2col", {kImage, {2, 3}, {2, 1}, 1, {1, 2}});
  row("col2im", {any({2, 12, 12}), {4, 5}, {2, 3}, {2, 1}, 1, {1, 2}});
}

void Table::pooling() {
  each({"max_pool1d", "max_pool1d_with_indices"}, {kSignal, 3, 2, 1, 1, true});
  row("max_pool2d_with_indices", {kImage, 2});
  each({"max_pool3d", "max_pool3d_with_indices"}, {kVolume, 2, {1, 2, 1}, {1, 0, 1}});
  row("max_pool2d_with_indices_backward",
      {any({2, 2, 2, 2}), kImage, 2, 2, 0, 1, false, below(20, {2, 2, 2, 2})});
  row("max_unpool2d", {any({1, 2, 2}), even_numbers({1, 2, 2}), {3, 3}});
  row("max_unpool3d", {any({1, 1, 2, 2}), even_numbers({1, 1, 2, 2}), {2, 2, 2}, 1, 0});
  row("avg_pool1d", {kSignal, 3, 2, 1, true, false});
  row("avg_pool3d", {kVolume, 2, 1, 1, false, false});
  row("avg_pool3d", {kImage, 2, 2, 0, true, true, 3});
  each({"adaptive_avg_pool1d", "adaptive_max_pool1d"}, {kSignal, 4});
  each({"_adaptive_avg_pool2d", "adaptive_max_pool2d"}, {kImage, {2, 3}});
  each({"adaptive_avg_pool3d", "_adaptive_avg_pool3d", "adaptive_max_pool3d"},
       {kVolume, {2, 3, 4}});
  row("adaptive_avg_pool3d", {kVolume, 1});
  row("adaptive_max_pool_indices", {cube, {2, 3}});
  row("_adaptive_avg_pool2d_backward", {any({2, 2, 3, 2}), kImage});
}

void Table::resampling() {
  row("resample", {cube, below(n, {m, 2}), any({m, 2})});
  row("resample_backward", {any({n, m, 1}), below(n, {m, 2}), any({m, 2}), n});
  row("resample", {any({n, m, 1}), below(m, {n, 4}), any({n, 4})});
  const auto both_overloads = [&](std::initializer_list<const char*> names, const Recipe& input,
                                  bool interpolates) {
    const std::size_t rank = input.sizes.size() - 2;
    for (const std::string name : names) {
      std::vector<Term> sized{input, Dims{7, 3, 2}.slice(0, rank)};
      std::vector<Term> scaled{input, None, std::vector<double>(rank, 1.7)};
      if (interpolates) {
        sized.emplace_back(true);
        scaled.insert(scaled.begin() + 2, false);
      }
      row(name.c_str(), sized);
      row((name + ".vec").c_str(), scaled);
    }
  };
  both_overloads({"upsample_nearest1d", "_upsample_nearest_exact1d"}, kSignal, false);
  both_overloads({"upsample_nearest2d", "_upsample_nearest_exact2d"}, kImage, false);
  both_overloads({"upsample_nearest3d", "_upsample_nearest_exact3d"}, kVolume, false);
  both_overloads({"upsample_linear1d"}, kSignal, true);
  both_overloads({"upsample_bilinear2d", "upsample_bicubic2d", "_upsample_bilinear2d_aa",
                  "_upsample_bicubic2d_aa"},
                 kImage, true);
  both_overloads({"upsample_trilinear3d"}, kVolume, true);

  const Recipe points{{2, 2, 3, 2}, -1.4, 1.4};
  row("_grid_sample", {kImage, points, 0, 2, false});
  row("grid_sampler", {kImage, points, 0, 0, false});
  row("grid_sampler_2d", {kImage, points, 1, 1, true});
  row("grid_sampler_2d", {kImage, points, 2, 2, false});
  row("grid_sampler_3d", {kVolume, Recipe{{2, 1, 2, 2, 3}, -1.4, 1.4}, 0, 2, true});
  row("affine_grid_generator", {any({2, 2, 3}), {2, 1, 3, 4}, false});
  row("affine_grid_generator", {any({1, 3, 4}), {1, 1, 2, 1, 3}, true});
}

void Table::padding() {
  row("pad", {kImage, {1, 2}, "constant", 1.5});
  row("pad", {kImage, {2, -1, 1, 3}, "circular"});
  each({"reflection_pad1d", "replication_pad1d"}, {kSignal, {3, -1}});
  each({"reflection_pad2d", "replication_pad2d"}, {kImage, {1, 2, 3, 0}});
  each({"reflection_pad3d", "replication_pad3d"}, {kVolume, {1, 0, 0, 2, 1, 1}});
  each({"pixel_shuffle", "pixel_unshuffle", "channel_shuffle"}, {any({2, 8, 2, 4}), 2});
}

void Table::group_norms() {
  const Recipe channel = any({4}), mean = constant(channel), spread = constant(positive({4}));
  row("group_norm_forward", {any({2, 4, n * m / 4}), channel, channel, 2, 1e-5});
  row("group_norm_forward", {kImage, None, None, 2, 1e-5});
  row("group_norm_backward", {any({2, 2, n, m}), any({2, n}), any({2, 2, n, m}), 1e-5});
  row("group_norm", {kSignal, 2, channel, channel});
  row("group_norm", {kSignal, 1, None, channel});
  for (const bool training : {true, false}) {
    row("instance_norm", {kSignal, channel, None, mean, spread, training, 0.1, 1e-5, false});
    for (const char* name :
         {"native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_functional"}) {
      row(name, {kSignal, channel, channel, mean, spread, training, 0.1, 1e-5},
          training || std::string_view(name).ends_with("functional") ? kNoGradient : kNoQuirk);
    }
  }
  row("_native_batch_norm_legit.no_stats", {kSignal, channel, None, true, 0.1, 1e-5}, kNoGradient);
  row("_native_batch_norm_legit_no_training", {kSignal, channel, channel, mean, spread, 0.1, 1e-5});
  row("native_layer_norm", {kSignal, {4, 6}, any({4, 6}), None, 1e-5});
  row("native_group_norm", {kSignal, channel, channel, 2, 4, 6, 2, 1e-5});
  row("native_layer_norm_backward",
      {kSignal, kSignal, {6}, any({2, 4, 1}), positive({2, 4, 1}), any({6}), None, {1, 1, 1}});
  row("native_group_norm_backward",
      {kSignal, kSignal, any({2, 2}), positive({2, 2}), channel, 2, 4, 6, 2, {1, 1, 1}});
  row("norm_except_dim", {kSignal, 2, 1});
  row("_weight_norm", {kSignal, any({2, 1, 1})});
}

void Table::dropouts() {
  each({"dropout_", "feature_dropout", "feature_dropout_", "alpha_dropout", "alpha_dropout_",
        "feature_alpha_dropout", "feature_alpha_dropout_", "native_dropout"},
       {kSignal, 0.25, true});
}

void Table::embeddings() {
  const Recipe weight = any({6, 3}), indices = below(6, {7}), offsets = even_numbers({3});
  row("embedding_bag", {weight, indices, offsets, false, 0, false, any({7})});
  row("embedding_bag", {weight, indices, offsets, true}, kNoGradient);
  row("embedding_bag.padding_idx", {weight, indices, offsets, false, 1, false, None, true, -1});
  each({"_embedding_bag", "_embedding_bag_forward_only"}, {weight, indices, offsets, false, 2});
  row("embedding_renorm_", {weight, indices, 1.5, 2.0}, kNoGradient);
  row("embedding_dense_backward", {any({7, 3}), indices, 6, 1, true});
}

void Table::recurrent() {
  const Recipe sequence = any({3, 2, 2}), step = any({2, 2}), state = small({2, 3});
  const auto weights = [](int64_t gates, int64_t inputs) {
    return List{small({3 * gates, inputs}), small({3 * gates, 3}), small({3 * gates}),
                small({3 * gates})};
  };
  const auto joined = [](List first, const List& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  };
  const Recipe states = small({2, 2, 3});
  row("lstm.input", {sequence, List{states, states}, joined(weights(4, 2), weights(4, 2)), true, 1,
                     0.0, false, true, false});
  row("lstm.input",
      {any({1, 9, 2}), List{small({1, 1, 1}), small({1, 1, 3})},
       List{small({12, 2}), small({12, 1}), small({1, 3})}, false, 1, 0.0, false, false, true});
  row("gru.input",
      {sequence, states, joined(weights(3, 2), weights(3, 3)), true, 2, 0.25, true, false, false});
  each({"rnn_tanh.input", "rnn_relu.input"},
       {sequence, small({1, 3, 3}), weights(1, 2), true, 1, 0.0, false, false, true});
  for (const bool backwards : {false, true}) {
    row("lstm_sweep",
        {any({3, n, 76}), small({n, 19}), small({n, 19}), small({76, 19}), backwards});
  }
  row("lstm_cell", {step, List{state, state}, small({12, 2}), small({12, 3}), small({12})});
  row("gru_cell", {step, state, small({9, 2}), small({9, 3}), small({9}), small({9})});
  each({"rnn_tanh_cell", "rnn_relu_cell"}, {step, state, small({3, 2}), small({3, 3})});
}

void Table::quantization() {
  const int64_t panels = (n + 15) / 16, blocks = (m + 31) / 32;
  const Recipe scales = constant({{panels, blocks, 16}, -0.02, 0.02, kBFloat16});
  for (const int64_t bits : {8, 4}) {
    const Recipe codes{{panels, blocks, bits, 16, 4}, 0, 256, kUInt8};
    row("quantize", {x, bits});
    row("quantized_linear", {cube, codes, scales, any({n}), {n, m}}, kReadsPrecision);
    row("quantized_linear", {line, codes, scales, None, {n, m}}, kReadsPrecision);
    row("dequantize", {codes, scales, None, {n, m}}, kReadsPrecision);
    row("dequantize", {codes, scales, below(n, {2, 3}), {n, m}}, kReadsPrecision);
  }
}

void Table::attention_variants() {
  const Recipe query = any({1, 2, 3, 2}), key = any({1, 2, 4, 2}), tokens = any({2, 3, 4});
  row("_scaled_dot_product_attention_math", {query, key, key, any({3, 4})});
  row("_scaled_dot_product_flash_attention_for_cpu", {query, key, key, 0.0, true});
  for (const bool need_weights : {true, false}) {
    row("_native_multi_head_attention",
        {tokens, tokens, tokens, 4, 2, small({12, 4}), small({12}), small({4, 4}), small({4}),
         Recipe{{2, 3}, 0, 1.5, kBool}, need_weights, true, 1});
  }
}

void Table::pointwise_losses() {
  const Recipe a = any({4, 5}), p = probabilities({4, 5}), per_class = positive({5});
  for (const int64_t reduction : {kEach, kMean}) {
    each({"l1_loss", "smooth_l1_loss", "huber_loss", "soft_margin_loss"}, {a, a, reduction});
  }
  row("binary_cross_entropy_forward", {p, p});
  row("binary_cross_entropy", {p, p, per_class, kSum});
  row("binary_cross_entropy_with_logits", {a, p, per_class, per_class});
  row("kl_div", {a, p, kEach});
  row("kl_div", {a, a, kEach, true});
  row("poisson_nll_loss", {a, positive({4, 5}), true, true, 1e-8, kMean});
  row("poisson_nll_loss", {p, p, false, false, 1e-8, kEach});
  row("hinge_embedding_loss", {a, signs({4, 5}), 1.0, kEach});
  row("margin_ranking_loss", {a, a, signs({4, 5}), 0.5});
  row("cosine_embedding_loss", {a, a, signs({4}), -0.5});
  row("triplet_margin_loss", {a, a, a, 2.0, 3.0, 1e-6, true});
  row("multi_margin_loss", {a, below(5, {4}), 2, 1, per_class});
  row("multilabel_margin_loss", {a, Recipe{{4, 5}, -1, 5, kInt64}});
  each({"nll_loss_nd", "nll_loss2d"}, {kImage, below(2, {2, 4, 5})});

  const Recipe scores{{5, 2, 3}, -3, -1};
  row("ctc_loss.IntList", {scores, Recipe{{3}, 1, 3, kInt64}, {5, 4}, {2, 1}});
  row("ctc_loss.Tensor", {scores, Recipe{{2, 2}, 1, 3, kInt64}, Recipe{{2}, 4, 6, kInt64},
                          even_numbers({2}), 0, kEach});
}

}  // namespace limpid::test::rows
