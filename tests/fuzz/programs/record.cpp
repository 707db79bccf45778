#include "record.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

namespace limpid::fuzz {
namespace {

// A compiled or captured program may add the terms of a reduction, a convolution or a gradient in
// another order, and a device computes an operator by another formula. So floats of any dtype may
// be off by this share of the tensor's largest.
constexpr double kRounding = 1e-5;
// What follows may magnify that without bound: `sum > 0` where the terms cancel, or a norm of equal
// elements. In 16 bits, one step of rounding is more already. So a tensor may also be off by this
// many times as much as eager mode itself is when its operators are nudged.
constexpr double kSpreads = 2;

constexpr const char* kForData[]{"is out of range for dimension", "which the divisor holds"};
std::set<std::string, std::less<>> refusals_for_data;

constexpr const char* kLimits[]{"the history that a tensor had before the capture",
                                "it has no second derivative",
                                "a graph cannot leave that undefined",
                                "cannot carry",
                                "whose elements share memory",
                                "which the function closes over, in a capture"};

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
Spec comparable(Spec spec, Likeness likeness) {
  for (int64_t d = 0; d < spec.rank(); ++d) {
    if (likeness == Likeness::Captured && spec.sizes[d] == 1) spec.strides[d] = 0;
  }
  return spec;
}

std::string shown(const std::string& refusal) { return refusal.empty() ? "none" : refusal; }

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? std::numeric_limits<double>::infinity() : std::abs(a - b);
}

/// The position of the two elements that are farthest apart, and their distance.
std::pair<std::size_t, double> farthest(const std::vector<double>& a,
                                        const std::vector<double>& b) {
  std::pair<std::size_t, double> found;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (const double gap = distance(a[i], b[i]); gap > found.second) found = {i, gap};
  }
  return found;
}

}  // namespace

std::string_view refuser(std::string_view refusal) { return refusal.substr(0, refusal.find(':')); }

void note_dependence_on_data(std::string refusal) { refusals_for_data.insert(std::move(refusal)); }

bool depends_on_data(std::string_view refusal) {
  return refusals_for_data.contains(refusal) ||
         (!refuser(refusal).starts_with("select") && mentions(refusal, kForData));
}

bool may_come_of_control_flow(std::string_view refusal) {
  return is_in_backward_pass(refusal) || mentions(refusal, kForNeedingGradient);
}

bool is_limit_of_capture(std::string_view refusal) { return mentions(refusal, kLimits); }

double largest_finite(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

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

void Record::observe_after_other_strides(const Tensors& tensors) {
  observe(tensors);
  events_.back().kind = Event::OtherStrides;
}

void Record::note_call(std::string refusal) {
  events_.push_back({Event::Call, std::move(refusal), {}, std::exchange(capture_, {})});
}

void Record::note_statement(std::string refusal) {
  events_.push_back({Event::Statement, std::move(refusal)});
}

void Record::note_abandonment(std::string refusal) {
  events_.push_back({Event::Abandonment, std::move(refusal), {}, std::exchange(capture_, {})});
}

void Record::note_doubt(std::string refusal) {
  events_.push_back({Event::Doubt, std::move(refusal)});
}

void Record::note_refused_capture(std::size_t length, std::string refusal) {
  capture_ = {std::move(refusal), /*is_doubted=*/events_.size() > length};
  events_.resize(length);
}

/// Goes through two records, event by event.
class Record::Comparison {
 public:
  Comparison(const Record& got, const Record& eager, Likeness likeness,
             std::span<const Record> nudged)
      : got_(got), eager_(eager), likeness_(likeness), nudged_(nudged) {}

  Verdict run() {
    for (; at_ < std::min(got_.length(), eager_.length()); ++at_) {
      verdict_.early_end = reason_to_end();
      if (verdict_.early_end.empty()) verdict_.difference = event_difference();
      if (!verdict_.difference.empty() && has_another_course_when_nudged())
        return {.early_end = "rounding decides what the program does"};
      if (!verdict_.difference.empty() || !verdict_.early_end.empty()) return verdict_;
    }
    if (got_.length() != eager_.length()) verdict_.difference = "course: another number of events";
    return verdict_;
  }

 private:
  const Event& got() const { return got_.events_[at_]; }
  const Event& wanted() const { return eager_.events_[at_]; }
  bool is_captured() const { return likeness_ == Likeness::Captured; }

  /// Each is a difference that the manual states, and after which the two runs have other states.
  std::string_view reason_to_end() const {
    const std::string &refusal = got().refusal, &expected = wanted().refusal;
    if (got_.is_on_lazy_device && depends_on_data(expected)) return "a bad index is reported later";
    if (!is_captured()) return "";
    if (got().kind == Event::Doubt || wanted().kind == Event::Doubt) {
      if (got().kind == wanted().kind && refusal == expected) return "";
      return "a refusal is caught that a program need not share";
    }
    if (is_limit_of_capture(refusal)) return "a call or a pass is beyond a program's limits";
    // Also if only eager mode refuses it, since an unused result need not be computed.
    if (wanted().kind != Event::Statement && !got().capture && !expected.empty() &&
        (!refusal.empty() || depends_on_data(expected))) {
      return "a call is refused, and what it has written is unspecified";
    }
    if (refusal == expected) return "";
    if (got_.has_control_flow &&
        (is_in_backward_pass(expected) || may_come_of_control_flow(refusal) ||
         mentions(expected, kForNeedingNone))) {
      return "a gradient is refused for a course that was not taken";
    }
    if (got_.has_several_histories && refusal.starts_with("captured program: a "))
      return "one result's pass uses what was saved for another's";
    const bool has_other_strides =
        at_ + 1 < got_.length() && got_.events_[at_ + 1].kind == Event::OtherStrides;
    if (has_other_strides && refuser(expected) == "view")
      return "a program accepts a view that only the strides forbid";
    return "";
  }

  // If a function resizes an argument that it also closes over, the capture is refused.
  bool is_allowed(const RefusedCapture& capture) const {
    return !wanted().refusal.empty() || capture.is_doubted ||
           is_limit_of_capture(capture.refusal) || eager_.has_resized_argument ||
           (got_.has_control_flow && may_come_of_control_flow(capture.refusal));
  }

  std::string event_difference() {
    const std::string &refusal = got().refusal, &expected = wanted().refusal;
    if (got().capture && !is_allowed(*got().capture))
      return fmt::format("the capture's refusal: {}", got().capture->refusal);
    verdict_.has_eager_call |= got().capture.has_value();
    // The library's loops and the plain ones refuse in different words.
    const bool by_words =
        likeness_ == Likeness::Exact || (!is_captured() && got().kind <= Event::Call);
    if (by_words ? refusal != expected : refusal.empty() != expected.empty()) {
      return fmt::format("{} refusal: {}, not {}", refusal.empty() ? "missing" : "other",
                         shown(refusal), shown(expected));
    }
    if (got().looks.size() != wanted().looks.size()) return fmt::format("course: at event {}", at_);
    for (std::size_t j = 0, count = got().looks.size() / 2; j < 2 * count; ++j) {
      const std::string difference = look_difference(j);
      if (difference.empty()) continue;
      return fmt::format("{} ({}tensor {} of event {})", difference,
                         j < count ? "" : "the gradient of ", j % count, at_);
    }
    return "";
  }

  std::string look_difference(std::size_t j) {
    const Look &look = got().looks[j], &eager = wanted().looks[j];
    if (look.defined != eager.defined)
      return look.defined ? "existence: defined" : "existence: undefined";
    if (comparable(look.spec, likeness_) != comparable(eager.spec, likeness_)) {
      if (!is_captured() || got().kind != Event::OtherStrides ||
          look.spec.sizes != eager.spec.sizes || look.spec.dtype != eager.spec.dtype) {
        return fmt::format("layout: {}, not {}", show(look.spec), show(eager.spec));
      }
      verdict_.early_end = "a result keeps the strides that it had for the example";
    }
    if (look.storage != eager.storage) {
      return fmt::format("aliasing: on the storage of tensor {}, not {}", look.storage,
                         eager.storage);
    }
    if (look.identity != eager.identity)
      return fmt::format("identity: the same as tensor {}, not {}", look.identity, eager.identity);
    const bool is_for_another_course =
        is_captured() && got_.has_control_flow && look.requires_grad && !eager.requires_grad;
    if (!is_for_another_course &&
        (look.requires_grad != eager.requires_grad || look.is_leaf != eager.is_leaf)) {
      return fmt::format("history: requires_grad {} and is_leaf {}, not {} and {}",
                         look.requires_grad, look.is_leaf, eager.requires_grad, eager.is_leaf);
    }
    // A graph's result starts at version 0, however often the function wrote it on the way.
    if (!is_captured() && look.version != eager.version)
      return fmt::format("version: {}, not {}", look.version, eager.version);
    return value_difference(j);
  }

  std::string value_difference(std::size_t j) {
    const Look &look = got().looks[j], &eager = wanted().looks[j];
    const auto [position, gap] = farthest(look.values, eager.values);
    if (gap == 0 || (likeness_ != Likeness::Exact && is_floating(look.spec.dtype) &&
                     gap <= kRounding * std::max(largest_finite(eager.values), 1.0))) {
      return "";
    }
    for (const Record& other : nudged_) {
      if (!has_same_course(other) ||
          gap > kSpreads * farthest(other.events_[at_].looks[j].values, eager.values).second) {
        continue;
      }
      verdict_.is_sensitive = true;
      return "";
    }
    return fmt::format("values: element {} is {}, not {}", position, look.values[position],
                       eager.values[position]);
  }

  /// Whether a nudged run has had eager mode's refusals, sizes and writes so far.
  bool has_same_course(const Record& other) const {
    const auto are_alike = [](const Event& a, const Event& b) {
      return a.refusal == b.refusal &&
             std::ranges::equal(a.looks, b.looks, {}, &Look::spec, &Look::spec) &&
             std::ranges::equal(a.looks, b.looks, {}, &Look::version, &Look::version);
    };
    return other.length() > at_ &&
           std::ranges::equal(std::span(other.events_).first(at_ + 1),
                              std::span(eager_.events_).first(at_ + 1), are_alike);
  }

  bool has_another_course_when_nudged() const {
    return !std::ranges::all_of(nudged_, [&](const Record& each) { return has_same_course(each); });
  }

  const Record &got_, &eager_;
  const Likeness likeness_;
  const std::span<const Record> nudged_;
  std::size_t at_ = 0;
  Verdict verdict_;
};

Verdict Record::compared_with(const Record& eager, Likeness likeness,
                              std::span<const Record> nudged) const {
  return Comparison(*this, eager, likeness, nudged).run();
}

}  // namespace limpid::fuzz
