#include <limpid/interop/safetensors.h>

#include "interop/io/file_errors.h"
#include "interop/io/json_walk.h"
#include "interop/safetensors_format.h"

#include <algorithm>
#include <set>

namespace limpid {
namespace {

using detail::excerpt;
using detail::JsonValue;
using std::filesystem::path;

path checkpoint_in(const path& folder) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::error_code unseen; exists(folder / name, unseen)) return folder / name;
  }
  fail("expected a folder with model.safetensors or model.safetensors.index.json in it");
}

// An index may come from anywhere, so it gets no say over files outside its own folder.
std::string shard_name(std::string_view written) {
  constexpr std::size_t kLongest = 4096;
  const path shard = path(written.substr(0, kLongest)).lexically_normal();
  require(written.size() <= kLongest && written.find('\0') == written.npos && !shard.empty() &&
              shard.is_relative() && *shard.begin() != "..",
          "expected a shard within the index's folder, got \"{}\"", excerpt(written));
  return shard.string();
}

// The names of the tensors in each shard.
std::map<std::string, std::vector<std::string>> read_index(const detail::FileBytes& file) {
  require(file.size() <= detail::kMaxSafetensorsHeader,
          "expected an index of at most {} bytes, got {}", detail::kMaxSafetensorsHeader,
          file.size());
  std::map<std::string, std::vector<std::string>> shards;
  std::set<std::string> seen;
  bool has_map = false;
  detail::walk_json(file.text(), [&](const JsonValue& value) {
    if (value.path.empty() || value.path[0] != "weight_map") return;
    if (value.path.size() == 1) {
      has_map = value.kind == JsonValue::Object;
      return;
    }
    const std::string& name = value.path[1];
    require(value.kind == JsonValue::String && seen.insert(name).second,
            "expected the weight_map to name one shard for tensor \"{}\"", excerpt(name));
    shards[shard_name(value.text)].push_back(name);
  });
  require(has_map, "expected an index with a weight_map");
  return shards;
}

Safetensors load_shard(const path& folder, const std::string& shard) {
  try {
    return detail::read_safetensors(detail::map_file(folder / shard));
  } catch (const Error& error) {
    fail("shard {}: {}", shard, error.what());
  }
}

Safetensors load_shards(const path& index) {
  Safetensors all;
  for (const auto& [shard, names] : read_index(detail::map_file(index))) {
    Safetensors part = load_shard(index.parent_path(), shard);
    for (const std::string& name : names) {
      require(all.tensors.insert(part.tensors.extract(name)).inserted ||
                  all.unsupported.insert(part.unsupported.extract(name)).inserted,
              "expected tensor \"{}\" in shard {}, where the index puts it", excerpt(name), shard);
    }
    all.metadata.merge(part.metadata);
  }
  return all;
}

}  // namespace

Tensor Safetensors::at(const std::string& name) const {
  if (const auto found = tensors.find(name); found != tensors.end()) return found->second;
  return detail::naming_file("Safetensors::at", path, [&]() -> Tensor {
    const auto lacking = unsupported.find(name);
    require(lacking != unsupported.end(), "none of the {} tensors is named \"{}\"",
            tensors.size() + unsupported.size(), name);
    fail("tensor \"{}\" has dtype {}, which limpid lacks; convert it before it is saved", name,
         excerpt(lacking->second));
  });
}

Safetensors load_safetensors(const path& path) {
  return detail::naming_file("load_safetensors", path, [&] {
    std::error_code unseen;
    const auto file = is_directory(path, unseen) ? checkpoint_in(path) : path;
    Safetensors contents = file.extension() == ".json"
                               ? load_shards(file)
                               : detail::read_safetensors(detail::map_file(file));
    contents.path = file;
    return contents;
  });
}

void save_safetensors(const path& path, const NamedTensors& tensors,
                      const std::map<std::string, std::string>& metadata) {
  detail::naming_file("save_safetensors", path,
                      [&] { detail::write_safetensors(path, tensors, metadata); });
}

}  // namespace limpid
