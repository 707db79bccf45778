// Each way of making a call gives what the plain way gives, for every row of the table.
#include <limpid/graph/compile.h>
#include "kernels/runtime/level.h"

#include <set>
#include <sstream>

#include "check/table/sample.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

// ---- Layouts -----------------------------------------------------------------------------------

/// Gives a fresh tensor with the sizes and dtype of the one that it is given.
using Layout = Tensor (*)(const Tensor&);

Tensor packed(const Tensor& tensor) { return empty(tensor.sizes(), tensor.dtype()).copy_(tensor); }

Tensor reversed(const Tensor& tensor) {
  Dims order;
  for (int64_t d = tensor.dim(); d-- > 0;) order.push_back(d);
  return packed(tensor.permute(order)).permute(order);
}

Tensor gapped(const Tensor& tensor) {
  Dims sizes = tensor.sizes();
  sizes.push_back(2);
  return ones(sizes, tensor.dtype()).select(-1, 1).copy_(tensor);
}

/// Shows only the first slice along the dimension, over and over.
template <int64_t kDim>
Tensor repeated(const Tensor& tensor) {
  if (tensor.dim() == 0 || tensor.numel() == 0) return packed(tensor);
  return packed(tensor.narrow(kDim, 0, 1)).expand(tensor.sizes());
}

/// The same geometry, with no elements.
Tensor on_meta(const Tensor& tensor) {
  return empty({tensor.spec().storage_bytes() / tensor.element_size()},
               tensor.options().device(kMeta))
      .as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset());
}

Tensors laid_out(Tensors tensors, Layout layout) {
  for (Tensor& tensor : tensors) tensor = layout(tensor);
  return tensors;
}

// ---- Calls -------------------------------------------------------------------------------------

struct Outcome {
  Tensors tensors;  ///< The results, then the operands as the call left them.
  std::string refusal;
};

Outcome attempt(detail::FunctionRef<Tensors(const Tensors&)> function, const Tensors& operands) {
  Outcome outcome;
  manual_seed(1);
  try {
    outcome.tensors = function(operands);
  } catch (const Error& error) {
    outcome.refusal = error.what();
  }
  outcome.tensors.insert(outcome.tensors.end(), operands.begin(), operands.end());
  return outcome;
}

/// All of an outcome but its values.
std::string outline(const Outcome& outcome) {
  std::ostringstream text;
  for (const Tensor& tensor : outcome.tensors) {
    std::size_t first_alias = 0;
    while (!tensor.is_alias_of(outcome.tensors[first_alias])) ++first_alias;
    text << tensor.dtype() << tensor.sizes() << tensor.strides() << '+' << tensor.storage_offset()
         << " on " << first_alias << "; ";
  }
  return text.str() + outcome.refusal;
}

bool writes(const Sample& sample) { return sample.op().writes_operands; }

std::vector<Sample> without(unsigned quirks, int64_t n = kSmall) {
  std::vector<Sample> kept = samples(n);
  std::erase_if(kept, [&](const Sample& sample) { return sample.has(quirks); });
  return kept;
}

/// Calls `body` with the sample in each of its forms, and operands to match.
void for_each_form(const Sample& sample, DType dtype,
                   const std::function<void(const Sample&, const Tensors&)>& body) {
  const Operator& op = sample.op();
  Tensors operands = sample.operands(dtype);
  body(sample, operands);
  if (op.schema.has_in_place) body(sample.in_form(Form::InPlace), operands);
  if (op.schema.has_copy || (writes(sample) && op.shape != nullptr)) {
    body(sample.in_form(Form::Fresh), operands);
  }
  if (!op.schema.has_out) return;
  const Outcome fresh = attempt(sample, operands);
  if (!fresh.refusal.empty()) return;
  operands.push_back(ones_like(fresh.tensors[0]));
  body(sample.in_form(Form::Out), operands);
  operands.back() = empty({0}, fresh.tensors[0].dtype());
  body(sample.in_form(Form::Out), operands);
}

/// The same for every dtype and every sample that has none of the quirks.
void for_each_call(unsigned quirks,
                   const std::function<void(const Sample&, const Tensors&)>& body) {
  for (const Sample& sample : without(quirks)) {
    for (const DType dtype : kAllDTypes) {
      SCOPED_TRACE(name(dtype));
      for_each_form(sample, dtype, body);
    }
  }
}

/// What the widest rounding among the tensors allows.
double rounding_in(const Tensors& tensors) {
  double rounding = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.is_floating_point()) rounding = std::max(rounding, rounding_of(tensor.dtype()));
  }
  return rounding;
}

// ---- Tests -------------------------------------------------------------------------------------

TEST(Table, HasARowForEveryOperator) {
  std::set<const Operator*> covered;
  for (const Sample& sample : samples()) covered.insert(&sample.op());
  for (const Operator* op : all_operators()) {
    // These belong to captured control flow, and are tested with it.
    if (op->has(kHigherOrder) || op->schema.name == "optional_gradient") continue;
    EXPECT_TRUE(covered.contains(op)) << op->schema.line;
  }
}

TEST(Table, HasNoRowThatFloatsAreRefusedFor) {
  for (const Sample& sample : samples()) {
    for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
      EXPECT_EQ(attempt(sample, sample.operands(dtype)).refusal, "") << sample << dtype;
    }
  }
}

TEST(Operators, NameThemselvesAndChangeNothingWhenTheyRefuse) {
  for_each_call(kNoQuirk, [](const Sample& sample, const Tensors& operands) {
    const Outcome outcome = attempt(sample, laid_out(operands, packed));
    if (outcome.refusal.empty()) return;
    EXPECT_THAT(outcome.refusal, testing::StartsWith(sample.name + ": "));
    EXPECT_EQ(difference(outcome.tensors, operands), "") << sample;
  });
}

TEST(Operators, LeaveAloneTheOperandsThatTheyOnlyRead) {
  for (const Sample& sample : samples()) {
    if (writes(sample)) continue;
    const Tensors operands = sample.operands();
    sample(operands);
    EXPECT_EQ(difference(operands, sample.operands()), "") << sample;
  }
}

TEST(Meta, GivesTheGeometryAliasingAndRefusalsOfTheCpu) {
  for_each_call(kSizedByValues, [](const Sample& sample, const Tensors& operands) {
    for (const Layout layout : {packed, reversed, gapped}) {
      const Tensors real = laid_out(operands, layout), stand_ins = laid_out(real, on_meta);
      const Outcome expected = attempt(sample, real);
      const IncludeGuard for_factories(operands.empty() ? KeySet(Key::Meta) : KeySet());
      const Outcome got = attempt(sample, stand_ins);
      EXPECT_EQ(outline(got), outline(expected)) << sample;
      EXPECT_TRUE(std::ranges::all_of(got.tensors, &Tensor::is_meta)) << sample;
    }
  });
}

TEST(Meta, RefusesSizesThatDependOnValues) {
  for (const Sample& sample : samples()) {
    if (!sample.has(kSizedByValues)) continue;
    EXPECT_NE(attempt(sample, laid_out(sample.operands(), on_meta)).refusal, "") << sample;
  }
}

TEST(Forms, GiveTheValuesOfThePlainForm) {
  for (const Sample& plain : without(kUninitialised)) {
    for (const DType dtype : kAllDTypes) {
      const Tensors own = plain.operands(dtype);
      const Outcome expected = attempt(plain, laid_out(own, packed));
      if (!expected.refusal.empty()) continue;
      const Tensor result = expected.tensors[0];
      for_each_form(plain, dtype, [&](const Sample& sample, const Tensors& operands) {
        const Outcome got = attempt(sample, laid_out(operands, packed));
        const bool in_place = !writes(plain) && sample.name == plain.op().name(Form::InPlace);
        const bool fits =
            !in_place || plain.op().has(kView) ||
            (result.sizes() == own[0].sizes() && can_cast(result.dtype(), own[0].dtype()));
        ASSERT_EQ(got.refusal.empty(), fits) << sample << dtype << got.refusal;
        if (!fits) return;
        EXPECT_EQ(difference({got.tensors[0]}, {in_place ? result.to(own[0].dtype()) : result}), "")
            << sample << dtype;
      });
    }
  }
}

TEST(Layouts, DoNotChangeValuesOrRefusals) {
  const auto check = [](const Sample& sample, const Tensors& operands, Layout layout) {
    const Tensors strided = laid_out(operands, layout);
    const Outcome expected = attempt(sample, laid_out(strided, packed));
    const Outcome got = attempt(sample, strided);
    EXPECT_EQ(got.refusal.empty(), expected.refusal.empty()) << sample << got.refusal;
    EXPECT_EQ(difference(got.tensors, expected.tensors), "") << sample;
  };
  for_each_call(kReadsLayout | kUninitialised, [&](const Sample& sample, const Tensors& operands) {
    for (const Layout layout : {reversed, gapped}) check(sample, operands, layout);
  });
  for (const int64_t n : {kSmall, kLarge}) {
    for (const Sample& sample : without(kReadsLayout | kUninitialised, n)) {
      const Tensors operands = sample.operands();
      for (const Layout layout : {reversed, gapped}) check(sample, operands, layout);
      if (writes(sample)) continue;
      for (const Layout layout : {repeated<0>, repeated<-1>}) check(sample, operands, layout);
    }
  }
}

TEST(DTypes, GiveTheFloat64ResultRounded) {
  for (const Sample& sample : without(kReadsLayout | kUninitialised | kReadsPrecision, 19)) {
    for (const DType dtype : {kFloat16, kBFloat16, kFloat32}) {
      const Tensors operands = sample.operands(dtype);
      Tensors wide = laid_out(operands, packed);
      for (Tensor& operand : wide)
        operand = operand.dtype() == dtype ? operand.to(kFloat64) : operand;
      const Tensors got = attempt(sample, operands).tensors;
      Tensors expected = attempt(sample, wide).tensors;
      ASSERT_EQ(got.size(), expected.size()) << sample << dtype;
      for (std::size_t i = 0; i < got.size(); ++i) expected[i] = expected[i].to(got[i].dtype());
      EXPECT_EQ(difference(got, expected, rounding_of(dtype)), "") << sample << dtype;
    }
  }
}

/// Stands for a backend that has none of what was to be removed.
struct PureBackend : Mode {
  explicit PureBackend(Remove remove) : remove(remove) {}
  Results intercept(const Call& call) override {
    EXPECT_FALSE(call.writes() || (call.is_view() && remove != Remove::Mutations)) << call.str();
    return redispatch(call);
  }
  Remove remove;
};

TEST(Functionalize, GivesAllThatEagerModeGives) {
  for_each_call(kUninitialised, [](const Sample& sample, const Tensors& operands) {
    for (const Layout layout : {packed, reversed}) {
      const Outcome expected = attempt(sample, laid_out(operands, layout));
      for (const Remove remove : {Remove::Mutations, Remove::MutationsAndViews}) {
        const Tensors own = laid_out(operands, layout);
        const Outcome got = [&] {
          const PureBackend backend(remove);
          return functionalize(attempt, remove)(sample, own);
        }();
        EXPECT_EQ(outline(got), outline(expected)) << sample;
        EXPECT_EQ(difference(got.tensors, expected.tensors), "") << sample;
      }
    }
  });
}

// A function's first call is compiled, and its second finds that program again.
TEST(Compile, GivesAllThatEagerModeGives) {
  for (const Sample& plain : without(kUninitialised)) {
    for_each_form(plain, kFloat32, [](const Sample& sample, const Tensors& operands) {
      for (const Layout layout : {packed, reversed}) {
        const Outcome expected = attempt(sample, laid_out(operands, layout));
        const auto compiled = compile([&](const Tensors& own) { return sample(own); });
        for (int call = 0; call < 2; ++call) {
          const Outcome got = attempt(compiled, laid_out(operands, layout));
          EXPECT_EQ(outline(got), outline(expected)) << sample;
          EXPECT_EQ(difference(got.tensors, expected.tensors, rounding_in(expected.tensors)), "")
              << sample;
        }
      }
    });
  }
}

class Kernels : public testing::TestWithParam<DType> {
 protected:
  ~Kernels() override {
    kernels::set_level(level_);
    set_num_threads(threads_);
  }

  static Tensors run(const Sample& sample, const Tensors& operands, int level, int threads) {
    kernels::set_level(static_cast<kernels::Level>(level));
    set_num_threads(threads);
    Tensors tensors =
        attempt(sample, writes(sample) ? laid_out(operands, packed) : operands).tensors;
    if (!writes(sample)) tensors.resize(tensors.size() - operands.size());
    return tensors;
  }

 private:
  kernels::Level level_ = kernels::level();
  int threads_ = get_num_threads();
};

TEST_P(Kernels, AgreeAtEveryLevelToRoundingAndForAnyThreadsToTheBit) {
  for (const Sample& sample : without(kUninitialised, kLarge)) {
    if (sample.op().has(kView)) continue;
    const Tensors operands = sample.operands(GetParam());
    const Tensors baseline = run(sample, operands, 0, 1);
    for (int level = 0; level <= static_cast<int>(kernels::best_level()); ++level) {
      const Tensors serial = level == 0 ? baseline : run(sample, operands, level, 1);
      EXPECT_EQ(difference(serial, baseline, rounding_in(baseline)), "") << sample << level;
      EXPECT_EQ(difference(run(sample, operands, level, 2 + level), serial), "") << sample << level;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Kernels, testing::Values(kFloat32, kFloat64, kBFloat16, kInt64),
                         [](const auto& info) { return std::string(name(info.param)); });

}  // namespace
}  // namespace limpid::test
