#include "trial.h"

#include <fmt/format.h>
#include <limpid/graph/compile.h>

#include <algorithm>

#include "ingredients.h"
#include "nudging.h"
#include "reference_device.h"
#include "undefined_values.h"

namespace limpid::fuzz {
namespace {

/// Stands for a backend that has no writes, and that gives its results column-major strides.
class ScramblingBackend : public Mode {
 public:
  explicit ScramblingBackend(const bool& is_suspended) : is_suspended_(is_suspended) {}

  Results intercept(const Call& call) override {
    if (is_suspended_) return redispatch(call);
    if (call.writes()) throw std::logic_error(call.str() + " reached the layer beneath the guard");
    Results results = redispatch(call);
    for (Tensor& result : results) {
      if (result.dim() < 2) continue;
      result = result.transpose(0, -1).contiguous().transpose(0, -1);
    }
    return results;
  }
  bool holds_tensors() const override { return false; }

 private:
  const bool& is_suspended_;
};

std::function<Tensors(const Tensors&)> interpreting_backend(const Graph& graph) {
  for (const ir::Node* node : graph.nodes()) {
    if (node->writes()) throw std::logic_error(node->name() + " reached a backend");
  }
  return [&graph](const Tensors& inputs) { return graph.run(inputs); };
}

std::vector<Dims> sizes_of(const Tensors& tensors) {
  std::vector<Dims> sizes;
  for (const Tensor& each : tensors) sizes.push_back(each.defined() ? each.sizes() : Dims());
  return sizes;
}

std::string refusal_of(const Block& block) {
  try {
    block();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

Device device_for(Way way) {
  if (way.kind != Way::OnDevice) return kCPU;
  static const Device lazy =
      register_device("lazy", std::make_shared<reference::Backend>(), {.lazy = true});
  return way.has(Way::kIsLazy) ? lazy : reference::device();
}

}  // namespace

std::string Way::str() const {
  constexpr const char* kNames[]{"Plain",    "Eager",    "Functionalized", "Compiled",
                                 "OnDevice", "Exported", "Saved",          "Frozen"};
  return fmt::format("{{Way::{}, {}}}", kNames[kind], options);
}

CompileOptions Way::compile_options() const {
  return {.simplify = !has(kNoSimplifying),
          .reinplace = !has(kNoReinplacing),
          .fuse = !has(kNoFusing),
          .partitioner = partitioner(),
          .frozen = kind == Frozen,
          .backend = kind == Compiled && has(kHasBackend) ? interpreting_backend : Backend(),
          .remove = remove()};
}

Function Trial::functionalized(const Function& function) {
  return [this, guarded = functionalize(function, way_.remove())](const Tensors& in) {
    std::optional<ScramblingBackend> backend;
    if (way_.has(Way::kScramblesLayouts)) backend.emplace(is_suspended_);
    return guarded(in);
  };
}

bool Trial::note_layouts(const Tensors& arguments) {
  bool are_other = false;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].defined()) continue;
    const Spec spec = arguments[i].spec();
    are_other |= std::ranges::any_of(layouts_, [&](const auto& earlier) {
      return earlier.first == i && earlier.second.sizes == spec.sizes &&
             earlier.second.strides != spec.strides;
    });
    layouts_.emplace_back(i, spec);
  }
  return are_other;
}

Function Trial::wrap(const Function& function) {
  Function wrapped = function;
  if (way_.kind == Way::Functionalized) wrapped = functionalized(function);
  if (way_.kind == Way::Compiled) wrapped = compile(function, way_.compile_options());
  if (way_.is_captured()) wrapped = captured(function);
  return [this, wrapped](const Tensors& in) {
    const bool has_other_strides = note_layouts(in);
    const detail::Setting<bool> calling(is_in_call_, true);
    const std::vector<Dims> sizes = sizes_of(in);
    Tensors results;
    record.note_call(refusal_of([&] { results = wrapped(in); }));
    ++calls_;
    record.has_resized_argument |= sizes_of(in) != sizes;
    if (has_other_strides) record.observe_after_other_strides(results);
    record.has_several_histories |= std::ranges::count_if(results, [](const Tensor& each) {
                                      return each.defined() && each.requires_grad();
                                    }) > 1;
    return results;
  };
}

Tensor Trial::swap_kept(const Tensor& tensor) {
  const Tensor old = std::exchange(kept_, tensor);
  return old.defined() && tensor.defined() && old.sizes() == tensor.sizes() ? old : tensor;
}

void Trial::alternately(const Block& block) const {
  if (count() % 2 == 0) block();
}

void Trial::if_positive(const Tensor& tensor, const Block& block) {
  if (tensor.sum().item<double>() > 0) block();
}

Tensor Trial::positives(const Tensor& tensor) { return tensor.masked_select(tensor > 0); }

Tensor Trial::attempt(const Block& block) {
  const std::string refusal = refusal_of(block);
  if (is_in_call_ && is_limit_of_capture(refusal)) throw Error(refusal);
  if (is_in_call_ && record.has_control_flow && may_come_of_control_flow(refusal))
    record.note_doubt(refusal);
  if (is_in_call_ && depends_on_data(refusal)) record.note_doubt(refusal);
  if (!is_in_call_) record.note_statement(refusal);
  return scalar_tensor(!refusal.empty(), here(kBool));
}

// A program is one node of autograd, so its results do not lead to each other, and it cannot tell
// which refusals lie on the way to just one of its inputs.
Tensor Trial::gradient(const Tensor& loss, const Tensor& input) {
  if (!is_in_call_ && !input.is_leaf()) return {};
  try {
    return autograd::grad({loss}, {input}, {}, true, is_in_call_, true)[0];
  } catch (const Error& error) {
    if (!is_in_call_ || (way_.is_captured() && calls_ > 0)) record.note_doubt(error.what());
    throw;
  }
}

void Trial::with_grad(bool enabled, const Block& block) {
  const AutoGradMode mode(enabled);
  block();
}

void Trial::guarded(Remove remove, const Block& block) const {
  way_.kind <= Way::Eager ? block() : functionalize(block, remove)();
}

void Trial::reapplying(bool reapply, const Block& block) const {
  std::optional<ReapplyViewsGuard> guard;
  if (way_.kind > Way::Eager) guard.emplace(reapply);
  block();
}

void Trial::suspended(const Block& block) {
  std::optional<NoFunctionalizeGuard> guard;
  if (way_.kind > Way::Eager && !is_in_body_ && !(way_.is_captured() && is_in_call_)) {
    guard.emplace();
  }
  const detail::Setting<bool> suspension(is_suspended_, true);
  block();
}

Record run(const Script& script, Way way) {
  manual_seed(0);
  const detail::Setting<Device> placed(device_in_use, device_for(way));
  Trial trial(way);
  trial.record.is_on_lazy_device = way.kind == Way::OnDevice && way.has(Way::kIsLazy);
  try {
    trial.record.note_statement(refusal_of([&] { script(trial); }));
    trial.observe({generator_state().clone()});
  } catch (const Abandonment& end) {
    trial.record.note_abandonment(end.what());
  }
  trial.record.note_statement(refusal_of(synchronize));
  return std::move(trial.record);
}

Verdict judge(const Script& script, Way way, const Record& model) {
  const Record record = run(script, way);
  Verdict verdict = record.compared_with(model, way.likeness());
  if (verdict.difference.empty() || way.likeness() == Likeness::Exact) return verdict;
  if (way.kind == Way::OnDevice) {
    UndefinedValues undefined;
    run(script, way.model());
    if (!undefined.cause.empty()) return {.early_end = undefined.cause};
  }
  std::vector<Record> nudged;
  for (unsigned seed = 0; seed < kNudgedRuns; ++seed) {
    // `compile` promises eager mode's bits for pointwise operators.
    const Nudging nudging(seed, /*moves_pointwise=*/way.kind != Way::Compiled);
    nudged.push_back(run(script, way.model()));
  }
  return record.compared_with(model, way.likeness(), nudged);
}

std::string difference(const Script& script, Way way) {
  return judge(script, way, run(script, way.model())).difference;
}

}  // namespace limpid::fuzz
