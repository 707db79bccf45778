// The operators that call graphs. Control flow goes to limpid's own, so that an export keeps it.
#include <limpid/dispatch/keys.h>
#include <limpid/graph/control_flow.h>
#include <limpid/ops/functions/creation.h>
#include <limpid/ops/functions/manipulation.h>
#include "core/check.h"
#include "functionalize/dynamic_sizes.h"
#include "interop/pt2/binding.h"

#include <algorithm>

namespace limpid::pt2 {
namespace {

using Tensors = std::vector<Tensor>;
using Values = std::span<const Argument>;

/// A node's graphs, and how many values each of its other operands was spread into.
struct Region {
  std::vector<std::shared_ptr<const Body>> bodies;
  std::vector<std::size_t> lengths;

  const Body& body(std::size_t i) const { return *bodies[i]; }
};

// A list of a node's may mix tensors and numbers. A body turns the numbers back.
Tensors tensors_of(Values values) {
  Tensors tensors;
  for (const Argument& value : values) tensors.push_back(as_tensor(value));
  return tensors;
}

Arguments joined(const Tensors& first, const Tensors& second = {}, Values rest = {}) {
  Arguments all(first.begin(), first.end());
  all.insert(all.end(), second.begin(), second.end());
  all.insert(all.end(), rest.begin(), rest.end());
  return all;
}

Arguments run_cond(const Region& region, Values in) {
  const auto branch = [&](std::size_t i) { return region.body(i)({in.begin() + 1, in.end()}); };
  const Scalar* known = std::get_if<Scalar>(&in[0].value());
  // A test of sizes must stay in a graph that is to serve other sizes too.
  if (known != nullptr && !detail::functional::traces_dynamic_sizes)
    return branch(known->toBool() ? 0 : 1);
  const Tensor pred = known != nullptr ? full({}, known->toBool() ? 1 : 0) : in[0].to<Tensor>();
  return joined(cond(
      pred.dtype() == kBool ? pred : pred.ne(0), [&] { return tensors_of(branch(0)); },
      [&] { return tensors_of(branch(1)); }));
}

Arguments run_while_loop(const Region& region, Values in) {
  const auto apply = [&](std::size_t i, const Tensors& carried) {
    return tensors_of(region.body(i)(joined(carried, {}, in.subspan(region.lengths[0]))));
  };
  const auto test = [&](const Tensors& carried) {
    const Tensors results = apply(0, carried);
    require(results.size() == 1, "expected one result of a loop's test, got {}", results.size());
    return results[0];
  };
  const auto step = [&](const Tensors& carried) {
    const Tensors results = apply(1, carried);
    require(results.size() == carried.size(), "expected {} results of a loop's body, got {}",
            carried.size(), results.size());
    return results;
  };
  return joined(while_loop(test, step, tensors_of(in.first(region.lengths[0]))));
}

Arguments scan_rows(const Body& body, Values in, std::size_t carried, std::size_t scanned) {
  const auto step = [&](const Tensors& carry, const Tensors& rows) {
    const Tensors results = tensors_of(body(joined(carry, rows, in.subspan(carried + scanned))));
    require(results.size() >= carried, "expected at least {} results of a loop's body, got {}",
            carried, results.size());
    const auto middle = results.begin() + std::ssize(carry);
    return std::pair(Tensors(results.begin(), middle), Tensors(middle, results.end()));
  };
  const auto [last, stacks] =
      scan(step, tensors_of(in.first(carried)), tensors_of(in.subspan(carried, scanned)));
  return joined(last, stacks);
}

Arguments run_scan(const Region& region, Values in) {
  return scan_rows(region.body(0), in, region.lengths[0], region.lengths[1]);
}

Arguments run_map(const Region& region, Values in) {
  return scan_rows(region.body(0), in, 0, region.lengths[0]);
}

// The rows are combined one after another, which gives what any other grouping does.
Arguments run_associative_scan(const Region& region, Values in) {
  const Tensors xs = tensors_of(in.first(region.lengths[0]));
  Tensors first, rest, results;
  for (const Tensor& x : xs) {
    if (x.size(0) > 1) first.push_back(x[0]);
    rest.push_back(x.slice(0, 1));
  }
  const auto step = [&](const Tensors& carry, const Tensors& rows) {
    const Tensors next = tensors_of(region.body(0)(joined(carry, rows, in.subspan(xs.size()))));
    require(next.size() == xs.size(), "expected {} results of a loop's body, got {}", xs.size(),
            next.size());
    return std::pair(next, next);
  };
  if (!first.empty()) rest = scan(step, first, rest).second;
  for (const Tensor& x : xs) results.push_back(cat({x.slice(0, 0, 1), rest[results.size()]}));
  return joined(results);
}

Arguments run_with_grad_mode(const Region& region, Values in) {
  const AutoGradMode mode(in[0].to<bool>());
  return region.body(0)({in.begin() + 1, in.end()});
}

// The reader has put the casts into the body.
Arguments run_with_autocast(const Region& region, Values in) {
  return region.body(0)({in.begin() + 4, in.end()});
}

struct HigherOrder {
  std::string_view name;
  /// The operands that it starts with: a graph, a list or one value.
  std::string_view form;
  Arguments (*run)(const Region&, Values);
};

constexpr HigherOrder kOperators[]{
    {"higher_order::cond", "vggl", run_cond},
    {"higher_order::while_loop", "ggll", run_while_loop},
    {"higher_order::scan", "glll", run_scan},
    {"higher_order::associative_scan", "gll", run_associative_scan},
    {"higher_order::map_impl", "gll", run_map},
    {"higher_order::wrap_with_set_grad_enabled", "vg", run_with_grad_mode},
    {"higher_order::wrap_with_autocast", "vvvvg", run_with_autocast},
};

char form_of(const Operand& operand) {
  if (operand.kind == Operand::Graph) return 'g';
  return operand.kind == Operand::Constant || operand.kind == Operand::Value ? 'v' : 'l';
}

}  // namespace

bool bind_higher_order(Node& node) {
  const auto* found = std::ranges::find(kOperators, node.name, &HigherOrder::name);
  if (found == std::end(kOperators)) return false;
  Region region;
  std::vector<Operand> spread;
  std::string form;
  for (const Operand& operand : node.operands) {
    form += form_of(operand);
    if (form.back() == 'g') region.bodies.push_back(operand.body);
    if (form.back() == 'v') spread.push_back(operand);
    if (form.back() == 'l') region.lengths.push_back(operand.items.size());
    spread.insert(spread.end(), operand.items.begin(), operand.items.end());
  }
  if (!form.starts_with(found->form)) throw Unsupported{node.name + " with such operands"};
  node.operands = std::move(spread);
  node.bodies = region.bodies;
  node.function = [region, run = found->run](Arguments& in) { return run(region, in); };
  return true;
}

}  // namespace limpid::pt2
