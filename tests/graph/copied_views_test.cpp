// `index` with a 0-dim tensor, which eager mode gives as a view and an export can only copy.
#include <limpid/graph/export.h>
#include <support/matchers.h>

namespace limpid::test {
namespace {

using Function = Tensor (*)(const Tensor&, const Tensor&);

auto exported(Function function) {
  return export_program(function, std::tuple(ones({3, 2}), tensor(0)));
}

TEST(ExportedIndex, TakesThePositionAsAnInput) {
  const auto program = exported([](const Tensor& x, const Tensor& i) {
    x.index_put_({i}, x.index({i}) * 10);
    return x.index({i}) + 1;
  });
  EXPECT_THAT(program(arange(6.0).view({3, 2}).clone(), tensor(2)), HasValues({41, 51}));
}

TEST(ExportedIndex, RefusesAWriteThatWouldNotReachTheSource) {
  const Function function = [](const Tensor& x, const Tensor& i) {
    x.index({i})[1] = 0;
    return x.sum();
  };
  EXPECT_THAT(refusal([&] { exported(function); }), HasSubstr("use index_put_"));
}

TEST(ExportedIndex, RefusesAReadThatWouldMissAWrite) {
  const Function functions[]{[](const Tensor& x, const Tensor& i) {
                               Tensor row = x.index({i});
                               x.add_(1);
                               return row;
                             },
                             [](const Tensor& x, const Tensor& i) {
                               const Tensor element = x.index({i}).index({i});
                               x.add_(1);
                               return element * 2;
                             }};
  for (const Function function : functions) {
    EXPECT_THAT(refusal([&] { exported(function); }), HasSubstr("index again after the write"));
  }
}

}  // namespace
}  // namespace limpid::test
