// Whether this thread runs a checkpointed function for the second time. Internal to the library.
#pragma once

namespace limpid::detail {

/// While it is set, normalisation leaves its running statistics alone.
inline thread_local bool is_recomputing = false;

}  // namespace limpid::detail
