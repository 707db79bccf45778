// Reads the JSON and text files that come with a model. A failure names the file.
#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace examples {

inline std::ifstream open_file(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file || is_directory(path)) throw std::runtime_error("cannot read " + path.string());
  return file;
}

/// Returns `interpret(json)`, whose own refusals also get the file's name.
template <class Interpret>
auto read_json(const std::filesystem::path& path, Interpret interpret) {
  std::ifstream file = open_file(path);
  try {
    return interpret(nlohmann::json::parse(file));
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}: {}", path.string(), error.what()));
  }
}

/// A setting's value, which must be one of `supported`. If it is absent or null, the first of them.
inline nlohmann::json choice(const nlohmann::json& settings, const char* key,
                             std::initializer_list<nlohmann::json> supported) {
  if (!settings.contains(key) || settings[key].is_null()) return *supported.begin();
  std::string names;
  for (const nlohmann::json& value : supported) {
    if (value == settings[key]) return value;
    names += (names.empty() ? "" : " or ") + value.dump();
  }
  throw std::runtime_error(
      fmt::format("expected {} to be {}, got {}", key, names, settings[key].dump()));
}

/// A setting that counts something. It may be absent or null if there is a default.
inline int64_t size_of(const nlohmann::json& settings, const char* key,
                       const nlohmann::json& absent = {}) {
  const auto size = settings.contains(key) && !settings[key].is_null() ? settings[key] : absent;
  if (size.is_number_integer() && size > 0 && size < 1 << 24) return size;
  throw std::runtime_error(fmt::format("expected a size as {}, got {}", key, size.dump()));
}

/// The lines of a UTF-8 file that are not empty, without their ends.
inline std::vector<std::string> read_lines(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::ifstream file = open_file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    if (line.find('\0') != line.npos) throw std::runtime_error(path.string() + ": expected UTF-8");
    if (lines.empty() && line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) lines.push_back(line);
  }
  return lines;
}

}  // namespace examples
