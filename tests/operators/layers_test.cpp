// The layers and losses that are composites, against their definitions and small worked examples.
#include "check/table/sample.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

Tensor numbers(const Dims& sizes) { return randn(sizes, kFloat64); }
Tensor signal_of(const std::vector<double>& values) { return tensor(values).view({1, 1, -1}); }
double inner_product(const Tensor& a, const Tensor& b) { return (a * b).sum().item<double>(); }

void expect_close(const Tensors& got, const Tensors& expected) {
  EXPECT_EQ(difference(got, expected, 1e-12), "");
}

Tensors as_list(const std::tuple<Tensor, Tensor, Tensor>& all) {
  return {std::get<0>(all), std::get<1>(all), std::get<2>(all)};
}

TEST(Convolution, OfVolumesSumsEachWindow) {
  const Tensor x = numbers({2, 4, 5, 4, 3}), weight = numbers({2, 2, 2, 3, 2});
  const Tensor windows = x.unfold(2, 2, 2).unfold(3, 3, 1).unfold(4, 2, 1).unflatten(1, {2, 2});
  expect_close({conv3d(x, weight, {}, {2, 1, 1}, 0, 1, 2)},
               {einsum("ngcdhwijk,gcijk->ngdhw", {windows, weight})});
}

TEST(Convolution, TransposedIsTheAdjointInEachRank) {
  for (const std::size_t rank : {1, 2, 3}) {
    const Tensor x = numbers(Dims{2, 4, 7, 7, 7}.slice(0, rank + 2));
    const Tensor weight = numbers(Dims{6, 2, 2, 2, 2}.slice(0, rank + 2));
    const Tensor y = convolution(x, weight, {}, 2, 1, 3, false, 0, 2), other = randn_like(y);
    const Tensor back = convolution(other, weight, {}, 2, 1, 3, true, 1, 2);
    EXPECT_NEAR(inner_product(y, other), inner_product(x, back), 1e-10);
  }
}

TEST(Convolution, SamePaddingPutsTheOddZeroAtTheEnd) {
  EXPECT_THAT(conv1d(signal_of({1, 2, 3}), signal_of({1, 10}), {}, 1, "same"),
              HasValues({21, 32, 3}));
  EXPECT_THAT(conv1d(signal_of({1, 2, 3}), signal_of({1, 10}), {}, 1, 0), HasValues({21, 32}));
}

TEST(Convolution, BackwardGivesWhatAutogradDoes) {
  for (const bool transposed : {false, true}) {
    const Tensors in{numbers({2, 2, 4, 3, 3}).requires_grad_(),
                     numbers({2, 2, 2, 2, 1}).requires_grad_(), numbers({2}).requires_grad_()};
    const Tensor y = convolution(in[0], in[1], in[2], 1, 0, 2, transposed, 1, 1),
                 grad = randn_like(y);
    expect_close(
        as_list(convolution_backward(grad, in[0], in[1], {}, 1, 0, 2, transposed, 1, 1, {1, 1, 1})),
        autograd::grad({y}, in, {grad}));
  }
}

TEST(Columns, Col2imIsTheAdjointOfIm2col) {
  const Tensor x = numbers({2, 3, 4, 5}), columns = im2col(x, {2, 3}, {2, 1}, 1, {1, 2});
  const Tensor other = randn_like(columns);
  EXPECT_NEAR(inner_product(columns, other),
              inner_product(x, col2im(other, {4, 5}, {2, 3}, {2, 1}, 1, {1, 2})), 1e-10);
  EXPECT_THAT(im2col(arange(6.0).view({1, 2, 3}), 2, 1, 0, 1), HasValues({0, 1, 1, 2, 3, 4, 4, 5}));
}

TEST(Pooling, IndexesPointAtTheFirstMaximumOfAVolume) {
  const Tensor x = tensor({1., 5., 2., 0., 7., 5., 7., 3., 0., 0., 4., 9.}).view({1, 3, 2, 2});
  for (const auto& [values, places] :
       {max_pool3d_with_indices(x, 2, 1), adaptive_max_pool3d(x, {2, 1, 1})}) {
    EXPECT_THAT(values, HasValues({7, 9}));
    EXPECT_THAT(places, HasValues({4, 11}));
    EXPECT_THAT(max_unpool3d(values, places, {3, 2, 2}, 1, 0),
                HasValues({0, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 9}));
  }
  EXPECT_THAT(avg_pool3d(x, 2, 1), HasValues({3.75, 4.375}));
}

TEST(Upsampling, PlacesResultsByCentresOrCorners) {
  const Tensor x = signal_of({0, 4, 12});
  EXPECT_THAT(upsample_nearest1d(x, 2), HasValues({0, 4}));
  EXPECT_THAT(_upsample_nearest_exact1d(x, 2), HasValues({0, 12}));
  EXPECT_THAT(upsample_linear1d(x, 6, false), HasValues({0, 1, 3, 6, 10, 12}));
  EXPECT_THAT(upsample_linear1d(x, 5, true), HasValues({0, 2, 4, 8, 12}));
  EXPECT_THAT(upsample_linear1d(x, std::nullopt, false, std::vector{0.5}), HasValues({2}));
}

TEST(Upsampling, AntialiasingWidensTheFilter) {
  const Tensor x = signal_of({0, 7, 14, 28}).unsqueeze(0);
  EXPECT_THAT(upsample_bilinear2d(x, {1, 2}, false), HasValues({3.5, 21}));
  EXPECT_THAT(_upsample_bilinear2d_aa(x, {1, 2}, false), HasValues({5, 19}, 1e-5));
}

TEST(GridSampling, AnIdentityGridGivesWhatUpsamplingDoes) {
  const Tensor x = numbers({1, 2, 3, 4}), identity = eye(2, 3, kFloat64).unsqueeze(0);
  for (const bool aligned : {false, true}) {
    const Tensor grid = affine_grid_generator(identity, {1, 2, 5, 7}, aligned);
    expect_close({grid_sampler(x, grid, 0, 1, aligned), grid_sampler(x, grid, 2, 1, aligned)},
                 {upsample_bilinear2d(x, {5, 7}, aligned), upsample_bicubic2d(x, {5, 7}, aligned)});
  }
}

TEST(Padding, ShowsTheTensorsOwnElements) {
  const Tensor x = signal_of({1, 2, 3});
  EXPECT_THAT(pad(x, {2, 1}, "reflect"), HasValues({3, 2, 1, 2, 3, 2}));
  EXPECT_THAT(pad(x, {2, -1}, "replicate"), HasValues({1, 1, 1, 2}));
  EXPECT_THAT(pad(x, {-1, 2}, "circular"), HasValues({2, 3, 2, 3}));
  const Tensor image = arange(8).view({4, 1, 2});
  EXPECT_THAT(pixel_shuffle(image, 2), HasValues({0, 2, 1, 3, 4, 6, 5, 7}));
  EXPECT_TRUE(pixel_unshuffle(pixel_shuffle(image, 2), 2).equal(image));
}

TEST(Norms, InstanceNormFollowsTheMeanOfTheSamplesStatistics) {
  const Tensor x = tensor({1., 3., 2., 8.}).view({2, 1, 2}), mean = zeros({1}), var = ones({1});
  EXPECT_THAT(instance_norm(x, {}, {}, mean, var, true, 0.5, 0), HasValues({-1, 1, -1, 1}, 1e-6));
  EXPECT_THAT(cat({mean, var}), HasValues({1.75, 5.5}));
}

TEST(Norms, BackwardGivesWhatAutogradDoes) {
  const Tensors in{numbers({2, 4, 4}).requires_grad_(), numbers({4}).requires_grad_(),
                   numbers({4}).requires_grad_()};
  const Tensor grad = numbers({2, 4, 4});
  const Tensors group = as_list(native_group_norm(in[0], in[1], in[2], 2, 4, 4, 2, 1e-5));
  expect_close(as_list(native_group_norm_backward(grad, in[0], group[1], group[2], in[1], 2, 4, 4,
                                                  2, {1, 1, 1})),
               autograd::grad({group[0]}, in, {grad}));
  const Tensors layer = as_list(native_layer_norm(in[0], 4, in[1], in[2], 1e-5));
  expect_close(as_list(native_layer_norm_backward(grad, in[0], 4, layer[1], layer[2], in[1], in[2],
                                                  {1, 1, 1})),
               autograd::grad({layer[0]}, in, {grad}));
}

TEST(Dropout, OfFeaturesDropsWholeChannelsAndAlphaKeepsTheMoments) {
  const Tensor dropped = feature_dropout(ones({8, 8, 3}), 0.5, true);
  EXPECT_TRUE(dropped.amax(2).equal(dropped.amin(2)));
  EXPECT_THAT(stack({dropped.min(), dropped.max()}), HasValues({0, 2}));
  const Tensor alpha = alpha_dropout(randn({40000}), 0.3, true);
  EXPECT_THAT(stack({alpha.mean(), alpha.var()}), HasValues({0, 1}, 0.04));
}

TEST(Recurrent, CellsFollowTheirEquations) {
  const Tensor x = numbers({1, 1}), h = numbers({1, 1}), c = numbers({1, 1});
  const Tensor w = numbers({4, 1}), u = numbers({4, 1}), b = numbers({4});
  const auto gate = [&](int64_t i) { return w[i] * x + u[i] * h + b[i]; };
  const Tensor memory = gate(1).sigmoid() * c + gate(0).sigmoid() * gate(2).tanh();
  const auto [new_h, new_c] = lstm_cell(x, {h, c}, w, u, b);
  expect_close({new_h, new_c}, {gate(3).sigmoid() * memory.tanh(), memory});
  const Tensor fresh = (w[2] * x + gate(0).sigmoid() * (u[2] * h + b[2])).tanh();
  expect_close({gru_cell(x, h, w.slice(0, 0, 3), u.slice(0, 0, 3), {}, b.slice(0, 0, 3))},
               {(1 - gate(1).sigmoid()) * fresh + gate(1).sigmoid() * h});
}

TEST(Recurrent, AnLstmTakesTheStepsOfItsCell) {
  const Tensor x = numbers({3, 2, 5}), first_h = numbers({1, 2, 4}), first_c = numbers({1, 2, 4});
  const Tensors w{numbers({16, 5}), numbers({16, 4}), numbers({16}), numbers({16})};
  Tensor h = first_h[0], c = first_c[0];
  Tensors outputs;
  for (const Tensor& step : x.unbind()) {
    std::tie(h, c) = lstm_cell(step, {h, c}, w[0], w[1], w[2], w[3]);
    outputs.push_back(h);
  }
  expect_close(as_list(lstm(x, {first_h, first_c}, w, true, 1, 0, false, false, false)),
               {stack(outputs), h.unsqueeze(0), c.unsqueeze(0)});
}

TEST(Recurrent, TheSecondDirectionRunsFromTheEnd) {
  const Tensor one = ones({1, 1});
  const auto [output, last] = rnn_relu(tensor({1., 2., 4.}).view({3, 1, 1}), zeros({2, 1, 1}),
                                       {one, one, one, one}, false, 1, 0, false, true, false);
  EXPECT_THAT(output, HasValues({1, 7, 3, 6, 7, 4}));
  EXPECT_THAT(last, HasValues({7, 7}));
}

TEST(Attention, MultiHeadLeavesOutTheMaskedKeys) {
  const Tensor x = numbers({1, 3, 4}), w = numbers({12, 4}), b = numbers({12}),
               kept = x.slice(1, 0, 2);
  const auto attend = [&](const Tensor& keys, const Tensor& mask) {
    return call_by_name("_native_multi_head_attention",
                        {x, keys, keys, 4, 2, w, b, eye(4, kFloat64), zeros({4}, kFloat64), mask,
                         false, true, 1})[0];
  };
  expect_close({attend(x, tensor({{false, false, true}}))}, {attend(kept, {})});
}

TEST(EmbeddingBag, LeavesOutPaddingAndGivesZeroForAnEmptyBag) {
  const Tensor weight = tensor({{-1.}, {-2.}, {-4.}}), indices = tensor({1, 2, 0, 2}),
               offsets = tensor({0, 3, 3});
  const auto bags = [&](int64_t mode) {
    return std::get<0>(embedding_bag(weight, indices, offsets, false, mode, false, {}, false, 0));
  };
  EXPECT_THAT(bags(0), HasValues({-6, 0, -4}));
  EXPECT_THAT(bags(1), HasValues({-3, 0, -4}));
  EXPECT_THAT(bags(2), HasValues({-2, 0, -4}));
  EXPECT_EQ(refusal([&] {
              embedding_bag(weight, indices, tensor({0, 3, 1}));
            }),
            "embedding_bag: expected offsets that rise from 0 to at most 4");
}

TEST(Embedding, DividesARowsGradientByItsFrequencyIfAskedTo) {
  const Tensor weight = tensor({{1.}, {2.}}).requires_grad_();
  const Tensor rows = embedding(weight, tensor({1, 0, 1}), -1, true);
  rows.backward(tensor({{2.}, {3.}, {8.}}));
  EXPECT_THAT(rows, HasValues({2, 1, 2}));
  EXPECT_THAT(weight.grad(), HasValues({3, 5}));
}

TEST(Losses, GiveWorkedExamples) {
  const Tensor x = tensor({0.5, 3.0}), zero = zeros({2});
  EXPECT_THAT(huber_loss(x, zero, Reduction::None, 2), HasValues({0.125, 4}));
  EXPECT_THAT(smooth_l1_loss(x, zero, Reduction::None, 2), HasValues({0.0625, 2}));
  EXPECT_THAT(kl_div(-x, tensor({0., 1.}), Reduction::None), HasValues({0, 3}));
  const Tensor scores = tensor({{0.1, 0.2, 0.4, 0.8}});
  EXPECT_THAT(multi_margin_loss(scores, tensor({3})), HasValues({0.325}, 1e-6));
  EXPECT_THAT(multilabel_margin_loss(scores, tensor({{3, 0, -1, 1}})), HasValues({0.85}, 1e-6));
}

TEST(Losses, CrossEntropyHasFiniteGradientsAtItsCorners) {
  const Tensor p = tensor({0., 1.}).requires_grad_(), logit = zeros({1}).requires_grad_();
  const Tensor terms = binary_cross_entropy(p, ones({2}), {}, Reduction::None);
  EXPECT_THAT(terms, HasValues({100, 0}));
  terms.sum().backward();
  EXPECT_THAT(p.grad(), HasValues({-1e12, 0}, 1e6));
  binary_cross_entropy_with_logits(logit, ones({1})).backward();
  EXPECT_THAT(logit.grad(), HasValues({-0.5}));
}

TEST(Losses, CtcCountsThePathsThatSpellTheTarget) {
  // Of the 8 paths of three steps, 6 spell "a" and 1 spells "aa". No path of two steps spells "aa".
  const Tensor halves = full({3, 3, 2}, 0.5).log();
  EXPECT_THAT(
      ctc_loss(halves, ones({5}, kInt64), {3, 3, 2}, {1, 2, 2}, 0, Reduction::None).neg().exp(),
      HasValues({0.75, 0.125, 0}, 1e-6));
}

TEST(Layers, NameWhatDoesNotFit) {
  const Tensor x = ones({1, 2, 3});
  EXPECT_EQ(refusal([&] {
              conv1d(x, ones({4, 3, 1}));
            }),
            "conv1d: expected 3 channels for a weight of sizes [4, 3, 1] in 1 groups, got 2");
  EXPECT_EQ(refusal([&] {
              pad(x, {3, 0}, "reflect");
            }),
            "pad: expected to reflect fewer than the 3 elements of a dimension, got 3 and 0");
  EXPECT_EQ(refusal([&] {
              gru_cell(x[0], x[0], ones({9, 3}), ones({9, 2}));
            }),
            "gru_cell: expected a w_hh of sizes [9, 3], got [9, 2]");
}

}  // namespace
}  // namespace limpid::test
