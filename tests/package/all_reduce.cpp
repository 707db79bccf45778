// Shows that an installed limpid::distributed links, and runs as one rank.
#include <limpid/distributed/distributed.h>
#include <limpid/ops/functions.h>

int main() { return limpid::distributed::all_reduce(limpid::ones({})).item<int>() == 1 ? 0 : 1; }
