#include <algorithm>
#include "core/layouts.h"

#include "generator.h"
#include "ingredients.h"

namespace limpid::fuzz {
namespace {

const Expression kPacked = GIVES(alias_copy(a));
const Expression kFitted = GIVES(fitted(a, dims, dtype));
const Expression kDrawn = GIVES(drawn(name, i, j, dtype));
const Expression kRelaid = GIVES(relaid(a, i != 0));

bool holds_floats(const Tensor& tensor) { return tensor.is_floating_point() && tensor.numel() > 0; }

// The library gives each carried value these strides, where a plain loop would leave it its own.
bool is_packed(const Tensor& tensor) {
  return tensor.strides() == Spec(tensor.sizes(), tensor.dtype()).strides;
}

}  // namespace

Tensor Chooser::take(std::optional<Variable> found, const Dims& sizes, DType dtype) {
  step_.operands.push_back(found ? *found : dice.fresh(sizes, dtype, /*may_learn=*/true));
  return dice.value(step_.operands.back());
}

Tensor Chooser::any() { return ranked(0); }

Tensor Chooser::ranked(int64_t rank) {
  return take(dice.find([&](const Tensor& each) { return each.dim() >= rank; }),
              Dims::filled(rank, 3), dice.usual_dtype());
}

Tensor Chooser::target(int64_t rank) {
  if (dice.one_in(10)) return ranked(rank);
  const auto is_writable = [&](const Tensor& each) {
    const Tensor base = each.is_view() ? Tensor(each.impl()->base) : each;
    return each.dim() >= rank && !each.spec().overlaps_itself() &&
           !(GradMode::is_enabled() && base.requires_grad() && base.is_leaf());
  };
  const std::optional<Variable> found = dice.find(is_writable);
  return found ? take(found)
               : constant(Dims::filled(std::max<int64_t>(rank, 1), 3), dice.usual_dtype());
}

Tensor Chooser::like(const Dims& sizes, DType dtype) {
  const auto fits = [&](const Tensor& each) {
    return each.sizes() == sizes && each.dtype() == dtype;
  };
  return take(dice.one_in(5) ? std::nullopt : dice.find(fits), sizes, dtype);
}

Tensor Chooser::fitting(const Tensor& other) {
  const auto fits = [&](const Tensor& each) { return broadcasts_to(each.sizes(), other.sizes()); };
  return take(dice.one_in(6) ? std::nullopt : dice.find(fits), other.sizes(), other.dtype());
}

Tensor Chooser::floats(int64_t rank) {
  const auto fits = [&](const Tensor& each) { return each.dim() >= rank && holds_floats(each); };
  return take(dice.find(fits), Dims::filled(rank, 3), dice.usual_dtype());
}

Tensor Chooser::image() {
  const auto fits = [](const Tensor& each) { return each.dim() == 4 && holds_floats(each); };
  const std::optional<Variable> found = dice.find(fits);
  return found ? take(found) : derived(dice.some_image(), dice.usual_dtype());
}

Tensor Chooser::constant(const Dims& sizes, DType dtype) { return take(dice.fresh(sizes, dtype)); }

Tensor Chooser::derived(const Dims& sizes, DType dtype) {
  const std::optional<Variable> source = dice.find(
      [&](const Tensor& each) { return is_floating(dtype) || !each.is_floating_point(); });
  if (!source) return like(sizes, dtype);
  return take(dice.add_sure({&kFitted, {*source}, {}, {.dims = sizes, .dtype = dtype}}));
}

Tensor Chooser::drawn(DType dtype, bool may_learn) {
  const Numbers own{.i = n.i, .j = std::ssize(step_.operands), .dtype = dtype, .name = n.name};
  const Variable operand = dice.add_source({&kDrawn, {}, {}, own}, may_learn);
  return take(dice.one_in(4) ? dice.add_sure({&kRelaid, {operand}, {}, {.i = dice.below(2)}})
                             : operand);
}

void Chooser::block() {
  step_.bodies.push_back(dice.block([&] { dice.add_some(dice.between(1, 4)); }));
}

void Chooser::attempted_block() {
  const detail::Setting<Variables> inside(dice.in_sight_, dice.in_sight_);
  const detail::Setting<bool> attempting(dice.is_in_attempt_, true);
  block();
  step_.results.push_back(dice.outcomes_.emplace_back(dice.declare({})));
}

Tensor Chooser::apart(const std::function<bool(const Tensor&)>& test) {
  const auto fits = [&](const Tensor& each) {
    return test(each) && std::ranges::none_of(step_.operands, [&](Variable other) {
             return each.is_alias_of(dice.value(other));
           });
  };
  return take(dice.find(fits), 3, dice.usual_dtype());
}

Tensor Chooser::unshared() {
  return apart([&](const Tensor& each) {
    return !each.is_view() &&
           std::ranges::count_if(dice.machine_.variables, [&](const Tensor& other) {
             return other.defined() && other.is_alias_of(each);
           }) == 1;
  });
}

Tensor Chooser::carried() { return apart(is_packed); }

Tensor Chooser::rows() {
  return apart([](const Tensor& each) { return each.dim() > 0 && each.size(0) > 0; });
}

// A write to one of two outer tensors that overlap is refused, so they seldom may.
Variables Chooser::closure() {
  Variables seen = step_.operands;
  for (const Variable candidate : dice.some_variables(3)) {
    const auto shares = [&](Variable other) {
      return dice.value(other).is_alias_of(dice.value(candidate));
    };
    if (dice.one_in(10) || std::ranges::none_of(seen, shares)) seen.push_back(candidate);
  }
  return {seen.begin() + std::ssize(step_.operands), seen.end()};
}

Tensors Chooser::body(const Tensors& samples, const Tensors& wanted, int64_t more) {
  if (step_.bodies.empty()) closure_ = closure();
  const detail::Setting<Variables> closed_over(dice.in_sight_, closure_);
  const detail::Setting<bool> inside(dice.is_in_body_, true);
  Tensors returned;
  step_.bodies.push_back(dice.function(samples, [&](const Variables&) {
    dice.add_some(dice.below(5));
    Variables results;
    for (const Tensor& model : wanted) {
      const std::optional<Variable> found = dice.find([&](const Tensor& each) {
        return each.sizes() == model.sizes() && each.dtype() == model.dtype();
      });
      const Variable result = found ? *found : dice.fresh(model.sizes(), model.dtype());
      results.push_back(is_packed(dice.value(result)) ? result
                                                      : dice.add_sure({&kPacked, {result}}));
    }
    for (const Variable result : dice.some_variables(more)) results.push_back(result);
    for (const Variable result : results) returned.push_back(dice.value(result));
    return results;
  }));
  return returned;
}

}  // namespace limpid::fuzz
