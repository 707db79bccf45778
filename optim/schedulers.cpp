#include <limpid/optim/schedulers.h>

#include <limpid/interop/archive.h>
#include <limpid/optim/schedules.h>
#include "core/check.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <limits>
#include <numbers>

namespace limpid::optim {
namespace {

int64_t positive(const char* scheduler, const char* name, int64_t value) {
  if (value > 0) return value;
  throw Error(scheduler, text("expected {} to be positive, got {}", name, value));
}

double share(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

double along_cosine(double from, double to, double progress) {
  return to + (from - to) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

IValue read(const serialize::InputArchive& archive, const std::string& key) {
  IValue value;
  archive.read(key, value);
  return value;
}

void require_count(int64_t count) {
  if (count >= 0 && count < std::numeric_limits<int>::max()) return;
  throw Error("load", text("expected a count of steps, got {}", count));
}

}  // namespace

void LRScheduler::step() {
  set_lrs(get_lrs());
  ++step_count_;
}

std::vector<double> LRScheduler::get_current_lrs() const {
  std::vector<double> rates;
  for (const OptimizerParamGroup& group : optimizer_.param_groups())
    rates.push_back(group.options().get_lr());
  return rates;
}

void LRScheduler::set_lrs(const std::vector<double>& rates) {
  const std::vector<OptimizerParamGroup>& groups = optimizer_.param_groups();
  if (rates.size() != groups.size()) {
    throw Error("LRScheduler",
                text("expected a rate for each of {} groups, got {}", groups.size(), rates.size()));
  }
  for (std::size_t i = 0; i < rates.size(); ++i) groups[i].options().set_lr(rates[i]);
}

void LRScheduler::save(serialize::OutputArchive& archive) const {
  archive.write("step_count", step_count_);
}
void LRScheduler::load(serialize::InputArchive& archive) {
  const int64_t count = read(archive, "step_count").toInt();
  require_count(count);
  step_count_ = count;
}

StepLR::StepLR(Optimizer& optimizer, unsigned step_size, double gamma)
    : LRScheduler(optimizer),
      step_size_(positive("StepLR", "step_size", step_size)),
      gamma_(gamma) {}

std::vector<double> StepLR::get_lrs() {
  std::vector<double> rates = get_current_lrs();
  if (step_count_ > 0 && step_count_ % step_size_ == 0) {
    for (double& rate : rates) rate *= gamma_;
  }
  return rates;
}

// In mode `max`, libtorch starts from the smallest positive float, not the lowest.
ReduceLROnPlateauScheduler::ReduceLROnPlateauScheduler(Optimizer& optimizer, SchedulerMode mode,
                                                       float factor, int patience, double threshold,
                                                       ThresholdMode threshold_mode, int cooldown,
                                                       const std::vector<float>& min_lr, double eps,
                                                       bool verbose)
    : optimizer_(optimizer),
      mode_(mode),
      threshold_mode_(threshold_mode),
      factor_(factor),
      patience_(patience),
      cooldown_(std::max(cooldown, 0)),
      threshold_(threshold),
      eps_(eps),
      min_lr_(min_lr),
      verbose_(verbose),
      best_(mode == min ? std::numeric_limits<float>::max() : std::numeric_limits<float>::min()) {
  with_op_name("ReduceLROnPlateauScheduler", [&] {
    require(factor < 1, "expected a factor below 1, got {}", factor);
    require(min_lr.empty() || min_lr.size() == optimizer.param_groups().size(),
            "expected a min_lr for each of {} groups, got {}", optimizer.param_groups().size(),
            min_lr.size());
  });
}

bool ReduceLROnPlateauScheduler::improves(float metric) const {
  const double margin = threshold_mode_ == rel ? best_ * threshold_ : threshold_;
  return mode_ == min ? metric < best_ - margin : metric > best_ + margin;
}

void ReduceLROnPlateauScheduler::step(float metric) {
  ++epoch_;
  const bool is_better = improves(metric);
  if (is_better) best_ = metric;
  bad_epochs_ = is_better || cooling_ > 0 ? 0 : bad_epochs_ + 1;
  cooling_ = std::max(cooling_ - 1, 0);
  if (bad_epochs_ <= patience_) return;
  reduce();
  cooling_ = cooldown_;
  bad_epochs_ = 0;
}

void ReduceLROnPlateauScheduler::reduce() {
  for (std::size_t g = 0; g < optimizer_.param_groups().size(); ++g) {
    OptimizerOptions& options = optimizer_.param_groups()[g].options();
    const double lower =
        std::max<double>(options.get_lr() * factor_, g < min_lr_.size() ? min_lr_[g] : 0);
    if (options.get_lr() - lower <= eps_) continue;
    options.set_lr(lower);
    if (verbose_)
      std::cout << text("Epoch {}: reducing learning rate of group {} to {:.4g}\n", epoch_, g,
                        lower);
  }
}

void ReduceLROnPlateauScheduler::save(serialize::OutputArchive& archive) const {
  archive.write("best", best_);
  archive.write("counts", std::vector<int64_t>{epoch_, bad_epochs_, cooling_});
}

void ReduceLROnPlateauScheduler::load(serialize::InputArchive& archive) {
  const std::vector<int64_t> counts = read(archive, "counts").toIntVector();
  if (counts.size() != 3) throw Error("load", text("expected 3 counts, got {}", counts.size()));
  std::ranges::for_each(counts, require_count);
  best_ = static_cast<float>(read(archive, "best").toDouble());
  std::tie(epoch_, bad_epochs_, cooling_) = std::tie(counts[0], counts[1], counts[2]);
}

Schedule::Schedule(Optimizer& optimizer, std::function<double(double, int64_t)> rate)
    : LRScheduler(optimizer), rate_(std::move(rate)), first_lrs_(get_current_lrs()) {
  set_lrs(rates_at(0));
}

std::vector<double> Schedule::rates_at(int64_t step) const {
  std::vector<double> rates = first_lrs_;
  for (double& each : rates) each = rate_(each, step);
  return rates;
}

void Schedule::save(serialize::OutputArchive& archive) const {
  LRScheduler::save(archive);
  archive.write("first_lrs", first_lrs_);
}

void Schedule::load(serialize::InputArchive& archive) {
  std::vector<double> first_lrs = read(archive, "first_lrs").toDoubleVector();
  if (first_lrs.size() != first_lrs_.size()) {
    throw Error("load", text("expected the rates of {} groups, got {}", first_lrs_.size(),
                             first_lrs.size()));
  }
  LRScheduler::load(archive);
  first_lrs_ = std::move(first_lrs);
  set_lrs(rates_at(step_count_));
}

LambdaLR::LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor)
    : Schedule(optimizer, [factor = std::move(factor)](double first, int64_t step) {
        return first * factor(step);
      }) {}

LinearLR::LinearLR(Optimizer& optimizer, double start_factor, double end_factor,
                   int64_t total_iters)
    : Schedule(optimizer, [=, steps = positive("LinearLR", "total_iters", total_iters)](
                              double first, int64_t step) {
        return first * std::lerp(start_factor, end_factor, share(std::min(step, steps), steps));
      }) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min)
    : Schedule(optimizer, [=, steps = positive("CosineAnnealingLR", "t_max", t_max)](double first,
                                                                                     int64_t step) {
        return along_cosine(first, eta_min, share(step, steps));
      }) {}

WarmupCosineLR::WarmupCosineLR(Optimizer& optimizer, int64_t warmup_steps, int64_t total_steps,
                               double eta_min)
    : Schedule(optimizer, [=, falling = positive("WarmupCosineLR", "total_steps - warmup_steps",
                                                 total_steps - warmup_steps)](double first,
                                                                              int64_t step) {
        if (step < warmup_steps) return first * share(step, warmup_steps);
        return along_cosine(first, eta_min, share(std::min(step - warmup_steps, falling), falling));
      }) {}

}  // namespace limpid::optim
