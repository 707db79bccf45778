#include "ingredients.h"

#include <mutex>

namespace limpid::fuzz {
namespace {

Tensor residues(const Dims& sizes, int64_t modulus, int64_t least, int64_t seed, DType dtype) {
  std::vector<int64_t> values(limpid::product(sizes));
  auto state = static_cast<std::uint32_t>(seed);
  for (int64_t& value : values) {
    state = state * 1664525 + 1013904223;
    value = least + (state >> 16) % modulus;
  }
  return from_blob(values.data(), sizes, kInt64).to(dtype, false, true);
}

Spec common_spec(Operands in) {
  if (in[0].sizes() != in[1].sizes() || in[0].dtype() != in[1].dtype() ||
      !in[0].is_floating_point()) {
    throw Error("expected floats of one shape and dtype");
  }
  return {in[0].sizes(), in[0].dtype()};
}

struct Accumulate {
  static constexpr auto schema = "accumulate_(Tensor! total, Tensor x) -> ()";
  void shape(Operands in) const { common_spec(in); }
};

struct Exchange {
  static constexpr auto schema = "exchange_(Tensor! a, Tensor! b) -> Tensor";
  Spec shape(Operands in) const { return common_spec(in); }
};

struct Product {
  static constexpr auto schema = "product(Tensor a, Tensor b) -> Tensor";
  Spec shape(Operands in) const { return common_spec(in); }
};

struct Triple : autograd::Function<Triple> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& x) {
    context->mark_dirty({x});
    return x.mul_(3);
  }
  static Tensors backward(autograd::AutogradContext* /*context*/, Tensors gradients) {
    return {gradients[0] * 3};
  }
};

void register_all() {
  using autograd::in;
  register_operator<Accumulate>(
      [](const Accumulate&, Operands in, Operands) { in[0].mul_(2).add_(in[1]); },
      {{{}, [](auto& b) { return b.grad() * 2; }}, {{}, [](auto& b) { return b.grad(); }}});
  register_operator<Exchange>([](const Exchange&, Operands in, Operands out) {
    const Tensor first = in[0].clone();
    add_out(out[0], in[0], in[1]);
    in[0].copy_(in[1]);
    in[1].copy_(first);
  });
  register_operator<Product>(
      [](const Product&, Operands in, Operands out) { mul_out(out[0], in[0], in[1]); },
      {{in(1), [](auto& b) { return b.grad() * b.in(1); }},
       {in(0), [](auto& b) { return b.grad() * b.in(0); }}});
}

std::once_flag registration;

template <class Op>
Tensor call_own(const Tensor& a, const Tensor& b) {
  std::call_once(registration, register_all);
  return call(Op{}, a, b);
}

}  // namespace

Tensor numbers(const Dims& sizes, int64_t seed, DType dtype) {
  return residues(sizes, 7, dtype == kUInt8 ? 0 : -3, seed, dtype);
}

Tensor indexes(const Dims& sizes, int64_t bound, int64_t seed) {
  return residues(sizes, std::max<int64_t>(bound, 1), 0, seed, kInt64);
}

Tensor twin(const Tensor& original, int64_t seed) {
  const int64_t offset = seed % 2 == 0 ? original.storage_offset() : seed % 3;
  const Tensor storage = numbers(offset + original.spec().extent(), seed, original.dtype());
  return storage.as_strided(original.sizes(), original.strides(), offset).detach();
}

Tensor describe(const Tensor& subject, bool with_history) {
  const Tensor seen = subject.alias();  // A capture checks only the tensors that operators meet.
  int64_t digest = with_history && seen.requires_grad() ? 1 : 0;
  for (const Dims& dims : {subject.sizes(), seen.strides()}) {
    for (const int64_t each : dims) digest = (digest * 31 + each) % 1000003;
  }
  return scalar_tensor(digest, kInt64);
}

Tensor loss_of(const Tensors& tensors) {
  Tensor loss = zeros({}, kFloat64);
  int64_t seed = 0;
  for (const Tensor& each : tensors) {
    ++seed;
    if (!each.defined() || !each.requires_grad()) continue;
    loss = loss + (each * numbers(each.sizes(), seed, kFloat64)).sum();
  }
  return loss;
}

void accumulate(const Tensor& total, const Tensor& x) { call_own<Accumulate>(total, x); }
Tensor exchange(const Tensor& a, const Tensor& b) { return call_own<Exchange>(a, b); }
Tensor product(const Tensor& a, const Tensor& b) { return call_own<Product>(a, b); }
Tensor triple(const Tensor& x) { return Triple::apply(x); }

}  // namespace limpid::fuzz
