// Finds the files of a checkpoint, and joins its shards.
#include <limpid/interop/safetensors.h>

#include "interop/io/file_errors.h"
#include "interop/io/json_walk.h"
#include "interop/safetensors/format.h"
#include "interop/safetensors/ties.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

namespace limpid {
namespace {

using detail::excerpt;
using detail::JsonValue;
using std::filesystem::path;

// An index may come from anywhere, so it gets no say over files outside its own folder.
std::string shard_name(std::string_view written) {
  constexpr std::size_t kLongest = 4096;
  const path shard = path(written.substr(0, kLongest)).lexically_normal();
  require(written.size() <= kLongest && written.find('\0') == written.npos && !shard.empty() &&
              shard.is_relative() && *shard.begin() != "..",
          "expected a shard within the index's folder, got \"{}\"", excerpt(written));
  return shard.string();
}

struct Index {
  /// The names of the tensors in each shard.
  std::map<std::string, std::vector<std::string>> shards;
  /// Its strings, among which are the names that were dropped as ties.
  detail::Metadata metadata;
};

Index read_index(const path& path) {
  const auto file = detail::open_file(path);
  require(file->left() <= detail::kMaxSafetensorsHeader,
          "expected an index of at most {} bytes, got {}", detail::kMaxSafetensorsHeader,
          file->left());
  Index index;
  std::set<std::string> seen;
  bool has_map = false;
  detail::walk_json(file->read_text(file->left(), "index"), [&](const JsonValue& value) {
    if (value.path.size() == 2 && value.path[0] == "metadata" && value.kind == JsonValue::String) {
      index.metadata.emplace(value.path[1], value.text);
    }
    if (value.path.empty() || value.path[0] != "weight_map") return;
    if (value.path.size() == 1) {
      has_map = value.kind == JsonValue::Object;
      return;
    }
    const std::string& name = value.path[1];
    require(value.kind == JsonValue::String && seen.insert(name).second,
            "expected the weight_map to name one shard for tensor \"{}\"", excerpt(name));
    index.shards[shard_name(value.text)].push_back(name);
  });
  require(has_map, "expected an index with a weight_map");
  return index;
}

// The folder's indexes, and those of its files that no index names.
std::set<std::string> checkpoints_in(const path& folder) {
  std::set<std::string> names, shards;
  std::error_code error;
  for (std::filesystem::directory_iterator item(folder, error), end; !error && item != end;
       item.increment(error)) {
    const std::string name = item->path().filename();
    if (name.starts_with('.')) continue;
    const bool is_index = name.find(".safetensors.index.") != name.npos && name.ends_with(".json");
    if (is_index || name.ends_with(".safetensors")) names.insert(name);
    if (is_index) {
      for (const auto& shard : read_index(item->path()).shards) shards.insert(shard.first);
    }
  }
  require(!error, "cannot list the folder: {}", error.message());
  for (const std::string& shard : shards) names.erase(shard);
  return names;
}

path checkpoint_in(const path& folder) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::error_code unseen; exists(folder / name, unseen)) return folder / name;
  }
  const std::set<std::string> names = checkpoints_in(folder);
  require(!names.empty(), "expected a folder with model.safetensors or another checkpoint in it");
  const std::string& name = *names.begin();
  // As in "model-00001-of-00002.safetensors", when a download has stopped part way.
  require(::fnmatch("*[0-9]-of-[0-9]*.safetensors", name.c_str(), 0) != 0 ||
              name.ends_with("-of-00001.safetensors"),
          "{} is one shard of several, and the folder has no index of them", name);
  require(names.size() == 1, "the folder has {} checkpoints, such as {} and {}; name one",
          names.size(), name, *names.rbegin());
  return folder / name;
}

Safetensors load_file(const path& path, const SafetensorsOptions& options) {
  const auto file = options.mmap ? detail::map_file(path) : detail::open_file(path);
  return detail::read_safetensors(*file, options.skip_unsupported);
}

Safetensors load_shards(const path& index_path, const SafetensorsOptions& options) {
  const Index index = read_index(index_path);
  Safetensors all;
  detail::Metadata dropped = index.metadata;
  for (const auto& [shard, names] : index.shards) {
    Safetensors part;
    try {
      part = load_file(index_path.parent_path() / shard, options);
    } catch (const Error& error) {
      fail("shard {}: {}", shard, error.what());
    }
    for (const std::string& name : names) {
      require(all.tensors.insert(part.tensors.extract(name)).inserted ||
                  all.unsupported.insert(part.unsupported.extract(name)).inserted,
              "expected tensor \"{}\" in shard {}, where the index puts it", excerpt(name), shard);
      all.stored_dtypes.insert(part.stored_dtypes.extract(name));
    }
    for (const auto& entry : part.metadata) {
      if (part.tensors.contains(entry.first)) dropped.insert(entry);
    }
    all.metadata.merge(part.metadata);
  }
  detail::restore_dropped_names(all, dropped);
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

void Safetensors::save(const std::filesystem::path& to) const {
  detail::naming_file("Safetensors::save", to, [&] {
    if (!unsupported.empty()) {
      fail("tensor \"{}\" was not loaded, and would be lost; clear `unsupported` to leave it out",
           excerpt(unsupported.begin()->first));
    }
    detail::write_safetensors(to, *this);
  });
}

Safetensors load_safetensors(const path& path, const SafetensorsOptions& options) {
  return detail::naming_file("load_safetensors", path, [&] {
    std::error_code unseen;
    const auto file = is_directory(path, unseen) ? checkpoint_in(path) : path;
    Safetensors contents =
        file.extension() == ".json" ? load_shards(file, options) : load_file(file, options);
    contents.path = file;
    return contents;
  });
}

void save_safetensors(const path& path, const NamedTensors& tensors,
                      const std::map<std::string, std::string>& metadata) {
  detail::naming_file("save_safetensors", path, [&] {
    detail::write_safetensors(path, {tensors, metadata});
  });
}

}  // namespace limpid
