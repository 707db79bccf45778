// All that a thread has functionalized since its outermost guard began.
//
// A tensor in the scope has eager's geometry and storage identity, and the scope knows its value,
// whose layout means nothing. A result is known by its storage, which has no bytes yet; a view by
// its wrapper; a tensor from outside by a table, so that one which is only read is left untouched.
#pragma once

#include "functionalize/functional_storage.h"

namespace limpid::detail::functional {

/// Where the values of adopted storages come from: by default, their memory.
class Outside {
 public:
  virtual ~Outside() = default;
  /// The storage's contents at `spec` before any write. Undefined for its memory.
  virtual Tensor value(Storage& /*storage*/, const Spec& /*spec*/) { return {}; }
  /// Whether a tensor with this geometry is to have a value of its own, rather than be a window.
  virtual bool offers(const Storage& /*storage*/, const Spec& /*spec*/) { return true; }
  /// The bytes that the base is to hold when it is widened to hold `needed`.
  virtual Bytes reach(const Storage& storage, Bytes /*needed*/) { return {0, storage.size()}; }
};

/// Hangs on a tensor whose geometry comes from a view in the scope.
struct Wrapper final : LayerState, Listed<Wrapper> {
  TensorImpl* tensor = nullptr;
  FunctionalStorage* storage = nullptr;
  /// Null if no chain says where the tensor lies, as after `as_strided`.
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
  /// Writes nothing: a storage made in the scope that has not been given bytes is left without.
  ~Scope();

  /// The scope that the thread's calls go to, or null.
  static Scope* current() { return current_; }
  /// Hands the thread back to what it had before, and takes it again.
  void leave();
  void enter();

  Outside& outside() const { return outside_; }
  /// A result with eager's geometry, on a new storage.
  Tensor wrap(const Spec& spec, Tensor value);
  /// Gives a tensor a place on a storage, after it was made as a view or changed into one.
  void attach(const Tensor& tensor, FunctionalStorage& storage, Ref<ViewNode> node);

  /// Adopts the storage if it is from outside.
  FunctionalStorage& storage_of(const Tensor& tensor);
  /// Null for a storage from outside that the scope has not met.
  FunctionalStorage* find(const Storage& storage) const;
  /// The tensor must have elements.
  static ViewNode& node_of(const Tensor& tensor, FunctionalStorage& storage);
  /// Calls whatever brings the value up to date, beneath Functionalize.
  Tensor value_of(const Tensor& tensor);
  /// Refuses a write that the scope could not make, and gives the tensor a chain with an inverse.
  FunctionalStorage& prepare_write(const Tensor& tensor);

  const List<FunctionalStorage>& made() const { return made_; }
  /// The write-back: brings all memory up to date, and leaves the scope empty. If a step fails, the
  /// others are still taken, and then the first failure is thrown.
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
  /// What may still be adopted before the table is searched for storages that only it holds.
  int64_t sweep_credit_;

  struct Before {
    Scope* scope;
    std::uint64_t number;
    KeySet included, excluded;
  };
  std::optional<Before> before_;
};

}  // namespace limpid::detail::functional
