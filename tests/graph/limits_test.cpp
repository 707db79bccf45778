// What a graph cannot repeat is refused, and never silently wrong.
#include <limpid/graph/control_flow.h>
#include <limpid/interop/npy.h>

#include <future>

#include "every_way.h"

namespace limpid::test {
namespace {

Tensor leaf(double value) { return tensor(value, requires_grad()); }
/// What an export says to a `cond` with this for both branches.
std::string refusal_in_cond(const auto& branch, const Tensor& x) {
  const auto function = [&](const Tensor& given) { return cond(given > 0, branch, branch, given); };
  return refusal([&] { export_program(function, x); });
}
Tensor times_five(const Tensor& gradient) { return gradient * 5; }

TEST(CaptureLimits, HookOrRetainedGradientThatIsLeftOnAnInput) {
  const auto hooking = [](const Tensor& x) { return x.register_hook(times_five), x * 3; };
  const auto retaining = [](const Tensor& x) { return x.retain_grad(), x * 3; };
  const auto expected = HasSubstr("cannot leave a hook or retain_grad on");
  EXPECT_THAT(refusal([&] { export_program(hooking, leaf(1)); }), expected);
  EXPECT_THAT(refusal([&] { export_program(retaining, leaf(1) * 2); }), expected);
  EXPECT_THAT(refusal_in_cond(hooking, leaf(1)), expected);

  const Tensor x = leaf(1);
  compile([&](const Tensor& given) { return hooking(given.alias()); }, {.frozen = true})(x)
      .backward();
  EXPECT_THAT(x.grad(), HasValues({15}));
}

TEST(CaptureLimits, GradientThatIsTakenInsideGoesThroughTheInputsHooks) {
  const auto slope = [](const Tensor& x) { return autograd::grad({x * 2}, {x})[0]; };
  for (const Tensor& x : {leaf(1), leaf(1) * 3}) {
    const auto compiled = compile(slope, {.frozen = true});
    EXPECT_THAT(compiled(x), HasValues({2}));
    x.register_hook(times_five);
    EXPECT_THAT(compiled(x), HasValues({10}));
    EXPECT_THAT(refusal_in_cond(slope, x), HasSubstr("has a hook"));
  }
}

TEST(CaptureLimits, AFunctionThatAsksForTheLayoutHoldsOnlyForThatLayout) {
  const auto by_strides = [](const Tensor& x) { return x * (x.is_contiguous() ? 1 : 2); };
  const auto by_offset = [](const Tensor& x) { return x * (x.storage_offset() + 1); };
  EXPECT_THAT(refusal([&] {
                export_program(by_strides, ones({2, 2}))(ones({2, 2}).t());
              }),
              HasSubstr("strides"));
  const auto frozen = compile(by_offset, {.frozen = true});
  for (const int64_t row : {0, 1}) EXPECT_THAT(frozen(ones(2)[row]), HasValues({row + 1.0}));
}

TEST(CaptureLimits, ATensorThatIsLoadedInsideIsNoState) {
  const ScratchFolder folder;
  save_npy(folder / "ones.npy", ones(1));
  const auto writing = [&](const Tensor& x) { return load_npy(folder / "ones.npy").add_(x); };
  EXPECT_THAT(refusal([&] { export_program(writing, ones(1)); }), HasSubstr("was loaded"));
  const auto program = export_program([&] { return load_npy(folder / "ones.npy"); }, std::tuple());
  program().zero_();
  EXPECT_THAT(program(), HasValues({1}));
}

TEST(CaptureLimits, WorkOnAnotherThread) {
  const auto delegating = [](const Tensor& x) {
    std::async(std::launch::async, [&] { x.add_(2); }).get();
  };
  EXPECT_THAT(refusal([&] { export_program(delegating, ones(2)); }), HasSubstr("no other thread"));
}

TEST(CaptureLimits, RecursionThroughCond) {
  const std::function<Tensor(const Tensor&)> factorial = [&](const Tensor& n) {
    return cond(
        n > 1, [&] { return n * factorial(n - 1); }, [&] { return n.clone(); });
  };
  EXPECT_THAT(refusal([&] { export_program(factorial, tensor(3)); }),
              HasSubstr("nested at most 64 deep"));
  EXPECT_THAT(factorial(tensor(3)), HasValues({6}));
}

TEST(CaptureLimits, PlainArgumentIsNotRoundedToItsExample) {
  const auto program = export_program([](const Tensor& x, double factor) { return x * factor; },
                                      std::tuple(ones(1), 2));
  EXPECT_THAT(program(ones(1), 2), HasValues({2}));
  EXPECT_THAT(refusal([&] { program(ones(1), 2.5); }), HasSubstr("2.5"));
}

TEST(CaptureLimits, NamesThatClashOrAreTooMany) {
  const auto refusal_with = [](const ExportOptions& options) {
    return refusal([&] { export_program(std::plus<Tensor>(), {ones(1), ones(1)}, options); });
  };
  EXPECT_EQ(refusal_with({.input_names = {"x", "x"}}), "capture: `x` names two inputs");
  EXPECT_EQ(refusal_with({.buffers = {{"x", ones(1)}}, .input_names = {"x"}}),
            "capture: `x` names two inputs");
  EXPECT_EQ(refusal_with({.input_names = {"x", "y", "z"}}),
            "capture: expected at most 2 input names, got 3");
}

TEST(CaptureLimits, EachOtherRefusalGivesTheWayOut) {
  const auto refusal_of = [](const auto& function, const Tensor& x) {
    return refusal([&] { export_program(function, x); });
  };
  float memory = 0;
  EXPECT_THAT(refusal_of([](Tensor& x) { x = x + 1; }, ones(1)), HasSubstr("return the new value"));
  EXPECT_THAT(refusal_of([](const Tensor& x) { x.backward(); }, leaf(1) * 2),
              HasSubstr("call backward outside"));
  EXPECT_THAT(refusal_of([&](const Tensor& x) { from_blob(&memory, 1).add_(x); }, ones(1)),
              HasSubstr("do that before it"));
  const auto addressing = [](const Tensor& xs) {
    return map([](const Tensor& row) { return row.as_strided(1, 1); }, xs);
  };
  EXPECT_THAT(refusal_of(addressing, ones({2, 2})), HasSubstr("clone it first"));
}

}  // namespace
}  // namespace limpid::test
