// One of each thing that an archive can hold, for fuzz_archive and its seeds.
#pragma once

#include <limpid/data/samplers.h>
#include <limpid/nn/nn.h>
#include <limpid/optim/schedules.h>

namespace limpid::test {

class Training {
 public:
  static constexpr int64_t kOptimizers = 6;

  /// `kind` picks the optimiser, and whether some layers have 8 or 4 bits.
  explicit Training(int64_t kind);

  /// Uses every part.
  void step();
  void save(serialize::OutputArchive& archive) const;
  /// Loads the parts that it can. Aborts if one is refused and yet has changed.
  void load(const serialize::InputArchive& archive);

 private:
  template <class Self, class Visit>
  static void for_each_part(Self& self, const Visit& visit);

  nn::Sequential model_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  optim::StepLR steps_;
  optim::WarmupCosineLR cosine_;
  optim::ReduceLROnPlateauScheduler plateau_;
  data::samplers::RandomSampler order_;
  data::samplers::StreamSampler stream_;
};

}  // namespace limpid::test
