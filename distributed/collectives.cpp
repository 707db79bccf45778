// The collectives as operators. Each has kSideEffect, so no pass drops, merges or moves a call.
#include "distributed/collectives.h"

#include <limpid/autograd/custom_operator.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "distributed/exchange.h"

#include <algorithm>
#include <array>

namespace limpid::distributed {
namespace {

using Source = Transfer::Source;

constexpr std::array<std::string_view, 4> kReduceOps{"sum", "avg", "min", "max"};

std::string name_of(ReduceOp op) { return std::string(kReduceOps.at(static_cast<int>(op))); }

ReduceOp reduce_op(const std::string& name, DType dtype) {
  const auto* found = std::ranges::find(kReduceOps, name);
  require(found != kReduceOps.end(), "expected sum, avg, min or max, got \"{}\"", name);
  require(name != "avg" || is_floating(dtype),
          "expected a floating-point tensor to average, got {}; convert it, or take the sum",
          dtype);
  return static_cast<ReduceOp>(found - kReduceOps.begin());
}

struct AllReduce {
  static constexpr auto schema = "all_reduce(Tensor self, str op) -> Tensor | inplace";
  static constexpr Traits traits = kSideEffect;
  std::string op;
  Spec shape(Operands in) const {
    reduce_op(op, in[0].dtype());
    return in[0].spec();
  }
  void run(const Tensor& self, const Tensor& result) const {
    wait(*start({text("all_reduce({}, {})", self.spec(), op), result.copy_(self), Source::Reduce,
                 true, reduce_op(op, self.dtype())}));
  }
};

struct Broadcast {
  static constexpr auto schema = "broadcast(Tensor self, int root) -> Tensor | inplace";
  static constexpr Traits traits = kSideEffect;
  int64_t root;
  Spec shape(Operands in) const {
    require(root >= 0 && root < world_size(), "expected a root from 0 to {}, got {}",
            world_size() - 1, root);
    return in[0].spec();
  }
  void run(const Tensor& self, const Tensor& result) const {
    if (rank() == root) result.copy_(self);
    wait(*start({.description = text("broadcast({}, {})", self.spec(), root),
                 .buffer = result,
                 .source = Source::Root,
                 .gathers = true,
                 .root = static_cast<int>(root)}));
  }
};

Tensor own_part(const Tensor& whole) {
  const int64_t rows = whole.size(0) / world_size();
  return whole.narrow(0, rank() * rows, rows);
}

struct AllGather {
  static constexpr auto schema = "all_gather(Tensor self) -> Tensor";
  static constexpr Traits traits = kSideEffect;
  Spec shape(Operands in) const {
    Dims sizes = in[0].dim() == 0 ? Dims{1} : in[0].sizes();
    sizes[0] = checked_product(sizes[0], world_size());
    return {sizes, in[0].dtype()};
  }
  void run(const Tensor& self, const Tensor& result) const {
    own_part(result).copy_(self);
    wait(*start({text("all_gather({})", self.spec()), result, Source::Own, true}));
  }
};

struct ReduceScatter {
  static constexpr auto schema = "reduce_scatter(Tensor self, str op) -> Tensor";
  static constexpr Traits traits = kSideEffect;
  std::string op;
  Spec shape(Operands in) const {
    reduce_op(op, in[0].dtype());
    Dims sizes = in[0].sizes();
    require(!sizes.empty() && sizes[0] % world_size() == 0,
            "expected a first size that {} ranks can split evenly, got sizes {}; pad the tensor",
            world_size(), sizes);
    sizes[0] /= world_size();
    return {sizes, in[0].dtype()};
  }
  void run(const Tensor& self, const Tensor& result) const {
    const Tensor whole = empty(self.sizes(), self.dtype()).copy_(self);
    wait(*start({text("reduce_scatter({}, {})", self.spec(), op), whole, Source::Reduce, false,
                 reduce_op(op, self.dtype())}));
    result.copy_(own_part(whole));
  }
};

struct Barrier {
  static constexpr auto schema = "barrier(str description) -> ()";
  std::string description;
  void shape(Operands) const {}
};

template <class Op>
void kernel(const Op& op, Operands in, Operands out) {
  op.run(in[0], out[0]);
}

// A derivative is that of the sum of all ranks' losses. The ranks that hold an extreme value split
// its gradient evenly. `whole` turns one rank's result into the whole reduced tensor.
template <class Op, Tensor (*whole)(const Tensor&), Tensor (*total)(const Tensor&)>
void derive_reduction() {
  using autograd::in, autograd::out;
  autograd::derive<Op>(
      [](const Op& op, autograd::Slots) {
        return (in(0) | out(0)).when(op.op == "min" || op.op == "max");
      },
      [](const autograd::Backward<Op>& b, autograd::Gradients& gradients) {
        Tensor& gradient = gradients[0] = total(b.grad());
        if (b.op.op == "avg") gradient = gradient / world_size();
        if (b.op.op == "avg" || b.op.op == "sum") return;
        const Tensor holds = (b.in(0) == whole(b.out().detach())).to(gradient.dtype());
        gradient = gradient * holds / all_reduce(holds);
      });
}

Tensor itself(const Tensor& self) { return self; }
Tensor summed(const Tensor& self) { return all_reduce(self); }

void register_collectives() {
  register_operator<AllReduce>(kernel<AllReduce>);
  derive_reduction<AllReduce, itself, summed>();
  register_operator<ReduceScatter>(kernel<ReduceScatter>);
  derive_reduction<ReduceScatter, all_gather, all_gather>();
  register_operator<Broadcast>(kernel<Broadcast>, {{{}, [](auto& b) {
                                                      const Tensor sum = all_reduce(b.grad());
                                                      return rank() == b.op.root ? sum : b.zeros(0);
                                                    }}});
  register_operator<AllGather>(
      kernel<AllGather>,
      {{{}, [](auto& b) { return reduce_scatter(b.grad()).reshape(b.sizes(0)); }}});
  register_operator<Barrier>(
      [](const Barrier& op, Operands, Operands) { wait(*start({op.description})); });
}

const Place& place() {
  static const Place own = (register_collectives(), join_job());
  return own;
}

// The other ranks are waiting for a call even if this one refuses it before its kernel runs.
template <class Body>
decltype(auto) taking_turn(const Body& body) {
  init();
  const std::uint64_t before = exchanges_started();
  try {
    return body();
  } catch (const Error& error) {
    const auto& thread = limpid::detail::thread_state;
    const bool computes = !thread.is_active(Key::Capture) && !thread.is_active(Key::Meta);
    if (computes && exchanges_started() == before) decline(text("the error \"{}\"", error.what()));
    throw;
  }
}

}  // namespace

void init() { place(); }
int rank() { return place().rank; }
int world_size() { return place().size; }

Tensor all_reduce(const Tensor& self, ReduceOp op) {
  return taking_turn([&] { return call(AllReduce{name_of(op)}, self); });
}
const Tensor& all_reduce_(const Tensor& self, ReduceOp op) {
  taking_turn([&] { call_in_place(AllReduce{name_of(op)}, self); });
  return self;
}
Tensor broadcast(const Tensor& self, int root) {
  return taking_turn([&] { return call(Broadcast{root}, self); });
}
const Tensor& broadcast_(const Tensor& self, int root) {
  taking_turn([&] { call_in_place(Broadcast{root}, self); });
  return self;
}
Tensor all_gather(const Tensor& self) {
  return taking_turn([&] { return call(AllGather{}, self); });
}
Tensor reduce_scatter(const Tensor& self, ReduceOp op) {
  return taking_turn([&] { return call(ReduceScatter{name_of(op)}, self); });
}
void agree_on(std::string description) {
  init();
  call_all(Barrier{std::move(description)}, Operands());
}
void barrier() { agree_on("barrier()"); }

data::samplers::DistributedRandomSampler sampler(std::size_t size) {
  return {size, static_cast<std::size_t>(world_size()), static_cast<std::size_t>(rank())};
}

}  // namespace limpid::distributed
