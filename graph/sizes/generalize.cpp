#include "graph/sizes/generalize.h"

#include <limpid/kernels/threads.h>
#include "core/check.h"
#include "core/comma_list.h"
#include "graph/sizes/fit.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <random>
#include <set>
#include <thread>

namespace limpid::sizes {
namespace {

using Sizes = std::span<const DynamicSize>;
using Samples = std::vector<std::shared_ptr<const Sample>>;

constexpr int64_t kExhaustiveUpTo = 1024, kRandomPoints = 512, kProbes = 48;
/// A round of verification ends early once it has found so many points that differ.
constexpr int kMisfitsPerRound = 12, kMostRounds = 100;

int64_t count_of(const DynamicSize& size) { return (size.max - size.min) / size.step + 1; }

class Points {
 public:
  explicit Points(Sizes sizes) : sizes_(sizes) {}

  // To fit from. They avoid sizes of 0 and 1, where the library takes shortcuts.
  std::vector<Point> probes() {
    add(make([](const DynamicSize& size) { return size.max; }));
    add(make(&first_above_one));
    for (int64_t i = 0; i < kProbes; ++i) {
      add(make([&](const DynamicSize& size) { return draw(size, first_above_one(size)); }));
    }
    return std::move(points_);
  }

  // The range from 1 to 2 has one such value, which would make every number look constant.
  std::vector<Point> beyond(const std::vector<Point>& probes) {
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      const DynamicSize& size = sizes_[i];
      if (size.min == size.max || first_above_one(size) < size.max) continue;
      for (Point point : probes) {
        for (int more = 0; more < 2; ++more) point[i] += size.step, add(point);
      }
    }
    return std::move(points_);
  }

  // To verify at, in an order that is likely to meet a difference early.
  std::vector<Point> checks(const Point& example) {
    add(example);
    double combinations = 1;
    for (const DynamicSize& size : sizes_) combinations *= static_cast<double>(count_of(size));
    if (combinations <= kExhaustiveUpTo) {
      for (int64_t i = 0; i < static_cast<int64_t>(combinations); ++i) {
        int64_t rest = i;
        add(make([&](const DynamicSize& size) {
          return size.min + std::exchange(rest, rest / count_of(size)) % count_of(size) * size.step;
        }));
      }
    } else {
      for (const auto end : {&DynamicSize::min, &DynamicSize::max}) {
        sweep_from(make([&](const DynamicSize& size) { return size.*end; }));
      }
      for (int64_t i = 0; i < kRandomPoints && sizes_.size() > 1; ++i) {
        add(make([&](const DynamicSize& size) {
          const auto choice = random_() % 8;
          return choice == 0 ? size.min : choice == 1 ? size.max : draw(size, size.min);
        }));
      }
    }
    for (std::size_t i = points_.size(); i > 1; --i)
      std::swap(points_[i - 1], points_[random_() % i]);
    return std::move(points_);
  }

 private:
  static int64_t first_above_one(const DynamicSize& size) {
    if (size.min > 1 || size.max <= 1) return size.min;
    return size.min + ((1 - size.min) / size.step + 1) * size.step;
  }
  int64_t draw(const DynamicSize& size, int64_t least) {
    const auto count = static_cast<std::uint64_t>((size.max - least) / size.step + 1);
    return least + static_cast<int64_t>(random_() % count) * size.step;
  }
  Point make(detail::FunctionRef<int64_t(const DynamicSize&)> choose) const {
    Point point;
    for (const DynamicSize& size : sizes_) point.push_back(choose(size));
    return point;
  }
  void sweep_from(const Point& corner) {
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      Point point = corner;
      for (point[i] = sizes_[i].min; point[i] <= sizes_[i].max; point[i] += sizes_[i].step)
        add(point);
    }
  }
  void add(const Point& point) {
    if (seen_.insert(point.vec()).second) points_.push_back(point);
  }

  Sizes sizes_;
  std::mt19937_64 random_;
  std::set<std::vector<int64_t>> seen_;
  std::vector<Point> points_;
};

// Calls `body` on 0, 1 and so on until it returns false. A short loop stays on this thread.
void for_each_patiently(std::size_t count, detail::FunctionRef<bool(std::size_t)> body) {
  using Clock = std::chrono::steady_clock;
  using std::chrono::seconds;
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> goes_on = true;
  std::exception_ptr failure;
  std::atomic_flag has_failed;
  const auto step = [&] {
    const std::size_t i = next++;
    try {
      if (i < count && !body(i)) goes_on = false;
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
      goes_on = false;
    }
    return i < count && goes_on;
  };
  // Other threads cannot use the tensors of this one's guard or capture.
  const int threads = detail::thread_state.scope != 0 ? 1 : get_num_threads();
  std::vector<std::jthread> helpers;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point report = start + seconds(5); step();) {
    const Clock::time_point now = Clock::now();
    while (now > start + seconds(1) && std::ssize(helpers) + 1 < threads) {
      helpers.emplace_back([&step, grad_enabled = GradMode::is_enabled()] {
        const AutoGradMode mode(grad_enabled);
        while (step()) continue;
      });
    }
    if (now < report) continue;
    report = now + seconds(5);
    std::fputs(text("limpid: checked {} of {} sets of sizes\n", std::min(next.load(), count), count)
                   .c_str(),
               stderr);
  }
  helpers.clear();
  if (failure) std::rethrow_exception(failure);
}

// None where it cannot be evaluated.
std::optional<Scalar> value_at(const Expression& expression, const Point& point) try {
  return expression(point);
} catch (const Error&) {
  return {};
}

bool precedes(const Point& a, const Point& b) { return std::ranges::lexicographical_compare(a, b); }

class Generalizer {
 public:
  using Take = detail::FunctionRef<std::shared_ptr<Sample>(const Point&)>;
  Generalizer(Sizes sizes, Take take) : sizes_(sizes), take_(take) {}

  // The most common skeleton may itself come of a shortcut, so the next ones are tried too.
  Generalization run(const Point& example) {
    constexpr std::size_t kMostTries = 3;
    const std::vector<Point> probes = Points(sizes_).probes();
    const std::vector<Samples> kinds = by_skeleton(probes);
    std::exception_ptr first_refusal;
    for (std::size_t i = 0; i < std::min(kinds.size(), kMostTries); ++i) {
      try {
        start_from(kinds[i], probes);
        return refine(example);
      } catch (const Error&) {
        if (i == 0) first_refusal = std::current_exception();
      }
    }
    std::rethrow_exception(first_refusal);
  }

 private:
  Generalization refine(const Point& example) {
    std::vector<Point> pending = Points(sizes_).checks(example), passed;
    fit();
    for (int round = 0; !verify(pending, passed, round == kMostRounds); ++round) {
      const std::vector<Formula> before = formulas_;
      fit();
      // What was verified holds for as long as the formulas' values there stay the same.
      const auto changes = changes_from(before);
      std::erase_if(passed, [&](const Point& point) {
        const bool is_void = std::ranges::any_of(changes, [&](const auto& change) {
          return value_at(change.first, point) != value_at(change.second, point);
        });
        if (is_void) pending.push_back(point);
        return is_void;
      });
    }
    return {general_, std::move(formulas_)};
  }

  std::string at(const Point& point) const { return describe(sizes_, point); }

  std::shared_ptr<const Sample> take(const Point& point) const try {
    const std::shared_ptr<Sample> sample = take_(point);
    sample->point = point;
    return sample;
  } catch (const std::exception& error) {
    fail("at {}: {}; mend that, or narrow the ranges", at(point), error.what());
  }

  // The most common first.
  std::vector<Samples> by_skeleton(const std::vector<Point>& points) const {
    Samples all(points.size());
    for_each_patiently(all.size(),
                       [&](std::size_t i) { return (all[i] = take(points[i])) != nullptr; });
    std::vector<Samples> kinds;
    for (const auto& sample : all) {
      auto kind = std::ranges::find_if(
          kinds, [&](const Samples& each) { return each[0]->is_like(*sample); });
      (kind != kinds.end() ? *kind : kinds.emplace_back()).push_back(sample);
    }
    std::ranges::stable_sort(kinds, std::greater(),
                             [](const Samples& kind) { return kind.size(); });
    return kinds;
  }

  void start_from(const Samples& kind, const std::vector<Point>& probes) {
    general_ = kind[0];
    samples_.assign(kind.begin(), kind.end());
    clue_points_.clear();
    for (const Point& point : Points(sizes_).beyond(probes)) {
      try {
        if (auto sample = take(point); sample->is_like(*general_))
          samples_.push_back(std::move(sample));
      } catch (const Error&) {
        break;  // Nothing is promised outside the ranges.
      }
    }
  }

  void fit() {
    std::vector<Point> points;
    for (const auto& sample : samples_) points.push_back(sample->point);
    Fitter fitter(std::move(points));
    formulas_.clear();
    is_exact_.clear();
    // By the digest of a number's values, its formula or -1.
    std::map<std::uint64_t, int64_t> known;
    std::vector<Scalar> values(samples_.size());
    for (std::uint32_t position = 0; position < general_->numbers.size(); ++position) {
      const auto is_same = [&](const auto& sample) {
        const Number& number = sample->numbers[position];
        return !number.is_known || number.value == general_->numbers[position].value;
      };
      if (std::ranges::all_of(samples_, is_same)) continue;
      Digest digest;
      Fitter::Rows every, needed;
      for (std::size_t row = 0; row < samples_.size(); ++row) {
        const auto& [value, matters, is_known] = samples_[row]->numbers[position];
        values[row] = value;
        digest.add(value, matters, is_known);
        if (is_known) every.push_back(row);
        if (matters) needed.push_back(row);
      }
      const auto [entry, is_new] = known.emplace(digest.value, -1);
      if (is_new) {
        std::optional<Expression> found = fitter.fit(values, every);
        const bool is_exact = found.has_value();
        if (!found && !needed.empty() && needed != every) found = fitter.fit(values, needed);
        if (!found && !needed.empty()) refuse_number(position, values, needed, fitter);
        if (!found) continue;
        entry->second = std::ssize(formulas_);
        formulas_.push_back({std::move(*found)});
        is_exact_.push_back(is_exact);
      }
      if (entry->second >= 0) formulas_[entry->second].positions.push_back(position);
    }
  }

  // Looks for the rule that most rows keep, so as to name one that breaks it.
  [[noreturn]] void refuse_number(std::size_t position, std::span<const Scalar> values,
                                  Fitter::Rows rows, Fitter& fitter) const {
    const auto point = [&](std::size_t row) -> const Point& { return samples_[row]->point; };
    std::ranges::sort(rows, precedes, point);
    Expression rule = values[rows[0]];
    const auto misfits = [&](const Expression& expression) {
      Fitter::Rows odd = rows;
      std::erase_if(odd, [&](std::size_t row) {
        const std::optional<Scalar> value = value_at(expression, point(row));
        return value && agrees(*value, values[row]);
      });
      return odd;
    };
    for (std::size_t part = 0; part < 4; ++part) {
      const Fitter::Rows some(rows.begin() + rows.size() * part / 4,
                              rows.begin() + rows.size() * (part + 1) / 4);
      const std::optional<Expression> found =
          some.empty() ? std::nullopt : fitter.fit(values, some);
      const std::size_t count = found ? misfits(*found).size() : 0;
      if (count > 0 && count < misfits(rule).size()) rule = *found;
    }
    const Fitter::Rows odd = misfits(rule);
    const std::size_t row = odd.empty() ? rows.back() : odd[0];
    fail(
        "no expression of the sizes gives {}, which is {} at {}, but {} at other sizes; compute it "
        "with tensors, or narrow the ranges",
        general_->name_of(position), values[row], at(point(row)), rule.str(names_of(sizes_)));
  }

  // The pairs of an old and a new expression that are not the same.
  std::vector<std::pair<Expression, Expression>> changes_from(
      const std::vector<Formula>& before) const {
    std::map<std::uint32_t, std::pair<const Expression*, const Expression*>> by_position;
    for (const Formula& formula : before) {
      for (const std::uint32_t position : formula.positions)
        by_position[position].first = &formula.expression;
    }
    for (const Formula& formula : formulas_) {
      for (const std::uint32_t position : formula.positions)
        by_position[position].second = &formula.expression;
    }
    std::vector<std::pair<Expression, Expression>> changes;
    for (const auto& [position, both] : by_position) {
      const Expression constant = general_->numbers[position].value;
      std::pair change(both.first != nullptr ? *both.first : constant,
                       both.second != nullptr ? *both.second : constant);
      if (change.first != change.second && std::ranges::count(changes, change) == 0)
        changes.push_back(std::move(change));
    }
    return changes;
  }

  enum class Fit : std::uint8_t { Right, Loose, Wrong };

  // Loose if a formula that claims to be exact misses a number that does not matter.
  Fit compare_numbers(const Sample& sample) const {
    const std::vector<Number>& constants = general_->numbers;
    std::vector<bool> has_formula(constants.size());
    Fit fit = Fit::Right;
    for (std::size_t i = 0; i < formulas_.size(); ++i) {
      const std::optional<Scalar> value = value_at(formulas_[i].expression, sample.point);
      if (!value) return Fit::Wrong;
      for (const std::uint32_t position : formulas_[i].positions) {
        has_formula[position] = true;
        if (agrees(*value, sample.numbers[position].value)) continue;
        if (sample.numbers[position].matters) return Fit::Wrong;
        if (is_exact_[i]) fit = Fit::Loose;
      }
    }
    for (std::size_t i = 0; i < constants.size(); ++i) {
      const Number& number = sample.numbers[i];
      if (number.matters && !has_formula[i] && number.value != constants[i].value)
        return Fit::Wrong;
    }
    return fit;
  }

  // Null if there are none, or if enough have been tried.
  std::shared_ptr<const Reading> clues_in(const Sample& sample) const {
    if (std::ssize(clue_points_) >= 2 * kMisfitsPerRound ||
        std::ranges::count(clue_points_, sample.point) > 0)
      return nullptr;
    Reading clues{sample.point, sample.aligned_with(*general_)};
    if (clues.numbers.empty()) return nullptr;
    // Numbers that have had one formula are likely to go on being equal.
    for (const Formula& formula : formulas_) {
      std::vector<Number> known;
      for (const std::uint32_t position : formula.positions) {
        if (clues.numbers[position].is_known) known.push_back(clues.numbers[position]);
      }
      if (known.empty() ||
          std::ranges::count(known, known[0].value, &Number::value) < std::ssize(known))
        continue;
      for (const std::uint32_t position : formula.positions) clues.numbers[position] = known[0];
    }
    return std::make_shared<const Reading>(std::move(clues));
  }

  // Moves points to `passed`. Returns false if it has found new samples to fit.
  bool verify(std::vector<Point>& pending, std::vector<Point>& passed, bool is_last) {
    struct Verdict {
      bool is_passed = false;
      std::shared_ptr<const Reading> lesson;
      bool is_clue = false;
      std::string difference;
    };
    std::vector<Verdict> verdicts(pending.size());
    std::atomic<int> lessons = 0, others = 0;
    for_each_patiently(pending.size(), [&](std::size_t i) {
      Verdict& verdict = verdicts[i];
      const std::shared_ptr<const Sample> sample = take(pending[i]);
      const bool is_like = sample->is_like(*general_);
      const Fit fit = is_like ? compare_numbers(*sample) : Fit::Wrong;
      if (fit == Fit::Wrong) verdict.difference = sample->difference(*general_, formulas_);
      verdict.is_passed = verdict.difference.empty() && (fit != Fit::Loose || is_last);
      if (verdict.is_passed) return true;
      if (!is_last) verdict.lesson = is_like ? sample : clues_in(*sample);
      verdict.is_clue = verdict.lesson && !is_like;
      // Formulas that are still wrong also fail on other skeletons, so go on to look for a lesson.
      return verdict.lesson ? ++lessons < kMisfitsPerRound : ++others < 16 * kMisfitsPerRound;
    });
    std::vector<Point> left;
    std::optional<std::size_t> worst;
    for (std::size_t i = 0; i < pending.size(); ++i) {
      (verdicts[i].is_passed ? passed : left).push_back(pending[i]);
      if (verdicts[i].lesson) samples_.push_back(verdicts[i].lesson);
      if (verdicts[i].is_clue) clue_points_.push_back(pending[i]);
      if (!verdicts[i].difference.empty() && (!worst || precedes(pending[i], pending[*worst])))
        worst = i;
    }
    if (lessons == 0 && worst) {
      fail(
          "the trace at {} differs from that at {}: {}; leave out the branch or the loop over that "
          "size, or narrow the ranges",
          at(pending[*worst]), at(general_->point), verdicts[*worst].difference);
    }
    pending = std::move(left);
    return pending.empty();
  }

  Sizes sizes_;
  Take take_;
  /// It supplies the skeleton, and the numbers that have no formula.
  std::shared_ptr<const Sample> general_;
  std::vector<std::shared_ptr<const Reading>> samples_;
  /// Of those samples that had another skeleton.
  std::vector<Point> clue_points_;
  std::vector<Formula> formulas_;
  /// For each formula, whether it also gives the numbers that do not matter.
  std::vector<bool> is_exact_;
};

}  // namespace

void Digest::mix(std::uint64_t word) {
  value = (value ^ word) + 0x9E3779B97F4A7C15;
  value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
  value = (value ^ value >> 27) * 0x94D049BB133111EB;
  value ^= value >> 31;
}

Generalization generalize(Sizes sizes, const Point& example,
                          detail::FunctionRef<std::shared_ptr<Sample>(const Point&)> take) {
  return Generalizer(sizes, take).run(example);
}

std::string describe(Sizes sizes, const Point& point) {
  return comma_list(sizes, [&](const DynamicSize& size) {
    return text("{} = {}", size.name, point[&size - sizes.data()]);
  });
}

std::vector<std::string> names_of(Sizes sizes) {
  std::vector<std::string> names;
  for (const DynamicSize& size : sizes) names.push_back(size.name);
  return names;
}

}  // namespace limpid::sizes
