// Programs that once told a captured function from an eager one.
#include <fuzz/programs/ingredients.h>
#include <fuzz/programs/trial.h>
#include <limpid/graph/export.h>
#include <support/matchers.h>

namespace limpid::fuzz {
namespace {

using test::HasSubstr;
using test::refusal;

constexpr Way kExported{Way::Exported};

Tensor leaf(const Dims& sizes) { return numbers(sizes, 1, kFloat64).requires_grad_(); }

TEST(Found, AnExampleThatIsAlsoClosedOver) {
  const Script script = [](Trial& trial) {
    const Tensor x = zeros(2), other = ones(2);
    const Function f = trial.wrap([&](const Tensors& in) { return Tensors{x.add_(1) + in[0]}; });
    trial.observe({f({x})[0], f({other})[0], x, other});
  };
  EXPECT_EQ(difference(script, kExported), "");
}

TEST(Found, AViewThatIsFirstUsedAfterItsBaseWasWritten) {
  const Script script = [](Trial& trial) {
    const Tensor w = leaf({2, 3}), base = w.clone(), row = base[0];
    const Function f = trial.wrap([&](const Tensors& in) {
      in[0].neg_();
      return Tensors{row * 2};
    });
    loss_of(f({base})).backward();
    trial.observe({w});
  };
  EXPECT_EQ(difference(script, kExported), "");
}

TEST(Found, APassFromOneResultReachesWhatEagerModeReaches) {
  const Script script = [](Trial& trial) {
    const Tensor a = leaf(2), b = leaf(2), c = leaf({1, 1});
    const Function f = trial.wrap([&](const Tensors&) {
      return Tensors{a * 2, b.clone().zero_(), c.diagonal(1), c[0]};
    });
    const Tensors results = f({});
    loss_of({results[0], results[2]}).backward();
    trial.observe({a, b, c});
  };
  EXPECT_EQ(difference(script, kExported), "");
}

TEST(Found, APassFromOneResultIsRefusedWhatWasOverwritten) {
  const Script script = [](Trial& trial) {
    const Tensor x = leaf(2).clone();
    const Function f = trial.wrap([&](const Tensors&) { return Tensors{x.mul_(2) * x}; });
    const Tensors results = f({});
    x.add_(1);
    trial.attempt([&] { loss_of(results).backward(); });
  };
  EXPECT_EQ(difference(script, kExported), "");
}

TEST(Found, ALeafThatIsDetachedAndThenWritten) {
  const Script script = [](Trial& trial) {
    const Tensor w = leaf(2), copy = w.clone();
    trial.wrap([&](const Tensors&) { return Tensors{w.detach_().mul_(copy)}; })({});
    loss_of({w}).backward();
    trial.observe({w});
  };
  EXPECT_EQ(difference(script, kExported), "");
}

TEST(Found, AViewThatLeftItsBase) {
  const Script script = [](Trial& trial) {
    const Tensor base = zeros({2, 2}), row = base[0];
    base.set_(ones(2));
    const Tensor first = base.alias(), second = base.alias();
    const Function f = trial.wrap([&](const Tensors&) { return Tensors{row + first, second[0]}; });
    trial.observe(f({}));
  };
  EXPECT_EQ(difference(script, kExported), "");
}

TEST(Found, ARefusalOnTheWayToALeafThatIsGone) {
  const Script script = [](Trial& trial) {
    const Function f = trial.wrap([](const Tensors&) { return Tensors{leaf(2).exp().neg_()}; });
    trial.attempt([&] { loss_of(f({})).backward(); });
  };
  EXPECT_EQ(difference(script, kExported), "");
}

TEST(Found, ARefusalThatTheFunctionCaught) {
  const Script script = [](Trial& trial) {
    const Function f = trial.wrap(
        [&](const Tensors& in) { return Tensors{trial.attempt([&] { in[0].neg_(); })}; });
    trial.observe({f({leaf(2)})[0], f({leaf(2).clone()})[0]});
  };
  EXPECT_EQ(difference(script, kExported), "");
}

TEST(Found, AWriteToPartOfAValueThatIsAnExpansion) {
  const Script script = [](Trial& trial) {
    const Tensor x = arange(4), one = x.slice(0, 2, 3);
    trial.wrap([&](const Tensors&) { return Tensors{x.copy_(one), x.slice(0, 2, 3).neg_()}; })({});
    trial.observe({x});
  };
  EXPECT_EQ(difference(script, {Way::Frozen}), "");
}

TEST(Found, AViewOfAViewThatBecameALeaf) {
  const Script script = [](Trial& trial) {
    const Tensor row = zeros({2, 2})[0];
    const Tensor result =
        trial.wrap([&](const Tensors&) { return Tensors{row.requires_grad_()[1]}; })({})[0];
    trial.attempt([&] { result.neg_(); });
  };
  EXPECT_EQ(difference(script, kExported), "");
}

TEST(Found, AChangeOfGeometryToAViewOfWhatIsLaterALeaf) {
  const Script script = [](Trial& trial) {
    const Function f = trial.wrap([](const Tensors& in) {
      in[0].alias().unsqueeze_(0);
      return Tensors();
    });
    f({leaf(2).clone()}), f({leaf(2)});
  };
  EXPECT_EQ(difference(script, kExported), "");
}

TEST(Found, TheGradModeMattersToALeafThatTheFunctionMakes) {
  const auto slope = [](const Tensor& x) {
    const Tensor own = x.clone().requires_grad_();
    return autograd::grad({own.square().sum()}, {own})[0];
  };
  const auto program = export_program(slope, ones(2));
  const NoGradGuard no_grad;
  EXPECT_THAT(refusal([&] { program(ones(2)); }), HasSubstr("expected gradients to be on"));
}

TEST(Found, AGradientThatWouldLackWhatLiesOutsideIsRefused) {
  const Tensor w = leaf(2), unrelated = leaf(2).clone();
  const auto slope = [&](const Tensor& x) { return autograd::grad({(x * w).sum()}, {w})[0]; };
  EXPECT_THAT(refusal([&] { export_program(slope, w.clone()); }), HasSubstr("before the capture"));
  const auto program = export_program(slope, unrelated);
  EXPECT_TRUE(program(unrelated).equal(unrelated));
  EXPECT_THAT(refusal([&] { program(w.clone()); }), HasSubstr("not to be computed from"));
}

TEST(Found, AUsersOperatorWritesWhatWasCopiedFromABroadcast) {
  const Script script = [](Trial& trial) {
    const Tensor x = zeros({3, 3}, kFloat64), y = numbers({3, 3}, 72, kFloat64);
    trial.wrap([&](const Tensors& in) {
      accumulate(in[0].copy_(y.sum(1, true)), y);
      return Tensors();
    })({x});
    trial.observe({x});
  };
  EXPECT_EQ(difference(script, {Way::Exported, 0}), "");
  EXPECT_EQ(difference(script, {Way::Exported, 1}), "");
}

TEST(Found, AWriteToAnOperandThatTheWantedGradientDoesNotRead) {
  const Script script = [](Trial& trial) {
    const Tensor w = leaf({2, 3, 5}), grad = w.clone();
    const Tensor input = drawn("layer_norm_backward", 1, 0, kFloat64);
    const Function f = trial.wrap([&](const Tensors& in) {
      return Tensors{sample("layer_norm_backward", 1, {input, Tensor(), in[0]})[0]};
    });
    const Tensor result = f({grad})[0];
    grad.neg_();
    loss_of({result}).backward();
    trial.observe({w});
  };
  EXPECT_EQ(difference(script, kExported), "");
}

}  // namespace
}  // namespace limpid::fuzz
