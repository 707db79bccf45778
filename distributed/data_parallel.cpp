// Averaging of gradients, after a backward pass or during it.
//
// What is averaged is the whole `grad`. Its part from earlier passes is either this rank's own, or
// an average already, which a second averaging keeps. So accumulation needs no special case.
#include <limpid/distributed/distributed.h>

#include <limpid/ops/functions.h>
#include "autograd/history.h"
#include "autograd/pass_listener.h"
#include "core/check.h"
#include "dispatch/handlers.h"
#include "distributed/collectives.h"
#include "distributed/exchange.h"

#include <algorithm>
#include <mutex>

namespace limpid::distributed {

using autograd::Node;
using Tensors = std::vector<Tensor>;

struct Replica::State {
  std::shared_ptr<nn::Module> module;
  int64_t bucket_bytes = 0;
  /// The same on all ranks, since they make their replicas together.
  int number = 0;
  bool syncs = true;
  /// Since the last averaging. If a rank has skipped a step, it has one more than the others.
  int forward_calls = 0;
  std::uint64_t averagings = 0;
};

namespace {

/// A module's parameters, and the autograd node of each; null for a frozen one.
struct Nodes {
  Tensors parameters;
  std::vector<limpid::detail::Ref<Node>> leaves;
};

// Guards the list, which a backward pass on any thread looks through.
std::mutex replicas_mutex;
std::vector<std::weak_ptr<Replica::State>> replicas;

bool is_capturing() { return limpid::detail::thread_state.is_active(Key::Capture); }

// Consecutive parameters of one dtype and device, whose gradients travel as one tensor.
struct Bucket {
  /// The position of its first parameter in the whole list.
  std::size_t first = 0;
  Tensors parameters;

  Tensors with_gradients() const {
    Tensors chosen = parameters;
    std::erase_if(chosen, [](const Tensor& each) { return !each.grad().defined(); });
    return chosen;
  }

  /// "gradients for parameters [0-3 5] ...". The hash stands for their sizes and dtypes.
  std::string describe() const {
    const auto has = [&](std::size_t i) {
      return i < parameters.size() && parameters[i].grad().defined();
    };
    std::string ranges, specs;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (!has(i)) continue;
      specs += to_string(parameters[i].grad().spec());
      if (i == 0 || !has(i - 1)) {
        ranges += text("{}{}", ranges.empty() ? "" : " ", first + i);
      } else if (!has(i + 1)) {
        ranges += text("-{}", first + i);
      }
    }
    return text("gradients for parameters [{}] (sizes #{:x})", ranges,
                std::hash<std::string>()(specs));
  }
};

// The last parameters come first, as their gradients usually do.
std::vector<Bucket> buckets_of(const Tensors& parameters, int64_t most_bytes) {
  std::vector<Bucket> buckets;
  int64_t bytes = 0;
  for (std::size_t i = parameters.size(); i-- > 0;) {
    const Tensor& each = parameters[i];
    if (buckets.empty() || bytes + each.nbytes() > most_bytes ||
        each.dtype() != parameters[i + 1].dtype() || each.device() != parameters[i + 1].device()) {
      buckets.emplace_back();
      bytes = 0;
    }
    bytes += each.nbytes();
    buckets.back().first = i;
    buckets.back().parameters.insert(buckets.back().parameters.begin(), each);
  }
  return buckets;
}

Tensor pack_gradients(const Tensors& parameters) {
  Tensors pieces;
  for (const Tensor& each : parameters) pieces.push_back(each.grad().reshape({-1}));
  return cat(pieces);
}

void unpack_gradients(const Tensor& packed, const Tensors& parameters) {
  int64_t at = 0;
  for (const Tensor& each : parameters) {
    Tensor& grad = each.mutable_grad();
    const Tensor piece = packed.narrow(0, at, grad.numel()).view(grad.sizes());
    at += grad.numel();
    if (piece.requires_grad()) {
      grad = piece.clone();
    } else {
      grad.copy_(piece);
    }
  }
}

// Follows one backward pass. Every rank starts one exchange for each bucket, in the same order,
// whatever happens. So after an Error the ranks are still in step.
class Averaging final : public autograd::PassListener {
 public:
  void add(const std::shared_ptr<Replica::State>& replica, const Nodes& nodes,
           const autograd::Leaves& reached) {
    members_.push_back({replica, nodes.parameters, replica->averagings});
    const std::string pass = text("in module {} after {} forward calls", replica->number,
                                  std::exchange(replica->forward_calls, 0));
    if (!overlaps_) return;
    for (Bucket& bucket : buckets_of(nodes.parameters, replica->bucket_bytes)) {
      int missing = 0;
      for (std::size_t i = 0; i < bucket.parameters.size(); ++i) {
        const Node* leaf = nodes.leaves[bucket.first + i].get();
        if (!reached.contains(leaf)) continue;
        parcels_of_.emplace(leaf, parcels_.size());
        ++missing;
      }
      parcels_.push_back({std::move(bucket), pass, missing});
    }
  }

  ~Averaging() override {
    try {
      for (; sent_ < parcels_.size(); ++sent_) decline("an exception in its backward pass");
      wait_for_all();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the pass is already throwing its own.
    }
  }

  void on_leaf_done(const Node& leaf) override {
    for (auto [at, end] = parcels_of_.equal_range(&leaf); at != end; ++at)
      --parcels_[at->second].missing;
    while (sent_ < parcels_.size() && parcels_[sent_].missing == 0) send_next();
    make_progress();
  }

  void finish() override {
    while (sent_ < parcels_.size()) send_next();
    wait_for_all();
    // A pass within this one, as a custom function may run, can add to a `grad` that was sent.
    const bool is_current = std::ranges::all_of(
        members_, [](const Member& each) { return each.replica->averagings == each.averagings; });
    for (const Parcel& parcel : parcels_) {
      if (is_current && parcel.packed.defined())
        unpack_gradients(parcel.packed.to(parcel.senders[0].device()), parcel.senders);
    }
    for (const Member& member : members_) {
      if (!overlaps_ || !is_current) average_gradients(member.parameters);
      ++member.replica->averagings;
    }
  }

 private:
  struct Member {
    std::shared_ptr<Replica::State> replica;
    Tensors parameters;
    std::uint64_t averagings;
  };
  struct Parcel {
    Bucket bucket;
    std::string pass;
    int missing;
    Tensors senders;
    Tensor packed;
    std::shared_ptr<Exchange> exchange;
  };

  void send_next() {
    Parcel& parcel = parcels_[sent_];
    parcel.senders = parcel.bucket.with_gradients();
    if (!parcel.senders.empty()) parcel.packed = pack_gradients(parcel.senders).detach().cpu();
    parcel.exchange = start({text("{} {}", parcel.bucket.describe(), parcel.pass), parcel.packed,
                             Transfer::Source::Reduce, true, ReduceOp::Avg});
    ++sent_;
  }

  // Throws the first disagreement, but only once no exchange needs this rank any more.
  void wait_for_all() {
    std::exception_ptr failure;
    for (Parcel& parcel : parcels_) {
      try {
        if (const auto exchange = std::exchange(parcel.exchange, nullptr)) wait(*exchange);
      } catch (const Error&) {
        if (!failure) failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

  // A graph that is captured or differentiated needs the averaging as calls of operators.
  const bool overlaps_ = !is_capturing() && !GradMode::is_enabled();
  std::vector<Member> members_;
  std::vector<Parcel> parcels_;
  std::unordered_multimap<const Node*, std::size_t> parcels_of_;
  std::size_t sent_ = 0;
};

// Under a capture, these are the nodes of the parameters' stand-ins.
Nodes nodes_of(const Tensors& parameters) {
  Nodes nodes{parameters};
  for (const Tensor& each : parameters) {
    nodes.leaves.emplace_back();
    if (each.requires_grad())
      nodes.leaves.back() = autograd::history(limpid::detail::stand_in(each)).node;
  }
  return nodes;
}

std::unique_ptr<autograd::PassListener> listen(const autograd::Leaves& reached) {
  std::unique_ptr<Averaging> averaging;
  const std::lock_guard lock(replicas_mutex);
  for (const auto& each : replicas) {
    const auto replica = each.lock();
    if (!replica) continue;
    // Parameters may be unfrozen or replaced at any time, and the module called directly.
    const Nodes nodes = nodes_of(replica->module->parameters());
    const auto is_reached = [&](const auto& leaf) { return reached.contains(leaf.get()); };
    if (std::ranges::none_of(nodes.leaves, is_reached) || !replica->syncs) continue;
    if (!averaging) averaging = std::make_unique<Averaging>();
    averaging->add(replica, nodes, reached);
  }
  return averaging;
}

}  // namespace

void average_gradients(const Tensors& parameters) {
  if (world_size() == 1) return;
  with_op_name("average_gradients", [&] {
    agree_on(Bucket{0, parameters}.describe());
    for (const Bucket& bucket : buckets_of(parameters, kBucketBytes)) {
      const Tensors senders = bucket.with_gradients();
      if (!senders.empty())
        unpack_gradients(all_reduce(pack_gradients(senders), ReduceOp::Avg), senders);
    }
  });
}

void broadcast_state(const nn::Module& module, int root) {
  with_op_name("broadcast_state", [&] {
    const NamedTensors state = module.state_dict();
    std::string specs;
    for (const auto& [name, tensor] : state) specs += text(" {}: {}", name, tensor.spec());
    agree_on(text("a module of {} tensors,{}", state.size(), specs));
    for (const auto& entry : state) broadcast_(entry.second, root);
  });
}

Replica::Replica(std::shared_ptr<nn::Module> module, int64_t bucket_bytes)
    : state_(std::make_shared<State>(State{std::move(module), bucket_bytes})) {
  with_op_name("DistributedDataParallel", [&] {
    require(state_->module != nullptr, "expected a module, got a null pointer");
    require(bucket_bytes > 0, "expected buckets of at least 1 byte, got {}", bucket_bytes);
    if (world_size() == 1) return;
    agree_on(text("DistributedDataParallel with buckets of {} bytes", bucket_bytes));
    broadcast_state(*state_->module);
    const std::lock_guard lock(replicas_mutex);
    static int count = 0;
    state_->number = count++;
    std::erase_if(replicas, [](const auto& each) { return each.expired(); });
    replicas.insert(replicas.begin(), state_);
    autograd::listen_to_pass = listen;
  });
}

void Replica::before_forward() const {
  if (world_size() == 1 || !GradMode::is_enabled() || is_capturing()) return;
  if (state_->syncs && state_->module->is_training()) ++state_->forward_calls;
}

limpid::detail::Setting<bool> Replica::no_sync() const { return {state_->syncs, false}; }

}  // namespace limpid::distributed
