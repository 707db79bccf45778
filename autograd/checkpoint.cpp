// The first run builds the usual autograd graph, but each tensor that a node saves is replaced by
// a promise. When one is needed, the function runs again, and the n-th tensor that this run saves
// keeps the n-th promise. The second run's own graph is thrown away.
//
// What the function closes over may have changed in between, as a loop's variable does. So the
// first run keeps a sketch of each tensor that it saves, and the second must match it.
#include <limpid/autograd/checkpoint.h>

#include <limpid/dispatch/keys.h>
#include <limpid/dispatch/ops/generator.h>
#include <limpid/ops/functions/creation.h>
#include <limpid/ops/functions/pointwise.h>
#include "autograd/node.h"
#include "core/check.h"
#include "dispatch/recomputation.h"

#include <algorithm>
#include <mutex>

namespace limpid::autograd {
namespace {

struct Promise;

// As floats whose squares can be added up, even if it is a mask of -inf.
Tensor tamed(const Tensor& tensor) {
  constexpr double kLargest = 1e12;
  const Tensor floats = tensor.detach().to(promote_types(tensor.dtype(), kFloat32));
  return (floats.dim() == 0 ? floats.unsqueeze(0) : floats).clamp(-kLargest, kLargest);
}

// One number for each row. The weights are as good as random, so two sketches are about as far
// apart as their tensors.
Tensor sketch_of(const Tensor& tame) {
  return tame.matmul(arange(tame.size(-1), tame.options()).cos());
}

// How far `compile` or a device may move a tensor by rounding in another order, in squared norms.
double rounding_of(const Spec& spec) {
  return spec.dtype == kBFloat16 ? 0x1p-7 : spec.dtype == kFloat16 ? 0x1p-10 : 0x1p-23;
}

// Notes what a run reads and saves, by which two runs can be told apart.
struct Run : SaveInterceptor {
  void note_read(const Tensor& tensor) override {
    versions = versions * 1'000'003 + tensor._version();
  }

  std::uint64_t versions = 0;
  std::vector<Spec> saved;
};

struct Checkpoint final : Run, std::enable_shared_from_this<Checkpoint> {
  std::shared_ptr<DeferredSave> defer(const Tensor& tensor) override;
  void recompute();

  std::function<void()> function;
  Tensor random_state;
  std::vector<std::weak_ptr<Promise>> promises;
  std::vector<Tensor> sketches;
  double rounding = 0;
  bool has_returned = false, is_recomputed = false;
  std::mutex mutex;
};

struct Promise final : DeferredSave {
  const SavedTensor& get() override {
    const std::lock_guard lock(checkpoint->mutex);
    if (!checkpoint->is_recomputed) checkpoint->recompute();
    return value;
  }

  std::shared_ptr<Checkpoint> checkpoint;
  SavedTensor value;
};

struct SecondRun final : Run {
  explicit SecondRun(const Checkpoint& first) : first(first) {}

  std::shared_ptr<DeferredSave> defer(const Tensor& tensor) override {
    const detail::Setting<SaveInterceptor*> plainly(save_interceptor, nullptr);
    saved.emplace_back(tensor.sizes(), tensor.dtype());
    const std::size_t i = values.size();
    values.emplace_back(tensor);
    if (i < first.saved.size() && saved[i] == first.saved[i]) compare(tensor, first.sketches[i]);
    return nullptr;
  }

  void compare(const Tensor& tensor, const Tensor& sketch) {
    if (tensor.is_meta()) return;
    const Tensor tame = tamed(tensor);
    differences.push_back((sketch_of(tame) - sketch).square().sum() >
                          tame.square().sum() * first.rounding);
  }

  const Checkpoint& first;
  std::vector<SavedTensor> values;
  // They are read at the end, so as not to cut a compiled run into pieces.
  std::vector<Tensor> differences;
};

std::shared_ptr<DeferredSave> Checkpoint::defer(const Tensor& tensor) {
  const auto promise = std::make_shared<Promise>();
  promise->checkpoint = shared_from_this();
  promises.push_back(promise);
  saved.emplace_back(tensor.sizes(), tensor.dtype());
  sketches.push_back(sketch_of(tamed(tensor)));
  rounding = std::max(rounding, rounding_of(saved.back()));
  return promise;
}

void Checkpoint::recompute() {
  require(has_returned, "cannot run a backward pass inside a checkpointed function; move it out");
  SecondRun again(*this);
  // The backward pass may be mapped, as for a Jacobian, but the first run was not.
  const detail::Setting<const detail::VmapFrame*> unmapped(detail::thread_state.vmap, nullptr);
  const Tensor generator = generator_state(), resumed = generator.clone();
  generator.copy_(random_state);
  try {
    const AutoGradMode with_grad(true);
    const detail::Setting<SaveInterceptor*> intercepting(save_interceptor, &again);
    const detail::Setting<bool> flag(detail::is_recomputing, true);
    function();
  } catch (...) {
    generator.copy_(resumed);
    throw;
  }
  generator.copy_(resumed);
  require(again.saved == saved,
          "a checkpointed function ran other operators the second time; keep its "
          "mode, and all else that it reads, unchanged until the backward pass");
  require(again.versions == versions,
          "a tensor that a checkpointed function reads has since been "
          "overwritten; write to a clone, or after the backward pass");
  require(
      std::ranges::none_of(again.differences, [](const Tensor& each) { return each.item<bool>(); }),
      "a checkpointed function computed other values the second time; capture by value what "
      "changes before the backward pass, or pass it as an argument");
  for (std::size_t i = 0; i < promises.size(); ++i) {
    if (const auto promise = promises[i].lock()) promise->value = std::move(again.values[i]);
  }
  is_recomputed = true;
  function = nullptr;
  sketches.clear();
}

}  // namespace

bool is_recomputing() { return detail::is_recomputing; }

}  // namespace limpid::autograd

namespace limpid::detail {

// In a capture, the partitioner decides what is recomputed. The rows of a vmap could not draw their
// random numbers again once it has ended.
bool checkpoints_apply() {
  return GradMode::is_enabled() && !thread_state.included.has(Key::Capture) &&
         thread_state.vmap == nullptr;
}

void run_checkpointed(FunctionRef<void()> first_run, std::function<void()> second_run) {
  const auto checkpoint = std::make_shared<autograd::Checkpoint>();
  checkpoint->function = std::move(second_run);
  checkpoint->random_state = generator_state().clone();
  const Setting<autograd::SaveInterceptor*> intercepting(autograd::save_interceptor,
                                                         checkpoint.get());
  first_run();
  checkpoint->has_returned = true;
}

Kept<Tensor>::Kept(const Tensor& tensor) {
  if (!tensor.defined()) return;
  alias_ = tensor.detach();
  version_ = alias_._version();
  requires_grad_ = tensor.requires_grad();
}

Tensor Kept<Tensor>::get() const {
  if (!alias_.defined()) return {};
  require(alias_._version() == version_,
          "a {} that was passed to checkpoint has since been "
          "overwritten; write to a clone, or after the backward pass",
          alias_.spec());
  return requires_grad_ ? alias_.detach().requires_grad_() : alias_;
}

}  // namespace limpid::detail
