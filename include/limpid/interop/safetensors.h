// Named tensors in the safetensors format.
//
//   save_safetensors("model.safetensors", {{"weight", w}, {"bias", b}}, {{"epoch", "3"}});
//   const Tensor weight = load_safetensors("model.safetensors").at("weight");
#pragma once

#include <limpid/core/named_tensors.h>
#include <limpid/core/tensor.h>

#include <filesystem>
#include <map>
#include <string>

namespace limpid {

/// What a file, or all the shards of a checkpoint, hold.
struct Safetensors {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
  /// The tensors that were left out because limpid lacks their dtype, each with the file's name
  /// for that dtype.
  std::map<std::string, std::string> unsupported;
  /// Where they were read from.
  std::filesystem::path path;

  /// Refuses a name that is absent or unsupported, and says which.
  Tensor at(const std::string& name) const;
};

/// Takes a file, the `.json` index of a sharded checkpoint, or a folder that holds
/// `model.safetensors` or `model.safetensors.index.json`.
///
/// Files are mapped, and stay so while a tensor from them lives. Each tensor has a storage of its
/// own, and a write to it never reaches the file. Meanwhile the file may be deleted or replaced, as
/// `save_safetensors` does, but not overwritten in place.
Safetensors load_safetensors(const std::filesystem::path& path);

/// Replaces the file at once, or else throws and leaves it whole. The tensors may have any strides;
/// they load as contiguous ones that share nothing.
void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                      const std::map<std::string, std::string>& metadata = {});

}  // namespace limpid
