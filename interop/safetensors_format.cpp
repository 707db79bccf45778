#include "interop/safetensors_format.h"

#include "interop/io/file_errors.h"
#include "interop/io/json_walk.h"
#include "interop/io/tensor_bytes.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

namespace limpid::detail {
namespace {

constexpr std::size_t kLengthBytes = 8;
constexpr const char* kMetadataKey = "__metadata__";

std::string_view code_of(DType dtype) {
  switch (dtype) {
    case kBool: return "BOOL";
    case kUInt8: return "U8";
    case kInt8: return "I8";
    case kInt16: return "I16";
    case kInt32: return "I32";
    case kInt64: return "I64";
    case kFloat16: return "F16";
    case kBFloat16: return "BF16";
    case kFloat32: return "F32";
    case kFloat64: return "F64";
  }
  __builtin_unreachable();
}

// What the header says of one tensor.
struct Entry {
  std::string name;
  std::optional<std::string> dtype;
  std::optional<Dims> shape, offsets;

  void expect(bool holds, std::string_view expected) const {
    if (!holds) fail("expected tensor \"{}\" to have {}", excerpt(name), expected);
  }

  // A field that the format does not define is passed over.
  void read(const JsonValue& value) {
    const std::string& field = value.path[1];
    if (field == "dtype") {
      expect(!dtype && value.kind == JsonValue::String, "one string as its dtype");
      dtype = value.text;
    } else if (field == "shape" || field == "data_offsets") {
      std::optional<Dims>& list = field == "shape" ? shape : offsets;
      const bool opens = value.path.size() == 2;
      if (opens ? list || value.kind != JsonValue::Array : value.kind != JsonValue::Count) {
        expect(false, text("one list of integers that are not negative as its {}", field));
      }
      if (opens) {
        list.emplace();
      } else {
        if (list->size() == kMaxRank) expect(false, text("at most {} dimensions", kMaxRank));
        list->push_back(value.count);
      }
    }
  }

  void require_complete() const {
    expect(dtype && shape && offsets, "a dtype, a shape and data_offsets");
    expect(offsets->size() == 2 && begin() <= end(), "a start and then an end as its data_offsets");
  }

  int64_t begin() const { return offsets->front(); }
  int64_t end() const { return offsets->back(); }
};

struct Header {
  std::vector<Entry> entries;
  std::map<std::string, std::string> metadata;

  void read(const JsonValue& value) {
    if (value.path.empty()) {
      require(value.kind == JsonValue::Object, "expected a JSON object as the header");
    } else if (value.path[0] == kMetadataKey) {
      read_metadata(value);
    } else if (value.path.size() > 1) {
      entries.back().read(value);
    } else {
      // Checked now, so that a few bytes of the file cannot cost a whole Entry each.
      if (!entries.empty()) entries.back().require_complete();
      entries.push_back({value.path[0]});
      entries.back().expect(value.kind == JsonValue::Object, "a JSON object that describes it");
    }
  }

  void read_metadata(const JsonValue& value) {
    if (value.path.size() == 1) {
      require(value.kind == JsonValue::Object || value.kind == JsonValue::Null,
              "expected a JSON object as the metadata");
    } else {
      require(value.kind == JsonValue::String && metadata.emplace(value.path[1], value.text).second,
              "expected one string as the metadata \"{}\"", excerpt(value.path[1]));
    }
  }
};

std::size_t header_length(const FileBytes& file) {
  require(!file.text().starts_with("PK\3\4") || file.text().find('{') == 8,
          "expected a safetensors file, got a zip archive; convert a PyTorch file in Python");
  require(!file.text().starts_with("version https:"),
          "expected tensors, got a Git LFS pointer to them; fetch them with `git lfs pull`");
  require(file.size() >= kLengthBytes, "the file is cut: expected at least {} bytes, got {}",
          kLengthBytes, file.size());
  std::uint64_t length = 0;
  std::memcpy(&length, file.bytes.data(), kLengthBytes);
  require(length <= kMaxSafetensorsHeader,
          "expected a header of at most {} bytes, got a length of {}; is this a safetensors file?",
          kMaxSafetensorsHeader, length);
  require(length <= file.size() - kLengthBytes,
          "the file is cut: expected a header of {} bytes, got {}", length,
          file.size() - kLengthBytes);
  return length;
}

// That no byte belongs to two tensors is what keeps them from being aliases, and keeps their copies
// within the file's size.
void require_tiling(const std::vector<Entry>& entries, int64_t data_bytes) {
  std::vector<const Entry*> in_order;
  in_order.reserve(entries.size());
  for (const Entry& entry : entries) in_order.push_back(&entry);
  std::ranges::sort(in_order, {}, [](const Entry* e) { return std::pair(e->begin(), e->end()); });
  int64_t covered = 0;
  for (const Entry* entry : in_order) {
    require(
        entry->begin() == covered,
        "expected tensor \"{}\" to start at byte {} of the data, with no gap or overlap, got {}",
        excerpt(entry->name), covered, entry->begin());
    covered = entry->end();
  }
  require(covered == data_bytes, "the file is {}: expected {} bytes of data, got {}",
          covered > data_bytes ? "cut" : "too long", covered, data_bytes);
}

Tensor read_tensor(const Entry& entry, DType dtype, const FileBytes& data) {
  const Spec spec(*entry.shape, dtype);
  const int64_t size = entry.end() - entry.begin();
  require(spec.storage_bytes() == size, "expected {} bytes for tensor \"{}\" of {}, got {}",
          spec.storage_bytes(), excerpt(entry.name), spec, size);
  return read_elements(data.part(entry.begin(), size), spec);
}

using Named = std::pair<const std::string, Tensor>;

// The header with its length before it, and padded so that the data starts on a cache line.
std::string header_for(const std::vector<const Named*>& tensors,
                       const std::map<std::string, std::string>& metadata) {
  nlohmann::json header = nlohmann::json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  int64_t offset = 0;
  for (const Named* named : tensors) {
    const auto& [name, tensor] = *named;
    const int64_t end = checked_sum(offset, checked_product(tensor.numel(), tensor.element_size()));
    header[name] = {{"dtype", code_of(tensor.dtype())},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string bytes(kLengthBytes, '\0');
  try {
    bytes += header.dump();
  } catch (const nlohmann::json::type_error&) {
    fail("expected names and metadata in UTF-8, got other bytes");
  }
  bytes.append(-bytes.size() % 64, ' ');
  const std::uint64_t length = bytes.size() - kLengthBytes;
  require(length <= kMaxSafetensorsHeader,
          "expected names and metadata that fit a header of {} bytes, got {}",
          kMaxSafetensorsHeader, length);
  std::memcpy(bytes.data(), &length, kLengthBytes);
  return bytes;
}

}  // namespace

Safetensors read_safetensors(const FileBytes& file) {
  const std::size_t length = header_length(file);
  Header header;
  walk_json(file.text().substr(kLengthBytes, length),
            [&](const JsonValue& value) { header.read(value); });
  if (!header.entries.empty()) header.entries.back().require_complete();
  const FileBytes data = file.part(kLengthBytes + length);
  require_tiling(header.entries, data.size());

  Safetensors contents{.metadata = std::move(header.metadata)};
  for (const Entry& entry : header.entries) {
    entry.expect(
        !contents.tensors.contains(entry.name) && !contents.unsupported.contains(entry.name),
        "a name of its own");
    const auto* known = std::ranges::find(kAllDTypes, *entry.dtype, code_of);
    if (known == std::end(kAllDTypes)) {
      contents.unsupported[entry.name] = *entry.dtype;
    } else {
      contents.tensors[entry.name] = read_tensor(entry, *known, data);
    }
  }
  return contents;
}

void write_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                       const std::map<std::string, std::string>& metadata) {
  std::vector<const Named*> in_order;
  for (const Named& named : tensors) {
    require(named.first != kMetadataKey, "the format reserves the name \"{}\"", kMetadataKey);
    require(named.second.defined(), "expected a tensor as \"{}\", got an undefined one",
            named.first);
    in_order.push_back(&named);
  }
  // The format allows no padding, so only putting wider elements first keeps all of them aligned.
  std::ranges::stable_sort(in_order, std::greater(),
                           [](const Named* named) { return named->second.element_size(); });
  AtomicFile file(path);
  file.write(header_for(in_order, metadata));
  for (const Named* named : in_order) write_elements(file, named->second);
  file.commit();
}

}  // namespace limpid::detail
