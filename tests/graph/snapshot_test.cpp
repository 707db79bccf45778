// An export, or a frozen function, does what its function does or says why it cannot.
#include <limpid/autograd/custom_operator.h>
#include <limpid/graph/control_flow.h>

#include "every_way.h"

namespace limpid::test {
namespace {

Tensor leaf(double value) { return full({1}, value, requires_grad()); }

TEST(Escapes, VariableKeepsItsTensorHoweverItWasAssigned) {
  const Tensor first = full({1}, 42.0), second = zeros({1});
  Tensor h = first, c = second;
  std::map<std::string, Tensor> named{{"h", first}};
  const std::function<void(const Tensor&)> functions[]{
      [&](const Tensor& x) { h = h + x; },
      [&](const Tensor& x) { std::tie(h, c) = std::pair(c * x, h + 1); },
      [&](const Tensor& x) { c = h = x; },
      [&](const Tensor&) { std::swap(h, c); },
      [&](const Tensor& x) { h = Tensor(std::move(h)) + x; },
      [&](const Tensor& x) {
        named.at("h") = cat({named.at("h"), x});
      },
      [&](const Tensor& x) { map([&](const Tensor& row) { h = h + row; }, x); }};
  for (const auto& function : functions) {
    EXPECT_THAT(refusal([&] { export_program(function, ones({1})); }),
                HasSubstr("to a variable that outlives it"));
    EXPECT_TRUE(h.is_same(first) && c.is_same(second) && named.at("h").is_same(first));
  }
}

TEST(Escapes, CacheThatIsMadeOnFirstUseStaysUnmadeUntilAnEagerCall) {
  Tensor cache;
  const auto function = [&](const Tensor& x) {
    if (!cache.defined()) cache = zeros({1});
    return cache.add_(x) * 1;
  };
  EXPECT_THAT(refusal([&] { compile(function, {.frozen = true})(ones({1})); }),
              HasSubstr("a tensor that exists before the capture"));
  ASSERT_FALSE(cache.defined());
  function(ones({1}));
  EXPECT_THAT(export_program(function, ones({1}))(ones({1})), HasValues({2}));
}

TEST(Escapes, VariableIsRestoredWhenTheCaptureFailsOrAHookAssignsIt) {
  Tensor kept = ones({1});
  EXPECT_THAT(
      refusal([&] { export_program([&](const Tensor& x) { (kept = x * 2).item(); }, kept); }),
      HasSubstr("not known"));
  const auto watching = [&](const Tensor& x) {
    Tensor y = x * 2;
    y.register_hook([&](const Tensor& gradient) { kept = gradient; });
    return y;
  };
  EXPECT_THAT(refusal([&] { export_program(watching, leaf(1)); }), HasSubstr("outlives it"));
  EXPECT_THAT(kept, HasValues({1}));
}

TEST(Escapes, TensorInAContainerIsRefusedThenAndOnUse) {
  Tensors history;
  EXPECT_THAT(
      refusal([&] { export_program([&](const Tensor& x) { history.push_back(x + 1); }, ones(1)); }),
      HasSubstr("as in a vector"));
  EXPECT_THAT(refusal([&] { history.at(0) * 2; }),
              HasSubstr("was made while a graph was captured"));
}

TEST(Escapes, LocalVariablesAndAHookOnItsOwnTensorAreNone) {
  const Tensor start = ones({1}), x = leaf(3);
  const auto program = export_program(
      [&](const Tensor& in) {
        Tensors layers{start};
        for (int i = 0; i < 20; ++i) layers.push_back(layers[0] = layers[0] * 1);
        const Tensor y = layers.back() * in;
        y.register_hook([y](const Tensor& gradient) { return gradient * y.detach(); });
        return std::pair(y * 1, start);
      },
      x);
  program(x).first.backward();
  EXPECT_THAT(x.grad(), HasValues({3}));
}

TEST(Snapshot, FunctionCannotTellItsStandInsFromRealTensors) {
  const auto function = [](const Tensor& x) { return x.is_meta() || !x.is_cpu() ? x * 0 : x * 2; };
  EXPECT_THAT(export_program(function, empty({1}, kMeta))(ones({1})), HasValues({2}));
}

TEST(Snapshot, ClosedOverTensorNeverChangesItsSizes) {
  const Tensor outer = zeros({2, 3});
  const auto hiding = [&] {
    EXPECT_THAT(refusal([&] { outer.t_(); }), HasSubstr("pass it as an argument"));
    EXPECT_EQ(outer.sizes(), Dims({2, 3}));
  };
  EXPECT_THAT(refusal([&] { export_program(hiding, std::tuple()); }), HasSubstr("closes over"));
  export_program([](const Tensor& x) { x.t_(); }, outer)(outer);
  EXPECT_EQ(outer.sizes(), Dims({3, 2}));
}

TEST(Snapshot, BodyThatCxxStateChangesIsRefused) {
  const Tensors weights{ones({}), ones({}), ones({})};
  int count = 0;
  const std::function<Tensor(const Tensor&)> bodies[]{
      [&](const Tensor& x) { return x * weights[count++]; },
      [&](const Tensor& x) { return x + count++; },
      [&](const Tensor& x) { return x + tensor(count++); },
      [&](const Tensor& x) { return count++ == 0 ? x.sin() : x.cos(); }};
  for (const auto& body : bodies) {
    count = 0;
    EXPECT_THAT(
        refusal([&] { export_program([&](const Tensor& xs) { return map(body, xs); }, ones(3)); }),
        HasSubstr("map: C++ state changes the body"));
  }
  const auto counting = [&](const Tensor& x) {
    return while_loop([&](const Tensor& i) { return i < count++; }, std::negate<Tensor>(), x);
  };
  EXPECT_THAT(refusal([&] { export_program(counting, ones({})); }), HasSubstr("at lt.Scalar"));
}

TEST(Snapshot, ReplacedHookIsNoticed) {
  const Tensor w = leaf(0);
  const auto slope = [&] { return autograd::grad({w * 10}, {w})[0]; };
  const unsigned first = w.register_hook([](const Tensor& g) { return g + 1; });
  const auto program = export_program(slope, std::tuple());
  const auto frozen = compile(slope, {.frozen = true});
  EXPECT_THAT(program() + frozen(), HasValues({22}));
  w.remove_hook(first);
  w.register_hook([](const Tensor& g) { return g + 2; });
  EXPECT_THAT(refusal([&] { program(); }), HasSubstr("the very hooks that were captured"));
  EXPECT_THAT(frozen(), HasValues({12}));
}

TEST(Snapshot, GradientOfAResultThatFeedsAnotherIsWholeOrRefused) {
  const Tensor x = leaf(1);
  const auto program = export_program(
      [](const Tensor& in) {
        const Tensor hidden = in * 2;
        return Tensors{hidden, hidden * 3, in * 5};
      },
      x);
  const auto expected = HasSubstr("one of its results is computed from another");
  Tensors out = program(x);
  EXPECT_THAT(refusal([&] { autograd::grad({out[0] + out[1]}, {out[0]}); }), expected);
  EXPECT_THAT(autograd::grad({out[0] + out[2]}, {out[0]})[0], HasValues({1}));
  out[0].retain_grad();
  EXPECT_THAT(refusal([&] { out[1].backward(); }), expected);
  out = program(x);
  const unsigned hook = out[0].register_hook([](const Tensor& g) { return -g; });
  EXPECT_THAT(refusal([&] { out[1].backward(); }), expected);
  out[0].remove_hook(hook);
  out[1].register_hook([](const Tensor& g) { return -g; });
  out[1].backward();
  EXPECT_THAT(x.grad(), HasValues({-6}));
}

TEST(Snapshot, BackwardPassMayChangeNothingThatTheCallerSees) {
  const Tensor other = leaf(0);
  const auto refusal_with = [](const std::function<void(const Tensor&, const Tensor&)>& hook) {
    const auto function = [&](const Tensor& x) {
      const Tensor y = x * 2, extra = zeros({1});
      y.register_hook([=](const Tensor& gradient) { hook(extra, gradient); });
      return std::pair(y * 1, extra);
    };
    return refusal([&] { export_program(function, leaf(1)); });
  };
  EXPECT_THAT(refusal_with([](const Tensor& extra, const Tensor& g) { extra.add_(g); }),
              HasSubstr("writes to a result in the backward pass"));
  EXPECT_THAT(refusal_with([&](const Tensor&, const Tensor& g) { other.mutable_grad() = g; }),
              HasSubstr("uses the grad of a tensor in the backward pass"));
}

TEST(Snapshot, SecondDerivativeByATangentIsRefusedToo) {
  const Tensor x = leaf(2), v = leaf(1);
  const auto program = export_program([](const Tensor& in) { return in.square(); }, x);
  const Tensor pulled = autograd::grad({program(x)}, {x}, {v}, true, true)[0];
  EXPECT_THAT(refusal([&] { autograd::grad({pulled}, {v}, {}, {}, false, true); }),
              HasSubstr("no second derivative"));
}

struct Note {
  static constexpr auto schema = "test::note(Tensor self) -> ()";
  void shape(Operands) const {}
};

std::vector<int>& notes() {
  static std::vector<int> all;
  [[maybe_unused]] static const bool registered = [] {
    register_operator<Note>(
        [](const Note&, Operands in, Operands) { all.push_back(in[0].item<int>()); });
    return true;
  }();
  return all;
}

class Effects : public EveryWay {};

TEST_P(Effects, SideEffectsHappenOnceAndInOrder) {
  notes().clear();
  const Tensor x = tensor({1.0, 2.0}, requires_grad());
  const Function function = in_this_way([](const Tensors& in) {
    const Tensor total = in[0].detach().sum();
    call(Note{}, total), call(Note{}, total);
    const auto body = [](const Tensor& row) { return call(Note{}, row.detach()), row.square(); };
    const Tensor squares = map(body, in[0]);
    const auto test = [](const Tensor& n) { return call(Note{}, n.detach()), n < 7; };
    const Tensor last = while_loop(
        test, [](const Tensor& n) { return n + 1; }, squares.sum());
    const NoGradGuard no_grad;
    cond(
        total > 0, [&] { call(Note{}, -total); }, [&] { call(Note{}, total); });
    return Tensors{last};
  });
  function({x})[0].backward();
  EXPECT_THAT(notes(), ElementsAre(3, 3, 1, 2, 5, 6, 7, -3));
  EXPECT_THAT(x.grad(), HasValues({2, 4}));
}

TEST_P(Effects, BadIndexIsRefusedThoughItsResultIsUnused) {
  for (const bool with_gradients : {false, true}) {
    const Tensors inputs{ones({3}).requires_grad_(with_gradients), tensor({{0}, {9}})};
    const auto look_up = [](const Tensors& in) {
      map([&](const Tensor& i) { in[0].index_select(0, i); }, in[1]);
      return Tensors{in[0] * 2};
    };
    EXPECT_THAT(refusal([&] { in_this_way(look_up)(inputs); }), HasSubstr("out of range"));
  }
}

TEST_P(Effects, PassFromOneResultSkipsTheChecksOfAnother) {
  const Tensor x = ones({3}, requires_grad());
  const Tensors results = in_this_way([](const Tensors& in) {
    return Tensors{in[0].index_select(0, in[1]), in[0] * 2};
  })({x, tensor({1})});
  results[1].sum().backward();
  EXPECT_THAT(x.grad(), HasValues({2, 2, 2}));
}

INSTANTIATE_TEST_SUITE_P(All, Effects, every_way(), way_name);

TEST(Snapshot, SplitKeepsSideEffectsInOrderAndABackwardPassHasNone) {
  notes().clear();
  const auto twice =
      export_program([](const Tensor& x) { call(Note{}, x), call(Note{}, -x); }, ones(1));
  int64_t partition = 0;
  split_graph(twice.graph(), [&](const ir::Node&) { return --partition; }).run({ones(1)});
  EXPECT_THAT(notes(), ElementsAre(1, -1));

  const auto noting = [](const Tensor& x) {
    const Tensor y = x * 2;
    y.register_hook([](const Tensor& gradient) { call(Note{}, gradient); });
    return y * 1;
  };
  EXPECT_THAT(refusal([&] { export_program(noting, leaf(1))(leaf(1)).backward(); }),
              HasSubstr("cannot have a side effect"));
}

}  // namespace
}  // namespace limpid::test
