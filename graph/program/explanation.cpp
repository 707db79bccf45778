#include <limpid/graph/explanation.h>

#include "core/check.h"

#include <ostream>

namespace limpid {

std::string Explanation::str() const {
  std::string lines = copies.empty() ? "no copies\n" : "";
  for (const Copy& copy : copies) {
    lines += text("{}: copies {} bytes, since {}\n", copy.op, copy.bytes, copy.reason);
  }
  return lines;
}

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation) {
  return stream << explanation.str();
}

}  // namespace limpid
