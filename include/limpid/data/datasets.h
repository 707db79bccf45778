// A dataset gives a batch for a request, which is usually a list of indexes.
//
//   struct Squares : data::Dataset<Squares> {
//     data::Example<> get(size_t i) override { return {tensor(i), tensor(i * i)}; }
//     std::optional<size_t> size() const override { return 100; }
//   };
#pragma once

#include <limpid/core/array_ref.h>
#include <limpid/core/tensor.h>
#include <limpid/interop/archive.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace limpid::data {

namespace example {
using NoTarget = void;
}

template <class Data = Tensor, class Target = Tensor>
struct Example {
  using DataType = Data;
  using TargetType = Target;

  Example() = default;
  Example(Data data, Target target) : data(std::move(data)), target(std::move(target)) {}

  Data data;
  Target target;
};

template <class Data>
struct Example<Data, example::NoTarget> {
  using DataType = Data;
  using TargetType = example::NoTarget;

  Example() = default;
  Example(Data data) : data(std::move(data)) {}
  operator Data&() { return data; }
  operator const Data&() const { return data; }

  Data data;
};

using TensorExample = Example<Tensor, example::NoTarget>;

namespace datasets {

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

template <class Source, class Transform>
class MapDataset;

template <class Source, class Transform>
MapDataset<Source, Transform> map(Source dataset, Transform transform) {
  return {std::move(dataset), std::move(transform)};
}

template <class Self, class Batch = std::vector<Example<>>,
          class BatchRequest = ArrayRef<std::size_t>>
class BatchDataset {
 public:
  using SelfType = Self;
  using BatchType = Batch;
  using BatchRequestType = BatchRequest;
  /// A dataset whose batches are optional needs no sampler: it says itself when the epoch is over.
  static constexpr bool is_stateful = is_optional<Batch>;

  virtual ~BatchDataset() = default;

  virtual Batch get_batch(BatchRequest request) = 0;
  /// The number of examples, if it is known.
  virtual std::optional<std::size_t> size() const = 0;

  /// A dataset whose batches have passed through the transform.
  template <class Transform>
  MapDataset<Self, Transform> map(Transform transform) & {
    return {static_cast<Self&>(*this), std::move(transform)};
  }
  template <class Transform>
  MapDataset<Self, Transform> map(Transform transform) && {
    return {static_cast<Self&&>(*this), std::move(transform)};
  }
};

/// A dataset that gives one example at a time.
template <class Self, class SingleExample = Example<>>
class Dataset : public BatchDataset<Self, std::vector<SingleExample>> {
 public:
  using ExampleType = SingleExample;

  virtual ExampleType get(std::size_t index) = 0;

  std::vector<ExampleType> get_batch(ArrayRef<std::size_t> indexes) override {
    std::vector<ExampleType> examples;
    examples.reserve(indexes.size());
    for (const std::size_t index : indexes) examples.push_back(get(index));
    return examples;
  }
};

/// Its request is a number of examples. It goes with `samplers::StreamSampler`.
template <class Self, class Batch = std::vector<Example<>>>
using StreamDataset = BatchDataset<Self, Batch, std::size_t>;

/// A loader's workers share one of these, so its `get_batch` must be thread-safe.
template <class Self, class Batch = std::vector<Example<>>, class BatchRequest = std::size_t>
class StatefulDataset : public BatchDataset<Self, std::optional<Batch>, BatchRequest> {
 public:
  /// Called before each epoch.
  virtual void reset() = 0;
  virtual void save(serialize::OutputArchive& archive) const = 0;
  virtual void load(serialize::InputArchive& archive) = 0;
};

template <class Source, class Transform>
using MappedBatch =
    std::conditional_t<Source::is_stateful, std::optional<typename Transform::OutputBatchType>,
                       typename Transform::OutputBatchType>;

template <class Source, class Transform>
class MapDataset
    : public BatchDataset<MapDataset<Source, Transform>, MappedBatch<Source, Transform>,
                          typename Source::BatchRequestType> {
 public:
  using DatasetType = Source;
  using TransformType = Transform;
  using OutputBatchType = MappedBatch<Source, Transform>;

  MapDataset(Source dataset, Transform transform)
      : dataset_(std::move(dataset)), transform_(std::move(transform)) {}

  OutputBatchType get_batch(typename Source::BatchRequestType request) override {
    auto batch = dataset_.get_batch(std::move(request));
    if constexpr (Source::is_stateful) {
      if (!batch) return std::nullopt;
      return transform_.apply_batch(std::move(*batch));
    } else {
      return transform_.apply_batch(std::move(batch));
    }
  }
  std::optional<std::size_t> size() const override { return dataset_.size(); }
  void reset() { dataset_.reset(); }

  const Source& dataset() const { return dataset_; }
  const Transform& transform() const { return transform_; }

 private:
  Source dataset_;
  Transform transform_;
};

/// A handle on a dataset, so that the workers share it instead of copying it.
template <class Shared>
class SharedBatchDataset
    : public BatchDataset<SharedBatchDataset<Shared>, typename Shared::BatchType,
                          typename Shared::BatchRequestType> {
 public:
  SharedBatchDataset(std::shared_ptr<Shared> dataset) : dataset_(std::move(dataset)) {}

  typename Shared::BatchType get_batch(typename Shared::BatchRequestType request) override {
    return dataset_->get_batch(std::move(request));
  }
  std::optional<std::size_t> size() const override { return dataset_->size(); }
  void reset() { dataset_->reset(); }

  Shared& operator*() const { return *dataset_; }
  Shared* operator->() const { return dataset_.get(); }

 private:
  std::shared_ptr<Shared> dataset_;
};

template <class Shared, class... Args>
SharedBatchDataset<Shared> make_shared_dataset(Args&&... args) {
  return std::make_shared<Shared>(std::forward<Args>(args)...);
}

/// The rows of a tensor.
struct TensorDataset : Dataset<TensorDataset, TensorExample> {
  explicit TensorDataset(Tensor rows);
  explicit TensorDataset(const std::vector<Tensor>& rows);

  TensorExample get(std::size_t index) override;
  std::optional<std::size_t> size() const override { return tensor.size(0); }

  Tensor tensor;
};

/// MNIST, Fashion-MNIST or any other set in their four IDX files, gzipped or not.
class MNIST : public Dataset<MNIST> {
 public:
  enum class Mode : std::uint8_t { kTrain, kTest };

  /// `root` is the folder of the files.
  explicit MNIST(const std::string& root, Mode mode = Mode::kTrain);

  Example<> get(std::size_t index) override;
  std::optional<std::size_t> size() const override { return images_.size(0); }
  bool is_train() const noexcept { return mode_ == Mode::kTrain; }
  /// float32 [size, 1, height, width], from 0 to 1.
  const Tensor& images() const { return images_; }
  /// int64 [size].
  const Tensor& targets() const { return targets_; }

 private:
  Tensor images_, targets_;
  Mode mode_;
};

}  // namespace datasets

using datasets::BatchDataset;
using datasets::Dataset;

}  // namespace limpid::data
