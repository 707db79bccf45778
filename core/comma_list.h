// A list in a message or a printout. Internal to the library.
#pragma once

#include <functional>
#include <string>

namespace limpid {

/// "a, b, c", where `spell(item)` gives each string.
template <class Items, class Spell = std::identity>
std::string comma_list(const Items& items, const Spell& spell = {}) {
  std::string list;
  for (const char* separator = ""; const auto& item : items) {
    list.append(separator).append(std::invoke(spell, item));
    separator = ", ";
  }
  return list;
}

}  // namespace limpid
