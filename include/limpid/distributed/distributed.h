// Data-parallel training across processes and machines, on MPI; see docs/distributed.md.
//
// Every rank must make the same collective calls in the same order. Where they differ, each rank
// gets an Error. A result has the same bits on every rank and in every run.
#pragma once

#include <limpid/data/samplers.h>
#include <limpid/dispatch/keys.h>
#include <limpid/nn/module.h>

namespace limpid::distributed {

/// Joins the job that `mpirun` started, or else becomes its only rank, and takes this rank's share
/// of the machine's threads. The other functions call it if you have not.
void init();
int rank();
int world_size();

enum class ReduceOp : std::uint8_t { Sum, Avg, Min, Max };

/// Combines the ranks' tensors, element by element.
Tensor all_reduce(const Tensor& self, ReduceOp op = ReduceOp::Sum);
const Tensor& all_reduce_(const Tensor& self, ReduceOp op = ReduceOp::Sum);
/// The tensor of the rank `root`.
Tensor broadcast(const Tensor& self, int root = 0);
const Tensor& broadcast_(const Tensor& self, int root = 0);
/// The ranks' tensors, concatenated along dimension 0. A 0-dim tensor counts as one element.
Tensor all_gather(const Tensor& self);
/// This rank's part of `all_reduce`, which is split evenly along dimension 0.
Tensor reduce_scatter(const Tensor& self, ReduceOp op = ReduceOp::Sum);
/// Returns once every rank has called it.
void barrier();

/// Replaces each defined `grad` by its mean over the ranks.
void average_gradients(const std::vector<Tensor>& parameters);
/// Gives the module the parameters and buffers that it has on the rank `root`.
void broadcast_state(const nn::Module& module, int root = 0);

/// Draws this rank's share of `size` examples. Call its `set_epoch` to shuffle anew.
data::samplers::DistributedRandomSampler sampler(std::size_t size);

inline constexpr int64_t kBucketBytes = 4 << 20;

/// The part of DistributedDataParallel that does not depend on the module's type.
class Replica {
 public:
  struct State;

  /// Until the result is destroyed, `backward` accumulates this rank's own gradients and sends
  /// nothing. The next `backward` after that averages the totals.
  limpid::detail::Setting<bool> no_sync() const;

 protected:
  Replica(std::shared_ptr<nn::Module> module, int64_t bucket_bytes);
  void before_forward() const;

 private:
  std::shared_ptr<State> state_;
};

/// Broadcasts the state of a module, given as a holder or a `shared_ptr`, from rank 0. While this
/// or a copy lives, a `backward` that reaches the module averages its gradients over the ranks.
template <class Module>
class DistributedDataParallel : public Replica {
 public:
  explicit DistributedDataParallel(Module wrapped, int64_t bucket_bytes = kBucketBytes)
      : Replica(pointer_to(wrapped), bucket_bytes), module(std::move(wrapped)) {}

  template <class... Args>
  auto forward(Args&&... args) const {
    before_forward();
    return module->forward(std::forward<Args>(args)...);
  }
  template <class... Args>
  auto operator()(Args&&... args) const {
    return forward(std::forward<Args>(args)...);
  }
  const Module& operator->() const { return module; }

  const Module module;

 private:
  static std::shared_ptr<nn::Module> pointer_to(const Module& wrapped) {
    if constexpr (nn::detail::Holder<Module>) {
      return wrapped.ptr();
    } else {
      return wrapped;
    }
  }
};

}  // namespace limpid::distributed
