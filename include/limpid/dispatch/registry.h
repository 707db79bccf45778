// Finding and calling operators by name.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid {

/// An operator in one of its forms, which is what a name such as "add_.Tensor" means.
struct NamedOperator {
  const Operator* op;
  Form form;
};

std::optional<NamedOperator> find_operator(std::string_view name);

/// Every operator, composites included, in the order of declaration.
std::vector<const Operator*> all_operators();

/// `call_by_name("add_.Scalar", {x, 1})`. The arguments are the schema's, then any `out`; trailing
/// ones with defaults may be omitted. A call with no result returns the tensors that it wrote.
std::vector<Tensor> call_by_name(std::string_view name, const Arguments& arguments);

namespace detail {

/// Registers the operator permanently. Throws if one of its names is already in use.
Operator& add_operator(std::unique_ptr<Operator> op);

/// Lets `synonym` stand for `name`, which is either a whole name or the part before an overload's.
/// In-place forms follow: "clip" for "clamp" makes "clip_.Tensor" mean "clamp_.Tensor". Both must
/// be literals.
void add_synonym(std::string_view synonym, std::string_view name);

}  // namespace detail
}  // namespace limpid
