// What training on several ranks adds to the example. Built without MPI, it has one rank.
#pragma once

#include <convnet/network.h>

#ifdef LIMPID_HAS_DISTRIBUTED
#include <limpid/distributed/distributed.h>
#endif

namespace convnet {

#ifdef LIMPID_HAS_DISTRIBUTED
using limpid::distributed::all_reduce, limpid::distributed::broadcast_;
using limpid::distributed::rank, limpid::distributed::world_size;
using Replica = limpid::distributed::DistributedDataParallel<nn::Sequential>;
#else
inline int rank() { return 0; }
inline int world_size() { return 1; }
inline Tensor all_reduce(const Tensor& x) { return x; }
inline void broadcast_(const Tensor&) {}
using Replica = nn::Sequential;
#endif

}  // namespace convnet
