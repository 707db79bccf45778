// How many threads the kernels use. No result depends on that number.
#pragma once

namespace limpid {

/// Sets the maximum number of threads for one operator, for the whole process. The default is
/// OMP_NUM_THREADS, or else the number of processors available.
void set_num_threads(int count);
/// That maximum, or fewer inside a small `tbb::task_arena` or after `fork`.
int get_num_threads();

}  // namespace limpid
