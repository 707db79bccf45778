// An operator as the dispatcher sees it, made from the small struct that declares it.
//
// In-place, out= and view-copy variants are forms of a call to one operator, not separate
// operators. A higher layer attaches its data, such as a kernel or a derivative, as an entry of its
// own type. Nothing here changes once the operator is in use.
#pragma once

#include <limpid/dispatch/schema.h>

#include <array>
#include <atomic>

namespace limpid {

/// The tensor arguments in schema order, with lists flattened. An absent one is undefined.
using Operands = std::span<const Tensor>;
using Results = detail::SmallVector<Tensor, 4>;
using Specs = detail::SmallVector<Spec, 3>;

enum class Form : std::uint8_t {
  Fresh,    ///< Pure, with results in fresh storage: `add`, `select_copy`.
  View,     ///< Pure, with a result on the operand's storage: `select`.
  InPlace,  ///< Writes operands: `add_`. For a view, changes the tensor's geometry: `t_`.
  Out,      ///< Writes the result to a given tensor: `add.out`.
};

/// Properties that the layers may rely on. A pass may test any of them; a custom operator may
/// declare only kExpensive and kSideEffect.
using Traits = std::uint32_t;
/// Each element of the result comes from the same element of each broadcast operand.
inline constexpr Traits kPointwise = 1 << 0;
/// The result is operand 0 with some elements changed, as with `index_put`.
inline constexpr Traits kUpdate = 1 << 1;
/// Only the geometry and dtype of operand 0 matter, as with `fill`.
inline constexpr Traits kIgnoresSelf = 1 << 2;
/// The destination, in place or `out=`, may have any dtype that the result can be cast to.
inline constexpr Traits kCasts = 1 << 3;
inline constexpr Traits kRandom = 1 << 4;
/// The result's sizes depend on values. The kernel resizes it, and Meta refuses the operator.
inline constexpr Traits kDataDependent = 1 << 5;
/// Too costly to recompute in order to save memory, such as a matrix product.
inline constexpr Traits kExpensive = 1 << 6;
/// Calls the graphs among its attributes.
inline constexpr Traits kHigherOrder = 1 << 7;
/// Set for a struct with a `view` rule.
inline constexpr Traits kView = 1 << 8;
/// A view whose elements may overlap, as with `expand`.
inline constexpr Traits kRepeats = 1 << 9;
/// A view of the storage rather than of its operand's elements, as `as_strided` is.
inline constexpr Traits kAddressesStorage = 1 << 10;
/// A view that grows the storage to fit.
inline constexpr Traits kGrows = 1 << 11;
/// A view that no gradient flows through.
inline constexpr Traits kDetaches = 1 << 12;
/// A view whose copy form accepts any strides.
inline constexpr Traits kReshapes = 1 << 13;
/// May throw because of its operands' values, as for a bad index; a pointwise operator only on
/// integers. Set for every custom operator, since its kernel may throw.
inline constexpr Traits kChecksValues = 1 << 14;
/// Has an effect besides returning results and writing operands, so calls are never dropped or
/// reordered. Set for an operator that has no result and writes nothing.
inline constexpr Traits kSideEffect = 1 << 15;

/// How the attributes of two calls of one operator compare.
enum class Likeness : std::uint8_t {
  Equal,
  OtherNumbers,  ///< Only numbers differ, and each is of the same kind: 0.1 and 0.2, not 1.
  Different,
};

class Operator;
struct Call;

namespace detail {
template <class Op>
inline Operator* declared = nullptr;

extern std::atomic<bool> builtins_installed;
/// Registers the built-in operators with every layer. Defined above them all, in builtins.cpp.
void install_builtins();
[[noreturn]] void refuse_unregistered(std::string_view schema);

inline void ensure_builtins() {
  if (!builtins_installed.load(std::memory_order_acquire)) install_builtins();
}
}  // namespace detail

template <class Op>
const Operator& operator_of() {
  detail::ensure_builtins();
  if (detail::declared<Op> == nullptr) detail::refuse_unregistered(Op::schema);
  return *detail::declared<Op>;
}

/// An operator and its own copy of the attributes: a call without the tensors. Cheap to copy.
class BoundOp {
 public:
  BoundOp() = default;
  template <class Op, class = decltype(Op::schema)>
  BoundOp(Op attributes) : BoundOp(operator_of<Op>(), std::move(attributes)) {}
  template <class Op>
  BoundOp(const Operator& op, Op attributes) : op_(&op) {
    if constexpr (!std::is_empty_v<Op>) {
      auto box = detail::make_ref<Box<Op>>(std::move(attributes));
      attributes_ = &box->attributes;
      box_ = std::move(box);
    }
  }

  explicit operator bool() const { return op_ != nullptr; }
  const Operator& op() const { return *op_; }
  const void* attributes() const { return attributes_; }
  /// The attributes if this is an `Op`, else null.
  template <class Op>
  const Op* as() const {
    return op_ == detail::declared<Op> ? static_cast<const Op*>(attributes_) : nullptr;
  }

 private:
  template <class Op>
  struct Box final : detail::LayerState {
    explicit Box(Op attributes) : attributes(std::move(attributes)) {}
    Op attributes;
  };
  static constexpr char kNoAttributes = 0;

  const Operator* op_ = nullptr;
  const void* attributes_ = &kNoAttributes;
  detail::Ref<detail::LayerState> box_;
};

namespace detail {

/// What an operator's struct declares. `attributes` points to the struct.
struct OperatorRules {
  void (*shape)(const void* attributes, Operands operands, Specs& results) = nullptr;
  void (*view)(const void* attributes, Spec& spec) = nullptr;
  bool (*fits)(const void* attributes, const Spec& spec) = nullptr;
  BoundOp (*inverse)(const void* attributes, const Spec& base) = nullptr;
  BoundOp (*region)(const void* attributes) = nullptr;
  Tensor (*without_self)(const void* attributes, const Spec& result, Operands others) = nullptr;
  /// Computes the results with other operators, for a backend that has no kernel for this one.
  Results (*decompose)(const void* attributes, Operands operands) = nullptr;
  BoundOp (*bind)(const void* attributes) = nullptr;
  /// Subgraphs are equal only to themselves.
  Likeness (*compare)(const void* attributes, const void* others) = nullptr;
  /// Convert the attributes to and from a list in schema order.
  Arguments (*encode)(const void* attributes) = nullptr;
  BoundOp (*decode)(std::span<const Argument> attributes) = nullptr;
};

/// Its address is a unique id for the type.
template <class Entry>
inline char entry_tag;

}  // namespace detail

class Operator : public detail::OperatorRules {
 public:
  Operator(std::string_view schema, Traits traits);

  /// Whether it has any of the traits.
  bool has(Traits wanted) const { return (traits & wanted) != 0; }
  template <class Op>
  bool is() const {
    return this == detail::declared<Op>;
  }
  bool equal(const void* attributes, const void* others) const {
    return compare(attributes, others) == Likeness::Equal;
  }
  /// Whether a call whose first result has this dtype may throw because of its operands' values.
  bool checks_values(DType result) const {
    return has(kChecksValues) && !(has(kPointwise) && is_floating(result));
  }
  /// "add_.Tensor", "add.Tensor.out", "select_copy.int".
  const std::string& name(Form form) const { return names[static_cast<int>(form)]; }

  /// A layer's entry, or null.
  template <class Entry>
  const Entry* entry() const {
    for (const auto& [tag, value] : entries_) {
      if (tag == &detail::entry_tag<Entry>) return static_cast<const Entry*>(value.get());
    }
    return nullptr;
  }
  /// Replaces any entry of the same type.
  template <class Entry>
  Entry& set_entry(Entry value) {
    return *static_cast<Entry*>(
        store(&detail::entry_tag<Entry>, std::make_shared<Entry>(std::move(value))));
  }

  Schema schema;
  std::array<std::string, 4> names;
  Traits traits;
  /// The form that the name in the schema refers to.
  Form plain_form = Form::Fresh;
  /// Whether the schema marks operands as written. The fresh form then returns their new values
  /// after the operator's own results.
  bool writes_operands = false;
  /// Only for a composite, which is a function that calls other operators. `out` is for Form::Out.
  std::function<Results(std::span<const Argument> arguments, Form form, const Tensor& out)>
      composite;
  /// Optional CPU fast path, tried when no other key wants the call; returns false to fall back. It
  /// calls no operator.
  bool (*fast_path)(const Call& call, Tensor& result) = nullptr;

 private:
  void* store(const void* tag, std::shared_ptr<void> value);

  std::vector<std::pair<const void*, std::shared_ptr<void>>> entries_;
};

}  // namespace limpid
