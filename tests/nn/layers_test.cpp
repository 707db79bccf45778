// What holds for every layer of the table.
#include <limpid/graph/compile.h>
#include <support/matchers.h>
#include "layer_table.h"
#include "reference_device.h"

#include <fstream>
#include <sstream>

namespace limpid::test {
namespace {

std::string printed(const Row& row) { return (std::ostringstream() << *row.layer).str(); }

// Words must be equal, and numbers close.
bool lines_agree(const std::string& got, const std::string& expected) {
  std::istringstream ours(got), theirs(expected);
  for (std::string a, b; static_cast<bool>(ours >> a) | static_cast<bool>(theirs >> b);
       a = b = "") {
    if (a == b) continue;
    char *a_end = nullptr, *b_end = nullptr;
    const double x = std::strtod(a.c_str(), &a_end), y = std::strtod(b.c_str(), &b_end);
    if (a.empty() || b.empty() || *a_end != '\0' || *b_end != '\0') return false;
    if (!(std::abs(x - y) <= 2e-5 + 1e-4 * std::abs(y))) return false;
  }
  return true;
}

TEST(Layers, PrintNameAndComputeAsLibtorchDoes) {
  std::istringstream ours(report());
  std::ifstream theirs(DATA_FOLDER "/libtorch.txt");
  std::string got, expected;
  for (int line = 1; std::getline(ours, got); ++line) {
    ASSERT_TRUE(std::getline(theirs, expected));
    EXPECT_TRUE(lines_agree(got, expected)) << line << ": " << got << "\nlibtorch: " << expected;
  }
  EXPECT_FALSE(std::getline(theirs, expected));
}

using Call = std::function<Tensors()>;

// A way to run a row, which it may first change.
struct Way {
  const char* name;
  Call (*prepare)(Row& row);
};

template <Remove kRemove>
Call guarded(Row& row) {
  return [&] {
    const FunctionalizeGuard guard(kRemove);
    return exercise(row);
  };
}

Call compiled(Row& row) {
  return compile([&] { return exercise(row); });
}

Device lazy_device() {
  static const Device device =
      register_device("lazy", std::make_shared<reference::Backend>(), {.lazy = true});
  return device;
}

template <Device (*kDevice)()>
Call moved(Row& row) {
  row.layer->to(kDevice());
  for (Tensor& input : row.inputs) input = input.to(kDevice());
  return [&] { return exercise(row); };
}

Call cloned(Row& row) {
  // The copy's state goes through the original, which is what `forward` refers to.
  const auto copy = row.layer->clone();
  for (const Tensor& parameter : row.layer->parameters()) {
    nn::init::zeros_(parameter);
  }
  row.layer->load_state_dict(copy->state_dict());
  return [&] { return exercise(row); };
}

class EveryLayer : public ::testing::TestWithParam<Way> {};

TEST_P(EveryLayer, GivesEagerResultsAsTrainingGoesOnAndOff) {
  std::vector<Row> eager = layer_table(), other = layer_table();
  for (std::size_t i = 0; i < eager.size(); ++i) {
    SCOPED_TRACE("row " + std::to_string(i) + ", " + printed(eager[i]));
    const Call call = GetParam().prepare(other[i]);
    for (const bool training : {true, false, true}) {
      eager[i].layer->train(training);
      other[i].layer->train(training);
      manual_seed(i);
      const Tensors expected = exercise(eager[i]);
      manual_seed(i);
      Tensors got;
      EXPECT_EQ(refusal([&] { got = call(); }), "no refusal");
      EXPECT_EQ(got.size(), expected.size());
      for (std::size_t k = 0; k < std::min(got.size(), expected.size()); ++k) {
        EXPECT_TRUE(got[k].sizes() == expected[k].sizes() &&
                    got[k].cpu().allclose(expected[k], 1e-4, 1e-5))
            << "tensor " << k << " with training " << training;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Ways, EveryLayer,
                         ::testing::Values(Way{"WithoutMutations", guarded<Remove::Mutations>},
                                           Way{"WithoutViews", guarded<Remove::MutationsAndViews>},
                                           Way{"Compiled", compiled},
                                           Way{"OnADevice", moved<reference::device>},
                                           Way{"OnALazyDevice", moved<lazy_device>},
                                           Way{"RestoredFromAClone", cloned}),
                         [](const auto& way) { return way.param.name; });

}  // namespace
}  // namespace limpid::test
