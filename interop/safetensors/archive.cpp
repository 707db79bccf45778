// An archive as a safetensors file. Every value is stored as a tensor under its path, and the
// metadata "limpid.archive:PATH" has its position and kind, as in "3 int". A tensor that the
// metadata does not mention is a plain tensor, so any safetensors file is an archive.
#include <limpid/interop/archive.h>

#include <limpid/dispatch/keys.h>
#include <limpid/dispatch/ops/literals.h>
#include "interop/io/file_errors.h"
#include "interop/safetensors/format.h"

#include <algorithm>
#include <set>
#include <sstream>

namespace limpid {
namespace {

using detail::ArchiveEntries;
using Kind = IValue::Kind;

constexpr std::string_view kNote = "limpid.archive:";
// The kinds of IValue in their order, then two more.
constexpr std::string_view kKinds[]{"none",    "bool",   "int",    "double",    "ints",
                                    "doubles", "string", "tensor", "parameter", "archive"};

std::string_view name_of(Kind kind) { return kKinds[static_cast<int>(kind)]; }

template <class T>
std::vector<T> converted(const std::vector<Scalar>& numbers) {
  std::vector<T> all(numbers.size());
  std::ranges::transform(numbers, all.begin(), &Scalar::to<T>);
  return all;
}

Tensor encoded(const IValue& value) {
  switch (value.kind()) {
    case Kind::None: return {};
    case Kind::Bool: return tensor(value.toBool());
    case Kind::Int: return tensor(value.toInt());
    case Kind::Double: return tensor(value.toDouble(), kFloat64);
    case Kind::IntList: return tensor(value.toIntVector());
    case Kind::DoubleList: return tensor(value.toDoubleVector(), kFloat64);
    case Kind::Tensor: return value.toTensor();
    case Kind::String: break;
  }
  return tensor(std::vector<std::uint8_t>(value.toStringRef().begin(), value.toStringRef().end()));
}

// `stored` is undefined for an undefined tensor, and for the kinds that have no elements.
std::optional<IValue> decoded(const std::string& kind, const Tensor& stored, Device device) {
  if (kind == "archive") return std::nullopt;
  if (kind == "none") return IValue();
  if (kind == "tensor") return stored.defined() ? stored.to(device) : stored;
  require(stored.defined(), "expected a tensor for each entry of the archive");
  // Tied parameters are one tensor in the file, and each becomes a leaf.
  if (kind == "parameter") return Tensor(stored.to(device).detach().requires_grad_());
  if (kind == "bool") return stored.item<bool>();
  if (kind == "int") return stored.item<int64_t>();
  if (kind == "double") return stored.item<double>();
  if (kind == "ints") return stored.to_vector<int64_t>();
  if (kind == "doubles") return stored.to_vector<double>();
  require(kind == "string", "the archive has an entry of the unknown kind \"{}\"",
          detail::excerpt(kind));
  const auto bytes = stored.to_vector<std::uint8_t>();
  return std::string(bytes.begin(), bytes.end());
}

Safetensors contents_of(const ArchiveEntries& entries) {
  Safetensors contents;
  for (const auto& [path, entry] : entries) {
    const Tensor stored = entry.value ? encoded(*entry.value) : Tensor();
    std::string_view kind = entry.value ? name_of(entry.value->kind()) : "archive";
    if (stored.defined()) {
      contents.tensors[path] = stored;
      if (stored.requires_grad()) kind = "parameter";
    }
    contents.metadata[std::string(kNote) + path] = text("{} {}", entry.position, kind);
  }
  return contents;
}

ArchiveEntries entries_of(Safetensors contents, Device device) {
  ArchiveEntries entries;
  for (const auto& [key, note] : contents.metadata) {
    if (!key.starts_with(kNote)) continue;
    const std::string path = key.substr(kNote.size());
    std::string kind;
    std::istringstream(note) >> entries[path].position >> kind;
    entries[path].value = decoded(kind, contents.tensors[path], device);
  }
  for (const auto& [path, stored] : contents.tensors) {
    if (!entries.contains(path)) entries[path].value = stored.to(device);
  }
  return entries;
}

// A zip archive, or a bare pickle. In safetensors, a brace follows the first eight bytes.
void refuse_pickle(std::string_view start) {
  const bool is_pickle = start.starts_with('\x80') && start.size() > 8 && start[8] != '{';
  require(!is_pickle && !start.starts_with("PK\3\4"),
          "expected safetensors, got what libtorch or Python pickled; convert it in Python with "
          "safetensors.torch.save_file(tensors, path), where the tensors are torch.load(path) for "
          "Python's file and torch.jit.load(path).state_dict() for libtorch's");
}

// The entries whose paths start with the key and a dot, which sorts just before a slash.
template <class Entries>
auto beneath(Entries& entries, const std::string& key) {
  return std::pair(entries.lower_bound(key + '.'), entries.lower_bound(key + '/'));
}

}  // namespace

IValue::IValue(const Scalar& number)
    : kind_(number.is_floating() ? Kind::Double
            : number.isBoolean() ? Kind::Bool
                                 : Kind::Int),
      numbers_{number} {}
IValue::IValue(const std::vector<int64_t>& numbers)
    : kind_(Kind::IntList), numbers_(numbers.begin(), numbers.end()) {}
IValue::IValue(const std::vector<double>& numbers)
    : kind_(Kind::DoubleList), numbers_(numbers.begin(), numbers.end()) {}

std::vector<int64_t> IValue::toIntVector() const {
  return converted<int64_t>(as(Kind::IntList).numbers_);
}
std::vector<double> IValue::toDoubleVector() const {
  return converted<double>(as(Kind::DoubleList).numbers_);
}

bool IValue::operator==(const IValue& other) const {
  return kind_ == other.kind_ && numbers_ == other.numbers_ && text_ == other.text_ &&
         tensor_.is_same(other.tensor_);
}

const IValue& IValue::as(Kind kind) const {
  if (kind == kind_) return *this;
  throw Error("IValue", text("expected it to hold {}, got {}", name_of(kind), name_of(kind_)));
}

namespace serialize {

void OutputArchive::put(const std::string& key, std::optional<IValue> value) {
  if (const auto old = entries_.find(key); old != entries_.end() && !old->second.value) {
    const auto [first, last] = beneath(entries_, key);
    entries_.erase(first, last);
  }
  entries_[key] = {std::move(value), written_++};
}

void OutputArchive::write(const std::string& key, const IValue& value) { put(key, value); }
void OutputArchive::write(const std::string& key, const Tensor& tensor, bool) { put(key, tensor); }

void OutputArchive::write(const std::string& key, const OutputArchive& nested) {
  ArchiveEntries inner = nested.entries_;  // It may be this archive.
  put(key, std::nullopt);
  for (auto& [path, entry] : inner) {
    entries_[text("{}.{}", key, path)] = {std::move(entry.value), written_ + entry.position};
  }
  written_ += nested.written_;
}

void OutputArchive::save_to(const std::string& filename) const {
  detail::naming_file("save", filename,
                      [&] { detail::write_safetensors(filename, contents_of(entries_)); });
}

void OutputArchive::save_to(std::ostream& stream) const {
  save_to([&](const void* bytes, std::size_t count) -> std::size_t {
    return stream.write(static_cast<const char*>(bytes), static_cast<std::streamsize>(count))
                   .flush()
               ? count
               : 0;
  });
}

void OutputArchive::save_to(
    const std::function<std::size_t(const void*, std::size_t)>& writer) const {
  with_op_name("save", [&] {
    detail::write_safetensors(contents_of(entries_), [&](std::string_view bytes) {
      require(bytes.empty() || writer(bytes.data(), bytes.size()) == bytes.size(),
              "cannot write {} bytes; is the stream open, and is there room?", bytes.size());
    });
  });
}

void InputArchive::load_from(const std::string& filename, std::optional<Device> device) {
  entries_ = detail::naming_file("load", filename, [&] {
    const auto start = detail::open_file(filename);
    refuse_pickle(start->read_text(std::min<std::size_t>(start->left(), 9), "start"));
    return entries_of(detail::read_safetensors(*detail::open_file(filename)),
                      device.value_or(kCPU));
  });
  prefix_.clear();
}

void InputArchive::load_from(std::istream& stream, std::optional<Device> device) {
  std::ostringstream copy;
  if (stream.rdbuf() != nullptr) {
    stream.rdbuf()->pubseekpos(0, std::ios::in);
    copy << stream.rdbuf();
  }
  const std::string bytes = std::move(copy).str();
  if (bytes.empty()) throw Error("load", "expected bytes in the stream, got none; is it open?");
  load_from(bytes.data(), bytes.size(), device);
}

void InputArchive::load_from(const char* data, std::size_t size, std::optional<Device> device) {
  entries_ = with_op_name("load", [&] {
    refuse_pickle({data, size});
    const auto reader = detail::open_bytes(std::as_bytes(std::span(data, size)));
    return entries_of(detail::read_safetensors(*reader), device.value_or(kCPU));
  });
  prefix_.clear();
}

void InputArchive::load_from(
    const std::function<std::size_t(std::uint64_t, void*, std::size_t)>& read_at,
    const std::function<std::size_t()>& size, std::optional<Device> device) {
  std::string bytes(size(), '\0');
  bytes.resize(read_at(0, bytes.data(), bytes.size()));
  load_from(bytes.data(), bytes.size(), device);
}

bool InputArchive::try_read(const std::string& key, IValue& value) const {
  const auto found = entries_.find(key);
  if (found == entries_.end() || !found->second.value) return false;
  value = *found->second.value;
  return true;
}

bool InputArchive::try_read(const std::string& key, Tensor& tensor, bool) const {
  IValue value;
  if (!try_read(key, value) || !value.isTensor()) return false;
  if (const Tensor& saved = value.toTensor(); tensor.defined() && saved.defined()) {
    tensor.set_data(
        saved.detach().to(tensor.is_cpu() || tensor.is_meta() ? saved.device() : tensor.device()));
  } else {
    tensor = saved;
  }
  return true;
}

bool InputArchive::try_read(const std::string& key, InputArchive& nested) const {
  InputArchive inner = this->nested(key);
  const auto found = entries_.find(key);
  if (inner.entries_.empty() && (found == entries_.end() || found->second.value)) return false;
  nested = std::move(inner);
  return true;
}

InputArchive InputArchive::nested(const std::string& key) const {
  InputArchive inner;
  inner.prefix_ = path_of(key) + '.';
  for (auto [each, last] = beneath(entries_, key); each != last; ++each) {
    inner.entries_.emplace(each->first.substr(key.size() + 1), each->second);
  }
  return inner;
}

std::vector<std::string> InputArchive::keys() const {
  std::set<std::pair<std::size_t, std::string>> ordered;
  for (const auto& [path, entry] : entries_) {
    bool is_nested = false;
    for (auto dot = path.find('.'); dot != path.npos; dot = path.find('.', dot + 1)) {
      const auto outer = entries_.find(path.substr(0, dot));
      is_nested |= outer != entries_.end() && !outer->second.value;
    }
    if (!is_nested) ordered.emplace(entry.position, path);
  }
  std::vector<std::string> keys(ordered.size());
  std::ranges::transform(ordered, keys.begin(), [](const auto& each) { return each.second; });
  return keys;
}

NamedTensors InputArchive::tensors() const {
  NamedTensors all;
  for (const auto& [path, entry] : entries_) {
    if (entry.value && entry.value->isTensor() && entry.value->toTensor().defined())
      all[path] = entry.value->toTensor();
  }
  return all;
}

void InputArchive::refuse_missing(const std::string& key) const {
  throw Error("load", text(entries_.contains(key) ? "the archive's `{}` is of another kind"
                                                  : "expected the archive to have `{}`",
                           path_of(key)));
}

OutputArchive& operator<<(OutputArchive& archive, const Tensor& tensor) {
  archive.write("0", tensor);
  return archive;
}

OutputArchive& operator<<(OutputArchive& archive, const std::vector<Tensor>& tensors) {
  for (std::size_t i = 0; i < tensors.size(); ++i) archive.write(std::to_string(i), tensors[i]);
  return archive;
}

InputArchive& operator>>(InputArchive& archive, Tensor& tensor) {
  archive.read("0", tensor);
  return archive;
}

InputArchive& operator>>(InputArchive& archive, std::vector<Tensor>& tensors) {
  for (std::size_t i = 0;; ++i) {
    Tensor tensor;
    if (!archive.try_read(std::to_string(i), tensor)) return archive;
    tensors.push_back(std::move(tensor));
  }
}

}  // namespace serialize
}  // namespace limpid
