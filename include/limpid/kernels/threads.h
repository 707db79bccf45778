// How many threads the kernels use. No result depends on that number.
#pragma once

namespace limpid {

/// Sets the number for the whole process. It starts as the number of processors available.
void set_num_threads(int count);
int get_num_threads();

}  // namespace limpid
