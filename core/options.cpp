#include <limpid/core/options.h>

#include <ostream>

namespace limpid {

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << (device == kMeta ? "meta" : "cpu");
}

}  // namespace limpid
