#include <limpid/optim/options.h>

#include <limpid/dispatch/keys.h>
#include <limpid/interop/archive.h>
#include <limpid/ops/functions/creation.h>
#include <limpid/optim/optimizer.h>
#include "core/check.h"

#include <algorithm>
#include <cmath>
#include <variant>

namespace limpid::optim {

/// One option, for the code that treats them all alike.
struct OptionField {
  IValue get() const;
  /// Throws if the value is of another kind.
  void set(const IValue& value) const;

  const char* name;
  std::variant<double*, bool*, int64_t*, std::optional<int64_t>*, std::optional<std::string>*>
      member;
  /// The range of a number.
  double least = 0, below = HUGE_VAL;
};

namespace {

using Fields = std::vector<OptionField>;

void assign(double& to, const IValue& value) { to = value.toDouble(); }
void assign(bool& to, const IValue& value) { to = value.toBool(); }
void assign(int64_t& to, const IValue& value) { to = value.toInt(); }
void assign(std::string& to, const IValue& value) { to = value.toStringRef(); }
template <class T>
void assign(std::optional<T>& to, const IValue& value) {
  if (value.isNone()) return to.reset();
  T given{};
  assign(given, value);
  to = std::move(given);
}

IValue boxed(const auto& value) { return value; }
template <class T>
IValue boxed(const std::optional<T>& value) {
  return value ? IValue(*value) : IValue();
}

[[noreturn]] void refuse_inherited(const char* method) {
  throw Error(method, "expected the derived class to override this method");
}

Fields adam_fields(auto& options) {
  return {{"beta1", &std::get<0>(options.betas()), 0, 1},
          {"beta2", &std::get<1>(options.betas()), 0, 1},
          {"eps", &options.eps()},
          {"weight_decay", &options.weight_decay()},
          {"amsgrad", &options.amsgrad()}};
}

}  // namespace

IValue OptionField::get() const {
  return std::visit([](const auto* value) { return boxed(*value); }, member);
}

void OptionField::set(const IValue& value) const {
  std::visit([&](auto* to) { assign(*to, value); }, member);
}

template <class Derived>
std::unique_ptr<OptimizerOptions> OptionsOf<Derived>::clone() const {
  return std::make_unique<Derived>(static_cast<const Derived&>(*this));
}

template <class Derived>
std::unique_ptr<OptimizerOptions> OptionsOf<Derived>::untouched() const {
  return std::make_unique<Derived>();
}

template class OptionsOf<SGDOptions>;
template class OptionsOf<AdamOptions>;
template class OptionsOf<AdamWOptions>;
template class OptionsOf<RMSpropOptions>;
template class OptionsOf<AdagradOptions>;
template class OptionsOf<LBFGSOptions>;

Fields SGDOptions::fields() {
  return {{"momentum", &momentum_},
          {"dampening", &dampening_, -HUGE_VAL},
          {"weight_decay", &weight_decay_},
          {"nesterov", &nesterov_}};
}
Fields AdamOptions::fields() { return adam_fields(*this); }
Fields AdamWOptions::fields() { return adam_fields(*this); }
Fields RMSpropOptions::fields() {
  return {{"alpha", &alpha_},
          {"eps", &eps_},
          {"weight_decay", &weight_decay_},
          {"momentum", &momentum_},
          {"centered", &centered_}};
}
Fields AdagradOptions::fields() {
  return {{"lr_decay", &lr_decay_},
          {"weight_decay", &weight_decay_},
          {"initial_accumulator_value", &initial_accumulator_value_},
          {"eps", &eps_}};
}
// A negative tolerance switches its test off.
Fields LBFGSOptions::fields() {
  return {{"max_iter", &max_iter_},
          {"max_eval", &max_eval_},
          {"tolerance_grad", &tolerance_grad_, -HUGE_VAL},
          {"tolerance_change", &tolerance_change_, -HUGE_VAL},
          {"history_size", &history_size_, 1},
          {"line_search_fn", &line_search_fn_}};
}

std::unique_ptr<OptimizerOptions> OptimizerOptions::clone() const { refuse_inherited("clone"); }
void OptimizerOptions::serialize(serialize::InputArchive&) { refuse_inherited("serialize"); }
void OptimizerOptions::serialize(serialize::OutputArchive&) const { refuse_inherited("serialize"); }
double OptimizerOptions::get_lr() const { refuse_inherited("get_lr"); }
void OptimizerOptions::set_lr(double) { refuse_inherited("set_lr"); }

std::unique_ptr<OptimizerParamState> OptimizerParamState::clone() const {
  refuse_inherited("clone");
}
void OptimizerParamState::serialize(serialize::InputArchive&) { refuse_inherited("serialize"); }
void OptimizerParamState::serialize(serialize::OutputArchive&) const {
  refuse_inherited("serialize");
}

// NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
BuiltinOptions& BuiltinOptions::operator=(const BuiltinOptions& other) {
  write_rate(other.get_lr());
  return *this;
}

void BuiltinOptions::set_lr(double lr) { write_rate(lr); }

// The tensor is filled even with the same number, so that `compile` sees one sequence of operators.
void BuiltinOptions::write_rate(double lr) const {
  if (tensor_.defined()) {
    if (detail::thread_state.included.has(Key::Capture)) {
      throw Error("set_lr",
                  "a rate that is set in a capture would be a constant; call set_lr or the "
                  "scheduler between calls, or write to the tensor optimizer.lr()");
    }
    version_ = tensor_.fill_(lr)._version();
  }
  number_ = written_ = lr;
}

double& BuiltinOptions::rate() const {
  if (tensor_.defined() && tensor_._version() != version_ && !tensor_.is_meta()) {
    number_ = written_ = tensor_.item<double>();
    version_ = tensor_._version();
  }
  return number_;
}

const Tensor& BuiltinOptions::rate_tensor(const TensorOptions& wanted) const {
  const auto suits = [&] {
    return detail::thread_state.is_active(Key::Meta) ||
           (tensor_.dtype() == wanted.dtype() && tensor_.device() == wanted.device());
  };
  if (!tensor_.defined() || !suits()) {
    tensor_ = scalar_tensor(written_ = rate(), wanted);
    version_ = tensor_._version();
  } else if (Scalar(number_) != Scalar(written_)) {  // As by `options.lr() *= 0.5`.
    write_rate(number_);
  }
  return tensor_;
}

// The rate comes last, and `set` reaches its tensor at the next `rate_tensor`.
Fields BuiltinOptions::all_fields() const {
  Fields all = const_cast<BuiltinOptions*>(this)->fields();
  all.push_back({"lr", &rate()});
  return all;
}

bool BuiltinOptions::equals(const BuiltinOptions& other) const {
  return std::ranges::equal(all_fields(), other.all_fields(), {}, &OptionField::get,
                            &OptionField::get);
}

void BuiltinOptions::inherit(const BuiltinOptions& defaults) {
  const auto plain = untouched();
  const Fields own = all_fields(), unset = static_cast<const BuiltinOptions&>(*plain).all_fields(),
               given = defaults.all_fields();
  const auto is_unset = [&](std::size_t i) { return own[i].get() == unset[i].get(); };
  // The two betas are one option.
  const bool has_betas = std::string_view(own[0].name) == "beta1";
  const bool keeps_betas = has_betas && !(is_unset(0) && is_unset(1));
  for (std::size_t i = keeps_betas ? 2 : 0; i < own.size(); ++i) {
    if (is_unset(i)) own[i].set(given[i].get());
  }
}

void BuiltinOptions::validate() const {
  for (const OptionField& field : all_fields()) {
    const IValue value = field.get();
    if (!value.isDouble() && !value.isInt()) continue;
    const double number = value.isInt() ? static_cast<double>(value.toInt()) : value.toDouble();
    require(number >= field.least && number < field.below,
            "expected {} to be at least {} and below {}, got {}", field.name, field.least,
            field.below, number);
  }
  if (const auto* sgd = dynamic_cast<const SGDOptions*>(this)) {
    require(!sgd->nesterov() || (sgd->momentum() > 0 && sgd->dampening() == 0),
            "nesterov needs a momentum, and no dampening");
  }
}

void BuiltinOptions::serialize(serialize::OutputArchive& archive) const {
  for (const OptionField& field : all_fields()) archive.write(field.name, field.get());
}

void BuiltinOptions::serialize(serialize::InputArchive& archive) {
  for (const OptionField& field : all_fields()) {
    IValue value;
    archive.read(field.name, value);
    field.set(value);
  }
  write_rate(number_);
}

}  // namespace limpid::optim
