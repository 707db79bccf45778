// A program makes some tensors, calls a function on them, and then goes on with the results, so
// that their aliasing and histories show. It may call the function again, on other tensors or
// with other C++ state.
#include "generator.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ingredients.h"

namespace limpid::fuzz {
namespace {

const Expression kNumbers = GIVES(numbers(dims, i, dtype));
const Expression kTwin = GIVES(twin(a, i).requires_grad_(j != 0));
const Expression kLeaf = DOES(a.requires_grad_());
const Expression kClone = GIVES(a.clone());
const Expression kWrap = DOES(f = trial.wrap(first));
const Expression kCall = GIVES_EACH(f(all));
const Expression kObserve = DOES(trial.observe(all));
const Expression kBackward = DOES(loss_of(all).backward({}, true));
const Expression kAttempt = GIVES(trial.attempt(block));
const Expression kWithoutGrad = DOES(trial.with_grad(false, block));
const Expression kGuarded = DOES(trial.guarded(static_cast<Remove>(i), block));

constexpr std::array<int64_t, kTopicCount> kUsualWeights{20, 4, 4, 14, 24, 2, 4, 5,
                                                         4,  1, 0, 2,  2,  0, 0, 0};
constexpr int kDeepest = 3;

}  // namespace

Generator::Generator(std::uint64_t seed)
    : bits_(seed),
      most_elements_(one_in(4000) ? kMostElements
                     : one_in(60) ? kManyElements
                                  : kFewElements),
      has_gradients_(one_in(2)) {
  for (std::size_t topic = 0; topic < weights_.size(); ++topic) {
    const bool is_staple = topic == kViews || topic == kWrites || topic == kReads;
    weights_[topic] = kUsualWeights[topic] * between(is_staple ? 1 : 0, 2);
  }
  if (!has_gradients_) weights_[kGradients] = weights_[kLeaves] = 0;
  weights_[kControl] = one_in(6) ? 12 : 0;
  weights_[kState] = one_in(3) ? 16 : 0;
  weights_[kLayers] = one_in(3) || is_large() ? 20 * between(1, 3) : 0;
  weights_[kSamples] = one_in(3) ? 20 * between(1, 3) : 0;
  // Compiled code has the most paths of its own for float32.
  if (one_in(2) || (is_large() && one_in(2))) usual_dtype_ = kFloat32;
  if (one_in(10)) usual_dtype_ = one_in(2) ? kFloat16 : kBFloat16;
  // These would tell that control flow gives a history for the course not taken, too.
  if (weights_[kControl] > 0 && has_gradients_) weights_[kLeaves] = weights_[kStorageViews] = 0;
}

Dims Generator::some_sizes() {
  if (most_elements_ == kMostElements && !one_in(4))
    return one_in(2) ? Dims{300, 300} : Dims{3, 170, 257};
  if (is_large() && !one_in(4)) return {between(1, 70), between(1, 70)};
  Dims sizes = Dims::filled(one_in(12) ? 0 : between(1, 3), between(2, 4));
  for (int64_t& size : sizes) {
    if (one_in(2)) size = one_in(30) ? 0 : between(1, 5);
  }
  return sizes;
}

Dims Generator::some_image() {
  const int64_t side = most_elements_ == kMostElements ? 48 : is_large() ? 12 : 5;
  return {between(1, 2), some_channels(), between(2, side), between(2, side)};
}

int64_t Generator::some_channels() {
  constexpr int64_t kWide[]{3, 8, 16, 32, 35, 64};
  return is_large() ? kWide[below(std::size(kWide))] : between(1, 4);
}

DType Generator::some_dtype() {
  return one_in(4) ? kAllDTypes[below(std::size(kAllDTypes))] : usual_dtype_;
}

DType Generator::some_float() {
  constexpr DType kFloats[]{kFloat64, kFloat64, kFloat32, kFloat32, kFloat16, kBFloat16};
  return kFloats[below(std::size(kFloats))];
}

Variable Generator::declare(const Tensor& tensor) {
  const auto variable = static_cast<Variable>(machine_.variables.size());
  machine_.variables.push_back(tensor);
  if (tensor.defined()) in_sight_.push_back(variable);
  return variable;
}

std::optional<Variable> Generator::find(const Test& test) {
  Variables fit;
  for (const Variable variable : in_sight_) {
    if (value(variable).defined() && test(value(variable))) fit.push_back(variable);
  }
  if (fit.empty()) return std::nullopt;
  const int64_t first = below(std::ssize(fit)), second = below(std::ssize(fit));
  return fit[std::max(first, second)];
}

Variable Generator::fresh(const Dims& sizes, DType dtype, bool may_learn) {
  return add_source({&kNumbers, {}, {}, {.i = below(100), .dims = sizes, .dtype = dtype}},
                    may_learn);
}

Variable Generator::add_source(Step step, bool may_learn) {
  const bool is_closed_over = is_in_function_ && !is_in_body_ && one_in(2);
  const detail::Setting<std::vector<Step>*> place(steps_, is_closed_over ? outermost_ : steps_);
  const Variable source = add_sure(std::move(step));
  if (!is_closed_over) return source;
  if (may_learn && has_gradients_ && value(source).is_floating_point() && one_in(2))
    add({&kLeaf, {source}});
  return closed_over_.emplace_back(source);
}

Variables Generator::some_variables(int64_t count) {
  Variables chosen;
  while (count-- > 0 && !in_sight_.empty()) {
    chosen.push_back(find([](const Tensor&) { return true; }).value_or(in_sight_[0]));
  }
  return chosen;
}

Variable Generator::add_sure(Step step) {
  step.results = {declare(machine_.evaluate(step).at(0))};
  return steps_->emplace_back(std::move(step)).results[0];
}

bool Generator::add(Step step) {
  Tensors results;
  try {
    if (!step.expression->has_block()) results = machine_.evaluate(step);
  } catch (const Error& error) {
    add_refused(std::move(step), error.what());
    return false;
  } catch (const Abandonment&) {
    return false;
  }
  // A NaN would soon be in every variable, and hide all else.
  const auto is_unfit = [&](const Tensor& each) {
    if (!each.defined() || std::ranges::any_of(step.operands, [&](Variable operand) {
          return value(operand).is_same(each);
        }))
      return false;
    return each.numel() > most_elements_ || each.dim() > 5 ||
           !std::ranges::all_of(each.to_vector<double>(),
                                [](double x) { return std::isfinite(x); });
  };
  if (std::ranges::any_of(results, is_unfit)) return false;
  if (step.expression != &kCall && results.size() > 4) results.resize(4);
  for (const Tensor& result : results) step.results.push_back(declare(result));
  steps_->push_back(std::move(step));
  return true;
}

// A graph cannot catch what depends on data, so such a refusal always ends the function.
void Generator::add_refused(Step step, std::string_view refusal) {
  if (is_in_body_) return;
  const bool can_be_caught = !depends_on_data(refusal) || !is_in_function_;
  if (is_in_attempt_ ? can_be_caught : is_in_function_ && one_in(can_be_caught ? 40 : 4)) {
    steps_->push_back(std::move(step));
  } else if (can_be_caught && one_in(3)) {
    outcomes_.push_back(declare({}));
    steps_->push_back({&kAttempt, {}, {outcomes_.back()}, {}, {{.steps = {std::move(step)}}}});
  }
}

void Generator::add_one(Topic topic) {
  constexpr Topic kNested[]{kBlocks, kControl, kAttempts, kState};
  // In a body these would be refused, or could tell a stand-in from the plain loop's tensor.
  constexpr Topic kNotInBodies[]{kStorageViews, kMetadata, kGradients, kFaults, kAttempts};
  if (depth_ >= kDeepest && std::ranges::count(kNested, topic) > 0) return;
  // That would leave a tensor a history of another shape.
  if (topic == kMetadata && has_gradients_ && !GradMode::is_enabled()) return;
  if (is_in_body_ && std::ranges::count(kNotInBodies, topic) > 0) return;
  const std::vector<Phrase>& phrases = vocabulary(topic);
  const Phrase& phrase = phrases[below(std::ssize(phrases))];
  Step step{&phrase.expression};
  Chooser chooser(*this, step);
  phrase.choose(chooser);
  add(std::move(step));
}

void Generator::add_some(int64_t count) {
  const int64_t total = std::accumulate(weights_.begin(), weights_.end(), int64_t{0});
  while (count-- > 0) {
    std::size_t topic = 0;
    for (int64_t roll = below(total); roll >= weights_[topic];) roll -= weights_[topic++];
    add_one(static_cast<Topic>(topic));
  }
}

Body Generator::block(const Block& fill) {
  Body body;
  const detail::Setting<std::vector<Step>*> inside(steps_, &body.steps);
  const detail::Setting<int> deeper(depth_, depth_ + 1);
  fill();
  return body;
}

Body Generator::function(const Tensors& samples,
                         const std::function<Variables(const Variables&)>& fill) {
  const detail::Setting<Variables> inside(in_sight_, in_sight_);
  Variables parameters, results;
  for (const Tensor& sample : samples) parameters.push_back(declare(sample));
  Body body = block([&] { results = fill(parameters); });
  return {parameters, std::move(body.steps), results};
}

void Generator::add_inputs() {
  for (int64_t count = between(1, 3); count > 0; --count) {
    const Dims sizes = in_sight_.empty() || one_in(2)
                           ? (weights_[kLayers] > 0 && one_in(2) ? some_image() : some_sizes())
                           : value(0).sizes();
    const Variable base = fresh(sizes, some_dtype());
    if (!has_gradients_ || one_in(3) || !value(base).is_floating_point()) continue;
    add({&kLeaf, {base}});
    if (one_in(2)) add({&kClone, {base}});
  }
  for (int64_t count = below(4); count > 0; --count)
    add_one(weights_[kStorageViews] > 0 && one_in(6) ? kStorageViews : kViews);
  if (one_in(4)) add_some(2);
}

// Choosing the function's steps has run it, so that stands for its first call.
void Generator::add_function(const Variables& arguments) {
  Tensors samples;
  for (const Variable argument : arguments) samples.push_back(value(argument));
  const Body body = function(samples, [&](const Variables&) {
    const detail::Setting<bool> inside(is_in_function_, true);
    if (one_in(2)) in_sight_.erase(in_sight_.begin(), in_sight_.end() - std::ssize(samples));
    outcomes_.clear();
    add_some(between(1, one_in(8) ? 24 : 10));
    Variables results = some_variables(below(4));
    results.insert(results.end(), outcomes_.begin(), outcomes_.end());
    return results;
  });
  in_sight_.insert(in_sight_.end(), closed_over_.begin(), closed_over_.end());
  steps_->push_back({&kWrap, {}, {}, {}, {body}});
  Step call{&kCall, arguments};
  for (const Variable result : body.results) call.results.push_back(declare(Tensor(value(result))));
  steps_->push_back(call);
  machine_.wrapped = [this, body](const Tensors& in) { return machine_.call(body, in); };
  if (one_in(8)) steps_->back() = {&kGuarded, {}, {}, {.i = below(2)}, {{.steps = {call}}}};
}

void Generator::add_call(const Variables& arguments) {
  const auto call = [&] {
    if (!add({&kCall, arguments})) steps_->push_back({&kCall, arguments});
  };
  if (one_in(5) && !(has_gradients_ && weights_[kMetadata] > 0)) {
    const NoGradGuard no_grad;
    add({&kWithoutGrad, {}, {}, {}, {block(call)}});
  } else if (one_in(6)) {
    add({&kGuarded, {}, {}, {.i = below(2)}, {block([&] { add_some(1), call(), add_some(1); })}});
  } else {
    call();
  }
}

void Generator::add_aftermath() {
  add({&kObserve, in_sight_});
  const int64_t count = below(3);
  add_some(count);
  for (int64_t passes = has_gradients_ ? between(1, 2) : 0; passes > 0; --passes) {
    const Step pass{&kBackward, one_in(3) ? in_sight_ : some_variables(2)};
    if (std::ranges::none_of(pass.operands, [&](Variable v) {
          return value(v).defined() && value(v).requires_grad();
        }))
      continue;
    steps_->push_back({&kAttempt, {}, {}, {}, {{.steps = {pass}}}});
  }
  if (count > 0 || has_gradients_) add({&kObserve, in_sight_});
}

// The same tensors again, new ones of the same geometry, or any others that have the sizes.
Variables Generator::other_arguments(const Variables& arguments) {
  Variables others = arguments;
  for (Variable& other : others) {
    const Spec spec = value(other).spec();
    if (one_in(3)) {
      other = add_sure(
          {&kTwin, {other}, {}, {.i = below(100), .j = value(other).requires_grad() ? 1 : 0}});
    } else if (one_in(2)) {
      other = find([&](const Tensor& each) {
                return each.sizes() == spec.sizes && each.dtype() == spec.dtype;
              }).value_or(other);
    }
  }
  return others;
}

Program Generator::write() {
  Program program;
  steps_ = outermost_ = &program.steps;
  program.has_state = has_state();
  program.is_large = is_large();
  add_inputs();
  const Variables arguments = some_variables(between(1, 3));
  add_function(arguments);
  add_aftermath();
  if (one_in(2)) {
    add_call(other_arguments(arguments));
    add_aftermath();
  }
  for (int64_t calls = program.has_state ? between(2, 5) : 0; calls > 0; --calls) {
    add_call(one_in(4) ? other_arguments(arguments) : arguments);
    if (calls == 1 || one_in(3)) add({&kObserve, in_sight_});
  }
  program.variable_count = static_cast<Variable>(machine_.variables.size());
  return program;
}

Program generate(std::uint64_t seed) {
  manual_seed(0);
  return Generator(seed).write();
}

}  // namespace limpid::fuzz
