#include "programs.h"

#include <limpid/graph/control_flow.h>

#include <cmath>
#include <sstream>

namespace limpid::test {

namespace {

using In = const Tensors&;
using X = const Tensor&;

Tensor ramp(const Dims& sizes) { return linspace(-1, 2, product(sizes)).view(sizes).clone(); }

/// A flag or a count, with a tensor to work on.
std::vector<Tensors> calls_with(std::initializer_list<Scalar> numbers) {
  std::vector<Tensors> calls;
  for (const Scalar& number : numbers) calls.push_back({full({1}, number), ramp({3, 2})});
  return calls;
}

Tensors branch(In in) {
  return {cond(
      in[0], [](X x) { return x.sin(); }, [](X x) { return x.t().flip({0}).t(); }, in[1])};
}

Tensors branch_that_writes(In in) {
  cond(
      in[0], [&] { in[1].select(1, 0).add_(10); }, [] {});
  return {in[1].sum(0)};
}

Tensors loop(In in) {
  const auto [count, x] =
      while_loop([](X i, X) { return i > 0; },
                 [&](X i, X x) { return std::tuple(i - 1, (x * in[1]).tanh()); }, in[0], in[1]);
  return {count, x};
}

Tensors loop_that_writes(In in) {
  while_loop([&] { return in[0].sub_(1) >= 0; }, [&] { in[1].index_fill_(0, in[0], 7); });
  return {};
}

Tensors running_sum(In in) {
  const auto [last, all] =
      scan([](X sum, X row) { return std::pair(sum + row, (sum * row).sum()); }, zeros({2}), in[1]);
  return {last, all};
}

Tensors rows(In in) {
  return {map([](X row, X count) { return row.mul_(count).exp(); }, in[1], in[0])};
}

Tensors nested(In in) {
  const auto halve = [](X x) {
    return while_loop([](X y) { return y.abs().sum() > 0.5; }, [](X y) { return y / 2; }, x);
  };
  return {map(
      [&](X row) {
        return cond(
            row.sum() > 0, halve, [](X x) { return -x; }, row);
      },
      in[1])};
}

/// The gradient of the last result's sum with respect to the second argument.
template <Tensors (*kFunction)(In)>
Tensors gradient_of(In in) {
  const Tensor x = in[1].clone().requires_grad_();
  kFunction({in[0], x.clone()}).back().sum().backward();
  return {x.grad()};
}

Trial cache() {
  const Tensor seen = zeros({4, 2});
  return {"a cache",
          [=](In in) { return Tensors{seen.index_copy_(0, in[0], in[1].sum(0, true)).cumsum(0)}; },
          calls_with({0, 2, 3}),
          {.buffers = {{"seen", seen}}}};
}

Tensor loss(X images, X kernel, X mean, X variance) {
  const Tensor features =
      batch_norm(conv2d(images, kernel), {}, {}, mean, variance, true, 0.1, 1e-5);
  return cross_entropy_loss(max_pool2d(features.relu_(), 2).flatten(1), tensor({1, 7}));
}

Trial training() {
  const Tensor kernel = randn({2, 1, 3, 3}).requires_grad_(), mean = zeros({2}),
               variance = ones({2});
  const auto step = [=](In in) {
    const Tensor value = loss(in[0], kernel, mean, variance);
    value.backward();
    const NoGradGuard no_grad;
    kernel.sub_(kernel.grad(), 0.1);
    kernel.mutable_grad() = Tensor();
    return Tensors{value.detach()};
  };
  return {
      "training steps",
      step,
      {{randn({2, 1, 6, 6})}, {randn({2, 1, 6, 6})}, {randn({2, 1, 6, 6})}},
      {.parameters = {{"kernel", kernel}}, .buffers = {{"mean", mean}, {"variance", variance}}}};
}

Trial schedule() {
  const Tensor weight = ones({2}), rates = tensor({0.5, 0.25}), second = rates[1];
  return {"a buffer that is fed, and a view of it",
          [=](In in) { return Tensors{weight.sub_(in[1][0] * rates) * second}; },
          calls_with({0, 0, 0}),
          {.parameters = {{"weight", weight}}, .buffers = {{"rates", rates}}},
          [=] { rates.mul_(0.1); }};
}

Trial of_one(const char* name, Tensor (*function)(X), const Tensor& argument) {
  return {name, [=](In in) { return Tensors{function(in[0])}; }, {{argument}}};
}

Tensors new_gradient(In in) {
  in[0].t().sin().sum().backward();
  return {};
}

}  // namespace

std::vector<Trial> program_trials() {
  return {{"cond", branch, calls_with({true, false})},
          {"cond that writes", branch_that_writes, calls_with({true, false})},
          {"gradient of cond", gradient_of<branch>, calls_with({true, false})},
          {"while_loop", loop, calls_with({3, 0, 1})},
          {"while_loop that writes", loop_that_writes, calls_with({2, 0})},
          {"gradient of while_loop", gradient_of<loop>, calls_with({3, 0, 1})},
          {"scan", running_sum, calls_with({0})},
          {"scan of no rows", running_sum, {{ones({1}), ones({0, 2})}}},
          {"gradient of scan", gradient_of<running_sum>, calls_with({0})},
          {"map that writes", rows, calls_with({2, -1})},
          {"while_loop in cond in map", nested, calls_with({0})},
          {"gradient of while_loop in cond in map", gradient_of<nested>, calls_with({0})},
          {"a new gradient", new_gradient, {{ramp({3, 2}).requires_grad_()}}},
          cache(),
          schedule(),
          training()};
}

std::vector<Trial> numeric_trials() {
  const Tensor logits = tensor({-80.0, -30.0, -16.5, 0.5, 30.0}), tall = full({300'000, 2}, 0.3);
  const Tensor wide = tall.view({2, -1}), stamps = tensor({{(int64_t{1} << 60) + 1, int64_t{3}}});
  const Tensor peaked = wide.clone().index_fill_(1, tensor({0}), 1);
  // clang-format off
  return {
      of_one("a small sigmoid", [](X x) { return x.sigmoid(); }, logits),
      of_one("a small sigmoid in float64", [](X x) { return x.sigmoid(); }, logits.to(kFloat64)),
      of_one("a small silu", [](X x) { return silu(x); }, logits),
      of_one("a long sum of columns", [](X x) { return x.sum(0); }, tall),
      of_one("a long sum of rows", [](X x) { return x.sum(1); }, wide),
      of_one("a long mean", [](X x) { return x.mean(0); }, tall),
      of_one("a long variance", [](X x) { return x.var(0); }, cat({tall, -tall})),
      of_one("a long cumsum", [](X x) { return x.cumsum(0); }, tall),
      of_one("a long softmax", [](X x) { return x.softmax(1); }, peaked),
      of_one("a long log_softmax", [](X x) { return x.log_softmax(1); }, peaked),
      of_one("a long logsumexp", [](X x) { return x.logsumexp(1); }, peaked),
      of_one("a large pool", [](X x) { return avg_pool2d(x, {600, 500}); }, tall.view({2, 600, 500})),
      of_one("a sum of large integers", [](X x) { return x.sum(); }, stamps.repeat({3, 1})),
      of_one("a sum that wraps around", [](X x) { return x.sum(kInt32); }, full({5}, INT32_MAX, kInt32)),
      of_one("a round trip through float16", [](X x) { return x.to(kFloat16).to(kFloat32); }, tensor({1e-10, 4097.0, 1e5}))};
  // clang-format on
}

std::vector<Trial> dynamic_trials() {
  const auto sized = [](const char* name, const std::function<Tensor(X)>& function,
                        int64_t most = 5) {
    Trial trial{name, [=](In in) { return Tensors{function(in[0])}; }};
    const int64_t widest = most > 5 ? 2 : 4;
    for (const Dims& sizes :
         {Dims{3, 2}, Dims{1, 1}, Dims{1, widest}, Dims{most, 1}, Dims{most, widest}})
      trial.calls.push_back({ramp(sizes)});
    trial.options.dynamic_sizes = {
        {"input0", {{0, {"rows", 1, most}}, {1, {"columns", 1, widest}}}}};
    return trial;
  };
  const auto writes = [](X x) {
    x.slice(0, x.size(0) / 2).mul_(2);
    x.select(1, x.size(1) - 1).add_(1);
    return x.t().flatten();
  };
  const auto gradient = [](X x) {
    const Tensor leaf = x.clone().requires_grad_();
    return autograd::grad({((leaf - leaf.mean(0)).tanh() * leaf.sum(1, true)).mean()}, {leaf})[0];
  };
  const Tensor filters = ramp({2, 1, 3, 3});
  const auto pools = [](X x) {
    return cat({avg_pool2d(x, {x.size(1), x.size(2)}).flatten(),
                adaptive_avg_pool2d(x, {3, 2}).flatten(),
                avg_pool2d(x, {3}, {2}, {1}, true).flatten(),
                max_pool2d(x, {2}, {2}, {1}, {1}, true).flatten()});
  };
  const auto gradient_of_pools = [=](X x) {
    const Tensor leaf = x.clone().requires_grad_();
    const Tensor all = cat({pools(leaf), conv2d(leaf, filters, {}, {2}, {1}).flatten()});
    return autograd::grad({all.sin().sum()}, {leaf})[0];
  };
  // clang-format off
  return {
      sized("numbers made of sizes", [](X x) { return x * (1.0 / x.numel()) + std::sqrt(x.size(0)) + x.size(1) % 3; }),
      sized("an exponent made of sizes", [](X x) { return x.abs().pow(x.size(0) / 2.0 - 1) + x.pow(x.size(1)); }),
      sized("factors made of sizes", [](X x) { return addmm(x.sub(x.sin(), x.size(0)), x, x.t().mm(x), x.size(0) - 1, 1.0 / x.size(1)).lerp(x, 1.0 / x.size(0)); }),
      sized("a roll by another size", [](X x) { return x.roll({x.size(1)}, {0}) + x.roll({-2}, {1}); }),
      sized("factories", [](X x) { return cat({arange(1.0, x.numel() + 1), ones({(x.size(0) + 1) / 2}), eye(x.size(1)).flatten()}); }),
      sized("a part that may be empty", [](X x) { return cat({x.slice(0, 1), x.flip({0})}); }),
      sized("writes at dynamic places", writes),
      sized("a gradient", gradient),
      sized("attention", [](X x) { return scaled_dot_product_attention(x, x, x, {}, 0, true); }),
      sized("a convolution", [=](X x) { return max_pool2d(conv2d(x.unsqueeze(0), filters, {}, {2}, {1}), {3}, {2}, {1}); }),
      sized("pools that follow the sizes", [=](X x) { return pools(x.unsqueeze(0)); }),
      sized("their gradient, and a convolution's", [=](X x) { return gradient_of_pools(x.unsqueeze(0)); }),
      sized("a map", [](X x) { return map([](X row) { return row.softmax(0) * row.size(0); }, x); }),
      sized("a sum that may be long", [](X x) { return x.exp().sum(0); }, 260)};
  // clang-format on
}

std::vector<Trial> operator_trials(DType dtype, int64_t side) {
  std::vector<Trial> trials;
  for (const Sample& sample : samples(side)) {
    if (sample.has(kSizedByValues | kUninitialised) || sample.op().has(kGrows)) continue;
    try {
      sample(sample.operands(dtype));
    } catch (const Error&) {
      continue;
    }
    std::ostringstream name;
    name << sample << " in " << dtype;
    trials.push_back({name.str(), sample, {sample.operands(dtype)}});
  }
  return trials;
}

// The side is the length of the last argument. The others hold the operands' elements, padded.
std::vector<Trial> dynamic_operator_trials() {
  constexpr int64_t kLongest = 9;
  std::vector<std::vector<Trial>> tables;
  for (int64_t side = kSmall; side <= kLongest; ++side)
    tables.push_back(operator_trials(kFloat32, side));
  std::vector<Trial> trials;
  for (std::size_t row = 0; row < tables[0].size(); ++row) {
    std::vector<Trial> by_side;
    by_side.reserve(tables.size());
    for (const std::vector<Trial>& table : tables) by_side.push_back(table.at(row));
    Trial& trial = trials.emplace_back(
        Trial{by_side[0].name, [by_side](In in) {
                const Trial& sized = by_side.at(in.back().size(0) - kSmall);
                Tensors operands;
                for (X model : sized.calls[0])
                  operands.push_back(
                      in[operands.size()].slice(0, 0, model.numel()).view(model.sizes()).clone());
                return sized.function(operands);
              }});
    for (const int64_t side : {kLongest, kSmall, kSmall + 1}) {
      Tensors& call = trial.calls.emplace_back();
      for (X operand : by_side[side - kSmall].calls[0]) {
        const int64_t room = by_side.back().calls[0][call.size()].numel() + 1;
        call.push_back(cat({operand.flatten(), zeros({room - operand.numel()}, operand.dtype())}));
      }
      call.push_back(zeros({side}));
    }
    trial.options.dynamic_sizes = {
        {"input" + std::to_string(trial.calls[0].size() - 1), {{0, {"side", kSmall, kLongest}}}}};
  }
  return trials;
}

}  // namespace limpid::test
