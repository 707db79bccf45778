// Named tensors in the safetensors format; see docs/interop.md.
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
  /// The tensors that `skip_unsupported` left out, each with the file's name for its dtype.
  std::map<std::string, std::string> unsupported;
  /// Where they were read from.
  std::filesystem::path path;
  /// The tensors that were converted from a dtype that limpid lacks, each with the file's name for
  /// that dtype, such as "U16" or "F8_E4M3".
  std::map<std::string, std::string> stored_dtypes;

  /// Throws if the name is absent or unsupported, and says which.
  Tensor at(const std::string& name) const;

  /// As `save_safetensors`, but converts a tensor back to its dtype in `stored_dtypes` if that is
  /// lossless. Throws unless `unsupported` is empty.
  void save(const std::filesystem::path& to) const;
};

struct SafetensorsOptions {
  /// Maps the file instead of reading it, so that pages are read on first use. A write to a tensor
  /// never reaches the file. But while a tensor lives, overwriting the file in place (as `cp` does)
  /// changes its values, and truncating the file kills the process with SIGBUS.
  bool mmap = false;
  /// Skips a tensor that no limpid dtype can hold, instead of throwing.
  bool skip_unsupported = false;
};

/// Takes a file, the `.json` index of a sharded checkpoint, or a folder with one checkpoint in it.
/// Without `mmap`, the file may then be changed or deleted. Tied names share their memory.
Safetensors load_safetensors(const std::filesystem::path& path,
                             const SafetensorsOptions& options = {});

/// Replaces the file atomically; on an error the old file is intact. The tensors may have any
/// strides. Each name gets its own bytes in the file, and the metadata records which are tied.
void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                      const std::map<std::string, std::string>& metadata = {});

}  // namespace limpid
