// Datasets, samplers, loaders and archives.
#include <support/matchers.h>
#include <support/scratch_folder.h>

#include <limpid/data/data.h>
#include <limpid/graph/compile_guard.h>
#include <limpid/interop/safetensors.h>

#include <atomic>
#include <future>
#include <sstream>

namespace limpid::test {
namespace {

using data::DataLoaderOptions;
using data::Example;
using data::make_data_loader;
using data::transforms::Stack;
using ::testing::UnorderedElementsAre;
using Batches = std::vector<std::vector<int64_t>>;
using Indexes = std::vector<std::size_t>;
namespace samplers = data::samplers;

// The target is the index.
struct Made : data::Dataset<Made> {
  explicit Made(
      std::size_t count,
      std::function<Tensor(std::size_t)> make = [](std::size_t) { return rand(1); })
      : count(count), make(std::move(make)) {}
  Example<> get(std::size_t i) override { return {make(i), tensor(i)}; }
  std::optional<std::size_t> size() const override { return count; }

  std::size_t count;
  std::function<Tensor(std::size_t)> make;
};

auto in_order(const Made& dataset, const DataLoaderOptions& options) {
  return make_data_loader<samplers::SequentialSampler>(Made(dataset).map(Stack<>()), options);
}

Batches targets_of(auto& loader) {
  Batches all;
  for (const Example<>& batch : *loader) all.push_back(batch.target.to_vector<int64_t>());
  return all;
}

TEST(Loader, GivesTheSamplersBatchesWithAnyNumberOfWorkers) {
  for (const std::size_t workers : {0, 1, 3}) {
    auto loader = in_order(Made(5), DataLoaderOptions(2).workers(workers));
    EXPECT_EQ(loader->begin()->target.size(0), 2);  // An epoch that is left early.
    EXPECT_EQ(targets_of(loader), (Batches{{0, 1}, {2, 3}, {4}}));
    auto whole = in_order(Made(5), DataLoaderOptions(2).workers(workers).drop_last(true));
    EXPECT_EQ(targets_of(whole), (Batches{{0, 1}, {2, 3}}));
    auto loose = in_order(Made(2), DataLoaderOptions(1).workers(workers).enforce_ordering(false));
    EXPECT_THAT(targets_of(loose), UnorderedElementsAre(ElementsAre(0), ElementsAre(1)));
  }
}

TEST(Loader, RandomNumbersDependOnTheSeedAlone) {
  const auto two_epochs = [](std::size_t workers) {
    manual_seed(3);
    auto loader = make_data_loader(Made(7).map(Stack<>()), DataLoaderOptions(2).workers(workers));
    std::vector<Tensor> parts;
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (const Example<>& batch : *loader)
        parts.push_back(batch.data.view(-1) + batch.target + rand(1));
    }
    return cat(parts);
  };
  const Tensor alone = two_epochs(0);
  EXPECT_FALSE(alone.slice(0, 0, 7).equal(alone.slice(0, 7)));
  EXPECT_TRUE(two_epochs(3).equal(alone));
  {
    const FunctionalizeGuard guard;
    EXPECT_TRUE(two_epochs(3).equal(alone));
  }
  const CompileGuard guard;
  EXPECT_TRUE(two_epochs(3).equal(alone));
}

TEST(Loader, PassesOnAWorkersExceptionAndGoesOnAfterIt) {
  std::atomic<bool> fails = true;
  auto loader = in_order(Made(3, [&](std::size_t i) { return ones(i == 1 && fails ? -1 : 1); }),
                         DataLoaderOptions(1).workers(2));
  EXPECT_THAT(refusal([&] { targets_of(loader); }), HasSubstr("DataLoader: a worker threw: ones:"));
  fails = false;
  EXPECT_EQ(targets_of(loader), (Batches{{0}, {1}, {2}}));
}

TEST(Loader, RefusesToWaitPastItsTimeout) {
  std::promise<void> go;
  const auto blocked = [gate = go.get_future().share()](std::size_t) {
    return gate.wait(), ones(1);
  };
  auto loader = in_order(Made(1, blocked),
                         DataLoaderOptions(1).workers(1).timeout(std::chrono::milliseconds(1)));
  EXPECT_THAT(refusal([&] { loader->begin(); }), HasSubstr("timeout of 1 ms"));
  go.set_value();
  EXPECT_THAT(refusal([] { in_order(Made(1), 0); }), HasSubstr("batch_size of at least 1"));
  EXPECT_THAT(refusal([&] { *loader->end(); }), HasSubstr("past the last batch"));
}

struct Countdown : data::datasets::StatefulDataset<Countdown, int> {
  std::optional<int> get_batch(std::size_t) override {
    const int next = left--;
    return next > 0 ? std::optional(next) : std::nullopt;
  }
  std::optional<std::size_t> size() const override { return std::nullopt; }
  void reset() override { left = 3; }
  void save(serialize::OutputArchive&) const override {}
  void load(serialize::InputArchive&) override {}

  std::atomic<int> left = 0;
};

TEST(Loader, StatefulDatasetEndsItsOwnEpoch) {
  for (const std::size_t workers : {0, 2}) {
    const data::transforms::BatchLambda<int> doubled([](int n) { return 2 * n; });
    auto loader = make_data_loader(data::datasets::make_shared_dataset<Countdown>().map(doubled),
                                   DataLoaderOptions().workers(workers));
    for (int epoch = 0; epoch < 2; ++epoch) {
      EXPECT_THAT(std::vector<int>(loader->begin(), loader->end()), UnorderedElementsAre(6, 4, 2));
    }
  }
}

TEST(Transforms, WorkOnEachExampleAndThenOnTheBatch) {
  auto images = Made(2,
                     [](std::size_t i) {
                       return full({2, 1, 1}, 1.0 + static_cast<double>(i));
                     })
                    .map(data::transforms::TensorLambda<>([](const Tensor& x) { return x * 4; }))
                    .map(data::transforms::Normalize<>({0, 2}, {4, 2}))
                    .map(Stack<>());
  EXPECT_THAT(images.get_batch({1, 0}).data, HasValues({2, 3, 1, 1}));
  auto rows = data::datasets::TensorDataset(arange(3)).map(Stack<data::TensorExample>());
  EXPECT_THAT(rows.get_batch({2, 0}).data, HasValues({2, 0}));
}

TEST(Samplers, ShareOutTheIndexesAndResume) {
  EXPECT_EQ(samplers::DistributedSequentialSampler(7, 3, 2).next(9), (Indexes{6, 0, 1}));
  EXPECT_EQ(samplers::DistributedSequentialSampler(7, 3, 2, false).next(9), (Indexes{4, 5}));
  Indexes all = *samplers::DistributedRandomSampler(4, 2, 0).next(9);
  const Indexes rest = *samplers::DistributedRandomSampler(4, 2, 1).next(9);
  all.insert(all.end(), rest.begin(), rest.end());
  EXPECT_THAT(all, UnorderedElementsAre(0, 1, 2, 3));

  samplers::RandomSampler first(9), second(9);
  first.next(4);
  std::stringstream bytes;
  save(first, bytes);
  load(second, bytes);
  EXPECT_EQ(second.next(9), first.next(9));
  EXPECT_EQ(second.next(9), std::nullopt);

  samplers::StreamSampler stream(5);
  EXPECT_EQ(stream.next(3)->size(), 3);
  EXPECT_EQ(stream.next(3)->size(), 2);
  EXPECT_FALSE(stream.next(3));
}

TEST(Mnist, ReadsIdxFilesAndRefusesBadOnes) {
  using data::datasets::MNIST;
  using namespace std::string_literals;
  const ScratchFolder folder;
  const auto open = [&] { return MNIST(folder.path(), MNIST::Mode::kTest); };
  EXPECT_THAT(refusal(open), HasSubstr("MNIST: expected t10k-images-idx3-ubyte or its .gz in"));
  const std::string images = "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\2\0\xff\xff\0"s;
  folder.write("t10k-images-idx3-ubyte", images);
  folder.write("t10k-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\2\7\3"s);
  const Example<> second = open().get(1);
  EXPECT_EQ(second.data.sizes(), Dims({1, 1, 2}));
  EXPECT_THAT(second.data, HasValues({1, 0}));
  EXPECT_THAT(second.target, HasValues({3}));

  folder.write("t10k-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\1\7"s);
  EXPECT_THAT(refusal(open), HasSubstr("a label for each of 2 images, got 1"));
  folder.write("t10k-images-idx3-ubyte", images.substr(0, 19));
  EXPECT_THAT(refusal(open), HasSubstr("expected 4 bytes for the sizes [2, 1, 2], got 3"));
  folder.write("t10k-images-idx3-ubyte", "<html></html>");
  EXPECT_THAT(refusal(open), HasSubstr("expected an IDX file"));
}

TEST(Archive, KeepsValuesOfEveryKindInOrder) {
  const std::vector<IValue> values{
      IValue(), true, 7, -1 / 0.0, "a\xff", "", std::vector<int64_t>{1, 2}, std::vector<double>{}};
  serialize::OutputArchive out, inner;
  for (std::size_t i = 0; i < values.size(); ++i) inner.write(std::to_string(9 - i), values[i]);
  out.write("values", inner);
  out.write("empty", serialize::OutputArchive());
  out.write("a.b", ones(2, requires_grad()));
  std::stringstream bytes;
  out.save_to(bytes);

  serialize::InputArchive in, nested;
  in.load_from(bytes);
  EXPECT_THAT(in.keys(), ElementsAre("values", "empty", "a.b"));
  in.read("empty", nested);
  in.read("values", nested);
  IValue value;
  for (std::size_t i = 0; i < values.size(); ++i) {
    nested.read(nested.keys().at(i), value);
    EXPECT_TRUE(value == values[i]) << i;
  }
  in.read("a.b", value);
  EXPECT_TRUE(value.toTensor().requires_grad());
  EXPECT_EQ(refusal([&] { value.toInt(); }), "IValue: expected it to hold int, got tensor");
  EXPECT_EQ(refusal([&] { nested.read("x", value); }),
            "load: expected the archive to have `values.x`");
}

TEST(Archive, IsASafetensorsFile) {
  const ScratchFolder folder;
  save(std::vector{arange(3), ones({2, 1}).t()}, folder / "list.pt");
  EXPECT_THAT(load_safetensors(folder / "list.pt").at("0"), HasValues({0, 1, 2}));
  std::vector<Tensor> list;
  load(list, folder / "list.pt");
  EXPECT_THAT(list, ElementsAre(HasValues({0, 1, 2}), HasValues({1, 1})));
}

TEST(Archive, SaysHowToConvertAPickle) {
  const ScratchFolder folder;
  Tensor x;
  for (const char* start : {"PK\3\4 archive/data.pkl", "\x80\2\x8a\nl\xfc\x9c\x46\xf9 j"}) {
    EXPECT_THAT(refusal([&] { load(x, folder.write("model.pt", start)); }),
                HasSubstr("pickled; convert it in Python"));
  }
  std::ifstream absent(folder / "absent");
  EXPECT_THAT(refusal([&] { load(x, absent); }), HasSubstr("is it open?"));
  std::ofstream nowhere(folder / "absent" / "file");
  EXPECT_THAT(refusal([&] { save(ones(1), nowhere); }), HasSubstr("save: cannot write"));
}

}  // namespace
}  // namespace limpid::test
