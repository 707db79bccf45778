#include "interop/safetensors/format.h"

#include "interop/io/file_errors.h"
#include "interop/io/json_walk.h"
#include "interop/io/tensor_bytes.h"
#include "interop/safetensors/ties.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

namespace limpid::detail {
namespace {

constexpr std::size_t kLengthBytes = 8;
constexpr const char* kMetadataKey = "__metadata__";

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

Header read_header(ByteReader& file) {
  const std::string start = file.read_text(kLengthBytes, "header length");
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > kMaxSafetensorsHeader) {
    require(!start.starts_with("PK\3\4"),
            "expected a safetensors file, got a zip archive; read an .npz with load_npz, and "
            "convert a PyTorch file in Python");
    require(start != "version ",
            "expected tensors, got a Git LFS pointer to them; fetch them with `git lfs pull`");
    fail("expected a header of at most {} bytes, got a length of {}; is this a safetensors file?",
         kMaxSafetensorsHeader, length);
  }
  Header header;
  walk_json(file.read_text(length, "header"), [&](const JsonValue& value) { header.read(value); });
  if (!header.entries.empty()) header.entries.back().require_complete();
  return header;
}

// Puts the entries in the order of their bytes. That no byte belongs to two tensors keeps their
// memory in proportion to the file's size.
void sort_and_require_tiling(std::vector<Entry>& entries, int64_t data_bytes) {
  std::ranges::stable_sort(
      entries, {}, [](const Entry& entry) { return std::pair(entry.begin(), entry.end()); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    require(
        entry.begin() == covered,
        "expected tensor \"{}\" to start at byte {} of the data, with no gap or overlap, got {}",
        excerpt(entry.name), covered, entry.begin());
    covered = entry.end();
  }
  require(covered == data_bytes, "the file is {}: expected {} bytes of data, got {}",
          covered > data_bytes ? "cut" : "too long", covered, data_bytes);
}

// Undefined if no dtype holds its values.
Tensor read_tensor(ByteReader& file, const Entry& entry, const StoredType* type) {
  const int64_t size = entry.end() - entry.begin();
  if (type == nullptr) {
    file.skip(size);
    return {};
  }
  require(stored_bytes(*entry.shape, *type) == size,
          "expected {} bytes for tensor \"{}\" of {}{}, got {}", stored_bytes(*entry.shape, *type),
          excerpt(entry.name), *entry.dtype, *entry.shape, size);
  return read_elements(file, *entry.shape, *type);
}

// A tensor as it is to be written.
struct Outgoing {
  std::string_view name;
  const StoredType* type;
  Dims shape;
  Tensor elements;

  // Changes nothing unless `narrower` holds every value exactly.
  void try_to_store_as(const StoredType& narrower) {
    const bool is_complex = narrower.kind == StoredType::Complex;
    if (elements.dtype() != narrower.dtype ||
        (is_complex && (shape.empty() || shape.back() != 2)) ||
        (narrower.bits < 8 && elements.numel() % 2 != 0)) {
      return;
    }
    const Dims sizes = shape.slice(0, shape.size() - (is_complex ? 1 : 0));
    const Tensor dense = dense_value(elements);
    const Tensor stored = allocate({Dims{stored_bytes(sizes, narrower)}, kUInt8});
    std::ranges::fill(bytes_of(stored), std::byte{0});
    if (narrow(narrower, bytes_of(dense), bytes_of(stored)))
      *this = {name, &narrower, sizes, stored};
  }
};

std::vector<Outgoing> outgoing_tensors(const Safetensors& contents) {
  std::vector<Outgoing> all;
  for (const auto& [name, tensor] : contents.tensors) {
    require(name != kMetadataKey, "the format reserves the name \"{}\"", kMetadataKey);
    require(tensor.defined(), "expected a tensor as \"{}\", got an undefined one", name);
    all.push_back({name, &stored_type_of(tensor.dtype()), tensor.sizes(), tensor});
    const auto wanted = contents.stored_dtypes.find(name);
    if (wanted == contents.stored_dtypes.end()) continue;
    const StoredType* type = find_stored_type(&StoredType::safetensors_name, wanted->second);
    require(type != nullptr, "cannot store tensor \"{}\" as the unknown dtype {}", name,
            wanted->second);
    all.back().try_to_store_as(*type);
  }
  // The format allows no padding, so only putting wider elements first keeps all of them aligned.
  std::ranges::stable_sort(all, std::greater(),
                           [](const Outgoing& each) { return each.type->bits; });
  return all;
}

// The header with its length before it, and padded so that the data starts on a cache line.
std::string header_for(const std::vector<Outgoing>& tensors, const Metadata& metadata) {
  nlohmann::json header = nlohmann::json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  int64_t offset = 0;
  for (const Outgoing& tensor : tensors) {
    const int64_t end = checked_sum(offset, stored_bytes(tensor.shape, *tensor.type));
    header[std::string(tensor.name)] = {{"dtype", tensor.type->safetensors_name},
                                        {"shape", tensor.shape.vec()},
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

Safetensors read_safetensors(ByteReader& file, bool skip_unsupported) {
  Header header = read_header(file);
  sort_and_require_tiling(header.entries, static_cast<int64_t>(file.left()));

  Safetensors contents{.metadata = std::move(header.metadata)};
  for (const Entry& entry : header.entries) {
    entry.expect(
        !contents.tensors.contains(entry.name) && !contents.unsupported.contains(entry.name),
        "a name of its own");
    const StoredType* type = find_stored_type(&StoredType::safetensors_name, *entry.dtype);
    if (const Tensor tensor = read_tensor(file, entry, type); tensor.defined()) {
      contents.tensors[entry.name] = tensor;
      if (type->kind != StoredType::Native) contents.stored_dtypes[entry.name] = *entry.dtype;
    } else {
      require(skip_unsupported,
              "no dtype of limpid's holds the {} values of tensor \"{}\"; set skip_unsupported to "
              "load the others",
              excerpt(*entry.dtype), excerpt(entry.name));
      contents.unsupported[entry.name] = *entry.dtype;
    }
  }
  restore_ties(contents);
  return contents;
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  AtomicFile file(path);
  write_safetensors(contents, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

void write_safetensors(const Safetensors& contents, FunctionRef<void(std::string_view)> write) {
  const std::vector<Outgoing> tensors = outgoing_tensors(contents);
  Metadata metadata = contents.metadata;
  record_ties(contents.tensors, metadata);
  write(header_for(tensors, metadata));
  for (const Outgoing& tensor : tensors) {
    const Tensor dense = dense_value(tensor.elements);
    write({reinterpret_cast<const char*>(bytes_of(dense).data()), bytes_of(dense).size()});
  }
}

}  // namespace limpid::detail
