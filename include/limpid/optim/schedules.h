// Schedules that libtorch lacks. They count as Python's do: the constructor sets the rates for step
// 0, and each call of `step` those for the next.
#pragma once

#include <limpid/optim/schedulers.h>

namespace limpid::optim {

/// Computes each group's rate from its rate at construction, and the number of calls of `step`.
class Schedule : public LRScheduler {
 public:
  Schedule(Optimizer& optimizer, std::function<double(double first_lr, int64_t step)> rate);

  void save(serialize::OutputArchive& archive) const;
  /// Also sets the rates.
  void load(serialize::InputArchive& archive);

 private:
  std::vector<double> get_lrs() override { return rates_at(int64_t{step_count_} + 1); }
  std::vector<double> rates_at(int64_t step) const;

  std::function<double(double, int64_t)> rate_;
  std::vector<double> first_lrs_;
};

/// The first rate times `factor(step)`.
struct LambdaLR : Schedule {
  LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor);
};

/// A warm-up: the factor goes in a straight line from the start to the end, and stays there.
struct LinearLR : Schedule {
  explicit LinearLR(Optimizer& optimizer, double start_factor = 1.0 / 3, double end_factor = 1,
                    int64_t total_iters = 5);
};

/// Follows a cosine, which reaches `eta_min` at step `t_max` and then rises again.
struct CosineAnnealingLR : Schedule {
  CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min = 0);
};

/// Rises in a straight line from zero to the first rate at `warmup_steps`, falls along a cosine to
/// `eta_min` at `total_steps`, and stays there.
struct WarmupCosineLR : Schedule {
  WarmupCosineLR(Optimizer& optimizer, int64_t warmup_steps, int64_t total_steps,
                 double eta_min = 0);
};

}  // namespace limpid::optim
