// The CPU key's way to a kernel.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid::kernels {

/// For any call but a view's. An operator's short cut hands on to this what it cannot do.
Results run_kernel(const Call& call);

}  // namespace limpid::kernels
