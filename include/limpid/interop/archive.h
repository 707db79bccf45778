// libtorch's `save`, `load` and archives, stored as safetensors; see docs/saving.md.
//
//   save(model, "model.safetensors");
//   load(model, "model.safetensors");
#pragma once

#include <limpid/core/named_tensors.h>
#include <limpid/core/tensor.h>

#include <functional>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace limpid {

/// What an archive can hold: nothing, a number, a list of numbers, a string or a tensor.
class IValue {
 public:
  enum class Kind : std::uint8_t { None, Bool, Int, Double, IntList, DoubleList, String, Tensor };

  IValue(std::nullopt_t = std::nullopt) {}
  IValue(detail::Number auto number) : IValue(Scalar(number)) {}
  IValue(const Scalar& number);
  IValue(const std::vector<int64_t>& numbers);
  IValue(const std::vector<double>& numbers);
  IValue(std::string text) : kind_(Kind::String), text_(std::move(text)) {}
  IValue(const char* text) : IValue(std::string(text)) {}
  IValue(Tensor tensor) : kind_(Kind::Tensor), tensor_(std::move(tensor)) {}

  Kind kind() const { return kind_; }
  bool isNone() const { return kind_ == Kind::None; }
  bool isBool() const { return kind_ == Kind::Bool; }
  bool isInt() const { return kind_ == Kind::Int; }
  bool isDouble() const { return kind_ == Kind::Double; }
  bool isIntList() const { return kind_ == Kind::IntList; }
  bool isDoubleList() const { return kind_ == Kind::DoubleList; }
  bool isString() const { return kind_ == Kind::String; }
  bool isTensor() const { return kind_ == Kind::Tensor; }

  // Each throws if the value is of another kind.
  bool toBool() const { return as(Kind::Bool).numbers_[0].toBool(); }
  int64_t toInt() const { return as(Kind::Int).numbers_[0].toLong(); }
  double toDouble() const { return as(Kind::Double).numbers_[0].toDouble(); }
  std::vector<int64_t> toIntVector() const;
  std::vector<double> toDoubleVector() const;
  const std::string& toStringRef() const { return as(Kind::String).text_; }
  const Tensor& toTensor() const { return as(Kind::Tensor).tensor_; }

  /// Tensors are equal if they are the same tensor.
  bool operator==(const IValue& other) const;

 private:
  const IValue& as(Kind kind) const;

  Kind kind_ = Kind::None;
  std::vector<Scalar> numbers_;
  std::string text_;
  Tensor tensor_;
};

namespace detail {

struct ArchiveEntry {
  /// Empty for a nested archive.
  std::optional<IValue> value;
  /// In the order of writing.
  std::size_t position = 0;
};
/// By path: the entry "weight" of the nested archive "fc" is "fc.weight".
using ArchiveEntries = std::map<std::string, ArchiveEntry>;

}  // namespace detail

namespace serialize {

class OutputArchive {
 public:
  /// Each replaces what the key held. A tensor's elements are read only by `save_to`.
  void write(const std::string& key, const IValue& value);
  void write(const std::string& key, const Tensor& tensor, bool is_buffer = false);
  void write(const std::string& key, const OutputArchive& nested);
  template <class... Args>
  void operator()(Args&&... args) {
    write(std::forward<Args>(args)...);
  }

  /// Replaces the file atomically.
  void save_to(const std::string& filename) const;
  void save_to(std::ostream& stream) const;
  /// `writer` returns how many of the bytes it took.
  void save_to(const std::function<std::size_t(const void*, std::size_t)>& writer) const;

 private:
  void put(const std::string& key, std::optional<IValue> value);

  detail::ArchiveEntries entries_;
  std::size_t written_ = 0;
};

class InputArchive {
 public:
  /// Takes any safetensors file. Its tensors go to `device`, or else to the CPU.
  void load_from(const std::string& filename, std::optional<Device> device = {});
  /// Reads the whole stream, from its start if it can seek.
  void load_from(std::istream& stream, std::optional<Device> device = {});
  void load_from(const char* data, std::size_t size, std::optional<Device> device = {});
  void load_from(const std::function<std::size_t(std::uint64_t, void*, std::size_t)>& read_at,
                 const std::function<std::size_t()>& size, std::optional<Device> device = {});

  /// Each returns false if the key holds no such thing. A tensor that is defined keeps its
  /// identity, its device and its `requires_grad`.
  bool try_read(const std::string& key, IValue& value) const;
  bool try_read(const std::string& key, Tensor& tensor, bool is_buffer = false) const;
  bool try_read(const std::string& key, InputArchive& nested) const;
  template <class T, class... Flag>
  void read(const std::string& key, T& into, Flag... is_buffer) const {
    if (!try_read(key, into, is_buffer...)) refuse_missing(key);
  }
  template <class... Args>
  void operator()(Args&&... args) const {
    read(std::forward<Args>(args)...);
  }

  /// In the order of writing, without those of nested archives.
  std::vector<std::string> keys() const;
  /// The tensors, with those of nested archives, by path.
  NamedTensors tensors() const;
  /// As `try_read` of a nested archive, which is empty if there is none.
  InputArchive nested(const std::string& key) const;
  /// The key as the file has it, for a message.
  std::string path_of(const std::string& key) const { return prefix_ + key; }

 private:
  [[noreturn]] void refuse_missing(const std::string& key) const;

  detail::ArchiveEntries entries_;
  std::string prefix_;
};

OutputArchive& operator<<(OutputArchive& archive, const Tensor& tensor);
OutputArchive& operator<<(OutputArchive& archive, const std::vector<Tensor>& tensors);
InputArchive& operator>>(InputArchive& archive, Tensor& tensor);
/// Appends to `tensors`.
InputArchive& operator>>(InputArchive& archive, std::vector<Tensor>& tensors);

template <class T>
concept Saves = requires(const T& value, OutputArchive& archive) {
  value.save(archive);
};
template <class T>
concept PointsToSaver = Saves<std::remove_reference_t<decltype(*std::declval<const T&>())>>;

/// For whatever has `save` and `load`, or points to such a thing: modules, optimisers and samplers.
OutputArchive& operator<<(OutputArchive& archive, const Saves auto& value) {
  value.save(archive);
  return archive;
}
InputArchive& operator>>(InputArchive& archive, Saves auto& value) {
  value.load(archive);
  return archive;
}
OutputArchive& operator<<(OutputArchive& archive, const PointsToSaver auto& pointer) {
  if (!pointer) throw Error("save", "expected something to save, got a null pointer");
  return archive << *pointer;
}
InputArchive& operator>>(InputArchive& archive, const PointsToSaver auto& pointer) {
  if (!pointer) throw Error("load", "expected something to load into, got a null pointer");
  return archive >> *pointer;
}

}  // namespace serialize

/// Saves a tensor, a vector of them, a module or an optimiser. `to` is as for `save_to`.
template <class Value, class To>
void save(const Value& value, To&& to) {
  serialize::OutputArchive archive;
  archive << value;
  archive.save_to(std::forward<To>(to));
}

/// The counterpart of `save`. `from` is as for `load_from`.
template <class Value, class... From>
void load(Value& value, From&&... from) {
  serialize::InputArchive archive;
  archive.load_from(std::forward<From>(from)...);
  archive >> value;
}

}  // namespace limpid
