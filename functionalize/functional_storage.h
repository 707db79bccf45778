// The functional state of a storage inside a scope, shared by all its aliases: a base value, and a
// queue of pending updates to fold into it.
//
// The base holds the elements of the root, which is at first the tensor that the storage was made
// or adopted for. A write drops every other cached value, so any cached value is current.
//
// The base of an adopted (outside) storage starts as that storage's own memory, and stays there as
// long as each write can reuse it. So writing one token to a cache does not copy the cache.
#pragma once

#include "core/layouts.h"
#include "functionalize/claim.h"
#include "functionalize/dynamic_sizes.h"
#include "functionalize/view_chain.h"
#include "functionalize/written_regions.h"

#include <memory>
#include <unordered_map>

namespace limpid::detail::functional {

class Scope;

class FunctionalStorage final : public LayerState, public Listed<FunctionalStorage> {
 public:
  /// For a storage that is made in the scope, and owns this.
  FunctionalStorage(Scope& scope, Storage& storage, const Spec& root, Tensor value);
  /// For a storage from outside, which this keeps alive.
  FunctionalStorage(Scope& scope, Ref<Storage> storage);
  ~FunctionalStorage() override;

  /// Null if the scope ended without giving the storage its bytes.
  Scope* scope() const { return scope_; }
  Storage& storage() const { return storage_; }
  bool is_adopted() const { return adoption_ != nullptr; }
  bool is_meta() const;
  /// How many writes there have been.
  std::uint64_t generation() const { return generation_; }
  std::size_t pending() const { return pending_.size(); }
  /// The base value, without the pending updates. Undefined if nothing has needed it yet.
  const Tensor& base() const { return base_; }
  /// Null if no elements of an adopted storage have been used yet.
  ViewNode* root() const { return root_.get(); }

  // Placing tensors on the storage (widening.cpp). None of this emits an operator.

  bool is_widened() const { return epoch_ > 0; }
  bool knows(const ViewNode& node) const { return node.epoch == epoch_; }
  /// The node of a tensor that is not a view made in the scope: a result, or an outside tensor.
  ViewNode& node_of(const Spec& spec) {
    return adoption_ == nullptr && epoch_ == 0 ? *root_ : find_or_place(spec);
  }
  /// A chain to `spec` from the flat storage, which becomes the base if it is not yet.
  Ref<ViewNode> window(const Spec& spec);

  // Reading and writing

  /// The node's value if it is current, else null.
  const Tensor* current(const ViewNode& node) const {
    if (node.value.defined()) return &node.value;
    if (pending_.empty()) return &node == root_.get() && base_.defined() ? &base_ : nullptr;
    return is_last_written(node) ? &pending_.back().value : nullptr;
  }
  const Tensor& value(ViewNode& node) {
    const Tensor* value = current(node);
    return value != nullptr ? *value : compute(node);
  }
  /// Throws if another scope has pending writes to these elements.
  void require_fresh(const Spec& spec) const {
    if (adoption_ != nullptr) adoption_->claim.require_no_rival(spec);
  }
  /// Reloads from memory if that may have been written outside the scope, through a pointer or by
  /// another thread.
  void follow_memory() {
    if (adoption_ != nullptr && adoption_->may_have_changed()) return_to_memory();
  }
  /// Does the parts of a write to `spec` that could throw or invalidate a view chain.
  void prepare_write(const Spec& spec);
  /// Whether the node's `value`, on which the caller holds one handle, may be updated in place.
  bool may_overwrite(ViewNode& node, const Tensor& value);
  void write(ViewNode& node, Tensor value);

  // The steps of the write-back, in order (write_back.cpp)

  /// Emits whatever the final contents need.
  void finish_values();
  /// Gives a storage that was made in the scope its bytes.
  void take_bytes();
  /// Copies the values that alias adopted memory, which is about to change.
  void leave_adopted_memory();
  void write_back();
  void orphan() { scope_ = nullptr; }

 private:
  /// More updates than this are folded even if nobody reads them.
  static constexpr std::size_t kLongestQueue = 64;

  struct Update {
    Ref<ViewNode> node;
    Tensor value;
  };
  struct Adoption : Pooled {
    explicit Adoption(Ref<Storage> storage) : kept(std::move(storage)), claim(*kept) {}
    ~Adoption() { forget_memory(); }

    bool may_have_changed() const {
      return kept->data() != nullptr &&
             (kept->exposure() != Access::None || kept->version() != version ||
              (memory && (memory->data() != kept->data() || memory->size() != kept->size())));
    }
    void forget_memory();
    Ref<Storage> kept;
    Claim claim;
    /// The same bytes on a separate storage, so that lower keys do not see the upper keys' state.
    Ref<Storage> memory;
    /// The expected version, if only this scope has written.
    std::uint32_t version = kept->version();
    WrittenRegions regions;
    /// Whether `base_` includes writes, rather than just mirroring the storage's memory.
    bool base_is_written = false;
    /// Whether tensors other than the root have their own values, which a write would make stale.
    bool has_other_roots = false;
    bool expects_write = false;
  };

  bool is_last_written(const ViewNode& node) const {
    const ViewNode& last = *pending_.back().node;
    return &last == &node || (!traces_dynamic_sizes && same_elements(last.spec, node.spec));
  }
  ViewNode& find_or_place(const Spec& spec);
  void widen(Bytes needed, DType dtype);
  Ref<ViewNode> chain_from_flat(const Spec& spec) const;

  const Tensor& compute(ViewNode& node);
  Tensor initial_value(const Spec& spec);
  void fold_one();
  void record(ViewNode& node);
  void drop_cached_values(const ViewNode* except = nullptr);
  void return_to_memory();
  /// Whether the value is the adopted storage's own elements at `spec`.
  bool is_in_place(const Tensor& value, const Spec& spec) const;
  /// Whether the bytes are the adopted storage's, or are not shared.
  bool may_write(const Storage& memory) const;
  bool holds_alone(const Tensor& value, std::uint32_t other_handles) const;

  Scope* scope_;
  Storage& storage_;
  std::unique_ptr<Adoption> adoption_;
  Ref<ViewNode> root_;
  Tensor base_;
  std::vector<Update> pending_;
  List<ViewNode> cached_;
  /// The nodes that `node_of` has returned, except the root.
  std::unique_ptr<std::unordered_map<Spec, Ref<ViewNode>, SpecHash>> placed_;
  std::uint64_t generation_ = 0;
  std::uint32_t epoch_ = 0;
  /// Whether the first update is the base from before the storage was widened, not a real write.
  bool carries_old_base_ = false;
};

}  // namespace limpid::detail::functional
