#include "layer_table.h"

#include <sstream>

namespace limpid::test {
namespace {

using namespace nn;
namespace F = nn::functional;
using Sizes = std::vector<int64_t>;
using Factors = std::vector<double>;

// Irregular numbers from -1 to 1.
Tensor wave(const Sizes& sizes, double phase = 0) {
  const Tensor i = arange(limpid::empty(sizes).numel(), kFloat64);
  return (0.37 * i * i + i + 1 + phase).sin().to(kFloat32).view(sizes);
}

Tensors flat(const Tensor& result) { return result.defined() ? Tensors{result} : Tensors(); }
Tensors flat(const ASMoutput& result) { return {result.output}; }
template <class Second>
Tensors flat(const std::tuple<Tensor, Second>& result) {
  Tensors all = flat(std::get<1>(result));
  all.push_back(std::get<0>(result));
  return all;
}

template <class Layer, class... Inputs>
Row row(Layer layer, const Inputs&... inputs) {
  const auto forward = [layer](const Tensors& given) mutable {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return flat(layer->forward(given[I]...));
    }
    (std::index_sequence_for<Inputs...>());
  };
  return {layer.ptr(), forward, {inputs...}};
}

Row random(Row row) {
  row.is_random = true;
  return row;
}

Row function(const std::function<Tensors(const Tensors&)>& forward, const Tensors& inputs) {
  return {Identity().ptr(), forward, inputs};
}

template <class Layer>
Row packed(Layer layer, const Tensor& x) {
  const auto forward = [layer](const Tensors& in) mutable {
    const auto sequences =
        nn::utils::rnn::pack_padded_sequence(in[0], tensor({2, 4, 2}), false, false);
    const auto result = layer->forward_with_packed_input(sequences);
    const auto padded = nn::utils::rnn::pad_packed_sequence(std::get<0>(result), true, 0.5, 5);
    Tensors all = flat(std::get<1>(result));
    all.insert(all.end(), {std::get<0>(result).data(), std::get<0>(padded), std::get<1>(padded)});
    return all;
  };
  return {layer.ptr(), forward, {x}};
}

template <class Pool, class Unpool>
Row unpooled(Pool pool, Unpool unpool, const Tensor& x) {
  const auto forward = [=](const Tensors& in) mutable {
    const auto pooled = pool->forward_with_indices(in[0]);
    return Tensors{unpool(std::get<0>(pooled), std::get<1>(pooled)), std::get<1>(pooled)};
  };
  return {unpool.ptr(), forward, {x}};
}

// Samples for 1, 2 and 3 spatial dimensions, of 4 channels.
Tensor signals() { return wave({2, 4, 7}); }
Tensor images() { return wave({2, 4, 6, 5}); }
Tensor volumes() { return wave({1, 4, 4, 3, 4}); }

std::vector<Row> activations() {
  const Tensor x = wave({3, 4}) * 7;
  return {
      row(Sigmoid(), x),
      row(Tanh(), x),
      row(SiLU(), x),
      row(Mish(), x),
      row(LogSigmoid(), x),
      row(Softsign(), x),
      row(Tanhshrink(), x),
      row(Softmax2d(), images()),
      row(GELU(), x),
      row(GELU(GELUOptions().approximate("tanh")), x),
      row(GLU(), x),
      row(ReLU(), x),
      row(ReLU(true), x),
      row(ReLU6(), x),
      row(SELU(), x),
      row(ELU(ELUOptions().alpha(0.5).inplace(true)), x),
      row(CELU(CELUOptions().alpha(2)), x),
      row(LeakyReLU(), x),
      row(PReLU(PReLUOptions().num_parameters(4)), x),
      random(row(RReLU(), x)),
      row(Hardtanh(), x),
      row(Threshold(1.5, -2), x),
      row(Softplus(SoftplusOptions().beta(2).threshold(5)), x),
      row(Hardshrink(), x),
      row(Softshrink(2.0), x),
      row(Softmax(1), x),
      row(Softmin(0), x),
      row(LogSoftmax(-1), x),
      random(row(Dropout(0.25), x)),
      random(row(Dropout2d(), images())),
      random(row(Dropout3d(DropoutOptions().inplace(true)), images())),
      random(row(AlphaDropout(), x)),
      random(row(FeatureAlphaDropout(), images())),
  };
}

std::vector<Row> losses() {
  const Tensor x = wave({3, 4}) * 2, y = wave({3, 4}, 1), z = wave({3, 4}, 2);
  const Tensor chances = y.sigmoid(), classes = tensor({1, 0, 3}), signs = tensor({1., -1., 1.});
  const auto weight = [] { return tensor({0.5, 1., 2., 3.}); };
  return {
      row(L1Loss(), x, y),
      row(MSELoss(MSELossOptions(kSum)), x, y),
      row(SmoothL1Loss(SmoothL1LossOptions(kNone).beta(0.5)), x, y),
      row(HuberLoss(HuberLossOptions().delta(0.7)), x, y),
      row(KLDivLoss(KLDivLossOptions(kBatchMean)), x, chances),
      row(KLDivLoss(KLDivLossOptions(kSum).log_target(true)), x, y),
      row(PoissonNLLLoss(), x, chances),
      row(SoftMarginLoss(), x, y.sign()),
      row(MultiLabelMarginLoss(), x, tensor({{3, 0, -1, 1}, {1, -1, 0, 0}, {0, 1, 2, -1}})),
      row(HingeEmbeddingLoss(), x, y.sign()),
      row(NLLLoss(NLLLossOptions().weight(weight()).ignore_index(0)), x, classes),
      row(CrossEntropyLoss(CrossEntropyLossOptions().label_smoothing(0.1)), x, classes),
      row(BCELoss(BCELossOptions().weight(weight())), x.sigmoid(), chances),
      row(BCEWithLogitsLoss(BCEWithLogitsLossOptions().pos_weight(weight())), x, chances),
      row(MultiLabelSoftMarginLoss(MultiLabelSoftMarginLossOptions().weight(weight())), x, chances),
      row(MultiMarginLoss(MultiMarginLossOptions().p(2)), x, classes),
      row(CosineSimilarity(), x, y),
      row(PairwiseDistance(), x, y),
      row(MarginRankingLoss(MarginRankingLossOptions().margin(0.3)), x, y, z.sign()),
      row(CosineEmbeddingLoss(), x, y, signs),
      row(TripletMarginLoss(), x, y, z),
      row(TripletMarginWithDistanceLoss(TripletMarginWithDistanceLossOptions().swap(true)), x, y,
          z),
      function(
          [](const Tensors& in) {
            return Tensors{CTCLoss()(in[0].log_softmax(2), in[1], in[2], in[3])};
          },
          {wave({5, 2, 4}), tensor({{1, 2}, {3, 3}}), tensor({5, 4}), tensor({2, 2})}),
      row(AdaptiveLogSoftmaxWithLoss(AdaptiveLogSoftmaxWithLossOptions(4, 7, {2, 5}).div_value(2)),
          x, tensor({1, 6, 3})),
  };
}

std::vector<Row> pools() {
  return {
      row(MaxPool1d(2), signals()),
      row(MaxPool2d(MaxPool2dOptions({3, 2}).stride(2).padding(1).ceil_mode(true)), images()),
      row(MaxPool3d(2), volumes()),
      row(AvgPool1d(AvgPool1dOptions(3).padding(1)), signals()),
      row(AvgPool2d(AvgPool2dOptions(2).divisor_override(3)), images()),
      row(AvgPool3d(2), volumes()),
      row(LPPool1d(2, 3), signals()),
      row(LPPool2d(2, 2), images()),
      row(LPPool3d(4, 2), volumes()),
      row(AdaptiveMaxPool1d(3), signals()),
      row(AdaptiveMaxPool2d(AdaptiveMaxPool2dOptions({std::nullopt, 2})), images()),
      row(AdaptiveMaxPool3d(2), volumes()),
      row(AdaptiveAvgPool1d(3), signals()),
      row(AdaptiveAvgPool2d(AdaptiveAvgPool2dOptions({4, 2})), images()),
      row(AdaptiveAvgPool3d(1), volumes()),
      unpooled(MaxPool1d(2), MaxUnpool1d(2), wave({2, 3, 6})),
      unpooled(MaxPool2d(2), MaxUnpool2d(2), wave({2, 3, 4, 6})),
      unpooled(MaxPool3d(2), MaxUnpool3d(2), wave({1, 2, 4, 2, 4})),
      function(
          [](const Tensors& in) {
            return flat(F::fractional_max_pool2d_with_indices(
                in[0], F::FractionalMaxPool2dFuncOptions(2)
                           .output_size(ExpandingArray<2>({4, 3}))
                           ._random_samples(in[1])));
          },
          {images(), wave({2, 4, 2}).abs()}),
      function(
          [](const Tensors& in) {
            return flat(F::fractional_max_pool3d_with_indices(
                in[0],
                F::FractionalMaxPool3dFuncOptions(2).output_ratio(0.6)._random_samples(in[1])));
          },
          {wave({1, 2, 7, 6, 5}), wave({1, 2, 3}).abs()}),
  };
}

std::vector<Row> reshapers() {
  const auto resized = [](const F::InterpolateFuncOptions& options, const Tensor& x) {
    return function([=](const Tensors& in) { return Tensors{F::interpolate(in[0], options)}; },
                    {x});
  };
  const auto by = [](const Factors& factors) {
    return F::InterpolateFuncOptions().scale_factor(factors);
  };
  return {
      row(Flatten(), images()),
      row(Unflatten(1, Sizes{2, 2}), signals()),
      row(Upsample(UpsampleOptions().scale_factor(Factors{2, 3})), images()),
      row(Upsample(UpsampleOptions().size(Sizes{9}).mode(kLinear).align_corners(true)), signals()),
      resized(by({1.7, 0.7}).mode(kBilinear).align_corners(false).recompute_scale_factor(false),
              images()),
      resized(by({1.7, 0.7})
                  .mode(kBicubic)
                  .align_corners(false)
                  .recompute_scale_factor(true)
                  .antialias(true),
              images()),
      resized(by({2, 2, 2}).mode(kTrilinear).align_corners(false), volumes()),
      resized(F::InterpolateFuncOptions().size(Sizes{4, 2}).mode(kArea), images()),
      resized(F::InterpolateFuncOptions().size(Sizes{4}).mode(kNearestExact), signals()),
      row(Unfold(UnfoldOptions({2, 3}).padding(1).stride(2)), images()),
      row(Fold(FoldOptions({3, 4}, 2)), wave({2, 8, 6})),
      row(PixelShuffle(2), images()),
      row(PixelUnshuffle(2), wave({1, 2, 4, 6})),
      row(ZeroPad1d(1), signals()),
      row(ZeroPad2d(ZeroPad2dOptions({1, 0, 2, 1})), images()),
      row(ZeroPad3d(1), volumes()),
      row(ReflectionPad1d(2), signals()),
      row(ReflectionPad2d(1), images()),
      row(ReflectionPad3d(1), volumes()),
      row(ReplicationPad1d(2), signals()),
      row(ReplicationPad2d(1), images()),
      row(ReplicationPad3d(1), volumes()),
      row(ConstantPad1d(1, 0.5), signals()),
      row(ConstantPad2d(1, 2), images()),
      row(ConstantPad3d(1, -1), volumes()),
      function(
          [](const Tensors& in) {
            const Tensor grid = F::affine_grid(in[1], {2, 4, 3, 3});
            return Tensors{
                F::grid_sample(
                    in[0], grid,
                    F::GridSampleFuncOptions().padding_mode(kBorder).align_corners(false)),
                F::pad(in[0], F::PadFuncOptions({1, 2, 0, 1}).mode(kCircular)),
                F::normalize(in[0], F::NormalizeFuncOptions().p(1))};
          },
          {images(), wave({2, 2, 3})}),
  };
}

std::vector<Row> weighted() {
  const Tensor words = tensor({{1, 4, 1}, {0, 2, 3}});
  ConvTranspose2d sized(ConvTranspose2dOptions(4, 2, 3).stride(2));
  return {
      row(Linear(7, 3), signals()),
      row(Linear(LinearOptions(7, 2).bias(false)), signals()),
      row(Bilinear(3, 4, 2), wave({5, 3}), wave({5, 4})),
      row(Embedding(EmbeddingOptions(5, 3).padding_idx(-1).scale_grad_by_freq(true)), words),
      row(Embedding(EmbeddingOptions(5, 3).max_norm(0.4)), words),
      row(EmbeddingBag(5, 3), words),
      row(EmbeddingBag(EmbeddingBagOptions(5, 3).mode(kSum).padding_idx(2)), words.flatten(),
          tensor({0, 1, 4}), wave({6})),
      row(Conv1d(4, 2, 3), signals()),
      row(Conv1d(Conv1dOptions(4, 2, 4).padding(kSame).padding_mode(kCircular)), signals()),
      row(Conv2d(Conv2dOptions(4, 6, {3, 2}).stride(2).padding({1, 0}).groups(2).bias(false)),
          images()),
      row(Conv2d(Conv2dOptions(4, 2, 3).padding({2, 1}).dilation(2).padding_mode(kReflect)),
          images()),
      row(Conv3d(Conv3dOptions(4, 2, 3).padding(kSame)), volumes()),
      row(ConvTranspose1d(ConvTranspose1dOptions(4, 2, 3).stride(2).output_padding(1)), signals()),
      row(ConvTranspose2d(ConvTranspose2dOptions(4, 6, 3).padding(1).groups(2)), images()),
      {sized.ptr(),
       [=](const Tensors& in) mutable {
         return Tensors{sized(in[0], Sizes{14, 11})};
       },
       {images()}},
      row(ConvTranspose3d(4, 2, 2), volumes()),
      row(BatchNorm1d(4), wave({5, 4})),
      row(BatchNorm2d(BatchNorm2dOptions(4).momentum(std::nullopt)), images()),
      row(BatchNorm3d(BatchNorm3dOptions(4).affine(false).track_running_stats(false)), volumes()),
      row(InstanceNorm1d(4), wave({4, 7})),
      row(InstanceNorm2d(InstanceNorm2dOptions(4).affine(true).track_running_stats(true)),
          images()),
      row(InstanceNorm3d(4), volumes()),
      row(LayerNorm(LayerNormOptions({6, 5})), images()),
      row(GroupNorm(2, 4), images()),
      row(LocalResponseNorm(LocalResponseNormOptions(2).alpha(0.8)), signals()),
      row(LocalResponseNorm(LocalResponseNormOptions(3).alpha(0.8)), images()),
      row(Sequential({{"conv", Conv1d(4, 3, 2)},
                      {"norm", BatchNorm1d(3)},
                      {"tanh", Functional(limpid::tanh)}}),
          signals()),
  };
}

std::vector<Row> sequences() {
  const Tensor x = wave({4, 3, 4}), memory = wave({5, 3, 4}, 1), mask = wave({4, 4}, 2);
  const Tensor padding = arange(4).unsqueeze(0) >= tensor({{4}, {2}, {3}});
  const auto layer = TransformerEncoderLayerOptions(4, 2).dim_feedforward(6).dropout(0);
  MultiheadAttention extended(
      MultiheadAttentionOptions(4, 2).add_bias_kv(true).add_zero_attn(true));
  return {
      row(RNN(4, 3), x),
      row(RNN(RNNOptions(4, 3).nonlinearity(kReLU).bias(false)), x, wave({1, 3, 3})),
      row(GRU(GRUOptions(4, 3).num_layers(2).batch_first(true)), x),
      random(row(GRU(GRUOptions(4, 3).num_layers(2).dropout(0.5)), x)),
      row(LSTM(LSTMOptions(4, 3).num_layers(2).bidirectional(true).proj_size(2)), x),
      packed(GRU(4, 2), x),
      packed(LSTM(LSTMOptions(4, 2).num_layers(2).bidirectional(true)), x),
      row(RNNCell(RNNCellOptions(4, 3).nonlinearity(kReLU).bias(false)), x[0]),
      row(GRUCell(4, 3), x[0][0], wave({3})),
      row(LSTMCell(4, 3), x[0]),
      row(MultiheadAttention(4, 2), x, x.flip(0), x * 2, padding),
      row(MultiheadAttention(MultiheadAttentionOptions(4, 1).kdim(3).vdim(3).bias(false)), x,
          wave({5, 3, 3}), wave({5, 3, 3}, 1)),
      {extended.ptr(),
       [=](const Tensors& in) mutable {
         return flat(extended(in[0], in[0], in[0], in[1], true, in[2], false));
       },
       {x, padding, mask}},
      row(TransformerEncoderLayer(layer), x, mask, padding),
      random(row(TransformerDecoderLayer(
                     TransformerDecoderLayerOptions(4, 2).dim_feedforward(6).activation(kGELU)),
                 x, memory, mask)),
      row(TransformerEncoder(TransformerEncoderOptions(layer, 2)), x),
      row(TransformerDecoder(
              TransformerDecoderLayer(
                  TransformerDecoderLayerOptions(4, 1).dim_feedforward(3).dropout(0)),
              1),
          x, memory),
      row(Transformer(TransformerOptions(4, 2, 1, 1).dim_feedforward(5).dropout(0)), memory, x,
          wave({5, 5}), TransformerImpl::generate_square_subsequent_mask(4)),
  };
}

Tensor weighted_sum(const Tensor& x) { return (x * wave(x.sizes().vec(), 3).to(x.device())).sum(); }

}  // namespace

std::vector<Row> layer_table() {
  std::vector<Row> rows;
  for (const auto family : {activations, losses, pools, reshapers, weighted, sequences}) {
    for (const Row& each : family()) rows.push_back(each);
  }
  const NoGradGuard no_grad;
  for (const Row& each : rows) {
    double phase = 0;
    for (const Tensor& parameter : each.layer->parameters()) {
      parameter.copy_(wave(parameter.sizes().vec(), ++phase) / 2);
    }
  }
  return rows;
}

Tensors exercise(const Row& row) {
  Tensors inputs = row.inputs;
  const Tensor leaf = inputs[0].detach().requires_grad_(inputs[0].is_floating_point());
  inputs[0] = leaf.clone();
  row.layer->zero_grad();
  Tensors all = row.forward(inputs), sums;
  for (const Tensor& result : all) {
    if (result.is_floating_point()) sums.push_back(weighted_sum(result));
  }
  stack(sums).sum().backward();
  if (leaf.requires_grad()) all.push_back(leaf.grad());
  for (const Tensor& parameter : row.layer->parameters()) all.push_back(parameter.grad());
  for (const Tensor& buffer : row.layer->buffers()) all.push_back(buffer.clone());
  return all;
}

std::string report() {
  std::ostringstream out;
  for (const Row& row : layer_table()) {
    out << *row.layer << '\n';
    for (const auto& state : {row.layer->named_parameters(), row.layer->named_buffers()}) {
      for (const auto& item : state) out << item.key() << item->sizes() << ' ';
    }
    for (const bool training : {true, false}) {
      if (training && row.is_random) continue;
      row.layer->train(training);
      out << (training ? "train" : "eval");
      for (const Tensor& each : exercise(row)) out << ' ' << weighted_sum(each).item<float>();
      out << '\n';
    }
  }
  return out.str();
}

}  // namespace limpid::test
