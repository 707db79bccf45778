#include <limpid/data/samplers.h>

#include <limpid/ops/functions/random.h>
#include "core/check.h"

#include <algorithm>
#include <random>

namespace limpid::data::samplers {
namespace {

std::size_t read_count(const serialize::InputArchive& archive, const std::string& key) {
  IValue value;
  archive.read(key, value);
  if (value.toInt() < 0)
    throw Error("load", text("expected a count as `{}`, got {}", key, value.toInt()));
  return value.toInt();
}

}  // namespace

void IndexSampler::reset(std::optional<std::size_t> new_size) {
  size_ = new_size.value_or(size_);
  order_ = order();
  index_ = 0;
  has_started_ = true;
}

std::optional<std::vector<std::size_t>> IndexSampler::next(std::size_t batch_size) {
  if (!has_started_) IndexSampler::reset();
  const std::size_t count = order_ ? order_->size() : size_;
  if (index_ >= count) return std::nullopt;
  std::vector<std::size_t> indexes(std::min(batch_size, count - index_));
  for (std::size_t& each : indexes) each = order_ ? (*order_)[index_++] : index_++;
  return indexes;
}

void IndexSampler::save(serialize::OutputArchive& archive) const {
  archive.write("index", index_);
  archive.write("order", order_ ? IValue(*order_) : IValue());
}

void IndexSampler::load(serialize::InputArchive& archive) {
  IValue saved;
  archive.read("order", saved);
  const std::size_t index = read_count(archive, "index");
  const auto order = saved.isNone() ? std::nullopt : std::optional(saved.toIntVector());
  if (order && std::ranges::any_of(*order, [&](std::size_t each) { return each >= size_; })) {
    throw Error("load",
                text("expected the indexes of a dataset of {} examples, got larger ones", size_));
  }
  order_ = order;
  index_ = index;
  has_started_ = order || index > 0;
}

std::optional<std::vector<int64_t>> RandomSampler::order() const {
  return randperm(static_cast<int64_t>(size_), kInt64).to_vector<int64_t>();
}

DistributedSequentialSampler::DistributedSequentialSampler(std::size_t size,
                                                           std::size_t num_replicas,
                                                           std::size_t rank, bool allow_duplicates)
    : IndexSampler(size),
      num_replicas_(num_replicas),
      rank_(rank),
      allow_duplicates_(allow_duplicates) {
  if (rank < num_replicas) return;
  throw Error("DistributedSampler", text("expected a rank below {}, got {}", num_replicas, rank));
}

std::vector<int64_t> DistributedSequentialSampler::all_indexes() const {
  const std::size_t share = (size_ + (allow_duplicates_ ? num_replicas_ - 1 : 0)) / num_replicas_;
  std::vector<int64_t> all(share * num_replicas_);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<int64_t>(i % size_);
  return all;
}

std::vector<int64_t> DistributedSequentialSampler::share_of(const std::vector<int64_t>& all) const {
  const auto share = static_cast<std::ptrdiff_t>(all.size() / num_replicas_);
  const auto first = all.begin() + share * static_cast<std::ptrdiff_t>(rank_);
  return {first, first + share};
}

std::optional<std::vector<int64_t>> DistributedRandomSampler::order() const {
  std::vector<int64_t> all = all_indexes();
  std::shuffle(all.begin(), all.end(), std::mt19937(epoch()));
  return share_of(all);
}

void StreamSampler::reset(std::optional<std::size_t> new_size) {
  epoch_size_ = new_size.value_or(epoch_size_);
  taken_ = 0;
}

std::optional<BatchSize> StreamSampler::next(std::size_t batch_size) {
  if (taken_ >= epoch_size_) return std::nullopt;
  const BatchSize size(std::min(batch_size, epoch_size_ - taken_));
  taken_ += size;
  return size;
}

void StreamSampler::save(serialize::OutputArchive& archive) const {
  archive.write("index", taken_);
}
void StreamSampler::load(serialize::InputArchive& archive) {
  taken_ = read_count(archive, "index");
}

}  // namespace limpid::data::samplers
