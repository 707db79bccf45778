#include "record.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace limpid::fuzz {
namespace {

/// How far a captured program's floats may be off, as a share of the tensor's largest.
constexpr double kRounding = 1e-5;

constexpr const char* kLimits[]{
    "the history that a tensor had before the capture", "it has no second derivative",
    "cannot carry", "whose elements share memory", "which the function closes over, in a capture"};

// A captured branch or loop is one node of autograd for every course that it might take. So its
// results may need a gradient where plain C++'s would not, and a backward pass may meet other
// refusals.
constexpr const char* kForNeedingGradient[]{"that requires a gradient", "gradients through `out`",
                                            "cannot track a write"};
constexpr const char* kForNeedingNone[]{"with no history", "does not require a gradient"};

bool mentions(std::string_view refusal, std::span<const char* const> phrases) {
  return std::ranges::any_of(
      phrases, [&](const char* words) { return refusal.find(words) != std::string_view::npos; });
}

bool is_in_backward_pass(std::string_view refusal) {
  return refusal.ends_with("(in the backward pass)");
}

std::string show(const Spec& spec) {
  return fmt::format("{}[{}] with strides [{}] at {}", name(spec.dtype),
                     fmt::join(spec.sizes, ", "), fmt::join(spec.strides, ", "), spec.offset);
}

// A captured program does not check the stride of a dimension of size 1.
Spec comparable(Spec spec, Likeness likeness, bool by_value) {
  for (int64_t d = 0; d < spec.rank(); ++d) {
    if (by_value || (likeness == Likeness::Captured && spec.sizes[d] == 1)) spec.strides[d] = 0;
  }
  if (by_value) spec.offset = 0;
  return spec;
}

std::string shown(const std::string& refusal) { return refusal.empty() ? "none" : refusal; }

std::string value_difference(const std::vector<double>& got, const std::vector<double>& eager,
                             double share) {
  double largest = 1;
  for (const double value : eager) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double a = got[i], b = eager[i];
    if (a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= share * largest) continue;
    return fmt::format("values: element {} is {}, not {}", i, a, b);
  }
  return "";
}

}  // namespace

std::string_view refuser(std::string_view refusal) { return refusal.substr(0, refusal.find(':')); }

bool depends_on_data(std::string_view refusal) {
  const std::string_view op = refuser(refusal);
  return (op.starts_with("index") || op.starts_with("scatter") || op == "gather") &&
         refusal.find("is out of range for dimension") != std::string_view::npos;
}

bool may_come_of_control_flow(std::string_view refusal) {
  return is_in_backward_pass(refusal) || mentions(refusal, kForNeedingGradient);
}

bool is_limit_of_capture(std::string_view refusal) { return mentions(refusal, kLimits); }

void Record::observe(const Tensors& tensors) {
  Tensors all = tensors;
  for (const Tensor& each : tensors) all.push_back(each.defined() ? each.grad() : Tensor());
  std::vector<Look> looks(all.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Tensor& each = all[i];
    if (!each.defined()) continue;
    Look& look = looks[i] = {.spec = each.spec(),
                             .values = each.to_vector<double>(),
                             .version = each._version(),
                             .defined = true,
                             .requires_grad = each.requires_grad(),
                             .is_leaf = each.is_leaf()};
    while (!all[look.storage].defined() || !all[look.storage].is_alias_of(each)) ++look.storage;
    while (!all[look.identity].is_same(each)) ++look.identity;
  }
  events_.push_back({.looks = std::move(looks)});
}

void Record::observe_last(const Tensors& tensors) {
  observe(tensors);
  events_.back().kind = Event::Last;
}

void Record::note_call(std::string refusal) {
  events_.push_back({Event::Call, std::move(refusal)});
}

void Record::note_statement(std::string refusal) {
  events_.push_back({Event::Statement, std::move(refusal)});
}

void Record::note_abandonment(std::string refusal) {
  events_.push_back({Event::Abandonment, std::move(refusal)});
}

void Record::note_doubt(std::string refusal) {
  events_.push_back({Event::Doubt, std::move(refusal)});
}

std::string Record::Look::difference_from(const Look& eager, Likeness likeness,
                                          bool by_value) const {
  if (defined != eager.defined) return defined ? "existence: defined" : "existence: undefined";
  if (comparable(spec, likeness, by_value) != comparable(eager.spec, likeness, by_value))
    return fmt::format("layout: {}, not {}", show(spec), show(eager.spec));
  if (storage != eager.storage) {
    return fmt::format("aliasing: on the storage of tensor {}, not {}", storage, eager.storage);
  }
  if (identity != eager.identity) {
    return fmt::format("identity: the same as tensor {}, not {}", identity, eager.identity);
  }
  if (requires_grad != eager.requires_grad || is_leaf != eager.is_leaf) {
    return fmt::format("history: requires_grad {} and is_leaf {}, not {} and {}", requires_grad,
                       is_leaf, eager.requires_grad, eager.is_leaf);
  }
  // A graph's result starts at version 0, however often the function wrote it on the way.
  if (likeness != Likeness::Captured && version != eager.version) {
    return fmt::format("version: {}, not {}", version, eager.version);
  }
  return value_difference(values, eager.values,
                          likeness != Likeness::Exact && is_floating(spec.dtype) ? kRounding : 0);
}

bool Record::Event::ends_comparison(const Event& eager, Likeness likeness,
                                    bool has_control_flow) const {
  if (likeness != Likeness::Captured) return false;
  if (kind == Doubt || eager.kind == Doubt || is_limit_of_capture(refusal)) return true;
  // What a refused call has written is unspecified, and an unused result need not be refused.
  if (eager.kind != Statement && !eager.refusal.empty() &&
      (!refusal.empty() || depends_on_data(eager.refusal))) {
    return true;
  }
  if (!has_control_flow || refusal == eager.refusal) return false;
  return is_in_backward_pass(refusal) || is_in_backward_pass(eager.refusal) ||
         mentions(refusal, kForNeedingGradient) || mentions(eager.refusal, kForNeedingNone);
}

std::string Record::difference_from(const Record& eager, Likeness likeness) const {
  const bool is_exact = likeness != Likeness::Captured;
  for (std::size_t i = 0; i < std::min(events_.size(), eager.events_.size()); ++i) {
    const Event &got = events_[i], &wanted = eager.events_[i];
    if (got.ends_comparison(wanted, likeness, has_control_flow)) return "";
    // A program accepts a view that only the strides of its inputs forbid.
    const bool has_other_strides = i + 1 < events_.size() && events_[i + 1].kind == Event::Last;
    if (!is_exact && has_other_strides && refuser(wanted.refusal) == "view") return "";
    // If it also closes over that argument, the capture is refused, perhaps for the old sizes.
    if (!is_exact && eager.has_resized_argument && got.kind == Event::Call && !got.refusal.empty())
      return "";
    // One result's pass may use what eager mode saves only for another's.
    if (has_several_histories && got.refusal.starts_with("captured program: a ")) return "";
    // The library's loops and the plain ones refuse in different words.
    const bool by_words = likeness == Likeness::Exact || (is_exact && got.kind <= Event::Call);
    if (by_words ? got.refusal != wanted.refusal : got.refusal.empty() != wanted.refusal.empty()) {
      return fmt::format("{} refusal: {}, not {}", got.refusal.empty() ? "missing" : "other",
                         shown(got.refusal), shown(wanted.refusal));
    }
    if (got.looks.size() != wanted.looks.size()) return fmt::format("course: at event {}", i);
    const bool is_last = !is_exact && got.kind == Event::Last;
    const std::size_t count = got.looks.size() / 2;
    for (std::size_t j = 0; j < got.looks.size(); ++j) {
      Look look = got.looks[j];
      if (!is_exact && has_control_flow && look.requires_grad && !wanted.looks[j].requires_grad) {
        look.requires_grad = false, look.is_leaf = wanted.looks[j].is_leaf;
      }
      const std::string difference = look.difference_from(wanted.looks[j], likeness, is_last);
      if (difference.empty()) continue;
      return fmt::format("{} ({}tensor {} of event {})", difference,
                         j < count ? "" : "the gradient of ", j % count, i);
    }
    if (is_last) return "";
  }
  return events_.size() == eager.events_.size() ? "" : "course: another number of events";
}

}  // namespace limpid::fuzz
