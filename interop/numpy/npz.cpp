#include "interop/numpy/npz.h"

#include <limpid/interop/npy.h>
#include "interop/io/file_errors.h"
#include "interop/io/tensor_bytes.h"
#include "interop/numpy/format.h"

#include <deque>

namespace limpid {
namespace detail {
namespace {

constexpr std::string_view kSuffix = ".npy";

std::string entry_name(std::string name) { return name.append(kSuffix); }

template <class Body>
auto naming_array(const std::string& name, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("array \"{}\": {}", excerpt(name), error.what());
  }
}

}  // namespace

std::vector<std::string> array_names(const ZipArchive& archive) {
  std::vector<std::string> names = archive.names();
  for (std::string& name : names) {
    require(!name.ends_with("/data.pkl"),
            "expected NumPy's arrays, got a PyTorch file; convert it in Python");
    require(name.ends_with(kSuffix),
            "expected only .npy entries, got \"{}\"; pass the names of the arrays to read",
            excerpt(name));
    name.resize(name.size() - kSuffix.size());
  }
  return names;
}

NamedTensors read_npz(const ZipArchive& archive, const std::vector<std::string>& names) {
  NamedTensors arrays;
  for (const std::string& name : names) {
    arrays[name] = naming_array(name, [&] {
      const std::unique_ptr<ByteReader> entry = archive.open(entry_name(name));
      Tensor array = read_npy(*entry);
      entry->skip(entry->left());  // The checksum is compared at the end.
      return array;
    });
  }
  return arrays;
}

}  // namespace detail

NamedTensors load_npz(const std::filesystem::path& path) {
  return detail::naming_file("load_npz", path, [&] {
    const detail::ZipArchive archive(path);
    return detail::read_npz(archive, detail::array_names(archive));
  });
}

NamedTensors load_npz(const std::filesystem::path& path, const std::vector<std::string>& names) {
  return detail::naming_file("load_npz", path,
                             [&] { return detail::read_npz(detail::ZipArchive(path), names); });
}

void save_npz(const std::filesystem::path& path, const NamedTensors& tensors,
              const NpzOptions& options) {
  detail::naming_file("save_npz", path, [&] {
    std::deque<detail::NpyArray> arrays;  // The entries point into these.
    std::vector<detail::ZipEntry> entries;
    for (const auto& named : tensors) {
      const detail::NpyArray& array = arrays.emplace_back(
          detail::naming_array(named.first, [&] { return detail::npy_array(named.second); }));
      entries.push_back({detail::entry_name(named.first),
                         {as_bytes(std::span(array.header)), detail::bytes_of(array.elements)}});
    }
    detail::write_zip(path, entries, options.compress);
  });
}

}  // namespace limpid
