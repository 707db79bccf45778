#include <limpid/graph/control_flow.h>
#include "core/log.h"

#include "every_way.h"

namespace limpid::test {
namespace {

// Checks the function against eager mode, twice, and gives what `explain` says of it.
std::string copies_of(const Function& function, const Tensors& inputs,
                      bool with_gradients = false) {
  const auto compiled = compile(function, {.frozen = true});
  for (int call = 0; call < 2; ++call) {
    expect_same(observe(compiled, inputs, with_gradients),
                observe(function, inputs, with_gradients));
  }
  EXPECT_EQ(compiled.captures(), 1);
  return compiled.explain().str();
}

const std::string kNone = "no copies\n";

auto freeze(auto function) { return compile(function, {.frozen = true}); }

TEST(Reinplace, CacheUpdatesCopyNothing) {
  const Tensors inputs{wave({2, 50, 4}), wave({2, 1, 4}, 1), tensor({7})};
  const Function updates[]{
      [](const Tensors& in) { return in[0].slice(1, 3, 4).copy_(in[1]), Tensors(); },
      [](const Tensors& in) { return Tensors{in[0].index_copy_(1, in[2], in[1]).sum()}; },
      [](const Tensors& in) { return Tensors{in[0].index_add_(1, in[2], in[1])}; },
      [](const Tensors& in) {
        return Tensors{in[0].index_put_({indexing::Slice(), in[2]}, in[1])};
      },
      [](const Tensors& in) {
        return Tensors{in[0][1].t().slice(1, 2, 6).diagonal().mul_(2).add_(in[1][0][0]) + 1};
      },
      [](const Tensors& in) { return Tensors{in[0].as_strided({3}, {7}, 2).exp_()}; },
      [](const Tensors& in) { return Tensors{in[0][0].copy_(in[0][1])}; }};
  for (const Function& update : updates) EXPECT_EQ(copies_of(update, inputs), kNone);
}

TEST(Reinplace, StateOfLoopsAndBranchesIsUpdatedWhereItLies) {
  EXPECT_EQ(copies_of(
                [](const Tensors& in) {
                  const auto write = [&](const Tensor& i) { in[0].index_copy_(0, i, in[1] * i); };
                  while_loop([](const Tensor& i) { return i < 9; },
                             [&](const Tensor& i) {
                               cond(
                                   i > 3, write, [](const Tensor&) {}, i);
                               return i.add_(1);
                             },
                             in[2]);
                  return Tensors();
                },
                {wave({50, 4}), wave({1, 4}), tensor({0})}),
            kNone);
}

TEST(Reinplace, NotWhereTheOldValueIsReadLaterOrReturned) {
  const Tensors inputs{wave({4, 4}), wave({4})};
  EXPECT_EQ(copies_of(
                [](const Tensors& in) {
                  const Tensor old = in[0].exp(), view = old.t();
                  return Tensors{select_scatter(old, in[1], 0, 1), view.cumsum(0)};
                },
                inputs),
            "select_scatter: copies 128 bytes, since the old value is read later by cumsum\n");
  EXPECT_EQ(
      copies_of(
          [](const Tensors& in) {
            const Tensor old = in[0].exp();
            return Tensors{select_scatter(old, in[1], 0, 1), old.t()};
          },
          inputs),
      "select_scatter: copies 128 bytes, since the old value is returned or saved for backward\n");
}

TEST(Reinplace, NotWhereTheSourceOverlapsTheDestination) {
  EXPECT_EQ(copies_of(
                [](const Tensors& in) {
                  return Tensors{in[0].slice(0, 1, 5).copy_(in[0].slice(0, 0, 4))};
                },
                {wave({100})}),
            "slice_scatter: copies 32 bytes, since another operand overlaps what is written\n");
  EXPECT_THAT(
      copies_of([](const Tensors& in) { return Tensors{in[0].add_(in[0].t())}; }, {wave({70, 70})}),
      HasSubstr("write-back"));
}

TEST(Reinplace, NotOnAnInputThatIsNotWrittenNorAConstant) {
  EXPECT_EQ(
      copies_of([](const Tensors& in) { return Tensors{select_scatter(in[0], in[1], 0, 1)}; },
                {wave({2}), wave({})}),
      "select_scatter: copies 16 bytes, since the old value is an input that is not written\n");
  EXPECT_EQ(copies_of(
                [](const Tensors& in) {
                  const Tensor literal = tensor({1.0, 2.0}, kFloat64);
                  literal[0].add_(in[0]);
                  return Tensors{literal};
                },
                {wave({})}),
            "select_scatter: copies 16 bytes, since the old value is a constant\n");
}

TEST(Reinplace, NotOnWhatIsSavedForBackward) {
  EXPECT_EQ(
      copies_of(
          [](const Tensors& in) {
            const Tensor product = matmul(in[0], in[0]);
            return Tensors{product.sin(), select_scatter(product, in[1], 0, 1)};
          },
          {wave({4, 4}), wave({4})}, true),
      "select_scatter: copies 128 bytes, since the old value is returned or saved for backward\n"
      "select_scatter in the backward pass: copies 128 bytes, since the old value is an input that "
      "is not written\n");
}

TEST(Reinplace, CloneThatProtectsARowIsAllThatIsCopied) {
  EXPECT_EQ(
      copies_of(
          [](const Tensors& in) {
            const Tensor first = in[0][0].clone();
            in[0][0].copy_(in[0][1]);
            in[0][1].copy_(first);
            return Tensors();
          },
          {wave({100, 2})}),
      "select_scatter: copies 16 bytes, since the old value is read later by select_scatter\n");
}

TEST(Reinplace, NotOnARowThatAnExpandedTensorRepeats) {
  EXPECT_THAT(copies_of(
                  [](const Tensors& in) {
                    in[0].copy_(in[1].mul_(2))[1].add_(1);
                    in[1].zero_();
                    return Tensors();
                  },
                  {wave({3, 4}), wave({4})}),
              HasSubstr("share memory"));
}

TEST(Executor, AllocatesOnlyItsOutputsIfItsArenaIsSmall) {
  const auto compiled =
      compile([](const Tensor& x) { return (x.exp().cumsum(0) * x.sin().softmax(0)).sum(0); });
  const Tensor x = wave({20, 50});
  compiled(x);
  const int64_t before = bytes_allocated();
  const Tensor result = compiled(x);
  EXPECT_EQ(bytes_allocated() - before, result.nbytes());
}

TEST(Frozen, CapturesAgainOnAMissAndSaysWhy) {
  const auto compiled =
      compile([](const Tensor& a, const Tensor& b, int n) { return a.add_(b, n) + b; },
              {.max_programs = 2, .frozen = true});
  const Tensor x = ones({2});
  EXPECT_THAT(compiled(ones({2}), ones({2}), 1), HasValues({3, 3}));
  logs::configure("recompiles");
  ::testing::internal::CaptureStderr();
  EXPECT_THAT(compiled(x, x, 1), HasValues({4, 4}));
  logs::configure("");
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("capturing again: expected `input1` not to share a storage with `input0`"));
  compiled(zeros({2}), ones({2}), 1);
  EXPECT_EQ(compiled.captures(), 2);
  EXPECT_THAT(compiled(ones({2}), ones({2}), 2), HasValues({4, 4}));
  compiled(zeros({2}), ones({2}), 1);
  EXPECT_EQ(compiled.captures(), 3);
  compiled(x, x, 1);  // It had to make room.
  EXPECT_EQ(compiled.captures(), 4);
}

TEST(Frozen, TakesNulloptForAnOptional) {
  const auto compiled = freeze(
      [](const Tensor& x, const std::optional<Tensor>& bias) { return bias ? x + *bias : -x; });
  EXPECT_THAT(compiled(ones(1), std::nullopt), HasValues({-1}));
  EXPECT_THAT(compiled(ones(1), std::optional(ones(1))), HasValues({2}));
}

TEST(Frozen, RepeatedCallStillChecksAllThatItAssumed) {
  const auto compiled = freeze([](const Tensor& x, const Tensor& y) { return x.add_(y.t()) * 2; });
  const auto fresh = [] { return arange(4, kFloat32).view({2, 2}).clone(); };
  const auto after_an_easy_call = [&](const Tensor& x, const Tensor& y) {
    compiled(fresh(), fresh()), compiled(fresh(), fresh());
    return compiled(x, y);
  };
  const Tensor x = fresh();
  EXPECT_THAT(after_an_easy_call(x, fresh()), HasValues({0, 6, 6, 12}));
  EXPECT_EQ(x._version(), 1);
  const Tensor both = fresh();
  EXPECT_THAT(after_an_easy_call(both, both.detach()), HasValues({0, 6, 6, 12}));
  EXPECT_THAT(after_an_easy_call(fresh(), fresh().t().detach()), HasValues({0, 4, 8, 12}));
  EXPECT_THAT(after_an_easy_call(fresh().to(kInt32), fresh().to(kInt32)), HasValues({0, 6, 6, 12}));
  EXPECT_TRUE(after_an_easy_call(fresh(), fresh().requires_grad_()).requires_grad());
  EXPECT_TRUE(after_an_easy_call(fresh().to(kMeta), fresh().to(kMeta)).is_meta());
  float outside[4]{};
  EXPECT_THAT(refusal([&] {
                after_an_easy_call(from_blob(outside, {2, 2}), from_blob(outside, {2, 2}));
              }),
              HasSubstr("lie over the same memory"));
}

TEST(Compile, LogShowsTheGraphAroundReinplacing) {
  logs::configure("graph");
  ::testing::internal::CaptureStderr();
  freeze([](const Tensor& x) { x[0].add_(1); })(ones(2));
  logs::configure("");
  EXPECT_THAT(
      ::testing::internal::GetCapturedStderr(),
      ::testing::ContainsRegex("before reinplace:.*select_scatter.*after reinplace:.*add_"));
}

TEST(Compile, WorksUnderAGuardAndInAnotherCapture) {
  const auto step = [](const Tensor& x) { return x[0].add_(1) * 2; };
  const auto inner = compile(step), frozen = freeze(step);
  const Function outer = [&](const Tensors& in) { return Tensors{inner(in[0]) + frozen(in[0])}; };
  for (const Function& way :
       std::vector<Function>{outer, functionalize(outer), compile(outer), freeze(outer)}) {
    const Tensor x = zeros({2});
    EXPECT_THAT(way({x})[0], HasValues({6}));
    EXPECT_THAT(x, HasValues({2, 0}));
  }
}

TEST(Compile, TakesAnExportedProgram) {
  const auto function = [](const Tensor& x) { return x[1].add_(1) * 2; };
  for (const bool kept : {false, true}) {
    const auto compiled = compile(export_program(
        function, zeros({2}), {.remove = Remove::MutationsAndViews, .keep_input_mutations = kept}));
    const Tensor x = zeros({2});
    EXPECT_THAT(compiled(x), HasValues({2}));
    EXPECT_THAT(x, HasValues({0, 1}));
    EXPECT_EQ(compiled.explain().str(), kNone);
  }
}

TEST(Compile, ProgramStaysCompiledThroughATransform) {
  auto compiled = compile(export_program(
      [](const Tensor& x) { x.slice(0, 1, 5).copy_(x.slice(0, 0, 4)); }, zeros(100)));
  ExportedProgram& plain = compiled;
  plain.transform(remove_dead_code);
  EXPECT_THAT(compiled.explain().str(), HasSubstr("copies 16 bytes"));
}

TEST(Frozen, ViewAtATensorIndexIsRefusedWithTheWayOut) {
  const auto compiled = freeze([](const Tensor& x, const Tensor& i) { return x[i]; });
  EXPECT_THAT(refusal([&] { compiled(ones(3), tensor(1)); }), HasSubstr("use index, index_put_"));
}

TEST(Frozen, UsersBackendGetsEachPureGraph) {
  std::vector<std::vector<std::string>> seen;
  const Backend backend = [&](const Graph& graph) {
    seen.push_back(names_in(graph));
    return [&graph](const Tensors& inputs) { return graph.run(inputs); };
  };
  const Function function = [](const Tensors& in) { return Tensors{in[0][0].mul_(2).exp()}; };
  const auto compiled =
      compile(function, {.frozen = true, .backend = backend, .remove = Remove::MutationsAndViews});
  expect_same(observe(compiled, {wave({2})}, true), observe(function, {wave({2})}, true));
  ASSERT_EQ(seen.size(), 2);
  EXPECT_THAT(seen[0],
              ::testing::IsSupersetOf({"select_copy.int", "mul.Scalar", "select_scatter"}));

  const Backend careless = [](const Graph&) { return [](const Tensors&) { return Tensors(); }; };
  EXPECT_THAT(refusal([&] { compile(function, {.backend = careless})({wave({2})}); }),
              HasSubstr("expected the backend to give"));
}

TEST(Compile, UsersBackendMayUseItsBuffersAgain) {
  const Backend reusing = [](const Graph& graph) {
    return [&graph, buffers = Tensors()](const Tensors& inputs) mutable {
      const Tensors results = graph.run(inputs);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (i == buffers.size()) buffers.push_back(empty_like(results[i]));
        buffers[i].copy_(results[i]);
      }
      return buffers;
    };
  };
  const auto twice = [](const auto& function) {
    return [function](const Tensors& in) { return Tensors{function(in[0]) + function(in[1])}; };
  };
  const auto function = [](const Tensor& x) { return matmul(x, x).sin(); };
  const Tensors inputs{wave({2, 2}), wave({2, 2}, 1)};
  for (const bool frozen : {false, true}) {
    expect_same(
        observe(twice(compile(function, {.frozen = frozen, .backend = reusing})), inputs, true),
        observe(twice(function), inputs, true));
  }
}

TEST(Compile, BackendOfAnExportedProgramCanBeSparedViews) {
  std::vector<std::string> names;
  const Backend noting = [&](const Graph& graph) {
    names = names_in(graph);
    return [&graph](const Tensors& inputs) { return graph.run(inputs); };
  };
  compile(export_program([](const Tensor& x) { return x.t() * 2; }, ones({2, 3})),
          {.backend = noting, .remove = Remove::MutationsAndViews});
  EXPECT_THAT(names, ElementsAre("t_copy", "mul.Scalar"));
}

TEST(Frozen, ExplainsACopyForTheBackwardPass) {
  const Tensor w = ones(1000, requires_grad());
  const auto compiled = freeze([&](const Tensor& x) {
    Tensor y = (x.clone() * w).sum();
    x.mul_(2);
    return y;
  });
  compiled(ones(1000));
  EXPECT_THAT(compiled.explain().str(), HasSubstr("copies 4000 bytes, since the backward pass"));
}

TEST(Frozen, ExplainsTheBackwardGraphOnceItHasRun) {
  const auto compiled = freeze([](const Tensor& x) {
    Tensor y = x * 2;
    y[0].zero_();
    return y;
  });
  const Tensor y = compiled(ones(1000, requires_grad()));
  EXPECT_EQ(compiled.explain().str(), kNone);
  y.sum().backward();
  EXPECT_THAT(compiled.explain().str(), HasSubstr("in the backward pass: copies 4000 bytes"));
}

struct Halve {
  static constexpr auto schema = "halve_(Tensor! self) -> ()";
  void shape(Operands /*in*/) const {}
};

TEST(Reinplace, ScatterAndAUsersOperatorCopyNothing) {
  register_operator<Halve>([](const Halve&, Operands in, Operands) { in[0].mul_(0.5); });
  const auto compiled = freeze([](const Tensor& x, const Tensor& index) {
    call(Halve{}, x.scatter_(1, index, 8).select(0, 1));
  });
  const Tensor x = ones({2, 2});
  compiled(x, tensor({{0}, {1}}));
  EXPECT_THAT(x, HasValues({8, 1, 0.5, 4}));
  EXPECT_EQ(compiled.explain().str(), "no copies\n");
}

TEST(Frozen, CallAfterARefusalIsRight) {
  const auto compiled =
      freeze([](const Tensor& x, const Tensor& index) { return (x * 2).index_select(0, index); });
  EXPECT_THAT(refusal([&] { compiled(ones(2), tensor({5})); }), HasSubstr("out of range"));
  EXPECT_THAT(compiled(tensor({3.0, 4.0}), tensor({1})), HasValues({8}));
}

}  // namespace
}  // namespace limpid::test
