// A thread's functionalization state, from the start of its outermost guard.
//
// A tensor in the scope has eager mode's geometry and storage identity. The scope holds its value,
// whose layout is irrelevant. A result's value is found through its storage, which has no bytes
// yet; a view's through its wrapper; and an outside tensor's through a table, so that a tensor
// which is only read is never modified.
#pragma once

#include "functionalize/functional_storage.h"

namespace limpid::detail::functional {

/// Where the values of adopted storages come from: by default, their memory.
class Outside {
 public:
  virtual ~Outside() = default;
  /// The storage's contents at `spec` before any write. Undefined means: use its memory.
  virtual Tensor value(Storage& /*storage*/, const Spec& /*spec*/) { return {}; }
  /// Whether a tensor with this geometry gets its own value, rather than being a window.
  virtual bool offers(const Storage& /*storage*/, const Spec& /*spec*/) { return true; }
  /// The range that the base should cover when it is widened to include `needed`.
  virtual Bytes reach(const Storage& storage, Bytes /*needed*/) { return {0, storage.size()}; }
};

/// Attached to a tensor whose geometry comes from a view in the scope.
struct Wrapper final : LayerState, Listed<Wrapper> {
  TensorImpl* tensor = nullptr;
  FunctionalStorage* storage = nullptr;
  /// Null if no view chain describes the tensor, as after `as_strided`.
  Ref<ViewNode> node;
};

inline Wrapper* wrapper_of(const Tensor& tensor) {
  return static_cast<Wrapper*>(tensor.impl()->functional.get());
}

/// For a tensor that another scope made.
[[noreturn]] void refuse_foreign(const Tensor& tensor);

class Scope {
 public:
  /// Becomes the thread's scope.
  Scope();
  explicit Scope(Outside& outside);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  /// Does no write-back: a storage made in the scope that has no bytes yet never gets any.
  ~Scope();

  /// The scope that the thread's calls go to, or null.
  static Scope* current() { return current_; }
  /// `leave` restores the thread's previous state, and `enter` makes this its scope again.
  void leave();
  void enter();

  Outside& outside() const { return outside_; }
  /// A result with eager's geometry, on a new storage.
  Tensor wrap(const Spec& spec, Tensor value);
  /// Gives a tensor a place on a storage, after it was made as a view or changed into one.
  void attach(const Tensor& tensor, FunctionalStorage& storage, Ref<ViewNode> node);

  /// Adopts the storage if it is from outside.
  FunctionalStorage& storage_of(const Tensor& tensor);
  /// Null for an outside storage that the scope has not adopted.
  FunctionalStorage* find(const Storage& storage) const;
  /// The tensor must have elements.
  static ViewNode& node_of(const Tensor& tensor, FunctionalStorage& storage);
  /// Calls whatever brings the value up to date, beneath Functionalize.
  Tensor value_of(const Tensor& tensor);
  /// Throws if the scope cannot make the write, and gives the tensor an invertible view chain.
  FunctionalStorage& prepare_write(const Tensor& tensor);

  const List<FunctionalStorage>& made() const { return made_; }
  /// The write-back: flushes all writes to memory, and leaves the scope empty. If a step fails, the
  /// others still run, and then the first failure is thrown.
  void settle();

 private:
  FunctionalStorage& adopt(const Ref<Storage>& storage);
  void sweep();
  void unwrap_all();

  static constinit thread_local Scope* current_;

  Outside& outside_;
  std::uint64_t number_;
  List<Wrapper> wrappers_;
  List<FunctionalStorage> made_;
  std::unordered_map<const Storage*, Ref<FunctionalStorage>> adopted_;
  /// The entry that was looked up last, or null.
  FunctionalStorage* latest_ = nullptr;
  /// How much more may be adopted before the table is swept for storages that only it holds.
  int64_t sweep_credit_;

  struct Before {
    Scope* scope;
    std::uint64_t number;
    KeySet included, excluded;
  };
  std::optional<Before> before_;
};

}  // namespace limpid::detail::functional
