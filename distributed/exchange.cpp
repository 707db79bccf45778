// All calls of MPI. Its default error handler ends the job with a message, so no status is checked.
#include "distributed/exchange.h"

#include <limpid/kernels/threads.h>
#include "core/check.h"
#include "distributed/reduction.h"

#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace limpid::distributed {
namespace {

constexpr auto kEnd = "the end of its program";

struct Job : Place {
  MPI_Comm world = MPI_COMM_NULL;
  pid_t process = getpid();
  bool has_ended = false;
  std::mutex mutex;
  std::uint64_t started = 0;
  std::vector<std::shared_ptr<Exchange>> unfinished;
};

// Never destroyed, since it is needed while the process exits.
Job& job() {
  static Job& only = *new Job;
  return only;
}

// A description in a fixed number of bytes. The hash also covers what is cut off.
struct Intent {
  explicit Intent(const std::string& description = {})
      : hash(std::hash<std::string>()(description)) {
    description.copy(words.data(), words.size() - 1);
  }

  std::size_t hash;
  std::array<char, 248> words{};
};

}  // namespace

// Only the intents travel by a collective of MPI's. Those must start in one order on all ranks,
// and when an exchange reaches its later stages depends on timing. The data has a tag instead.
class Exchange {
 public:
  explicit Exchange(Transfer transfer) : transfer_(std::move(transfer)) {
    if (!transfer_.buffer.defined()) return;
    data_ = static_cast<std::byte*>(transfer_.buffer.data_ptr());
    count_ = transfer_.buffer.numel();
    dtype_ = transfer_.buffer.dtype();
    if (transfer_.source == Transfer::Source::Reduce && job_.size > 1)
      received_.reset(new std::byte[job_.size * slice(job_.rank).size()]);
  }

  void begin(std::uint64_t number) {
    constexpr int kTags = 32768;  // The fewest that MPI allows.
    tag_ = static_cast<int>(number % kTags);
    if (job_.size == 1) return;
    intents_[job_.rank] = Intent(transfer_.description);
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, intents_.data(), sizeof(Intent), MPI_BYTE, job_.world,
                   &requests_.emplace_back());
    next_ = &Exchange::fetch_slice;
  }

  void advance() {
    while (!is_done()) {
      int arrived = 0;
      MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &arrived,
                  MPI_STATUSES_IGNORE);
      if (arrived == 0) return;
      requests_.clear();
      (this->*std::exchange(next_, nullptr))();
    }
  }

  bool is_done() const { return next_ == nullptr; }

  /// Empty if the ranks agreed.
  std::string disagreement;

 private:
  void fetch_slice() {
    for (int other = 1; other < job_.size; ++other) {
      if (intents_[other].hash == intents_[0].hash) continue;
      disagreement =
          text("expected all ranks to do the same, but rank 0 is at {}, and rank {} at {}",
               intents_[0].words.data(), other, intents_[other].words.data());
      return;
    }
    const bool reduces = transfer_.source == Transfer::Source::Reduce;
    const bool spreads = transfer_.source == Transfer::Source::Root;
    const std::span own = slice(job_.rank);
    for_each_other([&](int other) {
      if (reduces) post(MPI_Irecv, {received_.get() + other * own.size(), own.size()}, other);
      if (spreads && other == transfer_.root) post(MPI_Irecv, own, other);
      if (reduces || (spreads && job_.rank == transfer_.root)) post(MPI_Isend, slice(other), other);
    });
    next_ = &Exchange::share_slice;
  }

  void share_slice() {
    const std::span own = slice(job_.rank);
    if (received_) {
      std::ranges::copy(own, received_.get() + job_.rank * own.size());
      reduce_rows(transfer_.op, dtype_, received_.get(), job_.size, own);
      received_.reset();
    }
    if (!transfer_.gathers) return;
    for_each_other([&](int other) {
      post(MPI_Irecv, slice(other), other);
      post(MPI_Isend, own, other);
    });
    next_ = &Exchange::end;
  }

  void end() {}

  std::span<std::byte> slice(int rank) const {
    const auto edge = [&](int64_t i) {
      return data_ + count_ * i / job_.size * element_size(dtype_);
    };
    return {edge(rank), edge(rank + 1)};
  }

  // Each rank begins with its neighbour, so that they do not all send to the same one at once.
  template <class Body>
  void for_each_other(const Body& body) const {
    for (int step = 1; step < job_.size; ++step) body((job_.rank + step) % job_.size);
  }

  // In pieces, because MPI counts with an int.
  template <class Function>
  void post(Function function, std::span<std::byte> bytes, int other) {
    constexpr std::size_t kPiece = 1 << 30;
    for (std::size_t at = 0; at < bytes.size(); at += kPiece) {
      function(bytes.data() + at, static_cast<int>(std::min(kPiece, bytes.size() - at)), MPI_BYTE,
               other, tag_, job_.world, &requests_.emplace_back());
    }
  }

  const Job& job_ = job();
  Transfer transfer_;
  std::byte* data_ = nullptr;
  int64_t count_ = 0;
  DType dtype_ = kUInt8;
  int tag_ = 0;
  std::vector<Intent> intents_ = std::vector<Intent>(job_.size);
  std::unique_ptr<std::byte[]> received_;
  std::vector<MPI_Request> requests_;
  void (Exchange::*next_)() = nullptr;
};

namespace {

void advance_all() {
  for (const auto& exchange : job().unfinished) exchange->advance();
  std::erase_if(job().unfinished, [](const auto& exchange) { return exchange->is_done(); });
}

// Polls, as MPI itself does. After a moment it sleeps between polls rather than yields, which on a
// busy machine would cost a whole time slice for each message.
void complete(const Exchange& exchange) {
  using namespace std::chrono_literals;
  const auto patience = std::chrono::steady_clock::now() + 100us;
  while (true) {
    if (const std::lock_guard lock(job().mutex); advance_all(), exchange.is_done()) return;
    if (std::chrono::steady_clock::now() > patience) std::this_thread::sleep_for(20us);
  }
}

// MPI_Finalize calls this first, whether the program calls that or `finalize` does.
int leave_job(MPI_Comm, int, void*, void*) {
  for (bool all_have_ended = false; !all_have_ended;) {
    const auto exchange = start({kEnd});
    complete(*exchange);
    all_have_ended = exchange->disagreement.empty();
  }
  job().has_ended = true;
  return MPI_SUCCESS;
}

void finalize() {
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (is_finalized == 0 && getpid() == job().process) MPI_Finalize();
}

// The launcher may have bound each rank to processors of its own, or several to the same.
void divide_threads() {
  MPI_Comm machine = MPI_COMM_NULL;
  int neighbours = 0;
  MPI_Comm_split_type(job().world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &neighbours);
  cpu_set_t own{};
  const bool is_known = sched_getaffinity(0, sizeof own, &own) == 0;
  std::vector<cpu_set_t> all(neighbours);
  MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, machine);
  MPI_Comm_free(&machine);
  if (!is_known || std::getenv("OMP_NUM_THREADS") != nullptr) return;
  int sharers = 0;
  for (cpu_set_t& other : all) {
    CPU_AND(&other, &other, &own);
    sharers += CPU_COUNT(&other) > 0 ? 1 : 0;
  }
  set_num_threads(std::clamp(CPU_COUNT(&own) / sharers, 1, get_num_threads()));
}

}  // namespace

Place join_job() {
  int is_running = 0;
  MPI_Initialized(&is_running);
  if (is_running == 0) {
    const std::array signs_of_launcher{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"};
    const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
    if (std::ranges::none_of(signs_of_launcher, is_set)) return job();
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    std::atexit(finalize);
  }
  MPI_Comm_dup(MPI_COMM_WORLD, &job().world);
  MPI_Comm_set_errhandler(job().world, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(job().world, &job().rank);
  MPI_Comm_size(job().world, &job().size);
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave_job, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  divide_threads();
  return job();
}

std::shared_ptr<Exchange> start(Transfer transfer) {
  require(job().size == 1 || getpid() == job().process, "a child of fork is not a rank of the job");
  auto exchange = std::make_shared<Exchange>(std::move(transfer));
  const std::lock_guard lock(job().mutex);
  require(!job().has_ended, "this rank has left the job; call it before MPI_Finalize");
  job().unfinished.push_back(exchange);
  exchange->begin(job().started++);
  advance_all();
  return exchange;
}

void make_progress() {
  const std::lock_guard lock(job().mutex);
  advance_all();
}

void wait(const Exchange& exchange) {
  complete(exchange);
  if (!exchange.disagreement.empty()) throw Error(exchange.disagreement);
}

void decline(const std::string& description) {
  if (!job().has_ended && getpid() == job().process) complete(*start({description}));
}

std::uint64_t exchanges_started() {
  const std::lock_guard lock(job().mutex);
  return job().started;
}

}  // namespace limpid::distributed
