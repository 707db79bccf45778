// libtorch's schedulers of the learning rate. The optimiser must outlive its scheduler.
#pragma once

#include <limpid/optim/optimizer.h>

namespace limpid::optim {

class LRScheduler {
 public:
  LRScheduler(Optimizer& optimizer) : optimizer_(optimizer) {}
  virtual ~LRScheduler() = default;

  /// Gives the groups the rates of `get_lrs`, and then adds one to `step_count_`.
  void step();

  /// How far it has come. The rates themselves are saved with the optimiser.
  void save(serialize::OutputArchive& archive) const;
  void load(serialize::InputArchive& archive);

 protected:
  /// One for each group.
  virtual std::vector<double> get_lrs() = 0;
  std::vector<double> get_current_lrs() const;
  void set_lrs(const std::vector<double>& rates);

  unsigned step_count_ = 0;

 private:
  Optimizer& optimizer_;
};

/// Multiplies the rates by `gamma` at calls `step_size + 1`, `2 * step_size + 1` and so on, which
/// is one call later than in Python.
class StepLR : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, unsigned step_size, double gamma = 0.1);

 private:
  std::vector<double> get_lrs() override;

  unsigned step_size_;
  double gamma_;
};

/// Multiplies the rates by `factor` once the metric has failed to improve more than `patience`
/// times in a row.
class ReduceLROnPlateauScheduler {
 public:
  enum SchedulerMode : std::uint8_t { min, max };
  enum ThresholdMode : std::uint8_t { rel, abs };

  ReduceLROnPlateauScheduler(Optimizer& optimizer, SchedulerMode mode = min, float factor = 0.1F,
                             int patience = 10, double threshold = 1e-4,
                             ThresholdMode threshold_mode = rel, int cooldown = 0,
                             const std::vector<float>& min_lr = {}, double eps = 1e-8,
                             bool verbose = false);
  virtual ~ReduceLROnPlateauScheduler() = default;

  void step(float metric);

  void save(serialize::OutputArchive& archive) const;
  void load(serialize::InputArchive& archive);

 private:
  bool improves(float metric) const;
  void reduce();

  Optimizer& optimizer_;
  SchedulerMode mode_;
  ThresholdMode threshold_mode_;
  float factor_;
  int patience_, cooldown_;
  double threshold_, eps_;
  std::vector<float> min_lr_;
  bool verbose_;

  float best_;
  int epoch_ = 0, bad_epochs_ = 0, cooling_ = 0;
};

}  // namespace limpid::optim
