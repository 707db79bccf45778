// A sampler decides which examples go into each batch of an epoch.
#pragma once

#include <limpid/interop/archive.h>

#include <optional>
#include <vector>

namespace limpid::data::samplers {

template <class BatchRequest = std::vector<std::size_t>>
class Sampler {
 public:
  using BatchRequestType = BatchRequest;

  virtual ~Sampler() = default;

  /// Starts an epoch.
  virtual void reset(std::optional<std::size_t> new_size) = 0;
  /// Nothing once the epoch is over.
  virtual std::optional<BatchRequest> next(std::size_t batch_size) = 0;
  virtual void save(serialize::OutputArchive& archive) const = 0;
  virtual void load(serialize::InputArchive& archive) = 0;
};

/// Hands out the indexes that `order` lists for the epoch.
class IndexSampler : public Sampler<> {
 public:
  void reset(std::optional<std::size_t> new_size = std::nullopt) override;
  std::optional<std::vector<std::size_t>> next(std::size_t batch_size) override;
  /// The epoch's order, and how far it has come.
  void save(serialize::OutputArchive& archive) const override;
  void load(serialize::InputArchive& archive) override;

  /// How many indexes it has handed out in this epoch.
  std::size_t index() const noexcept { return index_; }

 protected:
  explicit IndexSampler(std::size_t size) : size_(size) {}
  /// Nothing stands for all indexes in ascending order.
  virtual std::optional<std::vector<int64_t>> order() const = 0;

  std::size_t size_;

 private:
  std::optional<std::vector<int64_t>> order_;
  std::size_t index_ = 0;
  bool has_started_ = false;
};

class SequentialSampler : public IndexSampler {
 public:
  explicit SequentialSampler(std::size_t size) : IndexSampler(size) {}

 private:
  std::optional<std::vector<int64_t>> order() const override { return std::nullopt; }
};

/// Shuffles anew for each epoch, with the calling thread's generator.
class RandomSampler : public IndexSampler {
 public:
  explicit RandomSampler(int64_t size, DType /*index_dtype*/ = kInt64) : IndexSampler(size) {}

 private:
  std::optional<std::vector<int64_t>> order() const override;
};

/// One process's consecutive share of the examples. If they do not divide evenly, the first are
/// repeated, or without `allow_duplicates` the last are left out.
class DistributedSequentialSampler : public IndexSampler {
 public:
  DistributedSequentialSampler(std::size_t size, std::size_t num_replicas = 1, std::size_t rank = 0,
                               bool allow_duplicates = true);

  void set_epoch(std::size_t epoch) { epoch_ = epoch; }
  std::size_t epoch() const { return epoch_; }

 protected:
  /// The indexes of all processes, and this one's part of such a list.
  std::vector<int64_t> all_indexes() const;
  std::vector<int64_t> share_of(const std::vector<int64_t>& all) const;

 private:
  std::optional<std::vector<int64_t>> order() const override { return share_of(all_indexes()); }

  std::size_t num_replicas_, rank_, epoch_ = 0;
  bool allow_duplicates_;
};

/// The same after a shuffle that depends only on `epoch()`, so that all processes agree on it.
class DistributedRandomSampler : public DistributedSequentialSampler {
 public:
  using DistributedSequentialSampler::DistributedSequentialSampler;

 private:
  std::optional<std::vector<int64_t>> order() const override;
};

/// The base for a request of your own.
struct CustomBatchRequest {
  virtual ~CustomBatchRequest() = default;
  virtual std::size_t size() const = 0;
};

struct BatchSize : CustomBatchRequest {
  explicit BatchSize(std::size_t size) : size_(size) {}
  std::size_t size() const noexcept override { return size_; }
  operator std::size_t() const noexcept { return size_; }

  std::size_t size_;
};

/// Asks a `StreamDataset` for batches until they have `epoch_size` examples in all.
class StreamSampler : public Sampler<BatchSize> {
 public:
  explicit StreamSampler(std::size_t epoch_size) : epoch_size_(epoch_size) {}

  void reset(std::optional<std::size_t> new_size = std::nullopt) override;
  std::optional<BatchSize> next(std::size_t batch_size) override;
  void save(serialize::OutputArchive& archive) const override;
  void load(serialize::InputArchive& archive) override;

 private:
  std::size_t epoch_size_, taken_ = 0;
};

}  // namespace limpid::data::samplers
