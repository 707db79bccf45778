#include <limpid/data/loader.h>

#include <limpid/dispatch/keys.h>
#include <limpid/dispatch/ops/generator.h>
#include <limpid/dispatch/ops/literals.h>
#include <limpid/ops/functions/random.h>
#include "core/check.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace limpid::data {
namespace {

std::string message_of(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "something that is no std::exception";
  }
}

// Unlike `manual_seed`, this touches no other thread, and is undone.
std::shared_ptr<void> run_seeded(const Prefetcher::Job& job, std::size_t worker, int64_t seed) {
  const Tensor state = generator_state(), before = state.clone();
  state.copy_(tensor({seed, int64_t{0}}));
  try {
    std::shared_ptr<void> batch = job(worker);
    state.copy_(before);
    return batch;
  } catch (...) {
    state.copy_(before);
    throw;
  }
}

}  // namespace

WorkerException::WorkerException(std::exception_ptr original)
    : Error("DataLoader", "a worker threw: " + message_of(original)),
      original_exception(std::move(original)) {}  // NOLINT(bugprone-throw-keyword-missing)

class Prefetcher::Workers {
 public:
  explicit Workers(const FullDataLoaderOptions& options) : options_(options) {
    threads_.reserve(options.workers);
    try {
      for (std::size_t i = 0; i < options.workers; ++i)
        threads_.emplace_back([this, i] { work(i); });
    } catch (const std::system_error& error) {
      stop();
      throw Error("DataLoader", text("cannot start {} workers: {}", options.workers, error.what()));
    }
  }
  ~Workers() { stop(); }

  /// The jobs that were submitted, and whose results have not been taken.
  std::size_t pending() const { return submitted_ - taken_; }

  void submit(Job job) {
    const std::lock_guard lock(mutex_);
    queue_.emplace_back(submitted_++, std::move(job));
    has_work_.notify_one();
  }

  std::shared_ptr<void> take() {
    std::unique_lock lock(mutex_);
    const auto is_ready = [&] {
      return options_.enforce_ordering ? done_.contains(taken_) : !done_.empty();
    };
    if (!options_.timeout) {
      has_result_.wait(lock, is_ready);
    } else if (!has_result_.wait_for(lock, *options_.timeout, is_ready)) {
      throw Error("DataLoader",
                  text("no batch came within the timeout of {} ms", options_.timeout->count()));
    }
    ++taken_;
    const Result result = std::move(done_.extract(done_.begin()).mapped());
    if (result.exception) throw WorkerException(result.exception);
    return result.batch;
  }

  /// Waits only for the jobs that have begun.
  void discard() {
    std::unique_lock lock(mutex_);
    taken_ += queue_.size();
    queue_.clear();
    has_result_.wait(lock, [&] { return done_.size() == pending(); });
    done_.clear();
    taken_ = submitted_;
  }

 private:
  struct Result {
    std::shared_ptr<void> batch;
    std::exception_ptr exception;
  };

  void work(std::size_t worker) {
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [&] { return is_stopping_ || !queue_.empty(); });
      if (is_stopping_) return;
      const auto [number, job] = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      Result result;
      try {
        result.batch = job(worker);
      } catch (...) {
        result.exception = std::current_exception();
      }
      lock.lock();
      done_[number] = std::move(result);
      has_result_.notify_one();
    }
  }

  void stop() {
    {
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
    }
    has_work_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  const FullDataLoaderOptions& options_;
  std::mutex mutex_;
  std::condition_variable has_work_, has_result_;
  std::deque<std::pair<std::size_t, Job>> queue_;
  std::map<std::size_t, Result> done_;
  bool is_stopping_ = false;
  // Only the thread that iterates uses these.
  std::size_t submitted_ = 0, taken_ = 0;
  std::vector<std::thread> threads_;
};

Prefetcher::Prefetcher(const DataLoaderOptions& options, std::function<Job()> next_job)
    : options_{options.batch_size(),
               options.workers(),
               options.max_jobs().value_or(2 * options.workers()),
               options.timeout(),
               options.enforce_ordering(),
               options.drop_last()},
      next_job_(std::move(next_job)) {
  if (options_.batch_size == 0)
    throw Error("DataLoader", "expected a batch_size of at least 1, got 0");
  if (options_.workers > 0) workers_ = std::make_unique<Workers>(options_);
}

Prefetcher::~Prefetcher() = default;

void Prefetcher::join() {
  if (workers_ && workers_->pending() > 0) is_exhausted_ = true;
  workers_.reset();
}

void Prefetcher::start_epoch(const std::function<void()>& reset) {
  if (workers_) workers_->discard();
  reset();
  seed_ = randint(int64_t{1} << 62, {1}).item<int64_t>();
  is_exhausted_ = false;
}

Prefetcher::Job Prefetcher::next_seeded_job() {
  Job job = is_exhausted_ ? nullptr : next_job_();
  is_exhausted_ = !job;
  if (!job) return job;
  return [job = std::move(job), seed = seed_++](std::size_t worker) {
    return run_seeded(job, worker, seed);
  };
}

// A guard holds its tensors' values for its own thread, so nothing is handed to workers under one.
void Prefetcher::prefetch() {
  while (workers_ && detail::thread_state.scope == 0 && workers_->pending() < options_.max_jobs) {
    Job job = next_seeded_job();
    if (!job) return;
    workers_->submit(std::move(job));
  }
}

std::shared_ptr<void> Prefetcher::next() {
  for (prefetch(); workers_ && workers_->pending() > 0;) {
    if (std::shared_ptr<void> batch = workers_->take()) {
      prefetch();
      return batch;
    }
    is_exhausted_ = true;  // But another worker may have got a batch just before.
  }
  const Job job = next_seeded_job();
  return job ? job(0) : nullptr;
}

}  // namespace limpid::data
