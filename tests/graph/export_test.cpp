
#include "every_way.h"

namespace limpid::test {
namespace {

std::string shown(const ExportedProgram& program) {
  return "\n" + program.signature().str() + program.graph().str();
}

TEST(Export, WriteToAnInputBecomesAnOutput) {
  const auto function = [](const Tensor& x) {
    x.select(0, 1).add_(1);
    return x * 2;
  };
  const auto program = export_program(function, zeros({2, 3}), {.input_names = {"x"}});
  EXPECT_EQ(shown(program), R"(
input 0: user input x
output 0: user output output0
output 1: new value of user input x
graph(%x: float32[2, 3]) {
  %0: float32[3] = select.int(%x, 0, 1)
  %1: float32[3] = add.Scalar(%0, 1, 1)
  %2: float32[2, 3] = select_scatter(%x, %1, 0, 1)
  %3: float32[2, 3] = mul.Scalar(%2, 2)
  return (%3, %2)
}
)");
  const Tensor x = ones({2, 3});
  EXPECT_THAT(program(x), HasValues({2, 2, 2, 4, 4, 4}));
  EXPECT_THAT(x, HasValues({1, 1, 1, 2, 2, 2}));
  EXPECT_EQ(x._version(), 1);

  const auto kept = export_program(
      function, x, {.remove = Remove::MutationsAndViews, .keep_input_mutations = true});
  EXPECT_THAT(names_in(kept.graph()), ElementsAre("select_copy.int", "add.Scalar", "select_scatter",
                                                  "mul.Scalar", "copy_"));
  EXPECT_THAT(kept(x), HasValues({2, 2, 2, 6, 6, 6}));
  EXPECT_THAT(x, HasValues({1, 1, 1, 3, 3, 3}));
}

TEST(Export, RunningStatisticsOfBatchNormAreStateMutations) {
  const Tensor mean = zeros({2}), var = ones({2});
  const auto program = export_program(
      [&](const Tensor& x) { return batch_norm(x, {}, {}, mean, var, true, 0.5, 1e-5); },
      zeros({2, 2}), {.buffers = {{"mean", mean}, {"var", var}}});
  EXPECT_EQ(shown(program), R"(
input 0: user input input0
input 1: buffer mean
input 2: buffer var
output 0: user output output0
output 1: new value of buffer mean
output 2: new value of buffer var
graph(%input0: float32[2, 2], %mean: float32[2], %var: float32[2]) {
  %0: float32[2, 2], %1: float32[2], %2: float32[2], %3: float32[2], %4: float32[2] = batch_norm_training_functional(%input0, None, None, %mean, %var, 0.5, 1e-05)
  return (%0, %3, %4)
}
)");
  EXPECT_THAT(mean, HasValues({0, 0}));
  program(tensor({{1.0, 2.0}, {3.0, 6.0}}));
  EXPECT_THAT(mean, HasValues({1, 2}));
  EXPECT_THAT(var, HasValues({1.5, 4.5}));
}

TEST(Export, NoGradUpdateBetweenDifferentiablePartsIsARegion) {
  const Tensor w = full({2}, 3.0).requires_grad_(), seen = zeros({2});
  const auto program = export_program(
      [&](const Tensor& x) {
        const Tensor h = x * w;
        {
          const NoGradGuard no_grad;
          seen.add_(h);
        }
        return h + seen;
      },
      zeros({2}), {.parameters = {{"w", w}}, .buffers = {{"seen", seen}}, .input_names = {"x"}});
  EXPECT_EQ(shown(program), R"(
input 0: user input x
input 1: parameter w
input 2: buffer seen
output 0: user output output0
output 1: new value of buffer seen
output 2: saved saved0
graph(%x: float32[2], %w: float32[2], %seen: float32[2]) {
  %0: float32[2] = mul.Tensor(%x, %w)
  %1: float32[2] = with_grad_mode(False, body, [%seen, %0])
    body(%0: float32[2], %1: float32[2]) {
      %2: float32[2] = add.Tensor(%0, %1, 1)
      return (%2)
    }
  %2: float32[2] = add.Tensor(%0, %1, 1)
  return (%2, %1, %x)
}
)");
  const Tensor y = program(tensor({1.0, 2.0}));
  EXPECT_THAT(y, HasValues({6, 12}));
  EXPECT_FALSE(seen.requires_grad());
  y.sum().backward();
  EXPECT_THAT(w.grad(), HasValues({1, 2}));
}

TEST(Export, GradientUsesTheInputAsItWasBeforeTheWrite) {
  const Tensor p = ones({2}).requires_grad_();
  const auto program = export_program(
      [&](const Tensor& x) {
        const Tensor y = (x.clone() * p).sum();
        x.mul_(2);
        return y;
      },
      zeros({2}), {.parameters = {{"p", p}}, .input_names = {"x"}});
  EXPECT_EQ(shown(program) + program.backward_graph().str(), R"(
input 0: user input x
input 1: parameter p
output 0: user output output0
output 1: new value of user input x
output 2: saved saved0
graph(%x: float32[2], %p: float32[2]) {
  %0: float32[2] = clone(%x)
  %1: float32[2] = mul.Tensor(%0, %p)
  %2: float32[] = sum.dim_IntList(%1, None, False, None)
  %3: float32[2] = mul.Scalar(%x, 2)
  return (%2, %3, %0)
}
graph(%0: float32[2], %tangent0: float32[]) {
  %1: float32[2] = expand(%tangent0, [2])
  %2: float32[2] = mul.Tensor(%1, %0)
  return (%2)
}
)");
  const Tensor x = tensor({3.0, 4.0});
  program(x).backward();
  EXPECT_THAT(x, HasValues({6, 8}));
  EXPECT_THAT(p.grad(), HasValues({3, 4}));
}

TEST(Export, TwoInputsAreSwappedThroughATemporary) {
  auto program = export_program(
      [](const Tensor& a, const Tensor& b) {
        const Tensor temporary = a.clone();
        a.copy_(b);
        b.copy_(temporary);
      },
      {zeros({2}), zeros({2})}, {.input_names = {"a", "b"}});
  EXPECT_EQ(shown(program), R"(
input 0: user input a
input 1: user input b
output 0: new value of user input a
output 1: new value of user input b
graph(%a: float32[2], %b: float32[2]) {
  %0: float32[2] = clone(%a)
  %1: float32[2] = clone(%b)
  %2: float32[2] = clone(%0)
  return (%1, %2)
}
)");
  // Even a pass that makes the outputs the inputs themselves loses neither.
  program.transform([](Graph& graph) {
    for (ir::Node* node : graph.nodes()) graph.replace_uses(node->result(), node->operand(0));
    remove_dead_code(graph);
  });
  EXPECT_THAT(names_in(program.graph()), IsEmpty());
  const Tensor a = tensor({1.0, 2.0}), b = tensor({3.0, 4.0});
  program(a, b);
  EXPECT_THAT(a, HasValues({3, 4}));
  EXPECT_THAT(b, HasValues({1, 2}));
}

TEST(Export, WholeTrainingStepIsOneGraph) {
  struct Learner {
    Tensor w = wave({3}).requires_grad_();
    optim::AdamW optimizer{{{"w", w}}};
    Tensor operator()(const Tensor& x) {
      optimizer.zero_grad();
      const Tensor loss = dropout(x * w, 0.3, true).pow(2).sum();
      loss.backward();
      optimizer.step();
      return loss.detach();
    }
  } eager, captured;
  const auto program = export_program(std::ref(captured), wave({3}));
  EXPECT_FALSE(program.has_backward());
  for (int step = 0; step < 3; ++step) {
    manual_seed(step);
    const Tensor loss = eager(wave({3}, step));
    manual_seed(step);
    expect_same({program(wave({3}, step)), captured.w, captured.w.grad()},
                {loss, eager.w, eager.w.grad()});
  }
}

TEST(Export, KeepsTheFunctionsSignature) {
  struct Pair {
    Tensor low, high;
    int count;
  };
  const auto program = export_program(
      [](const std::map<std::string, Tensor>& named, double scale) {
        return Pair{named.at("x") * scale, named.at("x"), 2};
      },
      std::tuple(std::map<std::string, Tensor>{{"x", ones({2})}}, 0.5));
  const Tensor x = full({2}, 4.0);
  const Pair result = program({{"x", x}}, 0.5);
  EXPECT_THAT(result.low, HasValues({2, 2}));
  EXPECT_TRUE(result.high.is_same(x));
  EXPECT_EQ(result.count, 2);
  EXPECT_THAT(refusal([&] {
                program({{"x", x}}, 0.25);
              }),
              HasSubstr("expected arguments of the form"));
}

TEST(Export, BatchesSlicedFromOneArrayShareAProgram) {
  const Tensor data = arange(6, kFloat32);
  const auto program =
      export_program([](const Tensor& x) { return x.mul_(2).select(0, 1); }, zeros({2}));
  const Tensor second = program(data.slice(0, 4, 6));
  EXPECT_THAT(data, HasValues({0, 1, 2, 3, 8, 10}));
  EXPECT_EQ(second.storage_offset(), 5);

  const auto addressing = export_program(
      [](const Tensor& x) { return x.as_strided({1}, {1}, 0) + 0; }, data.slice(0, 0, 2));
  EXPECT_THAT(refusal([&] { addressing(data.slice(0, 2, 4)); }),
              HasSubstr("addresses the storage of `input0`"));
}

TEST(Export, LiteralIsFreshOnEachCallAndAClosedOverTensorIsRead) {
  const Tensor outer = ones({1});
  const auto program = export_program([&] { return tensor({1.0}).add_(outer); }, std::tuple());
  EXPECT_THAT(program().mul_(10), HasValues({20}));
  outer.fill_(5);
  EXPECT_THAT(program(), HasValues({6}));
}

TEST(Export, SaysHowInputsDifferFromTheExamples) {
  const auto program = export_program([](const Tensor& a, const Tensor& b) { return a.add_(b); },
                                      {zeros({2, 2}), zeros({2, 2})});
  const Tensor x = zeros({2, 2}), y = zeros({2, 2});
  EXPECT_EQ(refusal([&] { program(x, zeros({3})); }),
            "ExportedProgram: expected `input1` to be a float32[2, 2], got a float32[3]; call it "
            "as it was captured, or export the function again");
  EXPECT_THAT(refusal([&] { program(x, y.to(kFloat64)); }), HasSubstr("got a float64[2, 2]"));
  EXPECT_THAT(refusal([&] { program(x, x.alias()); }),
              HasSubstr("`input1` not to share a storage with `input0`"));
  EXPECT_THAT(refusal([&] { program(x, y.requires_grad_()); }),
              HasSubstr("`input1` not to require a gradient"));
  std::vector<float> memory(4);
  EXPECT_THAT(refusal([&] {
                program(from_blob(memory.data(), {2, 2}), from_blob(memory.data(), {2, 2}));
              }),
              HasSubstr("lie over the same memory"));
}

TEST(Export, FailedCaptureChangesNothing) {
  const Tensor x = ones({2, 3}), outer = ones({2, 3});
  const auto fail_with = [&](const std::function<void(const Tensor&)>& last) {
    return refusal([&] {
      export_program(
          [&](const Tensor& in) {
            const LabelGuard label("block");
            GradMode::set_enabled(false);
            in.add_(1), in.t_(), outer.zero_();
            last(in);
          },
          x);
    });
  };
  EXPECT_EQ(fail_with([](const Tensor& in) { in.sum().item(); }),
            "item: this value is not known while a graph is captured; branch with limpid::cond");
  EXPECT_THAT(
      fail_with([](const Tensor& in) { in.nonzero(); }),
      AllOf(HasSubstr("nonzero: the result's sizes depend on values"), HasSubstr("in `block`")));
  EXPECT_THAT(fail_with([](const Tensor&) { const NoFunctionalizeGuard eager; }),
              HasSubstr("cannot run eagerly"));
  EXPECT_TRUE(GradMode::is_enabled());
  expect_same({x, outer}, {ones({2, 3}), ones({2, 3})});
  EXPECT_EQ(outer._version(), 0);
}

TEST(Export, ErrorAtRunTimeQuotesTheLabel) {
  const auto program = export_program(
      [](const Tensor& x, const Tensor& i) {
        const LabelGuard outer("model"), inner("look-up");
        return x.index_select(0, i);
      },
      {ones({2}), tensor({0})});
  EXPECT_THAT(refusal([&] { program(ones({2}), tensor({5})); }),
              AllOf(HasSubstr("index_select: "), HasSubstr("in `model/look-up`")));
}

TEST(Export, CallerMayOverwriteJustWhatEagerModeAllows) {
  const auto program =
      export_program([](const Tensor& a, const Tensor& b) { return (a + 1).sin() + b.sin(); },
                     {wave({2}).requires_grad_(), wave({2}).requires_grad_()});
  const Tensor leaf = wave({2}).requires_grad_(), a = leaf.clone(), b = leaf.clone();
  const Tensor y = program(a, b), z = program(a, b);
  a.zero_();
  y.sum().backward();
  expect_same({leaf.grad()}, {(wave({2}) + 1).cos() + wave({2}).cos()});
  b.zero_();
  EXPECT_THAT(refusal([&] { z.sum().backward(); }), HasSubstr("has since been overwritten"));
}

TEST(Export, SecondDerivativeIsRefusedRatherThanZero) {
  const Tensor x = wave({1}).requires_grad_();
  const auto program = export_program([](const Tensor& in) { return in.pow(3); }, x);
  const Tensor slope = autograd::grad({program(x)}, {x}, {}, {}, true)[0];
  EXPECT_THAT(refusal([&] { slope.backward(); }), HasSubstr("no second derivative"));
}

TEST(Export, RunsUnderAGuardAndInAnotherCapture) {
  const auto inner =
      export_program([](const Tensor& x) { return x.add_(1).t().select(0, 1); }, zeros({2, 2}));
  const Function outer = [&](const Tensors& in) { return Tensors{inner(in[0]).mul_(3)}; };
  for (const Function& way : std::vector<Function>{
           functionalize(outer), Function(export_program(outer, {zeros({2, 2})}))}) {
    const Tensor x = zeros({2, 2});
    EXPECT_TRUE(way({x})[0].is_alias_of(x));
    EXPECT_THAT(x, HasValues({1, 3, 1, 3}));
  }
}

TEST(Export, ClosedOverTensorThatGainsAHistoryIsStillFreed) {
  float memory = 2;
  bool freed = false;
  {
    const Tensor w = from_blob(&memory, 1, [&](void*) { freed = true; }).requires_grad_();
    const Tensor h = zeros(1);
    export_program([=](const Tensor& x) { h.add_(w * x); }, ones(1))(ones(1));
    EXPECT_TRUE(h.requires_grad());
  }
  EXPECT_TRUE(freed);
}

}  // namespace
}  // namespace limpid::test
