// The key stack as users reach it: guards, modes, calls by name and the environment's switches.
#include "kernels/runtime/level.h"

#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <thread>

#include "support/matchers.h"

namespace limpid::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::Eq;
using ::testing::ExitedWithCode;
using ::testing::StartsWith;

class Interceptor : public Mode {
 public:
  explicit Interceptor(std::function<Results(const Call&)> body) : body_(std::move(body)) {}
  Results intercept(const Call& call) override { return body_(call); }

 private:
  std::function<Results(const Call&)> body_;
};

TEST(Keys, TheHighestOfASetHandlesTheCall) {
  EXPECT_EQ(KeySet().highest(), Key::CPU);
  EXPECT_EQ((Key::Meta | Key::Autograd).highest(), Key::Autograd);
  EXPECT_EQ(((Key::Meta | Key::Autograd) - KeySet::from(Key::Mode)).highest(), Key::Meta);
  EXPECT_EQ(name(Key::Functionalize), "Functionalize");
}

TEST(Guards, ExcludingBeatsIncludingInEitherOrder) {
  {
    const IncludeGuard include(Key::Meta);
    {
      const ExcludeGuard exclude(Key::Meta);
      EXPECT_THAT(ones({1}), HasValues({1}));
    }
    EXPECT_TRUE(ones({1}).is_meta());
  }
  const ExcludeGuard exclude(Key::Meta);
  const IncludeGuard include(Key::Meta);
  EXPECT_THAT(ones({1}), HasValues({1}));
}

TEST(Guards, ExcludingTheModeKeyHidesCallsFromEveryMode) {
  OpLog log;
  {
    const ExcludeGuard hidden(Key::Mode);
    ones({1});
  }
  eye(1);
  EXPECT_THAT(log.names(), ElementsAre("eye.m"));
}

TEST(Guards, IncludingAKeyWithNothingToDoChangesNoResult) {
  for (const Key key : {Key::CPU, Key::Mode, Key::Functionalize, Key::Autograd}) {
    const IncludeGuard include(key);
    EXPECT_THAT(ones({2}).add_(1) * 2, HasValues({4, 4})) << name(key);
  }
}

TEST(Guards, AreUndoneByAnException) {
  refusal([] {
    const IncludeGuard include(Key::Meta);
    const ExcludeGuard exclude(Key::Mode);
    const NoGradGuard no_grad;
    ones({-1});
  });
  OpLog log;
  EXPECT_FALSE(ones({1}).is_meta());
  EXPECT_THAT(log.names(), ElementsAre("full"));
  EXPECT_TRUE(GradMode::is_enabled());
}

TEST(Guards, AndModesBelongToTheirThread) {
  const IncludeGuard include(Key::Meta);
  OpLog log;
  Tensor made;
  std::thread([&] { made = ones({1}); }).join();
  EXPECT_THAT(made, HasValues({1}));
  EXPECT_THAT(log.names(), IsEmpty());
}

TEST(OpLog, NamesEachFormOfACall) {
  const Tensor x = ones({2, 2}), out = empty({2, 2});
  OpLog log;
  x.add(x).add_(1).t().t_();
  add_out(out, t_copy(x), x, 2.5);
  EXPECT_THAT(log.names(),
              ElementsAre("add.Tensor", "add_.Scalar", "t", "t_", "t_copy", "add.Tensor.out"));
  EXPECT_EQ(log.calls()[1], "add_.Scalar(float32[2, 2], 1, 1)");
  EXPECT_EQ(log.calls()[5], "add.Tensor.out(float32[2, 2], float32[2, 2], 2.5, float32[2, 2])");
  log.clear();
  EXPECT_TRUE(log.names().empty() && log.calls().empty());
}

TEST(OpLog, SeesWhatACompositeBecomes) {
  const Tensor x = ones({2, 3}), turned = x.t();
  OpLog log;
  x.contiguous();
  x.reshape({6});
  turned.reshape({6});
  x.unbind();
  EXPECT_THAT(log.names(), ElementsAre("view", "view_copy", "select.int", "select.int"));
}

TEST(OpLog, DoesNotSeeReadsOfElements) {
  const Tensor x = ones({1});
  OpLog log;
  EXPECT_EQ(x.item<float>(), x.to_vector<double>()[0]);
  EXPECT_THAT(log.names(), IsEmpty());
}

TEST(Mode, IsToldWhatACallWritesAndWhetherItIsAView) {
  const Tensor x = ones({2}), out = empty({2});
  std::vector<std::string> seen;
  Interceptor mode([&](const Call& call) {
    std::string note = call.is_view() ? "view" : call.writes() ? "writes" : "pure";
    for (const Tensor* written : call.written()) note += written->is_same(x) ? " x" : " out";
    seen.push_back(note);
    return redispatch(call);
  });
  x.neg();
  x.neg_();
  neg_out(out, x);
  x.alias();
  EXPECT_THAT(seen, ElementsAre("pure", "writes x", "writes out", "view"));
}

TEST(Mode, TheNewestSeesACallFirst) {
  std::string order;
  const auto noting = [&](char mark) {
    return [&order, mark](const Call& call) {
      order += mark;
      Results results = redispatch(call);
      order += mark;
      return results;
    };
  };
  Interceptor outer(noting('o'));
  {
    Interceptor inner(noting('i'));
    ones({1});
  }
  ones({1});
  EXPECT_EQ(order, "iooioo");
}

TEST(Mode, ItsOwnCallsGoOnlyToOlderModes) {
  const Tensor x = tensor({1, 2});
  OpLog beneath;
  Interceptor negates_by_multiplying([](const Call& call) {
    return call.name() == "neg" ? Results{call.operands[0] * -1} : redispatch(call);
  });
  OpLog above;
  EXPECT_THAT(x.neg(), HasValues({-1, -2}));
  EXPECT_THAT(above.names(), ElementsAre("neg"));
  EXPECT_THAT(beneath.names(), ElementsAre("mul.Scalar"));
}

TEST(Mode, MayInstallAnotherForTheCallsThatItMakes) {
  std::vector<std::string> seen;
  Interceptor mode([&](const Call& call) {
    OpLog log;
    Results results = redispatch(call);
    seen = log.names();
    return results;
  });
  eye(2);
  EXPECT_THAT(seen, ElementsAre("eye.m"));
}

TEST(Mode, MayEndBeforeANewerOne) {
  OpLog oldest;
  auto middle = std::make_unique<OpLog>();
  OpLog newest;
  middle.reset();
  eye(2);
  EXPECT_THAT(oldest.names(), ElementsAre("eye.m"));
  EXPECT_THAT(newest.names(), ElementsAre("eye.m"));
}

TEST(Mode, ItsExceptionChangesNothingAndLeavesTheStackWhole) {
  const Tensor x = ones({2});
  OpLog beneath;
  Interceptor picky([](const Call& call) {
    if (call.writes()) throw Error("no writes here");
    if (call.is_view()) throw std::logic_error("no views here");
    return redispatch(call);
  });
  EXPECT_EQ(refusal([&] { x.add_(1); }), "add_.Scalar: no writes here");
  EXPECT_THROW(x.t(), std::logic_error);
  EXPECT_EQ(refusal([&] { x.zero_(); }), "zero_: no writes here");
  EXPECT_THAT(x * 2, HasValues({2, 2}));
  EXPECT_EQ(x._version(), 0);
  EXPECT_THAT(beneath.names(), ElementsAre("mul.Scalar"));
}

TEST(Mode, ThatForgetsItsResultsIsRefused) {
  const Tensor x = ones({2});
  Interceptor forgetful([](const Call&) { return Results(); });
  const std::string reason =
      "expected this call's results from a Mode; its intercept can return redispatch(call)";
  EXPECT_EQ(refusal([&] { x.t(); }), "t: " + reason);
  EXPECT_EQ(refusal([&] { x.neg(); }), "neg: " + reason);
}

TEST(Mode, MayKeepACallAndMakeItAgainByName) {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  std::string name;
  Arguments arguments;
  {
    Interceptor recorder([&](const Call& call) {
      name = call.name();
      arguments = call.arguments();
      return redispatch(call);
    });
    x.slice(1, {}, {}, 2);
  }
  EXPECT_THAT(call_by_name(name, arguments), ElementsAre(HasValues({1, 3, 4, 6})));
}

TEST(CallByName, ReachesEveryFormAndFillsInDefaults) {
  const Tensor x = tensor({1, 2}), out = empty({0}, kInt64);
  EXPECT_THAT(call_by_name("add.Tensor", {x, x, 10}), ElementsAre(HasValues({11, 22})));
  EXPECT_TRUE(call_by_name("add_.Scalar", {x, 1})[0].is_same(x));
  EXPECT_TRUE(call_by_name("add.Tensor.out", {x, x, out})[0].is_same(out));
  EXPECT_THAT(out, HasValues({4, 6}));
  EXPECT_TRUE(call_by_name("select.int", {x, 0, 1})[0].is_alias_of(x));
  EXPECT_FALSE(call_by_name("select_copy.int", {x, 0, 1})[0].is_alias_of(x));
}

TEST(CallByName, TakesListsDTypesStringsAndNone) {
  EXPECT_EQ(call_by_name("zeros", {Dims{2, 3}, kInt32})[0].spec(), Spec(Dims{2, 3}, kInt32));
  EXPECT_THAT(call_by_name("div.Tensor_mode", {tensor(-7), tensor(2), "floor"}),
              ElementsAre(HasValues({-4})));
  EXPECT_THAT(call_by_name("clamp", {arange(3), std::nullopt, 1}),
              ElementsAre(HasValues({0, 1, 1})));
  EXPECT_THAT(call_by_name("split.Tensor", {arange(3), 2}),
              ElementsAre(HasValues({0, 1}), HasValues({2})));
}

TEST(CallByName, SaysWhatIsWrongWithTheNameOrTheArguments) {
  const Tensor x = ones({2});
  const auto error = [](const char* name, const Arguments& arguments) {
    return refusal([&] { call_by_name(name, arguments); });
  };
  EXPECT_EQ(error("frob", {}), "frob: unknown operator; all_operators() lists them");
  EXPECT_EQ(error("add_", {x, x}), "add_: unknown operator; use one of add_.Tensor, add_.Scalar");
  EXPECT_EQ(error("add.Tensor", {x}), "add.Tensor: expected a value for `other`");
  EXPECT_EQ(error("neg", {x, x}), "neg: expected at most 1 arguments, got 2");
  EXPECT_EQ(error("neg.out", {}), "neg.out: expected a value for `out`");
  EXPECT_EQ(error("neg", {"x"}), "neg: expected a tensor, got 'x'");
  EXPECT_EQ(error("select.int", {x, 0, 0.5}), "select.int: expected an integer, got 0.5");
}

TEST(Registry, FindsEachOperatorByItsSchemasName) {
  ASSERT_GT(all_operators().size(), 100);
  for (const Operator* op : all_operators()) {
    const std::optional<NamedOperator> found = find_operator(op->schema.name);
    EXPECT_TRUE(found && found->op == op && found->form == op->plain_form) << op->schema.line;
  }
  EXPECT_EQ(find_operator("add_.Tensor")->op, find_operator("add.Tensor")->op);
  EXPECT_EQ(find_operator("add_.Tensor")->form, Form::InPlace);
}

TEST(Schema, ReadsKindsAndDefaults) {
  const Schema schema(
      "f.g(Tensor! a, Tensor?[] b, int[] c=[1, 2], str d='x', float e=1e-5) -> Tensor | out");
  EXPECT_EQ(schema.name, "f.g");
  ASSERT_EQ(schema.parameters.size(), 5);
  EXPECT_TRUE(schema.parameters[0].is_written);
  EXPECT_TRUE(schema.parameters[1].is_list && schema.parameters[1].is_optional);
  EXPECT_EQ(schema.parameters[2].default_value->str(), "[1, 2]");
  EXPECT_EQ(schema.parameters[3].default_value->str(), "'x'");
  EXPECT_EQ(schema.parameters[4].default_value->to<double>(), 1e-5);
  EXPECT_TRUE(schema.has_out && !schema.has_in_place);
  EXPECT_THAT(refusal([] { const Schema bad("f"); }), StartsWith("expected a schema such as"));
  EXPECT_EQ(refusal([] { const Schema bad("f(x)"); }), "expected a type and a name, got \"x\"");
}

// The environment is read once, so each of these tests starts this program again.
void expect_printed(const char* variable, const char* value, void (*program)(),
                    const ::testing::Matcher<const std::string&>& printed) {
  ::testing::FLAGS_gtest_death_test_style = "threadsafe";
  EXPECT_EXIT(
      {
        setenv(variable, value, 1);
        program();
        std::_Exit(0);
      },
      ExitedWithCode(0), printed);
}

void add_in_place() { ones({2}).add_(1); }

constexpr auto kTopics =
    "LIMPID_LOGS takes a comma-separated list of these topics:\n"
    "  dispatch  +each call[^\n]+\n"
    "  functionalize  +adoptions[^\n]+\n";

TEST(Logs, AreSilentUnlessAskedFor) { expect_printed("LIMPID_LOGS", "", add_in_place, Eq("")); }

TEST(Logs, DispatchShowsEachCallAtEachKey) {
  const auto logged_call = [] {
    OpLog log;
    eye(2);
  };
  expect_printed("LIMPID_LOGS", "dispatch", logged_call,
                 Eq("[dispatch] Mode          eye.m(2, 2, None)\n"
                    "[dispatch] CPU           eye.m(2, 2, None)\n"));
}

TEST(Logs, TopicsCombine) {
  const auto guarded_write = [] {
    const Tensor x = ones({2});
    const FunctionalizeGuard guard;
    x.add_(1);
  };
  expect_printed("LIMPID_LOGS", "dispatch,functionalize", guarded_write,
                 ContainsRegex(R"(\[dispatch] Functionalize add_\.Scalar.*\[functionalize] )"));
}

TEST(Logs, HelpListsTheTopics) {
  expect_printed("LIMPID_LOGS", "help", add_in_place, ContainsRegex(std::string("^") + kTopics));
}

TEST(Logs, AnUnknownTopicGetsTheListAndSpoilsNoOther) {
  expect_printed("LIMPID_LOGS", "dispach,dispatch", add_in_place,
                 ContainsRegex(std::string("^LIMPID_LOGS: there is no topic \"dispach\"\n") +
                               kTopics + R"(.*\[dispatch] CPU)"));
}

TEST(Level, TheEnvironmentForcesIt) {
  const auto print_level = [] { std::cerr << name(kernels::level()) << ' ' << ones({2}) + 1; };
  expect_printed("LIMPID_CPU", "baseline", print_level, Eq("baseline [2., 2.] float32[2]"));
}

// Elsewhere there is one level, and the variable is not read.
#ifdef __x86_64__
TEST(Level, AnUnknownOneIsRefusedWithTheVariablesName) {
  const auto print_refusal = [] { std::cerr << refusal(add_in_place); };
  expect_printed("LIMPID_CPU", "sse9", print_refusal,
                 HasSubstr(": expected baseline, avx2 or avx512 in LIMPID_CPU, got sse9"));
}
#endif

}  // namespace
}  // namespace limpid::test
