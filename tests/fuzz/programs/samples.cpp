// The phrases that call a row of the table of operators, so that every operator comes up.
#include "generator.h"
#include "ingredients.h"

namespace limpid::fuzz {
namespace {

/// Makes `name` and `i` those of a row that fits.
const Row& pick(Chooser& c, bool (*fits)(const Row&)) {
  while (true) {
    const Row& row = table()[c.dice.below(std::ssize(table()))];
    if ((row.has(test::kSizedByValues) && !c.dice.has_state()) || !fits(row)) continue;
    c.n.name = row.name;
    c.n.i = row.nth;
    return row;
  }
}

bool any(const Row&) { return true; }
bool has_in_place(const Row& row) { return row.op().schema.has_in_place && !row.op().has(kView); }
bool has_out(const Row& row) { return row.op().schema.has_out; }

/// Operands of the row's own sizes, and of its own elements where it needs special ones.
const Row& operands_for(Chooser& c, const Row& row) {
  const DType dtype = c.dice.some_dtype();
  for (const test::Recipe& recipe : row.recipes()) {
    if (takes_any_elements(recipe) && !c.dice.one_in(3)) {
      c.derived(recipe.sizes, dtype);
    } else {
      c.drawn(dtype, /*may_learn=*/!recipe.is_constant);
    }
  }
  return row;
}

/// Operands from among the variables, whatever their sizes.
void variables_for(Chooser& c, const Row& row, bool writes) {
  const std::vector<test::Recipe> recipes = row.recipes();
  const int64_t rank = row.op().has(kPointwise) ? 0 : std::ssize(recipes[0].sizes);
  const Tensor first = writes ? c.target(rank) : c.ranked(rank);
  for (std::size_t i = 1; i < recipes.size(); ++i)
    recipes[i].sizes == recipes[0].sizes ? c.like(first) : c.fitting(first);
}

void own_sizes(Chooser& c) { operands_for(c, pick(c, any)); }
void own_sizes_in_place(Chooser& c) { operands_for(c, pick(c, has_in_place)); }
void own_sizes_and_out(Chooser& c) {
  const Spec& result = operands_for(c, pick(c, has_out)).result;
  c.like(result.sizes, result.dtype == kFloat64 ? c.dice.usual_dtype() : result.dtype);
}

void any_sizes(Chooser& c) { variables_for(c, pick(c, takes_any_tensors), false); }
void any_sizes_in_place(Chooser& c) {
  const auto fits = [](const Row& row) { return has_in_place(row) && takes_any_tensors(row); };
  variables_for(c, pick(c, fits), true);
}

}  // namespace

std::vector<Phrase> samples() {
  return {{GIVES_EACH(sample(name, i, all)), own_sizes},
          {GIVES_EACH(sample(name, i, all)), own_sizes},
          {GIVES_EACH(sample(name, i, all)), own_sizes},
          {GIVES_EACH(sample(name, i, all)), any_sizes},
          {GIVES_EACH(sample(name, i, all)), any_sizes},
          {DOES(sample(name, i, all, Form::InPlace)), own_sizes_in_place},
          {DOES(sample(name, i, all, Form::InPlace)), any_sizes_in_place},
          {DOES(sample(name, i, all, Form::Out)), own_sizes_and_out}};
}

}  // namespace limpid::fuzz
