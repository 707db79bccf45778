// Refusals that are about a file. Internal to the library.
#pragma once

#include "core/check.h"

#include <cerrno>
#include <filesystem>
#include <system_error>

namespace limpid::detail {

/// Runs `body`, making any Error read "op: path: cause".
template <class Body>
decltype(auto) naming_file(std::string_view op, const std::filesystem::path& path, Body&& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw Error(op, text("{}: {}", path.string(), error.what()));
  }
}

/// For a system call that was to `action` the file, and has set errno if it failed.
inline void require_system(bool succeeded, const char* action) {
  if (!succeeded) fail("cannot {} the file: {}", action, std::generic_category().message(errno));
}

/// A file's own text, cut to a length that suits a message.
inline std::string excerpt(std::string_view content) {
  constexpr std::size_t kLongest = 200;
  return std::string(content.substr(0, kLongest)) + (content.size() > kLongest ? "..." : "");
}

}  // namespace limpid::detail
