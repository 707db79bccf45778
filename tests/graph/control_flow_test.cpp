#include <limpid/graph/control_flow.h>

#include "every_way.h"

namespace limpid::test {
namespace {

// Each test is written once over these two, so that it is its own reference.
struct Plain {
  static auto cond(const Tensor& pred, auto if_true, auto if_false, auto... operands) {
    return (pred.item<bool>() ? if_true(operands...) : if_false(operands...)).clone();
  }
  static Tensors while_loop(auto test, auto body, Tensors carried) {
    while (test(carried).template item<bool>()) carried = body(carried);
    for (Tensor& each : carried) each = each.clone();
    return carried;
  }
  static std::pair<Tensor, Tensor> scan(auto body, Tensor carry, const Tensor& xs) {
    Tensors ys;
    for (int64_t i = 0; i < xs.size(0); ++i) {
      const auto [next, y] = body(carry, xs[i]);
      carry = next;
      ys.push_back(y.clone());
    }
    return {carry.clone(), stack(ys)};
  }
  static Tensor map(auto body, const Tensor& xs, auto... args) {
    Tensors ys;
    for (int64_t i = 0; i < xs.size(0); ++i) ys.push_back(body(xs[i], args...).clone());
    return stack(ys);
  }
};

struct Nodes {
  static auto cond(auto... all) { return limpid::cond(all...); }
  static auto while_loop(auto... all) { return limpid::while_loop(all...); }
  static auto scan(auto... all) { return limpid::scan(all...); }
  static auto map(auto... all) { return limpid::map(all...); }
};

class ControlFlow : public EveryWay {
 protected:
  static bool captures() {
    return GetParam() == "exported" || GetParam() == "saved" || GetParam() == "frozen";
  }
  static void expect_plain(const Tensors& inputs, auto program) {
    expect_like([&](const Tensors& in) -> Tensors { return program(Plain(), in); },
                [&](const Tensors& in) -> Tensors { return program(Nodes(), in); }, inputs);
  }
};

Tensor count(int64_t value) { return full({}, value, kInt64); }

TEST_P(ControlFlow, MapClosesOverTensorsAndWritesItsOwnValues) {
  expect_plain({wave({3, 4}), wave({4}, 1), wave({2}, 2)}, [](auto flow, const Tensors& in) {
    const auto body = [&](const Tensor& x, const Tensor& scale) {
      const Tensor y = x * scale;
      y.view({2, 2}).select(0, 1).add_(in[2]);
      return y.sin();
    };
    return Tensors{flow.map(body, in[0], in[1])};
  });
}

TEST_P(ControlFlow, WriteToAnOuterTensorHappensOnceAnIterationAndInOrder) {
  expect_plain({wave({3, 2}), wave({3, 2}, 1), count(0)}, [](auto flow, const Tensors& in) {
    const auto body = [&](const Tensor& x) {
      in[1].mul_(0.5).index_copy_(0, in[2].view({1}).clone(), x.unsqueeze(0));
      in[2].add_(1);
      return in[1].sum(0);
    };
    return Tensors{flow.map(body, in[0])};
  });
}

TEST_P(ControlFlow, BufferGainsItsHistoryInTheFirstIteration) {
  expect_plain({wave({3, 2})}, [](auto flow, const Tensors& in) {
    const Tensor total = zeros({2}, kFloat64);
    const Tensor sums = flow.map([&](const Tensor& x) { return total.add_(x) * 2; }, in[0]);
    return Tensors{sums, total};
  });
}

TEST_P(ControlFlow, WriteToARowReachesItsTensor) {
  expect_plain({wave({3, 2, 2})}, [](auto flow, const Tensors& in) {
    return Tensors{flow.map([](const Tensor& x) { return x.t_().mul_(3).sum(0); }, in[0])};
  });
}

TEST_P(ControlFlow, WriteHiddenFromAutogradKeepsTheOldHistory) {
  expect_plain({wave({3, 2}), wave({2}, 1)}, [](auto flow, const Tensors& in) {
    const auto body = [&](const Tensor& x) {
      {
        const NoGradGuard no_grad;
        in[1].mul_(x);
      }
      return in[1] + x.detach() * x;
    };
    return Tensors{flow.map(body, in[0])};
  });
}

TEST_P(ControlFlow, ScanCarriesAndStacks) {
  expect_plain({wave({2}), wave({5, 2}, 1), wave({2, 2}, 2)}, [](auto flow, const Tensors& in) {
    const auto cell = [&](const Tensor& h, const Tensor& x) {
      const Tensor next = (matmul(in[2], h) * 0.3 + x).tanh();
      return std::pair(next, next * x);
    };
    const auto [last, all] = flow.scan(cell, in[0], in[1]);
    return Tensors{last, all};
  });
}

TEST_P(ControlFlow, InitialTensorIsWrittenForAsLongAsItIsTheOneCarried) {
  for (const bool stays : {false, true}) {
    expect_plain({wave({2}), wave({3, 2}, 1)}, [&](auto flow, const Tensors& in) {
      const auto body = [&](const Tensor& h, const Tensor& x) {
        h.add_(x);
        return std::pair(stays ? h : h * 2, h + 1);
      };
      const auto [last, all] = flow.scan(body, in[0], in[1]);
      return Tensors{last, all};
    });
  }
}

TEST_P(ControlFlow, CondWritesOnlyWhatTheTakenBranchDoes) {
  for (const int64_t choice : {0, 1}) {
    expect_plain({count(choice), wave({3}), wave({3}, 1)}, [](auto flow, const Tensors& in) {
      return Tensors{flow.cond(
          in[0] > 0, [&](const Tensor& x) { return x.add_(in[2]) * 2; },
          [&](const Tensor& x) { return in[2].mul_(3) + x.exp(); }, in[1])};
    });
  }
}

TEST_P(ControlFlow, WhileLoopCountsTheWritesOfItsTest) {
  for (const int64_t limit : {0, 1, 4}) {
    expect_plain({count(limit), wave({2}), wave({2}, 1), wave({2}, 2)},
                 [](auto flow, const Tensors& in) {
                   const auto test = [&](const Tensors& state) {
                     in[3].add_(state[1]);
                     state[1].mul_(0.9);
                     return state[0] < in[0];
                   };
                   const auto body = [&](const Tensors& state) {
                     return Tensors{state[0] + 1, (state[1] + in[3]).sin() * in[2]};
                   };
                   return flow.while_loop(test, body, Tensors{count(0), in[1]});
                 });
  }
}

TEST_P(ControlFlow, NodesNest) {
  expect_plain({wave({4, 2}), wave({2}, 1), count(0)}, [](auto flow, const Tensors& in) {
    const auto halve = [&](const Tensor& x) {
      return flow.while_loop([](const Tensors& state) { return state[0].sum() > 0.5; },
                             [&](const Tensors& state) {
                               in[2].add_(1);
                               return Tensors{state[0] * in[1] * 0.3};
                             },
                             Tensors{x})[0];
    };
    const auto body = [&](const Tensor& x) {
      return flow.cond(
          x[0] > 1, halve, [](const Tensor& same) { return same; }, x);
    };
    return Tensors{flow.map(body, in[0])};
  });
}

TEST_P(ControlFlow, EachIterationDrawsNewNumbers) {
  expect_plain({wave({3, 2})}, [](auto flow, const Tensors& in) {
    manual_seed(7);
    const Tensor noisy = flow.map([](const Tensor& x) { return x * rand_like(x); }, in[0]);
    return Tensors{noisy, rand({2})};
  });
}

TEST_P(ControlFlow, ResultsAreFresh) {
  const auto same = [](const Tensor& x) { return x; };
  const Tensor x = wave({2, 2});
  const Tensors results = in_this_way([&](const Tensors& in) {
    const auto never = [](const Tensor& each) { return each.sum() < 0; };
    return Tensors{cond(in[0].sum() > 0, same, same, in[0]), while_loop(never, same, in[0]),
                   map(same, in[0])};
  })({x});
  for (const Tensor& result : results) {
    EXPECT_FALSE(result.is_alias_of(x));
    EXPECT_TRUE(equal(result, x));
  }
}

TEST_P(ControlFlow, NoRowsGiveAnEmptyResultOfTheRightShape) {
  const Tensors results = in_this_way([](const Tensors& in) {
    return Tensors{map([&](const Tensor& x) { return in[1].add_(1) * x.view({3, 1}); }, in[0])};
  })({zeros({0, 3}), ones({2})});
  EXPECT_EQ(results[0].sizes(), Dims({0, 3, 2}));
}

TEST_P(ControlFlow, WriteThatCannotBeCarriedIsRefusedByName) {
  if (!captures()) GTEST_SKIP() << "a plain loop can write anything";
  EXPECT_THAT(
      refusal_of(
          [](const Tensors& in) {
            return Tensors{map([](const Tensor& x, const Tensor& first) { return first.add_(x); },
                               in[0], in[0][0])};
          },
          {wave({2, 3})}),
      HasSubstr("map: cannot carry a write to operand 1 (float64[3]), for it overlaps"));
  EXPECT_THAT(refusal_of(
                  [](const Tensors& in) {
                    const Tensor outer = in[0] * 2;
                    return Tensors{map([&](const Tensor&) { return outer.t_(); }, in[0])};
                  },
                  {wave({2, 3})}),
              HasSubstr("t_: in map, cannot change the sizes, strides or storage of the "
                        "closed-over float64[2, 3]"));
  EXPECT_THAT(refusal_of(
                  [](const Tensors& in) {
                    return while_loop([](const Tensors& state) { return state[0].sum() < 9; },
                                      [](const Tensors& state) {
                                        return Tensors{state[1], state[0].add_(1)};
                                      },
                                      in);
                  },
                  {wave({2}), wave({2})}),
              HasSubstr("while_loop: cannot carry a write to carried value 0"));
}

TEST_P(ControlFlow, ShapesThatDifferAreRefusedWithBothShown) {
  if (!captures()) GTEST_SKIP() << "plain code may change its sizes";
  const auto same = [](const Tensor& x) { return x; };
  const auto total = [](const Tensor& x) { return x.sum(); };
  EXPECT_EQ(
      refusal_of([&](const Tensors& in) { return Tensors{cond(in[0][0] > 0, same, total, in[0])}; },
                 {wave({3})}),
      "cond: expected the branches to agree in their results, got (float64[3]) and (float64[])");
  EXPECT_EQ(refusal_of(
                [&](const Tensors& in) {
                  return Tensors{while_loop([](const Tensor& x) { return x.sum() > 0; },
                                            [](const Tensor& x) { return x.to(kFloat32); }, in[0])};
                },
                {wave({3})}),
            "while_loop: expected the carried values to stay as they are, got (float64[3]) and "
            "(float32[3])");
  EXPECT_EQ(refusal_of([&](const Tensors& in) { return Tensors{map(same, in[0])}; }, {wave({})}),
            "map: expected a tensor with rows, got a 0-dim one");
}

INSTANTIATE_TEST_SUITE_P(All, ControlFlow, every_way(), way_name);

TEST(ControlFlowGraph, IsOneNodeWhoseBodyIsTracedTwice) {
  int runs = 0;
  const auto program = export_program(
      [&](const Tensor& xs) { return map([&](const Tensor& x) { return ++runs, x.exp(); }, xs); },
      zeros({1000, 2}));
  EXPECT_THAT(names_in(program.graph()), ElementsAre("scan"));
  EXPECT_EQ(runs, 2);
}

TEST(ControlFlowGraph, RunsOnMeta) {
  const Tensor xs = empty({5, 3}, kMeta), counter = empty({}, kMeta);
  const auto [last, all] =
      scan([&](const Tensor& h,
               const Tensor& x) { return std::pair(h + x + counter.add_(1), x.sum() + rand({})); },
           xs[0], xs);
  const auto [i, doubled] = while_loop(
      [](const Tensor& n, const Tensor&) { return n < 3; },
      [](const Tensor& n, const Tensor& x) { return std::tuple(n + 1, x * 2); }, counter, last);
  const auto same = [](const Tensor& x) { return map([](const Tensor& each) { return each; }, x); };
  EXPECT_TRUE(cond(i > 0, same, same, doubled).is_meta());
  EXPECT_EQ(all.sizes(), Dims{5});
  EXPECT_EQ(doubled.sizes(), Dims{3});
}

TEST(ControlFlowGraph, BodyMayReturnNothingOrSeveralTensors) {
  const Tensor total = zeros({2});
  map([&](const Tensors& rows) { total.add_(rows[0] * rows[1]); }, {ones({3, 2}), arange(3)});
  EXPECT_THAT(total, HasValues({3, 3}));
  const auto [doubled, sums] =
      map([](const Tensor& x) { return std::tuple(x * 2, x.sum()); }, ones({2, 2}));
  EXPECT_THAT(sums, HasValues({2, 2}));
}

TEST(ControlFlowGraph, ResultRequiresAGradientOnlyIfThePlainLoopsWould) {
  const Tensor w = wave({2}).requires_grad_();
  const auto [tracked, untracked] =
      map([&](const Tensor& x) { return std::pair(x * w, x * 2); }, wave({3, 2}));
  EXPECT_TRUE(tracked.requires_grad());
  EXPECT_FALSE(untracked.requires_grad());
  EXPECT_THAT(refusal([&] {
                map([&](const Tensor& x) { return w.add_(x); }, wave({3, 2}));
              }),
              HasSubstr("cannot write to a leaf"));
}

}  // namespace
}  // namespace limpid::test
