// Limited-memory BFGS on the parameters as one flat vector, with a line search for the strong Wolfe
// conditions. The constants and the tests for stopping are libtorch's.
#include <limpid/optim/optim.h>

#include <limpid/dispatch/keys.h>
#include <limpid/interop/archive.h>
#include <limpid/ops/functions/creation.h>
#include <limpid/ops/functions/manipulation.h>
#include <limpid/ops/functions/pointwise.h>
#include "core/check.h"
#include "ops/precision.h"

#include <algorithm>
#include <cmath>

namespace limpid::optim {
namespace {

double dot_of(const Tensor& a, const Tensor& b) { return a.dot(b).item<double>(); }
double largest(const Tensor& vector) { return vector.abs().max().item<double>(); }

Tensor flat_grad(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> parts;
  parts.reserve(parameters.size());
  for (const Tensor& each : parameters) {
    parts.push_back(
        ops::precise(each.grad().defined() ? each.grad() : zeros_like(each)).reshape(-1));
  }
  return cat(parts);
}

void advance(const std::vector<Tensor>& parameters, const Tensor& direction, double length) {
  int64_t start = 0;
  for (const Tensor& each : parameters) {
    each.add_(direction.narrow(0, start, each.numel()).view_as(each), length);
    start += each.numel();
  }
}

Tensor evaluate(const Optimizer::LossClosure& closure) {
  const AutoGradMode with_grad(true);
  return closure();
}

// A point on the line, at the distance `t`.
struct Point {
  double t, loss, slope;
  Tensor grad;
};

// Where the cubic with the values and slopes of both points has its minimum, kept within bounds.
double cubic_minimum(const Point& a, const Point& b, double least, double most) {
  const Point &left = a.t <= b.t ? a : b, &right = a.t <= b.t ? b : a;
  const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t);
  const double square = bend * bend - a.slope * b.slope;
  if (!(square >= 0)) return (least + most) / 2;
  const double root = std::sqrt(square);
  const double share = (right.slope + root - bend) / (right.slope - left.slope + 2 * root);
  return std::min(std::max(right.t - (right.t - left.t) * share, least), most);
}

class LineSearch {
 public:
  LineSearch(const std::vector<Tensor>& parameters, const Optimizer::LossClosure& closure,
             const Tensor& direction, Point start)
      : parameters_(parameters),
        closure_(closure),
        direction_(direction),
        start_(std::move(start)) {
    for (const Tensor& each : parameters) origin_.push_back(each.clone());
  }

  // Goes further and further until a point will do, or two points enclose one that will.
  Point run(double t) {
    Point previous = start_, next = visit(t);
    while (has_tries()) {
      if (is_too_high(next) || (evaluations > 2 && next.loss >= previous.loss))
        return narrow(previous, next);
      if (is_flat(next)) return next;
      if (next.slope >= 0) return narrow(previous, next);
      t = cubic_minimum(previous, next, next.t + 0.01 * (next.t - previous.t), 10 * next.t);
      previous = std::exchange(next, visit(t));
    }
    return start_.loss <= next.loss ? start_ : next;
  }

  int64_t evaluations = 0;

 private:
  bool has_tries() const { return evaluations <= 25; }
  bool is_too_high(const Point& point) const {
    return point.loss > start_.loss + 1e-4 * point.t * start_.slope;
  }
  bool is_flat(const Point& point) const { return std::abs(point.slope) <= -0.9 * start_.slope; }

  Point narrow(Point low, Point high) {
    const double reach = largest(direction_);
    if (!(low.loss <= high.loss)) std::swap(low, high);
    for (bool was_near_end = false; has_tries();) {
      const double least = std::min(low.t, high.t), most = std::max(low.t, high.t),
                   margin = 0.1 * (most - least);
      double t = cubic_minimum(low, high, least, most);
      // A trial near an end shrinks the interval little, so the second in a row is moved inwards.
      const bool is_near_end = std::min(most - t, t - least) < margin;
      const bool is_moved = is_near_end && (was_near_end || t >= most || t <= least);
      if (is_moved) t = most - t < t - least ? most - margin : least + margin;
      was_near_end = is_near_end && !is_moved;

      Point trial = visit(t);
      if (is_too_high(trial) || trial.loss >= low.loss) {
        high = std::move(trial);
        if (high.loss < low.loss) std::swap(low, high);
      } else {
        if (is_flat(trial)) return trial;
        if (trial.slope * (high.t - low.t) >= 0) high = low;
        low = std::move(trial);
      }
      if (std::abs(high.t - low.t) * reach < 1e-9) break;
    }
    return low;
  }

  Point visit(double t) {
    ++evaluations;
    advance(parameters_, direction_, t);
    try {
      const auto loss = evaluate(closure_).item<double>();
      const Tensor grad = flat_grad(parameters_);
      go_back();
      return {t, loss, dot_of(grad, direction_), grad};
    } catch (...) {
      go_back();
      throw;
    }
  }

  void go_back() const {
    for (std::size_t i = 0; i < origin_.size(); ++i) parameters_[i].copy_(origin_[i]);
  }

  const std::vector<Tensor>& parameters_;
  const Optimizer::LossClosure& closure_;
  const Tensor& direction_;
  Point start_;
  std::vector<Tensor> origin_;
};

LBFGSOptions& options_of(const std::vector<OptimizerParamGroup>& groups) {
  if (groups.size() != 1 || groups[0].params().empty()) {
    throw Error("LBFGS",
                text("expected one group, with parameters in it, got {} groups", groups.size()));
  }
  auto& options = dynamic_cast<LBFGSOptions&>(groups[0].options());
  if (const std::string search = options.line_search_fn().value_or("strong_wolfe");
      search != "strong_wolfe") {
    throw Error("LBFGS",
                text("expected no line_search_fn or \"strong_wolfe\", got \"{}\"", search));
  }
  return options;
}

}  // namespace

LBFGS::LBFGS(const Parameters& parameters, const LBFGSOptions& defaults)
    : Optimizer("LBFGS", parameters, defaults.clone()) {
  LBFGSOptions& options = options_of(param_groups_);
  if (!defaults.max_eval()) {
    options.max_eval(defaults.max_iter() * 5 / 4);
    static_cast<LBFGSOptions&>(*defaults_).max_eval(options.max_eval());
  }
  prepare_state();
}

// Minus the gradient, times the inverse Hessian that the secants imply: the two-loop recursion.
Tensor LBFGS::direction_for(const Tensor& grad) {
  std::vector<Secant>& secants = history_.secants;
  if (history_.last_grad.defined()) {
    const Tensor change = grad - history_.last_grad;
    if (const double product = dot_of(change, history_.last_move); product > 1e-10) {
      secants.push_back({history_.last_move, change, product});
      while (std::ssize(secants) > std::max<int64_t>(options_of(param_groups_).history_size(), 1))
        secants.erase(secants.begin());
    }
  }
  const Tensor direction = -grad;
  if (secants.empty()) return direction;
  std::vector<double> weights(secants.size());
  for (std::size_t i = secants.size(); i-- > 0;) {
    weights[i] = dot_of(secants[i].move, direction) / secants[i].product;
    direction.sub_(secants[i].change, weights[i]);
  }
  direction.mul_(secants.back().product / dot_of(secants.back().change, secants.back().change));
  for (std::size_t i = 0; i < secants.size(); ++i) {
    direction.add_(secants[i].move,
                   weights[i] - dot_of(secants[i].change, direction) / secants[i].product);
  }
  return direction;
}

Tensor LBFGS::step(LossClosure closure) {
  if (!closure) throw Error("LBFGS", "expected a closure that computes the loss and the gradients");
  const NoGradGuard no_grad;
  const LBFGSOptions& options = options_of(param_groups_);
  const std::vector<Tensor>& params = parameters();
  const Tensor first_loss = evaluate(closure);
  auto loss = first_loss.item<double>();
  Tensor grad = flat_grad(params);
  int64_t evaluations = 1;
  for (int64_t i = 1; i <= options.max_iter() && !(largest(grad) <= options.tolerance_grad());
       ++i) {
    const Tensor direction = direction_for(grad);
    double t = options.lr();
    if (!history_.last_grad.defined()) t *= std::min(1.0, 1 / grad.abs().sum().item<double>());
    history_.last_grad = grad;
    history_.last_move = direction * t;
    const double slope = dot_of(grad, direction), loss_before = loss;
    if (slope > -options.tolerance_change()) break;
    if (options.line_search_fn()) {
      LineSearch search(params, closure, direction, {0, loss, slope, grad});
      const Point found = search.run(t);
      advance(params, direction, found.t);
      history_.last_move = direction * found.t;
      loss = found.loss;
      grad = found.grad;
      evaluations += search.evaluations;
    } else {
      advance(params, direction, t);
      if (i == options.max_iter()) break;
      loss = evaluate(closure).item<double>();
      grad = flat_grad(params);
      ++evaluations;
    }
    if (evaluations >= options.max_eval().value_or(options.max_iter() * 5 / 4) ||
        largest(history_.last_move) <= options.tolerance_change() ||
        std::abs(loss - loss_before) < options.tolerance_change()) {
      break;
    }
  }
  return first_loss;
}

const NamedTensors& LBFGS::state() const {
  NamedTensors all = Optimizer::state();
  if (history_.last_grad.defined())
    all.insert({{"last_move", history_.last_move}, {"last_grad", history_.last_grad}});
  for (std::size_t i = 0; i < history_.secants.size(); ++i) {
    all[text("move.{}", i)] = history_.secants[i].move;
    all[text("change.{}", i)] = history_.secants[i].change;
  }
  // Names that stay keep their nodes, for whoever is iterating over an earlier result.
  std::erase_if(named_history_, [&](const auto& each) { return !all.contains(each.first); });
  for (const auto& [name, tensor] : all) named_history_[name] = tensor;
  return named_history_;
}

LBFGS::History LBFGS::take_history(NamedTensors& saved) const {
  const NoGradGuard no_grad;
  options_of(param_groups_);
  const Tensor model = flat_grad(param_groups_[0].params());
  const auto take = [&](const std::string& name) {
    const auto node = saved.extract(name);
    if (!node || !node.mapped().defined() || node.mapped().sizes() != model.sizes()) {
      throw Error("LBFGS",
                  text("expected the saved state to have `{}` of sizes {}", name, model.sizes()));
    }
    return node.mapped().to(model, false, /*copy=*/true);
  };
  if (!saved.contains("last_grad")) return {};
  History history{{}, take("last_move"), take("last_grad")};
  for (std::size_t i = 0; saved.contains(text("move.{}", i)); ++i) {
    const Tensor move = take(text("move.{}", i)), change = take(text("change.{}", i));
    history.secants.push_back({move, change, dot_of(change, move)});
  }
  return history;
}

void LBFGS::load_state(const NamedTensors& saved) {
  NamedTensors rest = saved;
  History history = take_history(rest);
  Optimizer::load_state(rest);
  history_ = std::move(history);
}

void LBFGS::load(serialize::InputArchive& archive) {
  NamedTensors saved = archive.tensors();
  History history = take_history(saved);
  Optimizer::load(archive);
  history_ = std::move(history);
}

}  // namespace limpid::optim
