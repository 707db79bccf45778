// How many threads the kernels use. No result depends on that number.
#pragma once

namespace limpid {

/// Sets the most threads that one operator uses, for the whole process. The default is
/// OMP_NUM_THREADS, or else the number of processors available.
void set_num_threads(int count);
/// That number, or fewer where the caller has fewer: in a small `tbb::task_arena`, or after `fork`.
int get_num_threads();

}  // namespace limpid
