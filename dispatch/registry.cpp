#include <limpid/dispatch/registry.h>

#include "core/check.h"
#include "core/mutex.h"

#include <algorithm>
#include <unordered_map>

namespace limpid {
namespace {

struct Registry {
  detail::Mutex mutex;
  std::vector<std::unique_ptr<Operator>> operators;
  std::unordered_map<std::string_view, NamedOperator> by_name;
  std::unordered_map<std::string_view, std::string_view> synonyms;
};

// Never destroyed, so that operators outlive every tensor with static lifetime.
Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

// The suffix goes before the overload: "add.Tensor" becomes "add_.Tensor".
std::string suffixed(std::string name, std::string_view suffix) {
  return name.insert(std::min(name.find('.'), name.size()), suffix);
}

// The operator's own name, for one that may be a synonym.
std::string canonical(std::string_view name) {
  const auto& synonyms = registry().synonyms;
  const std::string_view stem = name.substr(0, name.find('.'));
  for (const std::string_view head : {name, stem}) {
    const bool in_place = head.ends_with('_') && !synonyms.contains(head);
    const auto found = synonyms.find(head.substr(0, head.size() - in_place));
    if (found == synonyms.end()) continue;
    return suffixed(std::string(found->second), in_place ? "_" : "")
        .append(name.substr(head.size()));
  }
  return std::string(name);
}

std::vector<Form> public_forms(const Operator& op) {
  std::vector<Form> forms{op.plain_form};
  if (op.schema.has_in_place) forms.push_back(Form::InPlace);
  if (op.schema.has_out) forms.push_back(Form::Out);
  if (op.schema.has_copy || (op.writes_operands && op.shape)) forms.push_back(Form::Fresh);
  return forms;
}

// The usual mistake is a missing or wrong overload: "add" for "add.Tensor".
[[noreturn]] void refuse_unknown(std::string_view name) {
  const auto stem = [](std::string_view whole) { return whole.substr(0, whole.find('.')); };
  std::string overloads;
  for (const Operator* op : all_operators()) {
    for (const Form form : public_forms(*op)) {
      if (stem(op->name(form)) != stem(name)) continue;
      overloads += (overloads.empty() ? "" : ", ") + op->name(form);
    }
  }
  require(overloads.empty(), "unknown operator; use one of {}", overloads);
  fail("unknown operator; all_operators() lists them");
}

Arguments with_defaults(const Schema& schema, Arguments arguments) {
  const std::size_t given = arguments.size(), count = schema.parameters.size();
  require(given <= count, "expected at most {} arguments, got {}", count, given);
  for (std::size_t i = given; i < count; ++i) {
    const Schema::Parameter& parameter = schema.parameters[i];
    require(parameter.default_value.has_value(), "expected a value for `{}`", parameter.name);
    arguments.push_back(*parameter.default_value);
  }
  return arguments;
}

Results call_with(const Operator& op, Form form, const Arguments& arguments, const Tensor& out) {
  if (op.composite) return op.composite(arguments, form, out);
  std::vector<Tensor> operands;
  Arguments attributes;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Schema::Parameter& parameter = op.schema.parameters[i];
    if (!parameter.is_tensor) {
      attributes.push_back(arguments[i]);
    } else if (parameter.is_list) {
      std::ranges::copy(arguments[i].to<std::vector<Tensor>>(), std::back_inserter(operands));
    } else {
      operands.push_back(arguments[i].to<Tensor>());
    }
  }
  const BoundOp bound = op.decode(attributes);
  const Call call{
      .op = &op, .attributes = bound.attributes(), .operands = operands, .form = form, .out = &out};
  Results results = dispatch(call);
  if (results.empty()) {
    for (const Tensor* written : call.written()) results.push_back(*written);
  }
  return results;
}

}  // namespace

Operator::Operator(std::string_view line, Traits traits) : schema(line), traits(traits) {
  const std::string& plain = schema.name;
  writes_operands = std::ranges::any_of(schema.parameters, &Schema::Parameter::is_written);
  if (writes_operands) {
    plain_form = Form::InPlace;
    const std::size_t end = std::min(plain.find('.'), plain.size());
    const bool marked = plain[end - 1] == '_';
    names[0] = marked ? std::string(plain).erase(end - 1, 1) : suffixed(plain, "_functional");
    names[2] = plain;
  } else {
    if (has(kView)) plain_form = Form::View;
    names = {has(kView) ? suffixed(plain, "_copy") : plain, plain, suffixed(plain, "_"),
             plain + ".out"};
  }
}

void* Operator::store(const void* tag, std::shared_ptr<void> value) {
  std::erase_if(entries_, [tag](const auto& entry) { return entry.first == tag; });
  return entries_.emplace_back(tag, std::move(value)).second.get();
}

void detail::refuse_unregistered(std::string_view schema) {
  throw Error(schema.substr(0, schema.find('(')), "unknown operator; call register_operator first");
}

Operator& detail::add_operator(std::unique_ptr<Operator> op) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  const std::vector<Form> forms = public_forms(*op);
  for (const Form form : forms) {
    require(!all.by_name.contains(op->name(form)), "there is already an operator named {}",
            op->name(form));
  }
  for (const Form form : forms) all.by_name.emplace(op->name(form), NamedOperator{op.get(), form});
  return *all.operators.emplace_back(std::move(op));
}

void detail::add_synonym(std::string_view synonym, std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  registry().synonyms.emplace(synonym, name);
}

std::optional<NamedOperator> find_operator(std::string_view name) {
  detail::ensure_builtins();
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  auto found = all.by_name.find(name);
  if (found == all.by_name.end()) found = all.by_name.find(canonical(name));
  return found == all.by_name.end() ? std::nullopt : std::optional(found->second);
}

std::vector<const Operator*> all_operators() {
  detail::ensure_builtins();
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  std::vector<const Operator*> operators;
  operators.reserve(all.operators.size());
  for (const auto& op : all.operators) operators.push_back(op.get());
  return operators;
}

std::vector<Tensor> call_by_name(std::string_view name, const Arguments& arguments) {
  return with_op_name(name, [&] {
    const std::optional<NamedOperator> found = find_operator(name);
    if (!found) refuse_unknown(name);
    Arguments own = arguments;
    Tensor out;
    if (found->form == Form::Out) {
      require(!own.empty(), "expected a value for `out`");
      out = own.back().to<Tensor>();
      own.pop_back();
    }
    const Results results =
        call_with(*found->op, found->form, with_defaults(found->op->schema, std::move(own)), out);
    return std::vector<Tensor>(results.begin(), results.end());
  });
}

}  // namespace limpid
