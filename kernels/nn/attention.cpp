// Kernels of attention. Queries, keys and values are read where they lie.
#include "ops/nn/attention.h"
#include <limpid/kernels/kernel.h>
#include "kernels/matmul/matrices.h"
#include "kernels/nn/attention_head.h"
#include "kernels/runtime/parallel.h"
#include "ops/matmul.h"

#include <algorithm>

namespace limpid::kernels {
namespace {

// The heads of a call's queries, counted across the batch. There is at least one.
class Heads {
 public:
  Heads(Operands in, bool causal, double scale, DType sum_dtype)
      : count(product(ops::batch_sizes(in[0]))),
        group(count / product(ops::batch_sizes(in[1]))),
        shape{in[0].size(-2), in[1].size(-2), in[0].size(-1), in[2].size(-1), {}, {}, {}, {},
              causal,         scale},
        queries_(in[0], in[0].sizes()),
        keys_(in[1], in[1].sizes()),
        values_(in[2], in[2].sizes()) {
    const Tensor& mask = in[3];
    if (!mask.defined()) return;
    Dims scores = in[0].sizes();
    scores.back() = shape.keys;
    const bool fits = mask.dtype() == kBool || mask.dtype() == sum_dtype;
    masks_.emplace(fits ? mask : duplicate(mask, sum_dtype), scores);
  }

  Head operator[](int64_t index) const {
    Head head = shape;
    head.query = queries_[index];
    head.key = keys_[index / group];
    head.value = values_[index / group];
    if (masks_) head.mask = (*masks_)[index];
    return head;
  }

  int64_t work(int64_t queries) const {
    return product_work(queries, shape.keys, shape.width + shape.value_width);
  }

  int64_t count;
  int64_t group;  // How many share a key head.
  Head shape;

 private:
  Matrices queries_, keys_, values_;
  std::optional<Matrices> masks_;
};

void attention(const ops::Attention& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const Heads heads(in, op.is_causal, op.scale, dtype_of<T>);
    const int64_t queries = heads.shape.queries, strips = ceil_div(queries, kQueriesInStrip);
    // A few queries wait for the keys and values, which take as long to come as 12 queries' sums.
    const int64_t grain = grain_for(heads.work(std::clamp<int64_t>(queries, 12, kQueriesInStrip)));
    write_as<T>(out[0], [&](T* result) {
      parallel_for(heads.count * strips, grain, [&](int64_t begin, int64_t end) {
        for (int64_t n = begin; n < end; ++n) {
          // A causal head's later strips cost more, so they are taken from both ends in turn.
          const int64_t head = n / strips, turn = n % strips;
          const int64_t strip = turn % 2 == 0 ? turn / 2 : strips - 1 - turn / 2;
          attend(heads[head], strip * kQueriesInStrip,
                 result + head * queries * heads.shape.value_width);
        }
      });
    });
  });
}

// The heads that add to one key's gradient stay with one thread, in order.
template <class T>
void sum_gradients(const Heads& heads, const Matrices& grads, T* query, T* key, T* value) {
  const Head& shape = heads.shape;
  const int64_t grain = grain_for(2 * heads.group * heads.work(shape.queries));
  parallel_for(heads.count / heads.group, grain, [&](int64_t begin, int64_t end) {
    for (int64_t shared = begin; shared < end; ++shared) {
      T* key_grad = key + shared * shape.keys * shape.width;
      T* value_grad = value + shared * shape.keys * shape.value_width;
      std::fill_n(key_grad, shape.keys * shape.width, T{0});
      std::fill_n(value_grad, shape.keys * shape.value_width, T{0});
      for (int64_t head = shared * heads.group; head < (shared + 1) * heads.group; ++head) {
        attend_backward(heads[head], grads[head], query + head * shape.queries * shape.width,
                        key_grad, value_grad);
      }
    }
  });
}

void attention_backward(const ops::AttentionBackward& op, Operands in, Operands out) {
  const Tensor& grad = in[4];
  if (grad.numel() == 0) {
    for (const Tensor& result : out) fill(result, 0);
    return;
  }
  with_floating_sum_type(grad.dtype(), [&]<class T>(T) {
    const Heads heads(in, op.is_causal, op.scale, dtype_of<T>);
    write_as<T>(out[0], [&](T* query) {
      write_as<T>(out[1], [&](T* key) {
        write_as<T>(out[2], [&](T* value) {
          sum_gradients(heads, Matrices(grad, grad.sizes()), query, key, value);
        });
      });
    });
  });
}

}  // namespace

void install_attention() {
  set_kernel<ops::Attention>(attention);
  set_kernel<ops::AttentionBackward>(attention_backward);
}

}  // namespace limpid::kernels
