// Turns the struct that declares an operator into an Operator. The struct is an aggregate whose
// fields are the schema's arguments other than tensors, in order.
#pragma once

#include <limpid/dispatch/fields.h>
#include <limpid/dispatch/registry.h>

namespace limpid::detail {

template <class Op>
const Op& unerase(const void* attributes) {
  return *static_cast<const Op*>(attributes);
}

/// Throws unless the schema has `attributes` arguments other than tensors.
std::unique_ptr<Operator> make_operator(std::string_view schema, Traits traits,
                                        std::size_t attributes);
Arguments collect(std::initializer_list<Argument> arguments);

template <class Op>
void apply_shape_rule(const void* self, Operands in, Specs& results) {
  const auto rule = [&] { return unerase<Op>(self).shape(in); };
  if constexpr (std::is_same_v<decltype(rule()), Spec>) {
    results.emplace_result_of(rule);
  } else if constexpr (std::is_void_v<decltype(rule())>) {
    rule();
  } else {
    results = rule();
  }
}

template <class Field>
Likeness compare_fields(const Field& a, const Field& b) {
  if constexpr (is_optional<Field>) {
    return a && b ? compare_fields(*a, *b) : a || b ? Likeness::Different : Likeness::Equal;
  } else if constexpr (std::is_floating_point_v<Field>) {
    return compare_fields(Scalar(a), Scalar(b));  // By bits, so that -0.0 is not 0.0.
  } else if (a == b) {
    return Likeness::Equal;
  } else if constexpr (std::is_same_v<Field, Scalar>) {
    return a.dtype() == b.dtype() ? Likeness::OtherNumbers : Likeness::Different;
  } else {
    return std::is_same_v<Field, int64_t> ? Likeness::OtherNumbers : Likeness::Different;
  }
}

template <class Op>
void read_fields(Operator& op) {
  op.compare = [](const void* self, const void* other) {
    return with_fields(unerase<Op>(self), [other](const auto&... own) {
      return with_fields(unerase<Op>(other), [&](const auto&... others) {
        Likeness worst = Likeness::Equal;
        for (const Likeness each : {Likeness::Equal, compare_fields(own, others)...}) {
          if (each > worst) worst = each;
        }
        return worst;
      });
    });
  };
  op.bind = [](const void* self) { return BoundOp(*declared<Op>, unerase<Op>(self)); };
  op.encode = [](const void* self) {
    return with_fields(unerase<Op>(self),
                       [](const auto&... fields) { return collect({Argument(fields)...}); });
  };
  op.decode = [](std::span<const Argument> attributes) {
    Op decoded{};
    with_fields(decoded, [&]<class... Fields>(Fields&... fields) {
      [[maybe_unused]] const Argument* next = attributes.data();
      ((fields = next++->to<Fields>()), ...);
    });
    return BoundOp(*declared<Op>, std::move(decoded));
  };
}

template <class Op>
constexpr Traits traits_of() {
  if constexpr (requires { Op::traits; }) return Op::traits;
  return 0;
}

/// An Operator with its schema and attribute functions, but no rules yet.
template <class Op>
std::unique_ptr<Operator> read_operator(Traits traits) {
  const Op sample{};
  const auto count = with_fields(sample, [](const auto&... fields) { return sizeof...(fields); });
  std::unique_ptr<Operator> op = make_operator(Op::schema, traits, count);
  read_fields<Op>(*op);
  return op;
}

}  // namespace limpid::detail
