// The state of this thread's random numbers.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// Two int64s: the seed, and the number of draws since seeding. A thread keeps the same tensor for
/// life. It is an ordinary tensor that random operators write: `clone` saves it and `copy_`
/// restores it. A thread that has not called `manual_seed` derives its seed from the latest
/// `manual_seed` on any thread, or gets one from the system if there has been none.
Tensor generator_state();

}  // namespace limpid
