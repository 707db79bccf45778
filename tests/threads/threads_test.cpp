// Threads that share tensors and programs. `./dev sanitize thread` runs these under TSan, which
// cannot see into oneTBB, so the tensors are too small for a kernel to use it.
#include <graph/every_way.h>
#include <limpid/graph/control_flow.h>

#include <latch>
#include <thread>

namespace limpid::test {
namespace {

void at_once(const std::function<void(int thread)>& work) {
  constexpr int kThreads = 4, kRounds = 20;
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      for (int round = 0; round < kRounds; ++round) work(thread);
    });
  }
}

TEST(Threads, ShareWeightsInEveryWayAtOnce) {
  const Tensor w = wave({16, 16}).requires_grad_();
  const Function model = [&](const Tensors& in) {
    in[0].select(0, 1).add_(w.select(1, 0));
    return Tensors{map([&](const Tensor& row) { return matmul(w, row).tanh_(); }, in[0])};
  };
  const Function compiled = compile(model), frozen = compile(model, {.frozen = true});
  const Function exported = export_program(model, {wave({4, 16})});
  const Tensors expected = observe(model, {wave({4, 16})}, false);
  at_once([&](int /*thread*/) {
    for (const Function& way : std::vector<Function>{
             model, functionalize(model), functionalize(model, Remove::MutationsAndViews), compiled,
             frozen, exported, export_program(model, {wave({4, 16})})}) {
      expect_same(observe(way, {wave({4, 16})}, false), expected);
    }
  });
}

TEST(Threads, AddToOneGradientThroughOneCompiledFunction) {
  for (const bool frozen : {false, true}) {
    const Tensor w = ones({32}, requires_grad());
    const auto loss =
        compile([&](const Tensor& x) { return (x * w).relu().sum(); }, {.frozen = frozen});
    at_once([&](int thread) { loss(full({32}, thread + 1.0)).backward(); });
    EXPECT_TRUE(equal(w.grad(), full({32}, 20.0 * (1 + 2 + 3 + 4))));
  }
}

TEST(Threads, AddToOneGradientInsideTheirCompiledCalls) {
  const Tensor w = ones({32}, requires_grad());
  const auto step = compile([&](const Tensor& x) { (x * w).relu().sum().backward(); });
  at_once([&](int thread) { step(full({32}, thread + 1.0)); });
  EXPECT_TRUE(equal(w.grad(), full({32}, 20.0 * (1 + 2 + 3 + 4))));
}

TEST(Threads, TakeTurnsUnderTheirOwnLockInsideCompiledCalls) {
  const Tensor total = zeros(3);
  std::mutex mutex;
  const auto add = compile([&](int amount) {
    const std::lock_guard lock(mutex);
    total.copy_(total + amount);
  });
  at_once([&](int thread) { add(thread + 1); });
  EXPECT_THAT(total, HasValues({200, 200, 200}));
}

TEST(Threads, AWorkerSeesAndChangesWhatACompiledCallHasRecorded) {
  const auto delegating = compile([](const Tensor& x) {
    const Tensor doubled = x * 2, before = x + 0;
    std::jthread([&] { x.add_(doubled); }).join();
    return x - before;
  });
  at_once([&](int thread) { EXPECT_EQ(delegating(full(1, thread)).item<int>(), 2 * thread); });
}

TEST(Threads, EvictEachOthersPrograms) {
  for (const bool frozen : {false, true}) {
    const auto total = compile([](const Tensor& x) { return x.add_(1).sum(); },
                               {.max_programs = 2, .frozen = frozen});
    at_once([&](int thread) { EXPECT_EQ(total(ones(thread + 1)).item<int>(), 2 * thread + 2); });
  }
}

TEST(Threads, WriteTheirOwnRowsUnderTheirOwnGuards) {
  const Tensor table = zeros({4, 32});
  const Tensors rows = table.unbind(0);
  at_once([&](int thread) {
    const bool reapplies = thread % 2 == 0;
    const OpLog log;
    const FunctionalizeGuard guard(reapplies ? Remove::Mutations : Remove::MutationsAndViews);
    rows[thread].slice(0, 0, 16).add_(thread);
    EXPECT_THAT(log.names(),
                ElementsAre(reapplies ? "slice.Tensor" : "slice_copy.Tensor", "add.Scalar"));
  });
  EXPECT_THAT(table.sum(1), HasValues({0, 320, 640, 960}));
}

}  // namespace
}  // namespace limpid::test
