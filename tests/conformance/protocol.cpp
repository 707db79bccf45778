#include "protocol.h"

#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

namespace limpid::conformance {
namespace {

using Json = nlohmann::json;

Scalar read_number(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  return json.is_string() ? std::stod(json.get<std::string>()) : json.get<double>();
}

Dims read_dims(const Json& json) { return json.get<std::vector<int64_t>>(); }

DType read_dtype(const Json& json) {
  return dtype_named(json.at("dtype").get<std::string>()).value();
}

Term read_term(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_string()) return {json.get<std::string>()};
  if (json.contains("t")) return {.names = {json["t"].get<std::string>()}};
  if (json.contains("dtype")) return {read_dtype(json)};
  if (json.contains("float")) return {read_number(json["float"])};
  if (!json.is_array()) return {read_number(json)};
  if (json.empty() || json[0].is_number()) return {read_dims(json)};
  Term list{.is_list = true};
  for (const Json& item : json) {
    list.names.push_back(item.is_null() ? "" : item.at("t").get<std::string>());
  }
  return list;
}

Step read_step(const Json& json) {
  Step step{.op = json.at("op"),
            .results = json.value("out", std::vector<std::string>()),
            .no_grad = json.value("no_grad", false)};
  if (!find_operator(step.op)) abandon("unknown operator " + step.op);
  for (const Json& argument : json.at("args")) step.arguments.push_back(read_term(argument));
  return step;
}

Case read_case(const Json& json) {
  Case test{.name = json.at("name"), .outputs = json.at("outputs")};
  for (const Json& spec : json.at("storages")) {
    Storage storage{.dtype = read_dtype(spec), .requires_grad = spec.value("requires_grad", false)};
    for (const Json& element : spec.at("data")) storage.data.push_back(read_number(element));
    test.storages.push_back(storage);
  }
  for (const Json& spec : json.at("inputs")) {
    test.windows.push_back(
        {spec.at("name"),
         spec.at("storage"),
         {read_dims(spec.at("sizes")), read_dims(spec.at("strides")), spec.at("offset")}});
  }
  for (const Json& step : json.at("steps")) test.steps.push_back(read_step(step));
  return test;
}

Json spell_float(double number, DType dtype) {
  if (std::isnan(number)) return "nan";
  if (std::isinf(number)) return number > 0 ? "inf" : "-inf";
  if (dtype == kFloat64 || (number == std::trunc(number) && std::abs(number) < 0x1p53)) {
    return number;
  }
  std::ostringstream digits;
  digits.precision(9);  // As the cases have them: enough to tell any two float32 apart.
  digits << number;
  return std::stod(digits.str());
}

Json spell_values(const Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  if (!tensor.is_floating_point()) return tensor.to_vector<int64_t>();
  Json values = Json::array();
  for (const double number : tensor.to_vector<double>()) {
    values.push_back(spell_float(number, tensor.dtype()));
  }
  return values;
}

Json spell_geometry(const Tensor& tensor) {
  return {{"sizes", tensor.sizes().vec()},
          {"strides", tensor.strides().vec()},
          {"offset", tensor.storage_offset()}};
}

Json spell_each(const Tensors& tensors, const std::function<Json(const Tensor&)>& spell) {
  Json list = Json::array();
  for (const Tensor& tensor : tensors) list.push_back(spell(tensor));
  return list;
}

Json state_of(const Inputs& inputs) {
  return {{"inputs", spell_each(inputs.windows, spell_geometry)},
          {"storages", spell_each(inputs.flats, spell_values)}};
}

/// The position in `known` of a tensor on the same storage. A new storage is added to them.
std::size_t storage_number(const Tensor& tensor, Tensors& known) {
  for (std::size_t i = 0; i < known.size(); ++i) {
    if (known[i].is_alias_of(tensor)) return i;
  }
  known.push_back(tensor);
  return known.size() - 1;
}

}  // namespace

void for_each_case(Device device, const std::function<void(const Case&)>& body) {
  std::string line;
  for (int number = 1; std::getline(std::cin, line); ++number) {
    try {
      if (line.empty()) continue;
      Case test = read_case(Json::parse(line));
      test.device = device;
      body(test);
    } catch (const std::exception& fault) {
      abandon("line " + std::to_string(number) + ": " + fault.what());
    }
  }
}

std::string spell_state(const Inputs& inputs) { return state_of(inputs).dump(); }

std::string spell_answer(const Inputs& inputs, const Outcome& outcome) {
  Json answer = state_of(inputs);
  Tensors storages = inputs.flats;
  answer["outputs"] = spell_each(outcome.outputs, [&](const Tensor& output) {
    Json json = spell_geometry(output);
    json["dtype"] = name(output.dtype());
    json["storage"] = storage_number(output, storages);
    json["values"] = spell_values(output);
    return json;
  });
  if (inputs.has_gradients) {
    answer["grads"] =
        spell_each(inputs.leaves, [](const Tensor& leaf) { return spell_values(leaf.grad()); });
  }
  if (outcome.ops) answer["ops"] = *outcome.ops;
  return answer.dump();
}

std::string spell_refusal(const Error& error) { return Json{{"error", error.what()}}.dump(); }

}  // namespace limpid::conformance
