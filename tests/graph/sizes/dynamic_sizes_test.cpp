// Programs that are exported once and called at other sizes.
#include <limpid/graph/compile.h>
#include <limpid/graph/control_flow.h>
#include <limpid/interop/program_file.h>
#include "graph/sizes/family.h"
#include "support/matchers.h"
#include "support/scratch_folder.h"

#include <atomic>
#include <cmath>
#include <thread>

namespace limpid::test {
namespace {

using ::testing::AllOf;
using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensor&)>;

const DynamicSize kRows{"rows", 1, 6}, kColumns{"columns", 1, 7};

ExportOptions both(const DynamicSize& rows = kRows, const DynamicSize& columns = kColumns) {
  return {.input_names = {"x"}, .dynamic_sizes = {{"x", {{0, rows}, {1, columns}}}}};
}

void expect_close(const Tensor& got, const Tensor& expected) {
  ASSERT_EQ(got.sizes(), expected.sizes());
  EXPECT_TRUE(allclose(got, expected, 1e-5, 1e-6)) << got << " vs " << expected;
}

// The results, the writes and the gradients, at ordinary sizes and at sizes of 1.
void expect_as_eager(const Function& function, bool has_gradient = false) {
  const auto input = [&](const Tensor& values) {
    return values.clone().requires_grad_(has_gradient);
  };
  const auto program = export_program(function, input(ones({3, 4})), both());
  for (const Dims& sizes : {Dims{1, 1}, Dims{1, 5}, Dims{4, 1}, Dims{2, 2}, Dims{6, 7}}) {
    const Tensor values = randn(sizes), x = input(values), y = input(values), z = input(values);
    const Tensor got = program(x), expected = function(y);
    expect_close(got, expected);
    expect_close(x, y);
    expect_close(compile(program)(z), expected);
    expect_close(z, y);
    expect_close(program.specialize({{"rows", sizes[0]}, {"columns", sizes[1]}})(input(values))[0],
                 expected);
    if (!has_gradient) continue;
    const Tensor tangent = randn(got.sizes());
    expect_close(autograd::grad({got}, {x}, {tangent})[0],
                 autograd::grad({expected}, {y}, {tangent})[0]);
  }
}

std::string export_refusal(const Function& function, const DynamicSize& rows = kRows) {
  return refusal([&] { export_program(function, ones({3, 4}), both(rows, {"columns", 4, 4})); });
}

TEST(DynamicSizes, AttributesBecomeExpressions) {
  const auto function = [](const Tensor& x) {
    const int64_t n = x.size(0), m = x.size(1);
    const Tensor flat = x.view({n * m}) * (1.0 / static_cast<double>(n * m)) + std::sqrt(m);
    return cat({flat, zeros({n + m}), ones({(n + 1) / 2}),
                arange(std::min<int64_t>(m, 4), kFloat32), full({std::max(n, m)}, n % 3, kFloat32),
                tensor({1.0F / static_cast<float>(m)})});
  };
  expect_as_eager(function);
  EXPECT_THAT(export_program(function, ones({3, 4}), both()).str(),
              AllOf(HasSubstr("size rows: from 1 to 6"), HasSubstr("%x: float32[rows, columns]"),
                    HasSubstr("1.0 / (rows * columns)"), HasSubstr("sqrt(columns)"),
                    HasSubstr("[rows + columns]"), HasSubstr("(rows + 1) // 2"),
                    HasSubstr("min(columns, 4)"), HasSubstr("rows % 3")));
}

TEST(DynamicSizes, TheLibrarysShortCutsForASizeOfOneAreNoDifference) {
  for (const bool has_gradient : {false, true}) {
    expect_as_eager([](const Tensor& x) { return x.t().contiguous().sin(); }, has_gradient);
    expect_as_eager([](const Tensor& x) { return x.t().reshape({-1}); }, has_gradient);
    expect_as_eager([](const Tensor& x) { return cat({x, x * x, x.sin()}).var(); }, has_gradient);
    expect_as_eager([](const Tensor& x) { return x.sin().t().flatten().mul_(2); }, has_gradient);
    expect_as_eager([](const Tensor& x) { return (x - x.mean(0)) * x.sum(1, true); }, has_gradient);
    expect_as_eager([](const Tensor& x) { return matmul(x.t(), x).softmax(1)[-1]; }, has_gradient);
  }
}

// The bend in the expression shows only where the graph is another one too.
TEST(DynamicSizes, AMaximumThatOnlyASizeOfOneReaches) {
  expect_as_eager(
      [](const Tensor& x) {
        return x.t().contiguous().slice(0, 0, std::max<int64_t>(x.size(1) / 2, 1)).sin();
      },
      true);
}

TEST(DynamicSizes, ViewsAndWritesAtDynamicPlaces) {
  expect_as_eager([](const Tensor& x) {
    x.slice(1, x.size(1) / 2).mul_(2);
    x[x.size(0) - 1].add_(1);
    x.slice(0, 0, 2).neg_();
    return x.t()[x.size(1) / 2].slice(0, x.size(0) / 3);
  });
}

TEST(DynamicSizes, ViewsThatAreEmptyAtSomeSizes) {
  expect_as_eager([](const Tensor& x) {
    x.slice(1, 0, x.size(1) / 3).neg_();
    x.slice(0, x.size(0) / 2, x.size(0) - 1).fill_(7);
    return x.index_select(0, arange(std::min<int64_t>(x.size(0), 2), x.size(0)));
  });
}

// A wrong formula for the result's stride changes no operator's call.
TEST(DynamicSizes, AResultsElementsNeverOverlap) {
  const auto function = [](const Tensor& x) {
    return x.repeat({2, 2}).slice(1, 2 * x.size(1) % 3, 2 * x.size(1) + 1) * 1;
  };
  const auto program =
      export_program(function, ones({2, 2}), both({"rows", 1, 5}, {"columns", 1, 4}));
  for (int64_t columns = 1; columns <= 4; ++columns) {
    const Tensor x = randn({1, columns});
    expect_close(program(x), function(x));
  }
}

TEST(DynamicSizes, RollsByAnotherSizeOrByMoreThanItsOwn) {
  expect_as_eager([](const Tensor& x) { return x.roll({x.size(1)}, {0}); }, true);
  expect_as_eager([](const Tensor& x) { return x.roll({-x.size(0), 3}, {1, 0}); });
}

TEST(DynamicSizes, FactorsAndExponentsMayPassThroughOne) {
  expect_as_eager([](const Tensor& x) { return x.add(x.sin(), x.size(0)).tanh().pow(x.size(1)); },
                  true);
}

TEST(DynamicSizes, ControlFlow) {
  const auto function = [](const Tensor& x) {
    const Tensor scaled = map([&](const Tensor& row) { return row * row.size(0); }, x);
    return cond(
        x.sum() > 0, [](const Tensor& y) { return y.view({y.numel()}).sin(); },
        [](const Tensor& y) { return y.flatten() / y.size(0); }, scaled);
  };
  expect_as_eager(function);
  expect_as_eager(function, true);
}

TEST(DynamicSizes, AWholeTrainingStep) {
  const auto step_on = [](const Tensor& weight, const Tensor& bias) {
    return [=](const Tensor& x, const Tensor& labels) {
      const Tensor loss = cross_entropy_loss(linear(x, weight, bias).relu(), labels);
      const Tensors gradients = autograd::grad({loss}, {weight, bias});
      const NoGradGuard updating;
      weight.sub_(gradients[0], 0.1);
      bias.sub_(gradients[1], 0.1);
      return loss.detach();
    };
  };
  const Tensor start = randn({3, 4});
  const Tensor w = start.clone().requires_grad_(), v = start.clone().requires_grad_();
  const auto eager = step_on(v, ones({3}).requires_grad_());
  const DynamicSize batch{"batch", 1, 20};
  const auto program =
      export_program(step_on(w, ones({3}).requires_grad_()), {ones({2, 4}), zeros({2}, kInt64)},
                     {.dynamic_sizes = {{"input0", {{0, batch}}}, {"input1", {{0, batch}}}}});
  for (const int64_t n : {5, 1, 20}) {
    const Tensor x = randn({n, 4}), labels = arange(n).remainder(3);
    expect_close(program(x, labels), eager(x, labels));
  }
  expect_close(w, v);
  EXPECT_THAT(refusal([&] {
                program(ones({2, 4}), zeros({3}, kInt64));
              }),
              HasSubstr("one value for `batch`, got 2 and then 3 as dimension 0 of `input1`"));
}

TEST(DynamicSizes, ConvolutionsOverWideRanges) {
  const Tensor weight = randn({2, 1, 3, 3});
  const auto function = [&](const Tensor& x) {
    Tensor y = conv2d(x.view({1, 1, x.size(0), x.size(1)}), weight, {}, {2}, {1});
    y = max_pool2d(max_pool2d(y, {3}, {2}, {1}), {3}, {2}, {1}).flatten(1);
    return y / y.size(1);
  };
  const auto program =
      export_program(function, ones({9, 9}), both({"height", 8, 70}, {"width", 8, 70}));
  EXPECT_THAT(program.str(), HasSubstr("(height + 7) // 8"));
  for (const Tensor& x : {randn({8, 41}), randn({33, 57})}) expect_close(program(x), function(x));
}

TEST(DynamicSizes, AnIntegerArgumentIsACachePosition) {
  const Tensor cache = zeros({8});
  const auto program = export_program(
      [&](const Tensor& x, int position) {
        cache.narrow(0, position, x.size(0)).copy_(x);
        return cache.slice(0, 0, position + x.size(0)).sum();
      },
      std::tuple(ones({2}), 1),
      {.buffers = {{"cache", cache}},
       .dynamic_sizes = {{"input0", {{0, {"length", 1, 3}}}}},
       .dynamic_integers = {{1, {"position", 0, 5}}}});
  EXPECT_THAT(program(tensor({1.0, 2.0, 3.0}, kFloat32), 0), HasValues({6}));
  EXPECT_THAT(compile(program)(full({1}, 4.0), 3), HasValues({10}));
  EXPECT_THAT(cache, HasValues({1, 2, 3, 4, 0, 0, 0, 0}));
  EXPECT_THAT(refusal([&] { program(ones({1}), 6); }),
              HasSubstr("expected `position` to be from 0 to 5, got 6"));

  const ScratchFolder folder;
  save_program(folder / "step.limpid", program);
  const ExportedProgram loaded = load_program(folder / "step.limpid");
  EXPECT_EQ(loaded.str(), program.str());
  EXPECT_THAT(loaded({ones({2})}, {4})[0], HasValues({12}));
  EXPECT_THAT(refusal([&] { loaded(ones({2})); }), HasSubstr("expected 1 integers"));
}

TEST(DynamicSizes, ACompiledProgramUpdatesItsStateInPlaceAtNewSizes) {
  const Tensor cache = zeros({1 << 16, 4}), last = zeros({4});
  const auto step = [&](const Tensor& x, int64_t position) {
    const Tensor old = cache[position] * 1;
    cache.narrow(0, position, x.size(0)).copy_(x);
    last.copy_(old);
    return cache.slice(0, 0, position + x.size(0));
  };
  const auto program =
      compile(export_program(step, std::tuple(ones({2, 4}), int64_t{0}),
                             {.dynamic_sizes = {{"input0", {{0, {"length", 1, 3}}}}},
                              .dynamic_integers = {{1, {"position", 0, 5}}}}));
  program(ones({2, 4}), 0);
  const int64_t before = bytes_allocated();
  const Tensor used = program(full({1, 4}, 2.0), 1);
  EXPECT_LT(bytes_allocated() - before, cache.nbytes());
  EXPECT_TRUE(used.is_alias_of(cache));
  EXPECT_THAT(used, HasValues({1, 1, 1, 1, 2, 2, 2, 2}));
  EXPECT_THAT(last, HasValues({1, 1, 1, 1}));
}

TEST(DynamicSizes, ACallIsTheSameBeforeAndAfterItsSizesHaveAProgram) {
  const auto swapping = [](const Tensor& a, const Tensor& b) {
    return [=](const Tensor& x) {
      const Tensor old = a.clone();
      a.add_(b).slice(0, 0, x.size(1)).add_(x.sum(0));
      b.copy_(old);
      return old * x.size(0);
    };
  };
  const Tensor a = ones({7}), b = ones({7}), c = ones({7}), d = ones({7});
  const auto program = compile(export_program(swapping(a, b), ones({3, 4}), both()));
  for (int call = 0; call < 12; ++call) {
    const Tensor x = randn({2, 5});
    expect_close(program(x), swapping(c, d)(x));
    expect_close(cat({a, b}), cat({c, d}));
  }
}

TEST(DynamicSizes, ACallThatIsRefusedForItsDataWritesNothingUnlessCompiled) {
  const Tensor total = zeros({3});
  const auto program = export_program(
      [&](const Tensor& x) { return total.add_(1).index_select(0, x.flatten().to(kInt64)); },
      ones({3, 4}), both());
  EXPECT_THAT(refusal([&] { program(full({2, 2}, 9.0)); }), HasSubstr("index_select"));
  EXPECT_THAT(total, HasValues({0, 0, 0}));
}

TEST(DynamicSizes, ThreadsMayMeetNewSizesAtOnce) {
  const auto function = [](const Tensor& x) { return x.flatten().sum() / x.size(0); };
  const auto program = compile(export_program(function, ones({3, 4}), both()));
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int64_t call = 0; call < 168; ++call)
        EXPECT_EQ(program(ones({1 + call % 6, 1 + call % 7})).item<double>(), 1 + call % 7);
    });
  }
}

TEST(DynamicSizes, RangesMayHaveAStepOrStartAtZero) {
  const auto halves = [](const Tensor& x) { return x.view({2, x.size(0) / 2, -1}).sum(0); };
  const auto program = export_program(halves, ones({4, 4}), both({"rows", 2, 12, 2}));
  EXPECT_EQ(program(ones({10, 3})).sizes(), Dims({5, 3}));
  EXPECT_THAT(
      refusal([&] {
        program(ones({5, 3}));
      }),
      HasSubstr("expected `rows` to be from 2 to 12 in steps of 2, got 5 as dimension 0 of `x`"));
  const auto padded = [](const Tensor& x) { return cat({x * 2, ones({1, x.size(1)})}); };
  EXPECT_THAT(export_program(padded, ones({3, 4}), both({"rows", 0, 4}))(ones({0, 2})),
              HasValues({1, 1}));
  const auto packed = [](const Tensor& x) { return x.t().contiguous().view({x.numel()}) + 1; };
  EXPECT_THAT(export_program(packed, ones({1, 4}), both({"rows", 1, 2}))(ones({2, 1})),
              HasValues({2, 2}));
}

TEST(DynamicSizes, RefusesACourseThatDependsOnOneValue) {
  const DynamicSize wide{"rows", 1, 100};
  const Tensor a = ones({4}), b = ones({4});
  EXPECT_THAT(
      export_refusal([](const Tensor& x) { return x.size(0) == 77 ? x.cos() : x.sin(); }, wide),
      AllOf(HasSubstr("at rows = 77"), HasSubstr("calls cos in place of sin")));
  EXPECT_THAT(export_refusal([](const Tensor& x) { return x.size(0) == 1 ? x + 1 : x * 1; }),
              AllOf(HasSubstr("at rows = 1"), HasSubstr("add.Scalar")));
  EXPECT_THAT(export_refusal([](const Tensor& x) { return x * (x.size(0) == 13 ? 2 : 3); }, wide),
              AllOf(HasSubstr("`other` of mul.Scalar"), HasSubstr("2 at rows = 13")));
  EXPECT_THAT(export_refusal([&](const Tensor& x) { return x + (x.size(0) == 5 ? a : b); }),
              HasSubstr("at rows = 5"));
  EXPECT_THAT(export_refusal([](const Tensor& x) { return x.size(0) == 4 ? x.t() : x.alias(); }),
              HasSubstr("at rows = 4"));
  EXPECT_THAT(export_refusal([](const Tensor& x) { return stack(x.unbind(0)); }),
              HasSubstr("select.int"));
  EXPECT_THAT(export_refusal([](const Tensor& x) { return x[2] + 1; }),
              HasSubstr("index 2 is out of range"));
}

// At a size of 1 the reshape is a view, so the write reaches x.
TEST(DynamicSizes, RefusesAWriteThatReachesTheInputAtSomeSizesOnly) {
  EXPECT_THAT(export_refusal([](const Tensor& x) { return x.t().reshape({-1}).add_(1).sum(); }),
              AllOf(HasSubstr("at rows = 1"), HasSubstr("the new value of `x`")));
}

TEST(DynamicSizes, RefusesAnIndexCheckThatDependsOnOneValueThoughItsResultIsOverwritten) {
  const auto function = [](const Tensor& x) {
    const Tensor index = zeros({1}, kInt64);
    const Tensor row = x.index_select(0, x.size(0) == 5 ? index + 9 : index);
    row.slice(0, 0, 1).copy_(x.sum(0));
    return row;
  };
  EXPECT_THAT(export_refusal(function), HasSubstr("at rows = 5"));
}

TEST(DynamicSizes, ALongCheckUsesOtherThreads) {
  const Tensor weight = ones({}).requires_grad_();
  std::atomic<bool> has_helpers = false;
  const auto slow = [&, home = std::this_thread::get_id()](const Tensor& x) {
    if (std::this_thread::get_id() != home) has_helpers = true;
    if (!has_helpers) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return x.sum() * weight;
  };
  const NoGradGuard inference;
  EXPECT_THAT(export_program(slow, ones({3, 4}), both())(ones({5, 2})), HasValues({10}));
  EXPECT_EQ(has_helpers, get_num_threads() > 1);
}

ExportedProgram with_family(const ExportedProgram& program,
                            const std::function<void(detail::SizeFamily&)>& change) {
  detail::SizeFamily family = *program.program().family;
  change(family);
  detail::Program changed = program.program();
  changed.family = std::make_shared<detail::SizeFamily>(family);
  const ScratchFolder folder;
  save_program(folder / "changed.limpid", ExportedProgram(changed));
  return load_program(folder / "changed.limpid");
}

TEST(DynamicSizes, WrongFormulasInAFileAreRefusedAtTheCall) {
  const auto program =
      export_program([](const Tensor& x) { return x[x.size(0) - 1]; }, ones({3, 4}), both());
  // The first two formulas give the sizes of the input.
  for (const std::size_t i : {0, 1}) {
    const ExportedProgram wrong =
        with_family(program, [&](auto& family) { family.formulas[i].expression = Scalar(1000); });
    EXPECT_NE(refusal([&] { wrong(ones({5, 2})); }), "no refusal") << i;
  }
}

TEST(DynamicSizes, AFileMustHaveOneFormulaAtMostForEachNumber) {
  const auto program = export_program([](const Tensor& x) { return x + 1; }, ones({3, 4}), both());
  const auto with_position = [&](std::uint32_t position) {
    return refusal([&] {
      with_family(program, [&](auto& family) { family.formulas[1].positions.push_back(position); });
    });
  };
  EXPECT_THAT(with_position(0), HasSubstr("number 0 has two formulas"));
  EXPECT_THAT(with_position(1000), HasSubstr("a number that the program does not have"));
}

TEST(DynamicSizes, ALongExpressionIsPrintedOnce) {
  const auto program =
      export_program([](const Tensor& x) { return x.sin().cos(); }, ones({3, 4}), both());
  const auto lengthen = [](detail::SizeFamily& family) {
    for (auto& [expression, positions] : family.formulas) {
      for (int i = 0; i < 40; ++i) expression = {expression, sizes::Expression::Op::Add, Scalar(0)};
    }
  };
  const std::string printed = with_family(program, lengthen).str();
  EXPECT_THAT(printed, AllOf(HasSubstr("$0 = rows + 0 + 0"), HasSubstr("%x: float32[$0, $1]")));
  EXPECT_LT(printed.rfind("+ 0"), printed.find("graph("));
}

TEST(DynamicSizes, RefusesBadDeclarations) {
  const auto with = [](const ExportOptions& options) {
    return refusal([&] {
      export_program([](const Tensor& x) { return std::pair(x + 1, x.size(0)); }, ones({3, 4}),
                     options);
    });
  };
  EXPECT_THAT(with({.dynamic_sizes = {{"x", {{0, kRows}}}}}),
              HasSubstr("inputs (input0), got `x`"));
  EXPECT_THAT(with({.dynamic_sizes = {{"input0", {{2, kRows}}}}}), HasSubstr("no dimension 2"));
  EXPECT_THAT(with({.dynamic_integers = {{0, kRows}}}),
              HasSubstr("positions of integer arguments"));
  EXPECT_THAT(with(both({"rows", 4, 9})), HasSubstr("example of `rows` to be from 4 to 9, got 3"));
  EXPECT_THAT(with(both({"rows", 1, INT64_MAX})), HasSubstr("in at most 1048576 values"));
  EXPECT_THAT(with(both(kRows, kRows)), HasSubstr("one value for `rows`, got 3 and 4"));
  EXPECT_THAT(with(both()), HasSubstr("the function returns"));
}

TEST(DynamicSizes, SpecialisationsAreKeptAndFollowAPass) {
  auto program =
      export_program([](const Tensor& x) { return x.neg() * x.size(0); }, ones({3, 4}), both());
  const std::map<std::string, int64_t> sizes{{"rows", 2}, {"columns", 1}};
  EXPECT_EQ(&program.specialize(sizes).graph(), &program.specialize(sizes).graph());
  std::vector<ExportedProgram> third_round;
  for (int64_t call = 0; call < 28; ++call) {
    const ExportedProgram one = program.specialize({{"rows", 5}, {"columns", 1 + call % 7}});
    if (call / 7 == 2) third_round.push_back(one);
    EXPECT_TRUE(call < 21 || &one.graph() == &third_round[call % 7].graph()) << call;
  }
  program.transform([](Graph& graph) {
    graph.replace_uses(graph.first()->result(), graph.inputs()[0]);
    graph.erase(graph.first());
  });
  EXPECT_THAT(program(ones({2, 1})), HasValues({2, 2}));
  EXPECT_THAT(program.specialize(sizes).dynamic_sizes(), IsEmpty());
}

TEST(DynamicSizes, ProgramsInOneFileShareTheirState) {
  const ScratchFolder folder;
  const Tensor total = zeros({10000});
  const auto add =
      export_program([&](const Tensor& x) { total.add_(x.sum()); }, ones({3, 4}), both());
  const auto read = export_program([&] { return total[0] + 0; }, std::tuple());
  save_programs(folder / "both.limpid", {{"add", add}, {"read", read}});
  EXPECT_LT(std::filesystem::file_size(folder / "both.limpid"), 1.5 * total.nbytes());
  const NamedPrograms loaded = load_programs(folder / "both.limpid");
  loaded.at("add")(ones({2, 5}));
  EXPECT_THAT(loaded.at("read")()[0], HasValues({10}));
  EXPECT_THAT(refusal([&] { load_program(folder / "both.limpid"); }),
              HasSubstr("got add, read; use load_programs"));
}

}  // namespace
}  // namespace limpid::test
