// vmap and the transforms that differentiate, on imperative functions and in every way of running.
#include <limpid/autograd/checkpoint.h>
#include <limpid/graph/compile.h>
#include <limpid/graph/control_flow.h>
#include <limpid/graph/export.h>
#include <limpid/graph/transforms.h>
#include <limpid/nn/nn.h>

#include "reference_device.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

using func::vmap;
using Tensors = std::vector<Tensor>;
using X = const Tensor&;

Tensor table() { return arange(6.0).view({2, 3}); }

TEST(Vmap, RunsTheFunctionOnceAndCallsEachOperatorOnce) {
  const Tensor x = table(), w = ones({3, 2});
  int calls = 0;
  OpLog log;
  const Tensor y = vmap([&](X row) { return ++calls, row.matmul(w).relu(); })(x);
  EXPECT_THAT(y, HasValues({3, 3, 12, 12}));
  EXPECT_EQ(calls, 1);
  EXPECT_THAT(log.names(), testing::Contains("matmul").Times(1));
}

TEST(Vmap, TakesDimensionsAndContainers) {
  struct Pair {
    Tensor first, second;
  };
  const auto scale = [](const Pair& in, X shared, double factor) {
    return std::tuple(in.first * in.second * factor, shared + 1, in.first.sum());
  };
  const auto [product, shared, sum] =
      vmap(scale, {-1, std::nullopt, std::nullopt}, {1, std::nullopt, 0})(Pair{table(), table()},
                                                                          ones(1), 2.0);
  EXPECT_THAT(product, HasValues({0, 2, 8, 18, 32, 50}));
  EXPECT_THAT(shared, HasValues({2}));
  EXPECT_THAT(sum, HasValues({3, 5, 7}));
  EXPECT_EQ(vmap([](X row) { return row.exp().sum(); })(ones({0, 3})).sizes(), Dims{0});
}

TEST(Vmap, WritesReachEachRowOfAnArgumentAndOfWhatTheFunctionMakes) {
  const Tensor x = table();
  const Tensor y = vmap([](X row) {
    const Tensor made = zeros({2, 2}), literal = tensor({1.0, 1.0}), corner = made[1];
    row.slice(0, 1).mul_(10);
    made.diagonal().copy_(row.slice(0, 0, 2));
    return corner + literal.add_(row[0]);
  })(x);
  EXPECT_THAT(x, HasValues({0, 10, 20, 3, 40, 50}));
  EXPECT_THAT(y, HasValues({1, 11, 4, 44}));
}

TEST(Vmap, ARowWithGapsIsCopiedWhereTheLoopsWouldBe) {
  const Tensor x = table();
  const auto on_column = [](X column) {
    column[1].mul_(2);
    return column.contiguous().add_(100);
  };
  EXPECT_THAT(vmap(on_column, 1)(x), HasValues({100, 106, 101, 108, 102, 110}));
  EXPECT_THAT(x, HasValues({0, 1, 2, 6, 8, 10}));
}

TEST(Vmap, RefusesWhatTheRowsWouldDoDifferently) {
  const Tensor x = table(), total = zeros(3);
  Tensor kept;
  EXPECT_EQ(refusal([&] { vmap([&](X row) { total.add_(row); })(x); }),
            "add_.Tensor: every row of the vmap would write to the same float32[3]; map that "
            "tensor, or return the new value");
  EXPECT_THAT(refusal([&] { vmap([&](X) { total.add_(1); })(x); }), HasSubstr("every row"));
  EXPECT_THAT(refusal([&] { vmap([](X row) { row[0].item<float>(); })(x); }),
              HasSubstr("other elements in each row"));
  EXPECT_THAT(refusal([&] { vmap([](X row) { return row.nonzero(); })(x); }),
              HasSubstr("may differ from row to row"));
  EXPECT_THAT(refusal([&] { vmap([](X a, X) { a.add_(1); })(x, x); }), HasSubstr("shares memory"));
  EXPECT_THAT(refusal([&] { vmap([](X a, X) { return a; })(x, x.t()); }),
              HasSubstr("as many rows in each mapped tensor, got 2 and 3"));
  EXPECT_THAT(refusal([&] {
                vmap([](X a) { return a; }, {0, 0})(x);
              }),
              HasSubstr("each of 1 arguments, got 2"));
  EXPECT_THAT(refusal([&] { vmap([](X a) { return a; }, 0, {std::nullopt})(x); }),
              HasSubstr("needs a dimension"));
  EXPECT_THAT(refusal([&] { vmap([](X a) { a.sum().backward(); })(table().requires_grad_()); }),
              HasSubstr("use func::grad"));
  const auto draws = [](X row) {
    return cond(
        row[0] > 0, [] { return rand(1); }, [] { return ones(1); });
  };
  EXPECT_THAT(refusal([&] { vmap(draws)(x); }), HasSubstr("every row"));
  vmap([&](X row) { kept = row; })(x);
  EXPECT_THAT(refusal([&] { kept + 1; }), HasSubstr("a vmap that has ended"));
  EXPECT_THAT(total, HasValues({0, 0, 0}));
  EXPECT_THAT(x, HasValues({0, 1, 2, 3, 4, 5}));
}

TEST(Vmap, DrawsAnewForEachRow) {
  const auto draws = vmap(vmap([](X row) {
                       return cat({rand(8), dropout(ones(64), 0.5, true), randperm(16).to(kFloat32),
                                   row.multinomial(16, true).to(kFloat32)});
                     }))(ones({2, 2, 9}))
                         .flatten(0, 1)
                         .split_with_sizes({8, 64, 16, 16}, 1);
  for (const Tensor& each : draws) {
    EXPECT_THAT((each.unsqueeze(0) == each.unsqueeze(1)).all(2).sum(), HasValues({4}));
  }
}

TEST(Vmap, RefusesAMappedGenerator) {
  const auto draw = [](X state) {
    return call_by_name("rand.generator", {state, Dims{4}, 0.0, 1.0, kFloat32})[0];
  };
  EXPECT_THAT(refusal([&] {
                vmap(draw)(arange(4).view({2, 2}));
              }),
              HasSubstr("share one generator"));
}

Tensor branchy(X row) {
  const Tensor steps = zeros({});
  const Tensor halved = while_loop([](X v) { return v.sum() > 1; },
                                   [&](X v) { return steps.add_(1), v / 2; }, row.clone().abs());
  const auto root = [&] { return row.sqrt(); };
  const auto negated = [&] { return row.mul_(-2) * 1; };
  return cond(row.sum() > 0, root, negated) + halved + steps;
}

TEST(Vmap, FollowsEachRowsOwnBranchesAndLoops) {
  const auto run = [](const std::function<Tensor(X)>& function) {
    const Tensor leaf = tensor({{4.0, 9.0}, {-1.0, -0.5}, {0.25, 0.25}}, requires_grad()),
                 x = leaf.clone();
    const Tensor y = function(x);
    (y.sum() + x.sum()).backward();
    return cat({y, x, leaf.grad()});
  };
  const Tensor expected = run([](X x) {
    return stack({branchy(x[0]), branchy(x[1]), branchy(x[2])});
  });
  EXPECT_TRUE(run(vmap(branchy)).allclose(expected)) << run(vmap(branchy)) << expected;
}

struct Reversed : autograd::Function<Reversed> {
  static Tensor forward(autograd::AutogradContext*, X x) { return x.clone(); }
  static Tensors backward(autograd::AutogradContext*, Tensors grads) { return {-grads[0]}; }
};

TEST(Vmap, AutogradGoesThroughItAsThroughTheLoop) {
  const auto gradients = [](bool as_loop) {
    manual_seed(0);
    const Tensor x = randn({3, 1, 4, 4}, dtype(kFloat64).requires_grad(true));
    const Tensor kernel = randn({2, 1, 3, 3}, x.options().requires_grad(true)),
                 w = randn({2, 8}, x.options().requires_grad(true));
    const auto net = [&](X image) {
      const Tensor h = conv2d(image, kernel).tanh().flatten() * 1;
      h[0].mul_(3);
      return Reversed::apply(linear(h, w)) * h.detach()[1] + w.matmul(h);
    };
    const Tensor y = as_loop ? stack({net(x[0]), net(x[1]), net(x[2])}) : vmap(net)(x);
    Tensors first = autograd::grad({y.square().sum()}, {x, kernel, w}, {}, true, true);
    (first[0].square().sum() + first[1].square().sum() + first[2].square().sum()).backward();
    return cat({first[2].flatten(), first[1].flatten(), x.grad().flatten(), kernel.grad().flatten(),
                w.grad().flatten()});
  };
  EXPECT_TRUE(gradients(false).allclose(gradients(true), 1e-10, 1e-10));
}

struct Ones : autograd::Function<Ones> {
  static Tensor forward(autograd::AutogradContext*, X x) { return x.clone(); }
  static Tensors backward(autograd::AutogradContext*, Tensors grads) {
    return {ones(grads[0].sizes())};
  }
};

TEST(Vmap, CountsEachRowOnceWhereAResultOrAGradientIsTheSameInAll) {
  const std::function<Tensor(X, X)> functions[]{[](X, X w) { return w; },
                                                [](X row, X w) { return (row * w).floor(); },
                                                [](X row, X w) { return (row * w).copy_(w); },
                                                [](X row, X w) { return Ones::apply(row + w); }};
  for (const auto& function : functions) {
    const auto gradient = [&](bool as_loop) {
      const Tensor x = table(), leaf = ones(3, requires_grad()), w = leaf * 2;
      const auto each = [&](X row) { return function(row, w); };
      const Tensor y = as_loop ? stack({each(x[0]), each(x[1])}) : vmap(each)(x);
      (y.sum() + w.sum()).backward();
      return leaf.grad();
    };
    EXPECT_TRUE(gradient(false).equal(gradient(true))) << &function - functions;
  }
}

TEST(Vmap, MovesRowsBetweenDevices) {
  const Tensor y = vmap([](X row) { return (row.to(reference::device()) * 2).cpu(); })(table());
  EXPECT_EQ(y.device(), kCPU);
  EXPECT_THAT(y, HasValues({0, 2, 4, 6, 8, 10}));
}

TEST(Transforms, FollowTheRandomNumbersOfACheckpoint) {
  const auto drop = [](X v) {
    return autograd::checkpoint([](X u) { return dropout(u, 0.5, true).square(); }, v);
  };
  const Tensor x = ones({3, 16}, requires_grad()), y = vmap(drop)(x);
  y.sum().backward();
  EXPECT_TRUE(x.grad().equal(y * 2));
  manual_seed(0);
  const Tensor expected = diag(drop(ones(16)) * 2);
  manual_seed(0);
  EXPECT_TRUE(func::jacrev(drop)(ones(16)).equal(expected));
}

TEST(Vmap, ABackwardPassNoticesAnOverwrittenArgument) {
  const Tensor x = table(), w = ones(3, requires_grad());
  const Tensor y = vmap([&](X row) { return row * w; })(x);
  x.zero_();
  EXPECT_THAT(refusal([&] { y.sum().backward(); }), HasSubstr("overwritten"));
}

TEST(Vmap, MakesNoGradientForEachRowOfASharedWeight) {
  const Tensor x = ones({64, 128}), w = ones({128, 128}, requires_grad());
  const Tensor loss = vmap([&](X row) { return linear(row, w); })(x).sum();
  const int64_t before = bytes_allocated();
  loss.backward();
  EXPECT_LT(bytes_allocated() - before, 8 * w.nbytes());
  EXPECT_THAT(w.grad()[5][7], HasValues({64}));
}

TEST(Grad, TakesContainersAndWritesAndLeavesNoHistory) {
  const Tensor x = tensor({1.0, 2.0});
  const auto loss = [](double factor, const NamedTensors& p) {
    p.at("x").mul_(factor);
    return std::pair(p.at("x").square().sum(), p.at("x") + 1);
  };
  const auto [gradients, value] =
      func::grad_and_value<1>(loss)(3.0, NamedTensors{{"x", x}, {"unused", ones(1)}});
  EXPECT_THAT(gradients.at("x"), HasValues({18, 36}));
  EXPECT_THAT(gradients.at("unused"), HasValues({0}));
  EXPECT_THAT(value.second, HasValues({4, 7}));
  EXPECT_THAT(x, HasValues({3, 6}));
  EXPECT_FALSE(x.requires_grad() || value.first.requires_grad() ||
               gradients.at("x").requires_grad());
  EXPECT_THAT(refusal([] { func::grad([](X v) { return v; })(ones(2)); }),
              HasSubstr("grad: expected the function to give a tensor with one element"));
  EXPECT_THAT(refusal([] { func::grad([](X v) { return v; })(tensor(1)); }),
              HasSubstr("expected floating-point"));
  const auto writes_twice = [&](X v) { return x[0].add_(1), v[1].add_(1).sum(); };
  EXPECT_THAT(refusal([&] { func::grad(writes_twice)(x); }), HasSubstr("by another name"));
}

TEST(Grad, NestsAndWorksWithGradientsOff) {
  const auto cube = [](X v) { return v * v * v; };
  EXPECT_THAT(func::grad(func::grad(func::grad(cube)))(tensor(2.0)), HasValues({6}));
  EXPECT_FALSE(func::grad(func::grad(cube))(tensor(2.0)).requires_grad());
  // The inner derivative must not take the outer variable for its own.
  const auto confusing = [](X a) { return a * func::grad([&](X b) { return a + b; })(a); };
  EXPECT_THAT(func::grad(confusing)(tensor(3.0)), HasValues({1}));

  const Tensor w = tensor(2.0, requires_grad());
  func::grad([&](X v) { return cube(v * w); })(tensor(1.0)).backward();
  EXPECT_THAT(w.grad(), HasValues({36}));
  const NoGradGuard no_grad;
  EXPECT_THAT(func::grad(cube)(w), HasValues({12}));
}

TEST(Jacobians, AgreeInBothModes) {
  const auto f = [](X v) {
    return stack({v[0] * v[1], v[1].exp().add_(1).log() * 0 + v[2].square()});
  };
  const auto plain = [](X v) { return stack({v[0] * v[1], v[2].square()}); };
  const Tensor x = tensor({1.0, 2.0, 3.0});
  EXPECT_THAT(func::jacfwd(f)(x), HasValues({2, 1, 0, 0, 0, 6}));
  EXPECT_THAT(func::jacrev(plain)(x), HasValues({2, 1, 0, 0, 0, 6}));
  const auto scalar = [&](X v) { return plain(v).sum(); };
  for (const Tensor& h :
       {func::hessian(scalar)(x), func::jacfwd(func::jacrev(scalar))(x),
        func::jacrev(func::jacfwd(scalar))(x), func::jacfwd(func::jacfwd(scalar))(x),
        vmap(func::hessian(scalar))(stack({x, x}))[1]}) {
    EXPECT_THAT(h, HasValues({0, 1, 0, 1, 0, 0, 0, 0, 2}));
  }
  const auto [y, pull_back] = func::vjp(plain, x);
  y.zero_();
  EXPECT_THAT(pull_back(tensor({1.0, 0.0})), HasValues({2, 1, 0}));
  EXPECT_THAT(pull_back(tensor({0.0, 1.0})), HasValues({0, 0, 6}));
  EXPECT_THAT(refusal([&] { func::jvp(plain, x, ones(2)); }),
              HasSubstr("jvp: expected sizes [3] for tangent 0, got [2]"));
}

struct Opaque : autograd::Function<Opaque> {
  static Tensor forward(autograd::AutogradContext*, X x) { return x * 2; }
  static Tensors backward(autograd::AutogradContext*, Tensors grads) {
    return {grads[0].detach() * 2};
  }
};

TEST(Jvp, FollowsDetachAndCustomFunctionsOrRefusesThem) {
  const auto slope = [](const auto& f) { return func::jvp(f, tensor(3.0), tensor(1.0)).second; };
  EXPECT_THAT(slope([](X v) { return v * v.detach(); }), HasValues({3}));
  EXPECT_THAT(slope([](X v) { return Reversed::apply(v); }), HasValues({-1}));
  EXPECT_THAT(refusal([&] { slope([](X v) { return Opaque::apply(v); }); }),
              HasSubstr("can itself be differentiated"));
}

TEST(FunctionalCall, RunsAnEnsembleAndLeavesTheModuleAsItWas) {
  const nn::Linear first(3, 2), second(3, 2);
  const Tensor x = table(), before = first(x);
  const NamedTensors both = func::stack_state({first->state_dict(), second->state_dict()});
  const Tensor y =
      vmap([&](const NamedTensors& state) { return func::functional_call(first, state, x); })(both);
  EXPECT_TRUE(y.allclose(stack({before, second(x)})));
  EXPECT_THAT(refusal([&] {
                func::functional_call(first, {{"wait", x}}, x);
              }),
              HasSubstr("no parameter or buffer `wait`"));
  EXPECT_THAT(refusal([&] { func::functional_call(first, second->state_dict(), ones(5)); }),
              HasSubstr("linear"));
  first(x).sum().backward();
  EXPECT_TRUE(first(x).equal(before));
  EXPECT_THAT(first->bias.grad(), HasValues({2, 2}));
}

TEST(FunctionalCall, TakesTiedWeightsTwiceOnlyIfTheyAreTheSame) {
  const nn::Linear layer(3, 2);
  layer->register_parameter("tied", layer->weight);
  NamedTensors state = layer->state_dict();
  EXPECT_TRUE(func::functional_call(layer, state, table()).equal(layer(table())));
  state["tied"] = ones({2, 3});
  EXPECT_THAT(refusal([&] { func::functional_call(layer, state, table()); }), HasSubstr("tied"));
}

TEST(Transforms, GiveTheSameInEveryWayOfRunning) {
  const nn::Linear layer(3, 2);
  const auto program = [&](X x, X w) {
    const auto loss = [&](X weight, X row) {
      return func::functional_call(layer, {{"weight", weight}, {"bias", weight.sum(1)}}, row)
          .tanh()
          .sum();
    };
    const Tensor per_sample = vmap(func::grad(loss), {std::nullopt, 0})(w, x.clone());
    const auto written = [&](X row) {
      const Tensor made = zeros(3, row.options());
      made[1].add_(row.mul_(0.5)[2]);
      return cond(
          row.sum() > 2, [&] { return made + row; }, [&] { return made * w[0]; });
    };
    const Tensor slope = func::jvp([](X v) { return v.sin(); }, w, w).second;
    return cat({per_sample.flatten(), vmap(written)(x).flatten(), slope.flatten()});
  };
  using Program = std::function<Tensor(X, X)>;
  const auto run = [](const Program& way, Device device = kCPU) {
    const Tensor x = table().to(device), w = (table() / 10).to(device).requires_grad_();
    const Tensor y = way(x, w);
    y.square().sum().backward();
    return cat({y.detach(), x.flatten(), w.grad().flatten()}).cpu();
  };
  const Tensor expected = run(program);
  const Program ways[]{functionalize(program), functionalize(program, Remove::MutationsAndViews),
                       compile(program), compile(program, {.frozen = true}),
                       export_program(program, std::tuple(table(), table().requires_grad_()))};
  for (const Program& way : ways) {
    for (int call = 0; call < 3; ++call)
      EXPECT_TRUE(run(way).allclose(expected, 1e-5, 1e-6)) << &way - ways;
  }
  EXPECT_TRUE(run(program, reference::device()).allclose(expected, 1e-5, 1e-6));
}

TEST(Transforms, TakeCompiledAndGuardedFunctions) {
  const auto step = [](X row) { return row[0].add_(1), row.sin().sum(); };
  const std::function<Tensor(X)> ways[]{step, functionalize(step), compile(step),
                                        compile(step, {.frozen = true})};
  const Tensor expected = (table() + tensor({1.0, 0.0, 0.0})).cos();
  for (const auto& way : ways) {
    const Tensor x = table();
    EXPECT_TRUE(vmap(func::grad(way))(x).allclose(expected)) << &way - ways;
    EXPECT_THAT(x, HasValues({1, 1, 2, 4, 4, 5}));
  }
}

}  // namespace
}  // namespace limpid::test
