// Turns the struct that declares an operator into an Operator; see docs/operators.md.
//
//   struct Cumsum {
//     static constexpr auto schema = "cumsum(Tensor self, int dim) -> Tensor | inplace out";
//     int64_t dim;
//     Spec shape(Operands in) const;
//   };
//
// The struct is an aggregate whose fields are the schema's arguments other than tensors, in order.
#pragma once

#include <limpid/dispatch/registry.h>

namespace limpid {
namespace detail {

/// Calls `body` with each field of the aggregate. It has as many as it takes initialisers.
template <class Op, class Body>
auto with_fields(Op& op, const Body& body) {
  using T = std::remove_const_t<Op>;
  if constexpr (std::is_empty_v<T>) {
    return body();
  } else if constexpr (requires { T{{}, {}, {}, {}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e, f, g, h] = op;
    return body(a, b, c, d, e, f, g, h);
  } else if constexpr (requires { T{{}, {}, {}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e, f, g] = op;
    return body(a, b, c, d, e, f, g);
  } else if constexpr (requires { T{{}, {}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e, f] = op;
    return body(a, b, c, d, e, f);
  } else if constexpr (requires { T{{}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e] = op;
    return body(a, b, c, d, e);
  } else if constexpr (requires { T{{}, {}, {}, {}}; }) {
    auto& [a, b, c, d] = op;
    return body(a, b, c, d);
  } else if constexpr (requires { T{{}, {}, {}}; }) {
    auto& [a, b, c] = op;
    return body(a, b, c);
  } else if constexpr (requires { T{{}, {}}; }) {
    auto& [a, b] = op;
    return body(a, b);
  } else {
    auto& [a] = op;
    return body(a);
  }
}

template <class Op>
const Op& unerase(const void* attributes) {
  return *static_cast<const Op*>(attributes);
}

/// Throws unless the schema has `attributes` arguments other than tensors.
std::unique_ptr<Operator> make_operator(std::string_view schema, Traits traits,
                                        std::size_t attributes);
void add_composite(std::string_view schema, std::size_t parameters,
                   std::function<Results(std::span<const Argument>)> function);
Arguments collect(std::initializer_list<Argument> arguments);

Results as_results(const Tensor& result);
Results as_results(const std::vector<Tensor>& results);
Results as_results(const std::tuple<Tensor, Tensor>& results);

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

template <class Op>
void read_rules(Operator& op) {
  if constexpr (requires { &Op::view; }) {
    op.view = [](const void* self, Spec& spec) { unerase<Op>(self).view(spec); };
  } else {
    op.shape = apply_shape_rule<Op>;
  }
  if constexpr (requires { &Op::fits; }) {
    op.fits = [](const void* self, const Spec& spec) { return unerase<Op>(self).fits(spec); };
  }
  if constexpr (requires { &Op::inverse; }) {
    op.inverse = [](const void* self, const Spec& base) -> BoundOp {
      return unerase<Op>(self).inverse(base);
    };
  }
  if constexpr (requires { &Op::region; }) {
    op.region = [](const void* self) -> BoundOp { return unerase<Op>(self).region(); };
  }
  if constexpr (requires { &Op::without_self; }) {
    op.without_self = [](const void* self, const Spec& result, Operands others) {
      return unerase<Op>(self).without_self(result, others);
    };
  }
  if constexpr (requires { Op::in_place_name; }) {
    op.names[static_cast<int>(Form::InPlace)] = Op::in_place_name;
  }
}

template <class Op>
void read_fields(Operator& op) {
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
std::unique_ptr<Operator> read_operator() {
  Traits traits = 0;
  if constexpr (requires { Op::traits; }) traits = Op::traits;
  if constexpr (requires { &Op::view; }) traits |= kView;
  const Op sample{};
  const auto count = with_fields(sample, [](const auto&... fields) { return sizeof...(fields); });
  std::unique_ptr<Operator> op = make_operator(Op::schema, traits, count);
  read_rules<Op>(*op);
  read_fields<Op>(*op);
  return op;
}

}  // namespace detail

template <class... Ops>
void declare() {
  ((detail::declared<Ops> = &detail::add_operator(detail::read_operator<Ops>())), ...);
}

/// Makes a function that only calls other operators callable by name. Its parameters are the
/// schema's, and an `out` form comes for free.
template <class Result, class... Parameters>
void declare_composite(std::string_view schema, Result (*function)(Parameters...)) {
  detail::add_composite(schema, sizeof...(Parameters), [function](std::span<const Argument> given) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return detail::as_results(function(given[I].template to<std::decay_t<Parameters>>()...));
    }
    (std::index_sequence_for<Parameters...>());
  });
}

/// Sets the CPU kernel of a declared operator: `void(const Op&, Operands in, Operands out)`.
template <class Op, class Kernel>
void set_kernel(Kernel kernel) {
  detail::declared<Op>->kernel = [kernel](const void* self, Operands in, Operands out) {
    kernel(detail::unerase<Op>(self), in, out);
  };
}

}  // namespace limpid
