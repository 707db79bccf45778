#include "interop/safetensors/ties.h"

#include "core/layouts.h"
#include "interop/io/file_errors.h"
#include "interop/io/json_walk.h"
#include "interop/io/tensor_bytes.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace limpid::detail {
namespace {

constexpr const char* kTiesKey = "limpid.ties";

using Named = NamedTensors::value_type;

// "format" is the one key whose meaning Hugging Face's tools fix.
bool names_a_dropped_tensor(const Metadata::value_type& entry, const NamedTensors& tensors) {
  return entry.first != "format" && !tensors.contains(entry.first) &&
         tensors.contains(entry.second);
}

// On each storage, a contiguous tensor comes before those that lie within it, and tensors with the
// same elements come together.
std::vector<const Named*> in_memory_order(const NamedTensors& tensors) {
  std::vector<const Named*> order;
  for (const Named& named : tensors) {
    if (named.second.numel() > 0) order.push_back(&named);
  }
  std::ranges::stable_sort(order, {}, [](const Named* named) {
    const Spec& spec = named->second.spec();
    return std::tuple(reinterpret_cast<std::uintptr_t>(&named->second.impl()->storage()),
                      spec.dtype, spec.offset, !spec.is_contiguous(), -spec.extent(),
                      spec.sizes.vec(), spec.strides.vec());
  });
  return order;
}

int64_t end_of(const Tensor& tensor) { return tensor.storage_offset() + tensor.spec().extent(); }

nlohmann::json ties_among(const NamedTensors& tensors) {
  nlohmann::json ties = nlohmann::json::object();
  const Named *previous = nullptr, *whole = nullptr;
  for (const Named* named : in_memory_order(tensors)) {
    const Tensor& tensor = named->second;
    const auto shares = [&](const Named* other) {
      return other != nullptr && other->second.dtype() == tensor.dtype() &&
             &other->second.impl()->storage() == &tensor.impl()->storage();
    };
    if (shares(previous) && same_elements(previous->second.spec(), tensor.spec())) {
      ties[named->first] = {{"to", previous->first}};
      continue;
    }
    previous = named;
    if (shares(whole) && end_of(tensor) <= end_of(whole->second)) {
      ties[named->first] = {{"to", whole->first},
                            {"offset", tensor.storage_offset() - whole->second.storage_offset()},
                            {"strides", tensor.strides().vec()}};
    } else if (tensor.is_contiguous()) {
      whole = named;
    }
  }
  return ties;
}

struct Tie {
  std::string to;
  /// Set for a view.
  std::optional<int64_t> offset;
  Dims strides;
};

std::map<std::string, Tie> parse_ties(std::string_view json) {
  std::map<std::string, Tie> ties;
  walk_json(json, [&](const JsonValue& value) {
    if (value.path.size() < 2) return;
    Tie& tie = ties[value.path[0]];
    const bool is_count = value.kind == JsonValue::Count;
    if (value.path[1] == "to") tie.to = value.text;
    if (value.path[1] == "offset" && is_count) tie.offset = value.count;
    if (value.path[1] == "strides" && is_count) tie.strides.push_back(value.count);
  });
  return ties;
}

// What the tie makes of `source`, in the sizes of `own`. Undefined if that is not within it.
Tensor tied(const Tie& tie, const Tensor& source, const Tensor& own) {
  if (!tie.offset) return source;
  if (std::ssize(tie.strides) != own.dim() || !source.is_contiguous()) return {};
  Spec view(Geometry{own.sizes(), tie.strides, *tie.offset}, source.dtype());
  if (view.extent() > source.numel() - view.offset) return {};
  view.offset += source.storage_offset();
  return restride(source, view);
}

bool same_bits(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.sizes() != b.sizes()) return false;
  const Tensor left = dense_value(a), right = dense_value(b);
  return std::ranges::equal(bytes_of(left), bytes_of(right));
}

void apply_ties(const std::map<std::string, Tie>& ties, NamedTensors& tensors) {
  // Views come first, since a second name may be that of a view.
  for (const bool views : {true, false}) {
    for (const auto& [name, tie] : ties) {
      const auto own = tensors.find(name), source = tensors.find(tie.to);
      if (tie.offset.has_value() != views || own == tensors.end() || source == tensors.end()) {
        continue;
      }
      const Tensor shared = tied(tie, source->second, own->second);
      if (shared.defined() && same_bits(shared, own->second)) own->second = shared;
    }
  }
}

}  // namespace

void record_ties(const NamedTensors& tensors, Metadata& metadata) {
  metadata.erase(kTiesKey);
  const nlohmann::json ties = ties_among(tensors);
  // An empty record keeps the user's {"best": "weight"} from being read as a dropped name.
  const auto misleads = [&](const auto& entry) { return names_a_dropped_tensor(entry, tensors); };
  if (ties.empty() && std::ranges::none_of(metadata, misleads)) return;
  metadata[kTiesKey] = ties.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void restore_ties(Safetensors& contents) {
  const auto record = contents.metadata.extract(kTiesKey);
  if (!record) return restore_dropped_names(contents, contents.metadata);
  try {
    apply_ties(parse_ties(record.mapped()), contents.tensors);
  } catch (const Error& error) {
    fail("the metadata \"{}\": {}", kTiesKey, error.what());
  }
}

void restore_dropped_names(Safetensors& contents, const Metadata& metadata) {
  NamedTensors restored;
  for (const auto& entry : metadata) {
    const auto& [dropped, kept] = entry;
    if (!names_a_dropped_tensor(entry, contents.tensors) ||
        contents.unsupported.contains(dropped)) {
      continue;
    }
    restored[dropped] = contents.tensors[kept];
    if (contents.stored_dtypes.contains(kept)) {
      contents.stored_dtypes[dropped] = contents.stored_dtypes[kept];
    }
  }
  contents.tensors.merge(restored);
}

}  // namespace limpid::detail
