// A tensor that only an untaken branch or an idle loop uses gets no gradient, rather than zeros.
#include <limpid/graph/control_flow.h>

#include "every_way.h"

namespace limpid::test {
namespace {

Tensor leaf(double value) { return full({}, value, requires_grad()); }

class MissingGradients : public EveryWay {
 protected:
  /// The function takes a number and three weights, which must get the gradients of the plain code.
  static void expect_plain(const Function& function) {
    for (const int64_t n : {0, 1, 2, 3}) {
      const auto gradients = [&](const Function& way) {
        const Tensors weights{leaf(2), leaf(3), leaf(5)};
        const Tensor result = way({tensor(n), weights[0], weights[1], weights[2]})[0];
        if (result.requires_grad()) result.sum().backward();
        std::vector<std::optional<double>> found;
        for (const Tensor& w : weights) {
          found.push_back(w.grad().defined() ? std::optional(w.grad().item<double>())
                                             : std::nullopt);
        }
        return found;
      };
      EXPECT_EQ(gradients(in_this_way(function)), gradients(function)) << "for " << n;
    }
  }
};

Tensor choose(const Tensor& pred, const Tensor& a, const Tensor& b) {
  return cond(
      pred, [&] { return a * 2; }, [&] { return b.square(); });
}

TEST_P(MissingGradients, UntakenBranch) {
  expect_plain([](const Tensors& in) { return Tensors{choose(in[0] > 0, in[1], in[2] * in[3])}; });
  expect_plain([](const Tensors& in) { return Tensors{choose(in[0] > 0, in[1], in[2]) + in[2]}; });
  expect_plain([](const Tensors& in) {
    return Tensors{choose(in[0] > 1, choose(in[0] > 2, in[1], in[2]), in[3])};
  });
}

TEST_P(MissingGradients, TakenBranchMayGiveRealZeros) {
  expect_plain([](const Tensors& in) {
    return Tensors{cond(
        in[0] > 0, [&] { return in[1].sign(); }, [&] { return in[2] * 0; })};
  });
}

TEST_P(MissingGradients, LoopWithTooFewIterations) {
  expect_plain([](const Tensors& in) {
    const auto [i, a, b] =
        while_loop([&](const Tensor& n, const Tensor&, const Tensor&) { return n < in[0]; },
                   [&](const Tensor& n, const Tensor&, const Tensor& y) {
                     return std::tuple(n + 1, y, y * in[3]);
                   },
                   tensor(0), in[1], in[2]);
    return Tensors{a};
  });
}

TEST_P(MissingGradients, BranchInsideALoop) {
  expect_plain([](const Tensors& in) {
    const auto cell = [&](const Tensor& h, const Tensor& i) {
      return std::pair(h * choose(i < in[0], in[1], in[2]), h);
    };
    return Tensors{scan(cell, in[3], arange(3)).first};
  });
}

TEST_P(MissingGradients, UnusedResultOfALoop) {
  expect_plain([](const Tensors& in) {
    const auto [first, second] =
        map([&](const Tensor& x) { return std::pair(x * in[1], x * in[2]); }, arange(2));
    return Tensors{first, second};
  });
}

INSTANTIATE_TEST_SUITE_P(All, MissingGradients, every_way(), way_name);

TEST(MissingGradientsInside, StepIsRefusedUnlessTheGradientExists) {
  const Tensor a = leaf(1), b = leaf(1);
  optim::SGD optimizer({a, b}, {.lr = 0.5, .weight_decay = 0.5});
  const auto step = [&](const Tensor& pred, bool set_to_none) {
    optimizer.zero_grad(set_to_none);
    (choose(pred, a, b) + a).backward();
    optimizer.step();
  };
  const auto program = export_program(step, std::tuple(tensor(true), true));
  EXPECT_THAT(refusal([&] { program(tensor(true), true); }), HasSubstr("a grad of zeros first"));
  EXPECT_THAT(stack({a, b}), HasValues({1, 1}));
  program(tensor(false), true);
  EXPECT_THAT(stack({a, b}), HasValues({0.25, -0.25}));
  export_program(step, std::tuple(tensor(true), false))(tensor(true), false);
  EXPECT_THAT(b, HasValues({-0.1875}));
}

TEST(MissingGradientsInside, ProgramInAnotherPassesThemOn) {
  const Tensor a = leaf(1), b = leaf(1);
  const auto inner = export_program([&](const Tensor& p) { return choose(p, a, b); }, tensor(true));
  export_program([&](const Tensor& p) { return inner(p) * 3; }, tensor(true))(tensor(true))
      .backward();
  EXPECT_THAT(a.grad(), HasValues({6}));
  EXPECT_FALSE(b.grad().defined());
}

TEST(MissingGradientsInside, OneCarriedValueGivesNoneToAnother) {
  const Tensor a = leaf(1), b = leaf(1);
  const auto both = [&](const Tensor& xs) {
    const auto cell = [](const Tensors& state, const Tensor& x) {
      return std::pair(Tensors{state[0] * x, state[1] * x}, x);
    };
    return scan(cell, Tensors{a, b}, xs).first;
  };
  export_program(both, ones(3))(ones(3))[0].backward();
  EXPECT_THAT(a.grad(), HasValues({1}));
  EXPECT_FALSE(b.grad().defined());
}

TEST(MissingGradientsInside, RecurrenceNeedsNoCheck) {
  const Tensor w = leaf(2);
  const auto slope = [&](const Tensor& xs) {
    const auto cell = [&](const Tensor& h, const Tensor& x) { return std::pair(h * w + x, h * w); };
    return autograd::grad({scan(cell, ones({}), xs).second.sum()}, {w})[0];
  };
  const auto program = export_program(slope, ones(3));
  EXPECT_THAT(program.graph().str(), Not(HasSubstr("bool")));
  EXPECT_THAT(program(ones(3)), HasValues({slope(ones(3)).item<double>()}));
}

}  // namespace
}  // namespace limpid::test
