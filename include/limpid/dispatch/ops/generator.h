// The state of this thread's random numbers.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// Two int64s: the seed, and how many draws have been made since. It is the same tensor for the
/// thread's life, and an ordinary one that random operators write: `clone` saves it and `copy_`
/// restores it. A thread that has not called `manual_seed` derives its seed from the latest call on
/// any thread, or before the first takes one from the system.
Tensor generator_state();

}  // namespace limpid
