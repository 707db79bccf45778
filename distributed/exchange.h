// One collective call on plain memory, which goes on while its caller does other work.
//
// An exchange begins with each rank telling all others what it means to do, and moves data only if
// they agree. A rank that has ended answers every exchange by saying so. So none waits for ever.
//
// The buffer has one slice for each rank. An all-reduce is `Reduce`, in which each rank combines
// its slice of all buffers in the order of the ranks, and then `gathers`.
#pragma once

#include <limpid/distributed/distributed.h>

#include <string>

namespace limpid::distributed {

struct Transfer {
  /// How each rank comes by its own slice.
  enum class Source : std::uint8_t { Own, Reduce, Root };

  /// What the ranks must agree on, worded to follow "rank 1 is at".
  std::string description;
  /// Contiguous and on the CPU, or undefined. It is overwritten.
  Tensor buffer;
  Source source = Source::Own;
  /// Whether each rank then sends its slice to all others.
  bool gathers = false;
  ReduceOp op = ReduceOp::Sum;
  int root = 0;
};

class Exchange;

struct Place {
  int rank = 0, size = 1;
};

/// Starts MPI if a launcher started this process. Call it once, before the functions below.
Place join_job();

std::shared_ptr<Exchange> start(Transfer transfer);
/// Moves all unfinished exchanges on as far as they go without waiting.
void make_progress();
/// Throws if the ranks disagreed.
void wait(const Exchange& exchange);
/// Takes this rank's turn in an exchange that it cannot carry out, so that the others get an Error.
void decline(const std::string& description);
/// How many exchanges this rank has started.
std::uint64_t exchanges_started();

}  // namespace limpid::distributed
