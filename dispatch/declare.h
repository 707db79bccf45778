// How the library declares its own operators; see docs/operators.md. Internal to the library.
//
//   struct Cumsum {
//     static constexpr auto schema = "cumsum(Tensor self, int dim) -> Tensor | inplace out";
//     int64_t dim;
//     Spec shape(Operands in) const;
//   };
#pragma once

#include <limpid/dispatch/read_operator.h>

namespace limpid {
namespace detail {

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
  if constexpr (requires { &Op::decompose; }) {
    op.decompose = [](const void* self, Operands in) {
      return Results{unerase<Op>(self).decompose(in)};
    };
  }
  if constexpr (requires { Op::in_place_name; }) {
    op.names[static_cast<int>(Form::InPlace)] = Op::in_place_name;
  }
}

template <class Op>
void declare_one() {
  constexpr bool kIsView = requires { &Op::view; };
  std::unique_ptr<Operator> op = read_operator<Op>(traits_of<Op>() | (kIsView ? kView : 0));
  read_rules<Op>(*op);
  declared<Op> = &add_operator(std::move(op));
}

}  // namespace detail

template <class... Ops>
void declare() {
  (detail::declare_one<Ops>(), ...);
}

}  // namespace limpid
