// The phrases of neural networks, on tensors of any sizes and layout.
#include <numeric>

#include "generator.h"

namespace limpid::fuzz {
namespace {

void floats(Chooser& c) { c.floats(0); }
void line(Chooser& c) { c.n.i = c.dim_of(c.floats(1)); }
void image(Chooser& c) { c.image(); }
void image_and_float(Chooser& c) { c.image(), c.n.dtype = c.dice.some_float(); }

/// Makes `dims` the last sizes, and adds a weight and a bias of those.
void last_dims(Chooser& c) {
  const Tensor a = c.floats(1);
  c.n.dims = a.sizes().slice(a.dim() - (c.dice.one_in(4) ? c.dice.between(1, a.dim()) : 1));
  c.like(c.like(c.n.dims, a.dtype()));
}

/// Makes `i` a number of groups, and adds a weight and a bias for each channel.
void channels(Chooser& c) {
  const Tensor a = c.dice.one_in(3) ? c.floats(2) : c.image();
  c.n.i = std::gcd(a.size(1), c.dice.between(1, 4));
  c.like(c.like(a.size(1), a.dtype()));
}

void channels_and_statistics(Chooser& c) {
  channels(c);
  const Tensor bias = c.last();
  c.constant(bias.sizes(), bias.dtype());
  c.constant(bias.sizes(), bias.dtype());
}

/// A convolution with `i` groups, the dilation `j` and the padding `dims`.
template <bool kIsTransposed>
void filters(Chooser& c) {
  const Tensor a = c.image();
  const bool is_common = c.dice.one_in(2);
  const auto either = [&](int64_t common, int64_t least, int64_t most) {
    return is_common ? common : c.dice.between(least, most);
  };
  const int64_t side = c.dice.one_in(3) ? 1 : 3, inputs = a.size(1);
  c.n.i = c.dice.one_in(5) ? inputs : std::gcd(inputs, either(1, 1, 2));
  c.n.j = either(1, 1, 2);
  c.n.dims = {either(side / 2, 0, 2), either(side / 2, 0, 2)};
  c.n.strides = {either(1, 1, 2), either(1, 1, 2)};
  const int64_t each = c.n.i > 2 ? c.dice.between(1, 2) : c.dice.some_channels();
  Dims sizes = kIsTransposed ? Dims{inputs, each} : Dims{each * c.n.i, inputs / c.n.i};
  sizes.append(Dims{either(side, 1, 3), either(side, 1, 3)});
  c.like(sizes, a.dtype());
  c.like(each * c.n.i, a.dtype());
}

/// Filters that keep the image's sizes, with a bias and a mean.
void residual_block(Chooser& c) {
  const Tensor a = c.image();
  c.n.i = c.dice.below(2);
  c.like({a.size(1), a.size(1), 2 * c.n.i + 1, 2 * c.n.i + 1}, a.dtype());
  c.like(a.size(1), a.dtype());
  c.constant(a.size(1), a.dtype());
}

/// Windows of sizes `dims` with the padding `i`, and two flags.
void windows(Chooser& c) {
  c.image();
  c.n = {.i = c.dice.below(2), .j = c.dice.below(2), .k = c.dice.below(2)};
  c.n.dims = {c.dice.between(1 + c.n.i, 3), c.dice.between(1 + c.n.i, 3)};
  c.n.strides = {c.dice.between(1, 2), c.dice.between(1, 2)};
}

void new_sides(Chooser& c) {
  const Tensor a = c.image();
  c.n.i = c.dice.below(2);
  c.n.dims = {c.dice.between(1, a.size(2) + 2), c.dice.between(1, a.size(3) + 2)};
}

/// A query, a key and a value, perhaps with fewer heads for those two, and a mask.
void heads(Chooser& c) {
  const Tensor query = c.image();
  Dims sizes = query.sizes();
  sizes[1] /= std::gcd(sizes[1], c.dice.between(1, 2));
  if (c.dice.one_in(2)) sizes[2] = c.dice.between(1, sizes[2] + 2);
  c.like(c.like(sizes, query.dtype()));
  c.like({query.size(2), sizes[2]}, query.dtype());
  c.n.i = c.dice.below(2);
}

}  // namespace

std::vector<Phrase> layers() {
  return {
      {GIVES(a.softmax(i)), line},
      {GIVES(a.log_softmax(i)), line},
      {GIVES(a.logsumexp(i, true)), line},
      {GIVES(a - a.mean(i, true)), line},
      {GIVES(a.var(i, false)), line},
      {GIVES(gelu(a)), floats},
      {GIVES(silu(a)), floats},
      {GIVES(layer_norm(a, dims)), last_dims},
      {GIVES(layer_norm(a, dims, b, c)), last_dims},
      {GIVES(rms_norm(a, dims, b, 1e-5)), last_dims},
      {GIVES(group_norm(a, i, b, c)), channels},
      {GIVES(batch_norm(a, b, c, d, e, true, 0.25, 1e-5)), channels_and_statistics},
      {GIVES(batch_norm(a, b, c, d, e.abs() + 1, false, 0.25, 1e-5)), channels_and_statistics},
      {GIVES(conv2d(a, b, c, strides, dims, j, i)), filters<false>},
      {GIVES(conv2d(a, b, {}, strides, dims, j, i).relu_()), filters<false>},
      {GIVES(conv_transpose2d(a, b, c, strides, dims, 0, i, j)), filters<true>},
      {GIVES(batch_norm(conv2d(a, b, {}, 1, i), c, c, d, d * d + 1, false, 0, 0).add_(a).relu_()),
       residual_block},
      {GIVES(max_pool2d(a, dims, strides, i, 1, j != 0)), windows},
      {GIVES(avg_pool2d(a, dims, strides, i, j != 0, k != 0)), windows},
      {GIVES(adaptive_avg_pool2d(a, dims)), new_sides},
      {GIVES(upsample_nearest2d(a, dims)), new_sides},
      {GIVES(upsample_bilinear2d(a, dims, i != 0)), new_sides},
      {GIVES(cat({a, a.relu()}, 1)), image},
      {GIVES(scaled_dot_product_attention(a, b, c, {}, 0, i != 0, {}, true)), heads},
      {GIVES(scaled_dot_product_attention(a, b, c, i != 0 ? d : d > -2, 0, false, 0.5, true)),
       heads},
      {GIVES(a.contiguous(MemoryFormat::ChannelsLast)), image},
      {GIVES(a.to(dtype, false, false, MemoryFormat::ChannelsLast)), image_and_float}};
}

}  // namespace limpid::fuzz
