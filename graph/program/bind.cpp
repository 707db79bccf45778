// Finds the tensors of a call, and checks them against all that the capture assumed.
#include <limpid/dispatch/ops/generator.h>
#include "autograd/history.h"
#include "autograd/reachability.h"
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/handlers.h"
#include "graph/program/program.h"

#include <algorithm>

namespace limpid::detail {
namespace {

using Index = Plan::Index;
using Kind = Plan::Route::Kind;
constexpr Index kNone = Plan::kNone;

constexpr std::pair<std::uint8_t, const char*> kTrackingWords[]{
    {Plan::kRequiresGrad, "require a gradient"},
    {Plan::kLeaf, "be a leaf"},
    {Plan::kBaseRequiresGrad, "be a view of a tensor that requires a gradient"},
    {Plan::kBaseIsLeaf, "be a view of a leaf"},
    {Plan::kCutFromBase, "have left its base's storage"},
    {Plan::kViewedWithoutGrad, "be a view that was made with gradients off"}};

/// A storage or a tensor, and its slot.
using Found = std::pair<const void*, Index>;

class Binder {
 public:
  Binder(const Program& program, Frame& frame, std::string* why)
      : program_(program), plan_(program.plan), frame_(frame), why_(why) {}

  bool run(Operands arguments) {
    if (std::ssize(arguments) != plan_.argument_count) {
      return differs("expected {} tensors, got {}", plan_.argument_count, arguments.size());
    }
    if (plan_.grad_mode_matters && plan_.grad_enabled != GradMode::is_enabled()) {
      return differs("expected gradients to be {}, as they were in the capture",
                     plan_.grad_enabled ? "on" : "off under a NoGradGuard");
    }
    frame_.tensors.clear();
    frame_.tensors.resize(plan_.tensor_count);
    frame_.shifts.clear();
    frame_.shifts.resize(plan_.storages.size());
    frame_.keys = KeySet();
    frame_.has_other_layout = false;
    firsts_.resize(plan_.storages.size(), kNone);
    const bool in_capture = thread_state.is_active(Key::Capture);
    for (const Plan::Route& route : plan_.routes) {
      Tensor tensor = end_of(route, arguments);
      if (in_capture || (tensor.defined() && keys_of(tensor).has(Key::Capture))) {
        tensor = stand_in(tensor);
      }
      if (!arrive(route, std::move(tensor))) return false;
    }
    for (Index slot = 0; slot < std::ssize(plan_.slots); ++slot) {
      if (frame_.tensors[slot].defined() && !check(slot)) return false;
    }
    for (const auto& [from, to] : plan_.separations) {
      if (leads_to(frame_.tensors[from], frame_.tensors[to])) {
        return differs("expected `{}` not to be computed from `{}`", name(from), name(to));
      }
    }
    if (!are_distinct()) return false;
    if (has_foreign_memory_ && !plan_.write_backs.empty()) require_own_memory();
    return true;
  }

 private:
  template <class... Args>
  [[gnu::cold, gnu::noinline]] bool differs(const char* format, const Args&... args) const {
    if (why_ != nullptr) *why_ = text(format, args...);
    return false;
  }
  const std::string& name(Index slot) const { return plan_.slots[slot].name; }

  Tensor end_of(const Plan::Route& route, Operands arguments) const {
    switch (route.kind) {
      case Kind::Argument: return arguments[route.from];
      case Kind::Held: return program_.held[route.from].tensor;
      case Kind::Generator: return generator_state();
      case Kind::BaseOf: return Tensor(frame_.tensors[route.from].impl()->base);
      default: return autograd::gradient_of(frame_.tensors[route.from]);
    }
  }

  [[gnu::cold]] std::string describe(const Plan::Route& route) const {
    if (route.kind == Kind::BaseOf) return text("the base of `{}`", name(route.from));
    if (route.kind == Kind::GradientOf) return text("the grad of `{}`", name(route.from));
    if (route.kind == Kind::Held) return text("`{}`", program_.held[route.from].name);
    return text("tensor {} of the arguments", route.from);
  }

  bool arrive(const Plan::Route& route, Tensor tensor) {
    if (tensor.defined() != (route.slot != kNone)) {
      return differs("expected {} {}to exist", describe(route), tensor.defined() ? "not " : "");
    }
    if (route.slot == kNone) return true;
    Tensor& known = frame_.tensors[route.slot];
    if (!known.defined()) {
      known = std::move(tensor);
    } else if (!known.is_same(tensor)) {
      return differs("expected {} to be the same tensor as `{}`", describe(route),
                     name(route.slot));
    }
    return true;
  }

  bool check(Index number) {
    const Plan::Slot& slot = plan_.slots[number];
    const Tensor& tensor = frame_.tensors[number];
    frame_.keys = frame_.keys | keys_of(tensor);
    const Storage& storage = tensor.impl()->storage();
    const Plan::Storage& planned = plan_.storages[slot.storage];
    has_foreign_memory_ |= storage.origin() != Storage::Origin::Own;
    Index& first = firsts_[slot.storage];
    if (first == kNone || planned.by_value) {
      first = number;
      storages_.push_back({&storage, number});
      changes_any_ |= !planned.read_only;
    } else if (!tensor.is_alias_of(frame_.tensors[first])) {
      return differs("expected `{}` to share a storage with `{}`", slot.name, name(first));
    } else {
      has_aliases_ |= !planned.read_only;
    }
    const unsigned wrong = (tracking_of(tensor) & slot.tracking_mask) ^ slot.tracking;
    if (wrong != 0) {
      const auto [bit, words] = *std::ranges::find_if(
          kTrackingWords, [&](auto& each) { return (each.first & wrong) != 0; });
      return differs("expected `{}` {}to {}", slot.name, (slot.tracking & bit) != 0 ? "" : "not ",
                     words);
    }
    if (slot.hooks != kNone && !has_captured_hooks(program_, number, tensor)) {
      return differs("expected `{}` to have the very hooks that were captured ({})", slot.name,
                     slot.hooks);
    }
    return !slot.checks_geometry || check_geometry(number);
  }

  bool check_geometry(Index number) {
    const Plan::Slot& slot = plan_.slots[number];
    const TensorImpl& tensor = *frame_.tensors[number].impl();
    const Spec& spec = tensor.spec();
    if (spec.dtype != slot.spec.dtype || spec.sizes != slot.spec.sizes) {
      return differs("expected `{}` to be a {}, got a {}", slot.name, slot.spec, spec);
    }
    const Plan::Storage& storage = plan_.storages[slot.storage];
    if (storage.addressed ? spec.strides != slot.spec.strides : !same_layout(spec, slot.spec)) {
      if (!storage.by_value || (!storage.read_only && spec.overlaps_itself())) {
        return differs("expected `{}` to have strides {}, got {}", slot.name, slot.spec.strides,
                       spec.strides);
      }
      frame_.has_other_layout = true;
    }
    if (storage.by_value) return true;
    const int64_t shift = byte_offset(spec) - byte_offset(slot.spec);
    if (storage.addressed && (shift != 0 || tensor.storage().size() != storage.bytes)) {
      return differs(
          "the function addresses the storage of `{}`, so expected it at offset {} in {} bytes, "
          "got offset {} in {}",
          slot.name, slot.spec.offset, storage.bytes, spec.offset, tensor.storage().size());
    }
    if (storage.slot == number) frame_.shifts[slot.storage] = shift;
    return shift == frame_.shifts[slot.storage] ||
           differs("expected `{}` to lie as far from `{}` as it did in the capture", slot.name,
                   name(storage.slot));
  }

  const Plan::Storage& storage_of(Index slot) const {
    return plan_.storages[plan_.slots[slot].storage];
  }

  // Finds two equal items, at least one of which the function does more than read.
  const Found* find_twins(SmallVector<Found, 16>& items) const {
    std::sort(items.begin(), items.end());
    const auto* twin = std::ranges::adjacent_find(items, [&](const Found& a, const Found& b) {
      return a.first == b.first &&
             !(storage_of(a.second).read_only && storage_of(b.second).read_only);
    });
    return twin != items.end() ? twin : nullptr;
  }

  // Sorting a few costs more than comparing each pair.
  bool may_have_twins() const {
    bool found = storages_.size() > 8;
    for (std::size_t i = 1; i < storages_.size() && !found; ++i) {
      for (std::size_t j = 0; j < i; ++j) found |= storages_[i].first == storages_[j].first;
    }
    return found;
  }

  bool are_distinct() {
    if (const Found* twin = changes_any_ && may_have_twins() ? find_twins(storages_) : nullptr) {
      return differs("expected `{}` not to share a storage with `{}`", name(twin[1].second),
                     name(twin[0].second));
    }
    if (!has_aliases_) return true;
    SmallVector<Found, 16> tensors;
    for (Index slot = 0; slot < std::ssize(plan_.slots); ++slot) {
      if (frame_.tensors[slot].defined()) tensors.push_back({frame_.tensors[slot].impl(), slot});
    }
    const Found* twin = find_twins(tensors);
    return twin == nullptr || differs("expected `{}` not to be the same tensor as `{}`",
                                      name(twin[1].second), name(twin[0].second));
  }

  // Two storages may wrap the same external memory, which the graph cannot represent. Capturing
  // again would not help, so this throws.
  void require_own_memory() const {
    struct Stretch {
      std::uintptr_t begin = 0, end = 0;
      Index slot = kNone;
    };
    std::vector<Stretch> stretches;
    for (const auto& [address, slot] : storages_) {
      const Storage& storage = *static_cast<const Storage*>(address);
      const auto begin = reinterpret_cast<std::uintptr_t>(storage.data());
      if (begin != 0 && storage.size() > 0)
        stretches.push_back({begin, begin + storage.size(), slot});
    }
    std::ranges::sort(stretches, {}, &Stretch::begin);
    // The range that ends last so far, among all of them and among the written ones.
    Stretch last, last_written;
    for (const Stretch& stretch : stretches) {
      const bool is_written = storage_of(stretch.slot).written;
      if (const Stretch& rival = is_written ? last : last_written; stretch.begin < rival.end) {
        fail(
            "`{}` and `{}` lie over the same memory and one is written, but neither is a view of "
            "the other; wrap the memory once and take views of that tensor",
            name(rival.slot), name(stretch.slot));
      }
      if (stretch.end > last.end) last = stretch;
      if (is_written && stretch.end > last_written.end) last_written = stretch;
    }
  }

  const Program& program_;
  const Plan& plan_;
  Frame& frame_;
  std::string* why_;
  /// For each of the plan's storages, a slot on it that has been checked.
  SmallVector<Index, 16> firsts_;
  /// The storages that the plan assumes to be distinct, each with a slot.
  SmallVector<Found, 16> storages_;
  bool changes_any_ = false, has_aliases_ = false, has_foreign_memory_ = false;
};

}  // namespace

std::uint8_t tracking_of(const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  if (!impl.autograd && !impl.base) return Plan::kLeaf;
  const bool needs = autograd::needs_gradient(tensor);
  unsigned bits = (needs ? Plan::kRequiresGrad : 0) |
                  (!needs || autograd::is_tracked_leaf(tensor) ? Plan::kLeaf : 0);
  if (!impl.base) return bits;
  if (impl.viewed_without_grad) bits |= Plan::kViewedWithoutGrad;
  if (autograd::base_of(tensor) == nullptr) return bits | Plan::kCutFromBase;
  const Tensor base(impl.base);
  return bits | (autograd::needs_gradient(base) ? Plan::kBaseRequiresGrad : 0) |
         (autograd::is_tracked_leaf(base) ? Plan::kBaseIsLeaf : 0);
}

Plan::Index hook_count(const Tensor& tensor) {
  return static_cast<Index>(autograd::hooks_of(tensor).size());
}

bool has_captured_hooks(const Program& program, Index slot, const Tensor& tensor) {
  const auto hooks = autograd::hooks_of(tensor);
  if (program.plan.slots[slot].hooks == 0) return hooks.empty();
  const auto captured = program.hooks.find(slot);
  const auto is_same = [](const auto& now, const auto& before) { return now == before.lock(); };
  return captured != program.hooks.end() && std::ranges::equal(hooks, captured->second, is_same);
}

bool bind(const Program& program, Operands arguments, Frame& frame, std::string* why) {
  return Binder(program, frame, why).run(arguments);
}

}  // namespace limpid::detail
