#include "trial.h"

#include <fmt/format.h>
#include <limpid/graph/compile.h>

#include <algorithm>

namespace limpid::fuzz {
namespace {

enum Option : unsigned {
  kRemovesViews = 1,
  // Functionalized
  kScramblesLayouts = 2,
  // Exported
  kKeepsInputMutations = 2,
  // Exported and Frozen
  kSavesEverything = 4,
  // Compiled
  kHasBackend = 4,
  // Compiled and Frozen
  kNoSimplifying = 2,
  kNoReinplacing = 8,
  kNoFusing = 16,
};

Remove removed(unsigned options) {
  return (options & kRemovesViews) != 0 ? Remove::MutationsAndViews : Remove::Mutations;
}

Partitioner partitioner(unsigned options) {
  return (options & kSavesEverything) != 0 ? save_everything : min_cut;
}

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

}  // namespace

std::string Way::str() const {
  constexpr const char* kNames[]{"Plain",    "Eager",    "Functionalized",
                                 "Compiled", "Exported", "Frozen"};
  return fmt::format("{{Way::{}, {}}}", kNames[kind], options);
}

Function Trial::functionalized(const Function& function) {
  return [this, guarded = functionalize(function, removed(way_.options))](const Tensors& in) {
    std::optional<ScramblingBackend> backend;
    if ((way_.options & kScramblesLayouts) != 0) backend.emplace(is_suspended_);
    return guarded(in);
  };
}

// A program is kept for as long as it accepts the inputs, so its checks are on trial too.
Function Trial::exported(const Function& function) const {
  const ExportOptions options{.remove = removed(way_.options),
                              .keep_input_mutations = (way_.options & kKeepsInputMutations) != 0,
                              .partitioner = partitioner(way_.options)};
  return [=, program = std::optional<ExportedProgram>()](const Tensors& in) mutable {
    try {
      if (program) return (*program)(in);
    } catch (const Error& error) {
      if (refuser(error.what()) != "ExportedProgram") throw;
    }
    return program.emplace(export_program(function, in, options))(in);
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
  if (way_.kind == Way::Exported) wrapped = exported(function);
  if (way_.kind == Way::Compiled || way_.kind == Way::Frozen) {
    const bool has_backend = way_.kind == Way::Compiled && (way_.options & kHasBackend) != 0;
    wrapped = compile(function, {.simplify = (way_.options & kNoSimplifying) == 0,
                                 .reinplace = (way_.options & kNoReinplacing) == 0,
                                 .fuse = (way_.options & kNoFusing) == 0,
                                 .partitioner = partitioner(way_.options),
                                 .frozen = way_.kind == Way::Frozen,
                                 .backend = has_backend ? interpreting_backend : Backend(),
                                 .remove = removed(way_.options)});
  }
  return [this, wrapped](const Tensors& in) {
    const bool has_other_strides = note_layouts(in);
    const detail::Setting<bool> calling(is_in_call_, true);
    const std::vector<Dims> sizes = sizes_of(in);
    Tensors results;
    record.note_call(refusal_of([&] { results = wrapped(in); }));
    ++calls_;
    record.has_resized_argument |= sizes_of(in) != sizes;
    if (has_other_strides) record.observe_last(results);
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
  return scalar_tensor(!refusal.empty(), kBool);
}

// A program is one node of autograd, so its results do not lead to each other, and it cannot tell
// which refusals lie on the way to just one of its inputs.
Tensor Trial::gradient(const Tensor& loss, const Tensor& input) {
  if (!is_in_call_ && !input.is_leaf()) return {};
  try {
    return autograd::grad({loss}, {input}, {}, true, is_in_call_, true)[0];
  } catch (const Error& error) {
    if (!is_in_call_) record.note_doubt(error.what());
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
  Trial trial(way);
  try {
    trial.record.note_statement(refusal_of([&] { script(trial); }));
    trial.observe({generator_state().clone()});
  } catch (const Abandonment& end) {
    trial.record.note_abandonment(end.what());
  }
  return std::move(trial.record);
}

std::string difference(const Script& script, Way way) {
  return run(script, way).difference_from(run(script, way.model()), way.likeness());
}

}  // namespace limpid::fuzz
