#include <resnet/orientation.h>

#include <libexif/exif-data.h>
#include <zlib.h>

#include <charconv>
#include <memory>
#include <sstream>
#include <string>

namespace resnet {
namespace {

using namespace std::literals;

constexpr auto kPngSignature = "\x89PNG\r\n\x1A\n"sv, kExifSignature = "Exif\0\0"sv;

// Each of these gives 0 if it finds no orientation.

// From a whole JPEG file, or from EXIF data behind its signature.
int in_exif(std::string_view bytes) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()),
      exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return 0;
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  if (entry->format == EXIF_FORMAT_SHORT) return exif_get_short(entry->data, order);
  return entry->format == EXIF_FORMAT_LONG ? static_cast<int>(exif_get_long(entry->data, order))
                                           : 0;
}

int in_exif_block(std::string_view bytes) {
  if (bytes.starts_with(kExifSignature)) return in_exif(bytes);
  return in_exif(std::string(kExifSignature).append(bytes));
}

int in_xmp(std::string_view bytes) {
  for (const auto key : {"tiff:Orientation=\""sv, "tiff:Orientation='"sv, "tiff:Orientation>"sv}) {
    const std::size_t found = bytes.find(key);
    if (found < bytes.size() && found + key.size() < bytes.size()) {
      return bytes[found + key.size()] - '0';
    }
  }
  return 0;
}

// As ImageMagick and GIMP write EXIF data into a PNG's text: a name, a length, then hex digits.
int in_raw_profile(const std::string& text) {
  std::istringstream words(text);
  std::string word, bytes;
  for (words >> word >> word; words >> word;) {
    for (std::size_t i = 0; i + 2 <= word.size(); i += 2) {
      unsigned char byte = 0;
      std::from_chars(&word[i], &word[i + 2], byte, 16);
      bytes += static_cast<char>(byte);
    }
  }
  return in_exif_block(bytes);
}

// Only the start, which is where an orientation is.
std::string inflated(std::string_view bytes) {
  uLongf size = 1 << 17;
  std::string text(size, '\0');
  uncompress(reinterpret_cast<Bytef*>(text.data()), &size,
             reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return text.erase(size);
}

int in_png_chunk(std::string_view type, std::string_view data) {
  if (type == "eXIf") return in_exif_block(data);
  const std::size_t end = data.find('\0');
  const std::string_view keyword = data.substr(0, end);
  if (keyword != "Raw profile type exif" && keyword != "Raw profile type APP1") return 0;
  if (end == data.npos || end + 2 > data.size()) return 0;
  if (type == "zTXt") return in_raw_profile(inflated(data.substr(end + 2)));
  return type == "tEXt" ? in_raw_profile(std::string(data.substr(end + 1))) : 0;
}

// A chunk is its data's length, its type, its data and a checksum.
int in_png(std::string_view chunks) {
  while (chunks.size() >= 12) {
    std::size_t length = 0;
    for (const unsigned char byte : chunks.substr(0, 4)) length = length << 8 | byte;
    if (length > chunks.size() - 12) break;
    if (const int found = in_png_chunk(chunks.substr(4, 4), chunks.substr(8, length))) return found;
    chunks.remove_prefix(length + 12);
  }
  return 0;
}

}  // namespace

int orientation_of(std::string_view file) {
  int found =
      file.starts_with(kPngSignature) ? in_png(file.substr(kPngSignature.size())) : in_exif(file);
  if (found == 0) found = in_xmp(file);
  return found >= 1 && found <= 8 ? found : 1;
}

}  // namespace resnet
