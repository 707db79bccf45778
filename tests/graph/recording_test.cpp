// `compile` at its defaults does whatever the function does.
#include "every_way.h"

namespace limpid::test {
namespace {

/// Makes a function that has state of its own, and is told the number of each call.
using Scenario = std::function<std::function<Tensors(int call)>()>;

/// Compares some calls with eager mode's, and gives how many of them made a program.
std::size_t programs_for(const Scenario& scenario, int calls = 6,
                         const CompileOptions& options = {}) {
  const auto plain = scenario();
  const auto compiled = compile(scenario(), options);
  for (int call = 0; call < calls; ++call) {
    SCOPED_TRACE("call " + std::to_string(call));
    manual_seed(call);
    const Tensors expected = plain(call);
    manual_seed(call);
    expect_same(compiled(call), expected);
  }
  return compiled.captures();
}

TEST(Recording, FollowsAFlagAndAnAssignedVariable) {
  const Scenario scenario = [] {
    return [state = zeros(3)](int call) mutable {
      state = state + dropout(ones(3), 0.5, /*train=*/call % 2 == 0);
      return Tensors{state};
    };
  };
  EXPECT_EQ(programs_for(scenario, 8), 2);
}

TEST(Recording, FollowsReloadedWeights) {
  Tensor weight = ones(2);
  const auto scale = compile([&](const Tensor& x) { return x * weight; });
  scale(ones(2));
  weight = full(2, 3.0);
  EXPECT_THAT(scale(ones(2)), HasValues({3, 3}));
  EXPECT_EQ(scale.captures(), 1);
}

TEST(Recording, RunsSideEffectsOnEveryCallAndTakesAnyArgument) {
  const auto noting = compile([](std::string& log, std::unique_ptr<Tensor> x) {
    log += std::to_string((*x * 2).item<int>());
  });
  std::string log;
  for (const int value : {1, 2, 3}) noting(log, std::make_unique<Tensor>(tensor(value)));
  EXPECT_EQ(log, "246");
}

TEST(Recording, AChangingNumberMakesOneMoreProgram) {
  const Scenario scenario = [] {
    return [weight = wave({40})](int call) {
      weight.sub_(weight.sin() * (0.1 / (call + 1)));
      return Tensors{weight.clamp_max(call), full({2}, call)};
    };
  };
  EXPECT_EQ(programs_for(scenario, 30), 2);
}

TEST(Recording, AMovingPositionMakesOneMoreProgramThatCopiesNoCache) {
  const Tensor cache = zeros({2, 1000, 3});
  const auto remember = compile([&](int64_t position) {
    cache.narrow(1, position, 1).copy_(cache.narrow(1, position - 1, 1) + 1);
  });
  for (int64_t position = 1; position < 30; ++position) remember(position);
  EXPECT_THAT(cache[1].slice(0, 28, 31), HasValues({28, 28, 28, 29, 29, 29, 0, 0, 0}));
  EXPECT_EQ(remember.captures(), 2);
  for (const auto& copy : remember.explain().copies) EXPECT_LE(copy.bytes, 24);
}

TEST(Recording, SizesThatNeverRecurMakeNoPrograms) {
  const Scenario scenario = [] {
    return [x = wave({100})](int call) { return Tensors{x.narrow(0, 0, call + 1).exp().sum()}; };
  };
  EXPECT_EQ(programs_for(scenario, 60), 1);
}

TEST(Recording, MoreSizesInRotationThanAreKeptDoNotThrash) {
  const Scenario scenario = [] {
    return [](int call) { return Tensors{wave({2 + call % 9}).tanh()}; };
  };
  EXPECT_LE(programs_for(scenario, 90), 9);
}

TEST(Recording, AListOfSizesThatNeverRecursMakesFewPrograms) {
  const Scenario scenario = [] {
    return [](int call) { return Tensors{constant_pad_nd(wave({2}), {call, 60 - call}) + 1}; };
  };
  EXPECT_LE(programs_for(scenario, 60), 2);
}

TEST(Recording, KeepsNoLargeResultAliveToSaveComputingItAgain) {
  const Tensors weights = ones({16, 256, 512}, kInt8).unbind(0);
  const auto two_tokens = compile([&](Tensor y) {
    for (int token = 0; token < 2; ++token) {
      for (const Tensor& weight : weights) y = weight.to(kFloat32).mv(y).repeat({2}) / 512;
    }
    return y;
  });
  const int64_t before = bytes_allocated();
  EXPECT_THAT(two_tokens(ones(512))[0], HasValues({1}));
  EXPECT_LT(bytes_allocated() - before, 4 * 4 * weights[0].numel());
}

TEST(Recording, WhatIsSavedOrMadeAConstantInsideHasItsElements) {
  const ScratchFolder folder;
  const Tensor weight = ones(30);
  auto program = export_program([&](const Tensor& x) { return (x * weight).sum(); }, ones(30));
  const CompileGuard guard;
  weight.add_(1);
  save_program(folder / "program", program);
  EXPECT_THAT(load_program(folder / "program")(ones(30)), ElementsAre(HasValues({60})));
  program.transform([](Graph& graph) {
    graph.replace_uses(graph.inputs()[1], graph.add_constant(full(30, 3.0)));
  });
  EXPECT_THAT(compile(program)(ones(30)), HasValues({90}));
}

TEST(Recording, AResultGrowsUnderAnInnerGuard) {
  const auto growing = compile([] {
    const Tensor x = ones(2) * 2;
    functionalize([&] { x.resize_(40)[39].fill_(1); })();
    return x[0] + x[39];
  });
  EXPECT_THAT(growing(), HasValues({3}));
}

TEST(Recording, ReadsElementsAndTakesSizesFromData) {
  const Scenario scenario = [] {
    return [](int call) {
      const Tensor x = wave({9}, call), large = x.index({x > 1});
      if (large.sum().item<double>() > 6) x[x.argmax()].zero_();
      return Tensors{x, large * 2};
    };
  };
  programs_for(scenario);
}

TEST(Recording, SeesARefilledBufferAndWritesOneAtOnce) {
  float memory[]{0, 0};
  const Tensor x = from_blob(memory, 2);
  const auto function = compile([&](float value) {
    memory[0] = value;
    const Tensor first = x * 1;
    memory[0] = -1;
    x[1].fill_(value);
    EXPECT_EQ(memory[1], value);
    return first[0];
  });
  for (const float value : {1.F, 2.F, 3.F}) EXPECT_EQ(function(value).item<float>(), value);
}

TEST(Recording, APointerTakenInsideSeesEarlierAndLaterCalls) {
  const auto function = compile([] {
    const Tensor x = ones(2) * 2, before = x + 0;
    auto* elements = x.data_ptr<float>();
    elements[0] += 1;
    x.mul_(10);
    EXPECT_EQ(elements[0], 30);
    return before;
  });
  for (int call = 0; call < 3; ++call) EXPECT_THAT(function(), HasValues({2, 2}));
}

TEST(Recording, HooksAndGradientsAreEagerModes) {
  const Scenario scenario = [] {
    return [](int call) {
      const Tensor x = wave({3}).requires_grad_(), hidden = x.sin(), last = hidden.pow(3);
      hidden.retain_grad();
      hidden.register_hook([call](const Tensor& gradient) { return gradient * call; });
      const Tensor slope = autograd::grad({last.sum()}, {x}, {}, true, /*create_graph=*/true)[0];
      slope.sum().backward();
      return Tensors{x.grad(), hidden.grad(), slope};
    };
  };
  programs_for(scenario);
}

TEST(Recording, OneResultIsDifferentiatedWithRespectToAnotherAfterwards) {
  const auto both = compile([](const Tensor& x) {
    const Tensor hidden = x * 2;
    return std::pair(hidden, hidden * hidden);
  });
  const auto [hidden, square] = both(tensor(3.0, requires_grad()));
  EXPECT_THAT(autograd::grad({square}, {hidden})[0], HasValues({12}));
}

struct NoisyIdentity : autograd::Function<NoisyIdentity> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& x, const Tensor& passes) {
    context->saved_data["passes"] = passes;
    return x.clone();
  }
  static Tensors backward(autograd::AutogradContext* context, const Tensors& gradients) {
    const Tensor passes = context->saved_data["passes"].toTensor();
    return {gradients[0] * rand_like(gradients[0]) * passes.add_(1), {}};
  }
};

TEST(Recording, ACustomBackwardPassWritesAndDraws) {
  const Scenario scenario = [] {
    return [passes = zeros({}, kFloat64)](int /*call*/) {
      const Tensor x = wave({3}).requires_grad_();
      NoisyIdentity::apply(x, passes).sum().backward();
      return Tensors{x.grad(), passes};
    };
  };
  programs_for(scenario);
}

TEST(Recording, ARefusalLeavesWhatEagerModeWould) {
  const Tensor state = full(2, 8.0), table = ones(3);
  const auto step = compile([&](int64_t index) {
    state[0].add_(1);
    table.index_select(0, tensor({index}));
    state.mul_(0.5);
  });
  step(0), step(0);
  EXPECT_THAT(refusal([&] { step(7); }), HasSubstr("out of range"));
  EXPECT_THAT(state, HasValues({3.75, 2}));
}

TEST(Recording, AnExceptionLeavesTheWritesBeforeIt) {
  const Tensor x = zeros(1);
  const auto failing = compile([&] { x.add_(1), throw std::range_error("stop"); });
  EXPECT_THROW(failing(), std::range_error);
  EXPECT_THAT(x, HasValues({1}));
}

TEST(Recording, AllocatesNoIntermediateResult) {
  const auto chain = compile([](const Tensor& x) { return ((x * 2).exp() + x).sum(); });
  const Tensor x = ones(100000);
  chain(x);
  const int64_t before = bytes_allocated();
  chain(x);
  EXPECT_LT(bytes_allocated() - before, 2 * x.nbytes());
}

TEST(Recording, AFrozenFunctionRefusesWhatItCannotTakeApart) {
  const auto frozen = compile([](Tensor* x) { return *x + 1; }, {.frozen = true});
  Tensor x = ones(1);
  EXPECT_THAT(refusal([&] { frozen(&x); }), HasSubstr("let it close over anything else"));
}

TEST(CompileGuard, RunsWhatWasRecordedWhenItEndsAndKeepsTheProgram) {
  const CompileCache cache;
  const Tensor x = zeros({2, 2});
  for (int round = 0; round < 3; ++round) {
    const CompileGuard guard(cache);
    x[1].add_(x[0].exp());
  }
  EXPECT_THAT(x, HasValues({0, 0, 3, 3}));
  EXPECT_EQ(cache.captures(), 1);
  EXPECT_EQ(cache.explain().str(), "no copies\n");
}

TEST(CompileGuard, NestsWithTheOtherGuardEitherWay) {
  const Tensor x = ones(2);
  {
    const CompileGuard outer;
    x.mul_(2);
    const FunctionalizeGuard inner;
    x[0].add_(1);
    const CompileGuard innermost;
    x.mul_(10);
  }
  EXPECT_THAT(x, HasValues({30, 20}));
}

TEST(RecordingBackend, GetsPureGraphsOfWhatTheFunctionDid) {
  std::vector<std::vector<std::string>> seen;
  const Backend noting = [&](const Graph& graph) {
    seen.push_back(names_in(graph));
    return [&graph](const Tensors& inputs) { return graph.run(inputs); };
  };
  const Scenario scenario = [] {
    return [x = ones(2)](int call) { return Tensors{call < 3 ? x[0].mul_(2) : x.exp()}; };
  };
  programs_for(scenario, 6, {.backend = noting, .remove = Remove::MutationsAndViews});
  EXPECT_THAT(seen, ElementsAre(ElementsAre("select_copy.int", "mul.Scalar", "select_scatter"),
                                ElementsAre("exp")));
}

TEST(RecordingBackend, ItsFailureIsPassedOnAndLosesNoWrite) {
  const Backend failing = [](const Graph&) {
    return [](const Tensors&) -> Tensors { throw std::range_error("no device"); };
  };
  const Tensor x = ones(2);
  EXPECT_THROW(compile([&] { x.add_(1); }, {.backend = failing})(), std::range_error);
  EXPECT_THAT(x, HasValues({2, 2}));
}

}  // namespace
}  // namespace limpid::test
