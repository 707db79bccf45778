#include "interop/io/zip_archive.h"

#include "interop/io/atomic_file.h"
#include "interop/io/file_errors.h"

#include <zip.h>

namespace limpid::detail {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

struct ZipError : zip_error_t {
  ZipError() : zip_error_t() { zip_error_init(this); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(this); }
};

// Takes over the source, which is null if `error` is set.
Archive open_source(zip_source_t* source, int flags, ZipError& error) {
  Archive archive(source != nullptr ? zip_open_from_source(source, flags, &error) : nullptr,
                  zip_discard);
  if (archive) return archive;
  zip_source_free(source);
  if (flags != ZIP_RDONLY) fail("cannot write the file: {}", zip_error_strerror(&error));
  fail("expected a whole zip archive: {}", zip_error_strerror(&error));
}

Archive open_path(const std::filesystem::path& path, int flags) {
  ZipError error;
  return open_source(zip_source_file_create(path.c_str(), 0, -1, &error), flags, error);
}

class EntryReader final : public ByteReader {
 public:
  EntryReader(zip_t* archive, std::size_t index, std::size_t size)
      : ByteReader(size), file_(zip_fopen_index(archive, index, 0), zip_fclose) {
    if (!file_) fail("cannot open the entry: {}", zip_strerror(archive));
  }

 private:
  void fill(std::span<std::byte> into) override {
    while (!into.empty()) {
      const std::size_t count = read_some(into);
      require(count > 0, "the entry is shorter than the archive says");
      into = into.subspan(count);
    }
    // libzip compares the checksum when it meets the end.
    std::byte beyond[1]{};
    require(left() > 0 || read_some(beyond) == 0, "the entry is longer than the archive says");
  }

  // zlib counts in 32 bits.
  std::size_t read_some(std::span<std::byte> into) {
    const zip_int64_t count =
        zip_fread(file_.get(), into.data(), std::min<std::size_t>(into.size(), 1 << 30));
    if (count < 0) fail("the entry is damaged: {}", zip_file_strerror(file_.get()));
    return count;
  }

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
};

void add_entry(zip_t* archive, const ZipEntry& entry, bool compress) {
  require(entry.name.size() <= UINT16_MAX && entry.name.find('\0') == std::string::npos,
          "expected a name of at most {} bytes with no NUL in it, got \"{}\"", UINT16_MAX,
          excerpt(entry.name));
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::span<const std::byte> part : entry.parts) {
    auto* const start = reinterpret_cast<zip_uint8_t*>(const_cast<std::byte*>(part.data()));
    if (!part.empty()) fragments.push_back({start, part.size()});
  }
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  const zip_int64_t index =
      source != nullptr ? zip_file_add(archive, entry.name.c_str(), source, ZIP_FL_ENC_UTF_8) : -1;
  if (index < 0) zip_source_free(source);
  // With a fixed date, the same contents give the same file.
  constexpr zip_uint16_t kFirstOfJanuary1980 = 0x21;
  constexpr zip_uint32_t kUsualLevel = 6;
  if (index < 0 || zip_file_set_dostime(archive, index, 0, kFirstOfJanuary1980, 0) != 0 ||
      zip_set_file_compression(archive, index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                               compress ? kUsualLevel : 0) != 0) {
    fail("cannot add \"{}\", whose name must be UTF-8: {}", excerpt(entry.name),
         zip_strerror(archive));
  }
}

}  // namespace

ZipArchive::ZipArchive(const std::filesystem::path& path) {
  const std::size_t size = open_file(path)->left();  // Refuses a pipe, which libzip would wait on.
  require(size > 0, "expected a zip archive, got an empty file");
  archive_ = open_path(path, ZIP_RDONLY);
  list_entries(size);
}

ZipArchive::ZipArchive(std::span<const std::byte> bytes) {
  require(!bytes.empty(), "expected a zip archive, got an empty file");
  ZipError error;
  archive_ = open_source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error),
                         ZIP_RDONLY, error);
  list_entries(bytes.size());
}

void ZipArchive::list_entries(std::size_t file_size) {
  const zip_int64_t count = zip_get_num_entries(archive_.get(), 0);
  std::size_t unclaimed = file_size;
  for (zip_int64_t index = 0; index < count; ++index) {
    zip_stat_t entry{};
    if (zip_stat_index(archive_.get(), index, 0, &entry) != 0 || entry.name == nullptr) {
      fail("cannot list entry {}: {}", index, zip_strerror(archive_.get()));
    }
    const std::string name = entry.name;
    const bool is_deflated = entry.comp_method == ZIP_CM_DEFLATE;
    require(is_deflated || entry.comp_method == ZIP_CM_STORE,
            "expected entry \"{}\" to be stored or deflated, got compression method {}",
            excerpt(name), entry.comp_method);
    require(entry.comp_size <= unclaimed,
            "the archive is damaged: its entries claim more than its {} bytes", file_size);
    unclaimed -= entry.comp_size;
    require(entry.size <= entry.comp_size * (is_deflated ? kMaxDeflateRatio : 1),
            "the archive is damaged: entry \"{}\" cannot hold {} bytes in {}", excerpt(name),
            entry.size, entry.comp_size);
    if (name.ends_with('/')) continue;
    require(entries_.emplace(name, Entry{entry.index, entry.size}).second,
            "two entries are named \"{}\"", excerpt(name));
  }
}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

std::unique_ptr<ByteReader> ZipArchive::open(const std::string& name) const {
  const auto found = entries_.find(name);
  require(found != entries_.end(), "the archive has no entry \"{}\"", excerpt(name));
  return std::make_unique<EntryReader>(archive_.get(), found->second.index, found->second.size);
}

void write_zip(const std::filesystem::path& path, std::span<const ZipEntry> entries,
               bool compress) {
  AtomicFile file(path);
  if (entries.empty()) {  // libzip would delete the file. This is an end record of no entries.
    file.write(std::string("PK\5\6").append(18, '\0'));
  } else {
    file.write_by_name([&](const std::filesystem::path& draft) {
      Archive archive = open_path(draft, ZIP_CREATE | ZIP_TRUNCATE);
      for (const ZipEntry& entry : entries) add_entry(archive.get(), entry, compress);
      if (zip_close(archive.get()) != 0) {
        fail("cannot write the file: {}", zip_strerror(archive.get()));
      }
      std::ignore = archive.release();  // zip_close has freed it.
    });
  }
  file.commit();
}

}  // namespace limpid::detail
