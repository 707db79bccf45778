// What the collectives offer to the rest of this library.
#pragma once

#include <string>

namespace limpid::distributed {

/// A barrier that throws unless all ranks give the same description. A graph can hold it.
void agree_on(std::string description);

}  // namespace limpid::distributed
