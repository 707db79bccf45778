// A loader is a range of a dataset's batches, which worker threads may fetch ahead of their use.
//
//   auto loader = data::make_data_loader(dataset.map(data::transforms::Stack<>()), 64);
//   for (const auto& batch : *loader) train(batch.data, batch.target);
#pragma once

#include <limpid/core/arg.h>
#include <limpid/data/datasets.h>
#include <limpid/data/samplers.h>

#include <chrono>
#include <exception>
#include <functional>
#include <iterator>
#include <memory>

namespace limpid::data {

struct DataLoaderOptions {
  DataLoaderOptions(std::size_t batch_size = 1) : batch_size_(batch_size) {}
  LIMPID_ARG(std::size_t, batch_size);
  /// With none, the thread that iterates fetches each batch when it needs it.
  LIMPID_ARG(std::size_t, workers) = 0;
  /// How many batches to fetch ahead; by default, two for each worker.
  LIMPID_ARG(std::optional<std::size_t>, max_jobs);
  /// How long to wait for a worker's batch before throwing.
  LIMPID_ARG(std::optional<std::chrono::milliseconds>, timeout);
  /// If off, batches come as they are ready, not in the sampler's order.
  LIMPID_ARG(bool, enforce_ordering) = true;
  /// Leaves out a last batch that is smaller than the others.
  LIMPID_ARG(bool, drop_last) = false;
};

/// The options, with their defaults filled in.
struct FullDataLoaderOptions {
  std::size_t batch_size, workers, max_jobs;
  std::optional<std::chrono::milliseconds> timeout;
  bool enforce_ordering, drop_last;
};

/// What the iterating thread throws for an exception in a worker.
struct WorkerException : Error {
  explicit WorkerException(std::exception_ptr original);

  std::exception_ptr original_exception;
};

/// The part of a loader that does not depend on its types. Each batch draws random numbers from a
/// seed of its own, so that no result depends on the number of workers, or on which one ran.
class Prefetcher {
 public:
  /// Gives a batch, or null at the end of a stateful dataset. It is told the worker's number.
  using Job = std::function<std::shared_ptr<void>(std::size_t worker)>;

  /// `next_job` returns an empty function at the end of the epoch.
  Prefetcher(const DataLoaderOptions& options, std::function<Job()> next_job);
  ~Prefetcher();

  const FullDataLoaderOptions& options() const { return options_; }
  /// Drops the batches of an epoch that was left early, calls `reset`, and starts to fetch.
  void start_epoch(const std::function<void()>& reset);
  /// Null at the end of the epoch.
  std::shared_ptr<void> next();
  /// Ends the workers. Later batches are fetched by the thread that iterates.
  void join();

 private:
  class Workers;

  void prefetch();
  Job next_seeded_job();

  FullDataLoaderOptions options_;
  std::function<Job()> next_job_;
  std::unique_ptr<Workers> workers_;
  int64_t seed_ = 0;
  bool is_exhausted_ = true;
};

template <class Batch>
class Iterator {
 public:
  using difference_type = std::ptrdiff_t;
  using value_type = Batch;
  using pointer = Batch*;
  using reference = Batch&;
  using iterator_category = std::input_iterator_tag;

  /// The end.
  Iterator() = default;
  explicit Iterator(Prefetcher& source) : source_(&source) { batch_ = source.next(); }

  Batch& operator*() const {
    if (!batch_) throw Error("DataLoader", "the iterator is past the last batch");
    return *static_cast<Batch*>(batch_.get());
  }
  Batch* operator->() const { return &**this; }
  Iterator& operator++() {
    operator*();
    batch_ = source_->next();
    return *this;
  }
  bool operator==(const Iterator& other) const { return batch_ == other.batch_; }

 private:
  Prefetcher* source_ = nullptr;
  std::shared_ptr<void> batch_;
};

template <class Batch>
class DataLoaderBase {
 public:
  using BatchType = Batch;

  DataLoaderBase(const DataLoaderBase&) = delete;
  DataLoaderBase& operator=(const DataLoaderBase&) = delete;
  virtual ~DataLoaderBase() = default;

  /// Starts an epoch.
  Iterator<Batch> begin() {
    prefetcher_.start_epoch([this] { reset(); });
    return Iterator<Batch>(prefetcher_);
  }
  Iterator<Batch> end() const { return {}; }
  void join() { prefetcher_.join(); }
  const FullDataLoaderOptions& options() const { return prefetcher_.options(); }

 protected:
  explicit DataLoaderBase(const DataLoaderOptions& options)
      : prefetcher_(options, [this] { return next_job(); }) {}

 private:
  virtual void reset() = 0;
  virtual Prefetcher::Job next_job() = 0;

  Prefetcher prefetcher_;
};

/// Each worker has a copy of the dataset.
template <class Dataset, class Sampler>
class StatelessDataLoader : public DataLoaderBase<typename Dataset::BatchType> {
 public:
  StatelessDataLoader(Dataset dataset, Sampler sampler, const DataLoaderOptions& options)
      : DataLoaderBase<Batch>(options), sampler_(std::move(sampler)) {
    datasets_.reserve(options.workers());
    while (datasets_.size() + 1 < options.workers()) datasets_.push_back(dataset);
    datasets_.push_back(std::move(dataset));
  }
  ~StatelessDataLoader() override { this->join(); }

 private:
  using Batch = typename Dataset::BatchType;

  void reset() override { sampler_.reset(); }
  Prefetcher::Job next_job() override {
    const FullDataLoaderOptions& options = this->options();
    auto request = sampler_.next(options.batch_size);
    if (!request || (options.drop_last && request->size() < options.batch_size)) return {};
    return [this, request = std::move(*request)](std::size_t worker) mutable {
      return std::shared_ptr<void>(new Batch(datasets_[worker].get_batch(std::move(request))));
    };
  }

  std::vector<Dataset> datasets_;
  Sampler sampler_;
};

/// The workers share the dataset.
template <class Dataset>
class StatefulDataLoader : public DataLoaderBase<typename Dataset::BatchType::value_type> {
 public:
  StatefulDataLoader(Dataset dataset, const DataLoaderOptions& options)
      : DataLoaderBase<Batch>(options), dataset_(std::move(dataset)) {}
  ~StatefulDataLoader() override { this->join(); }

 private:
  using Batch = typename Dataset::BatchType::value_type;

  void reset() override { dataset_.reset(); }
  Prefetcher::Job next_job() override {
    return [this](std::size_t /*worker*/) {
      auto batch = dataset_.get_batch(this->options().batch_size);
      return batch ? std::make_shared<Batch>(std::move(*batch)) : nullptr;
    };
  }

  Dataset dataset_;
};

template <class Dataset, class Sampler>
std::unique_ptr<StatelessDataLoader<Dataset, Sampler>> make_data_loader(
    Dataset dataset, Sampler sampler, const DataLoaderOptions& options) {
  return std::make_unique<StatelessDataLoader<Dataset, Sampler>>(std::move(dataset),
                                                                 std::move(sampler), options);
}

/// Makes the sampler from the dataset's size. A stateful dataset gets none.
template <class Sampler = samplers::RandomSampler, class Dataset>
auto make_data_loader(Dataset dataset, const DataLoaderOptions& options = {}) {
  if constexpr (Dataset::is_stateful) {
    return std::make_unique<StatefulDataLoader<Dataset>>(std::move(dataset), options);
  } else {
    const std::optional<std::size_t> size = dataset.size();
    if (!size) throw Error("make_data_loader", "expected a dataset with a size; pass a sampler");
    return make_data_loader(std::move(dataset), Sampler(*size), options);
  }
}

}  // namespace limpid::data
