// Where elements lie: the allocator, and tensors that share memory. Geometry is checked against
// brute force.
#include <algorithm>
#include <random>
#include <set>
#include <thread>
#include "core/layouts.h"

#include "support/matchers.h"

namespace limpid::test {
namespace {

/// The offset of each element, in row-major order.
std::vector<int64_t> places_of(const Geometry& geometry) {
  std::vector<int64_t> places{geometry.offset};
  for (int64_t d = 0; d < geometry.rank(); ++d) {
    std::vector<int64_t> finer;
    for (const int64_t place : places) {
      for (int64_t i = 0; i < geometry.sizes[d]; ++i) {
        finer.push_back(place + i * geometry.strides[d]);
      }
    }
    places = std::move(finer);
  }
  return places;
}

std::string described(const Geometry& geometry) {
  return ::testing::PrintToString(
      std::tuple(geometry.sizes.vec(), geometry.strides.vec(), geometry.offset));
}

class Layouts : public ::testing::Test {
 protected:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Geometry with_any_strides(const Dims& sizes, int64_t stride_limit) {
    Geometry geometry{sizes, sizes, below(8)};
    for (int64_t& stride : geometry.strides) stride = below(stride_limit);
    return geometry;
  }

  Geometry any_geometry(int64_t stride_limit) {
    Dims sizes = Dims::filled(below(5), 0);
    for (int64_t& size : sizes) size = below(20) == 0 ? 0 : 1 + below(4);
    return with_any_strides(sizes, stride_limit);
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_F(Layouts, SelfOverlapIsExact) {
  std::set<bool> answers;
  for (int trial = 0; trial < 20000; ++trial) {
    const Geometry geometry = any_geometry(20);
    std::vector<int64_t> places = places_of(geometry);
    std::ranges::sort(places);
    const bool repeats = std::ranges::adjacent_find(places) != places.end();
    ASSERT_EQ(geometry.overlaps_itself(), repeats) << described(geometry);
    answers.insert(repeats);
  }
  EXPECT_EQ(answers.size(), 2);
}

TEST_F(Layouts, OverlapOfTwoIsExactToTheByte) {
  std::set<bool> answers;
  for (int trial = 0; trial < 10000; ++trial) {
    const Spec a(any_geometry(12), kAllDTypes[below(8)]), b(any_geometry(12), kAllDTypes[below(8)]);
    const int64_t width_a = element_size(a.dtype), width_b = element_size(b.dtype);
    const std::vector<int64_t> places_b = places_of(b);
    bool shared = false;
    for (const int64_t i : places_of(a)) {
      for (const int64_t j : places_b) {
        shared |= i * width_a < (j + 1) * width_b && j * width_b < (i + 1) * width_a;
      }
    }
    ASSERT_EQ(overlap(a, b), shared) << described(a) << a.dtype << described(b) << b.dtype;
    answers.insert(shared);
  }
  EXPECT_EQ(answers.size(), 2);
}

TEST_F(Layouts, AReshapeIsAViewWheneverAnyStridesWouldDo) {
  std::set<bool> answers;
  for (int trial = 0; trial < 10000; ++trial) {
    const Geometry old = any_geometry(7);
    if (old.numel() == 0) continue;
    const std::vector<int64_t> places = places_of(old);
    // The only candidate for a stride is the distance that one step covers in the old layout.
    Geometry candidate{{}, {}, old.offset};
    for (int64_t left = old.numel(); left > 1;) {
      const int64_t size = 1 + below(left);
      if (left % size != 0) continue;
      left /= size;
      candidate.sizes.push_back(size);
      candidate.strides.push_back(size == 1 ? 0 : places[left] - places[0]);
    }
    const std::optional<Dims> strides = reshaped_strides(old, candidate.sizes);
    ASSERT_EQ(strides.has_value(), places_of(candidate) == places)
        << described(old) << " as " << candidate.sizes;
    if (strides) {
      ASSERT_EQ(places_of({candidate.sizes, *strides, old.offset}), places);
    }
    answers.insert(strides.has_value());
  }
  EXPECT_EQ(answers.size(), 2);
}

TEST_F(Layouts, AWriteActsAsIfItsOperandsWereReadFirst) {
  int writes = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Geometry to = any_geometry(12), from = with_any_strides(to.sizes, 12);
    if (to.overlaps_itself()) continue;
    const Tensor memory = arange(150.0);
    const Tensor target = memory.as_strided(to.sizes, to.strides, to.offset);
    const Tensor source = memory.as_strided(from.sizes, from.strides, from.offset);
    std::vector<float> expected = memory.to_vector<float>();
    const std::vector<int64_t> written = places_of(to), read = places_of(from);
    const bool adds = ++writes % 2 == 0;
    for (std::size_t i = 0; i < written.size(); ++i) {
      expected[written[i]] = static_cast<float>(read[i] + (adds ? written[i] : 0));
    }
    adds ? target.add_(source) : target.copy_(source);
    ASSERT_EQ(memory.to_vector<float>(), expected) << described(to) << " from " << described(from);
  }
  EXPECT_GT(writes, 1000);
}

TEST(Overlap, InterleavedRowsMayBeWrittenThoughTheirSpansCross) {
  const Tensor memory = zeros({8});
  memory.as_strided({2, 3}, {3, 2}).add_(1);
  EXPECT_THAT(memory, HasValues({1, 0, 1, 1, 1, 1, 0, 1}));
}

TEST(Overlap, AShiftLongerThanAnyVectorOrBlockReadsOldValues) {
  const int64_t count = 300'000;
  const Tensor x = arange(count);
  x.slice(0, 1).add_(x.slice(0, 0, -1));
  EXPECT_EQ(x.slice(0, 1).to_vector<int64_t>(), arange(1, 2 * count - 1, 2).to_vector<int64_t>());
}

TEST(Overlap, AnOperandMayBeTheDestinationsTransposeRowOrElement) {
  const auto square = [] { return tensor({{1.0, 2.0}, {3.0, 4.0}}); };
  const Tensor a = square(), b = square(), c = square(), d = square();
  EXPECT_THAT(a.add_(a.t()), HasValues({2, 5, 5, 8}));
  EXPECT_THAT(b.sub_(b[0]), HasValues({0, 0, 2, 2}));
  EXPECT_THAT(c.div_(c[0][1]), HasValues({0.5, 1, 1.5, 2}));
  EXPECT_THAT(mm_out(d, d, d), HasValues({7, 10, 15, 22}));
}

TEST(Overlap, IsSeenBetweenTwoTensorsOnTheSameOutsideMemory) {
  float memory[]{1, 2, 3, 4};
  from_blob(memory + 1, {3}).add_(from_blob(memory, {3}));
  EXPECT_THAT(memory, ElementsAre(1, 3, 5, 7));
}

TEST(Overlap, AnOutThatGrowsStillReadsItsOldSelf) {
  const Tensor x = arange(20).view({20, 1});
  add_out(x, x, tensor({0, 100}));
  EXPECT_EQ(x.sizes(), Dims({20, 2}));
  EXPECT_THAT(x[19], HasValues({19, 119}));
}

TEST(Allocator, AlignsLargeTensorsForAnyVector) {
  for (const int64_t bytes : {65, 1000, 4097, 3 << 20}) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(empty({bytes}, kUInt8).data_ptr()) % 64, 0) << bytes;
  }
}

TEST(Allocator, CountsTheBytesOfResultsButNotOfViewsOrWrites) {
  const Tensor x = ones({100, 100});
  const int64_t before = bytes_allocated();
  x.t().add_(1);
  x.mul_(x);
  EXPECT_EQ(bytes_allocated(), before);
  const Tensor y = x + x;
  EXPECT_EQ(bytes_allocated(), before + y.nbytes());
}

TEST(Allocator, NeverHandsOutABlockThatIsInUseOrTooSmall) {
  std::vector<Tensor> kept;
  for (int64_t bytes = 1; bytes < 300'000; bytes += 1 + bytes / 20) {
    full({bytes}, 255, kUInt8);  // Leaves a block for the next, slightly larger, request.
    kept.push_back(full({bytes + 1}, std::ssize(kept) % 200, kUInt8));
    if (kept.size() % 64 == 0) empty_cache();
  }
  for (std::size_t i = 0; i < kept.size(); ++i) {
    ASSERT_EQ(kept[i].to_vector<uint8_t>(), std::vector<uint8_t>(kept[i].numel(), i % 200));
  }
}

TEST(Allocator, TensorsOutliveTheThreadThatMadeThem) {
  Tensor small, large = ones({1000});
  std::thread([&] {
    small = tensor({1, 2}) * 2;
    large = large + 1;
  }).join();
  EXPECT_THAT(small, HasValues({2, 4}));
  EXPECT_THAT(large.slice(0, 998), HasValues({2, 2}));
}

TEST(Allocator, RunningOutOfMemoryThrowsAndLeavesAllUsable) {
  constexpr int64_t kTooMany = int64_t{1} << 58;
  const Tensor x = tensor({1.0, 2.0});
  const std::string reason = "out of memory: cannot allocate 1152921504606846976 bytes";
  EXPECT_EQ(refusal([] { zeros({kTooMany}); }), "zeros: " + reason);
  EXPECT_EQ(refusal([&] { x.resize_({kTooMany}); }), "resize_: " + reason);
  EXPECT_EQ(refusal([&] { neg_out(x, x[0].expand({kTooMany})); }), "neg.out: " + reason);
  EXPECT_THAT(x + ones({2}), HasValues({2, 3}));
}

TEST(Storage, GrowingKeepsTheElementsAndEveryAlias) {
  const Tensor x = tensor({1, 2}), second = x[1];
  x.resize_({1000});
  second.add_(10);
  EXPECT_THAT(x.slice(0, 0, 4), HasValues({1, 12, 0, 0}));
}

}  // namespace
}  // namespace limpid::test
