// The copies that a compiled function still makes.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace limpid {

struct Explanation {
  struct Copy {
    /// The operator that needs the copy, with its label.
    std::string op;
    std::int64_t bytes;
    /// Such as "the old value is read later by sum".
    std::string reason;
    bool operator==(const Copy&) const = default;
  };

  std::vector<Copy> copies;

  /// A line for each copy.
  std::string str() const;
};

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation);

}  // namespace limpid
