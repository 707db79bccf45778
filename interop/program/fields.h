// The names that a program's fields and choices have in a file. They are the format, so they stay
// whatever the structs come to be called. Internal to the library.
#pragma once

#include "interop/program/record.h"

#include <array>

namespace limpid::detail::record {

/// A field that version 1 lacks is Optional: `Field{"name", &Struct::name, Presence::Optional}`.
/// Where a file leaves it out, the member keeps its default value.
enum class Presence : std::uint8_t { Required, Optional };

template <class Struct, class T>
struct Field {
  const char* name;
  T Struct::*member;
  Presence presence = Presence::Required;
};

template <class Struct, class T, class... Rest>
Field(const char*, T Struct::*, Rest...) -> Field<Struct, T>;

/// A tuple of Fields for a struct, and for an enum its names in order. A dtype has its own name.
template <class T>
inline constexpr auto kFormat = nullptr;

// clang-format off
template <> inline constexpr auto kFormat<Form> = std::array{"fresh", "view", "in_place"};
template <> inline constexpr auto kFormat<InputKind> = std::array{
    "user", "parameter", "buffer", "constant", "generator", "gradient", "storage", "saved",
    "tangent"};
template <> inline constexpr auto kFormat<OutputKind> = std::array{
    "user", "user_mutation", "buffer_mutation", "gradient", "storage", "saved"};
template <> inline constexpr auto kFormat<Plan::Route::Kind> = std::array{
    "argument", "held", "generator", "base_of", "gradient_of"};
template <> inline constexpr auto kFormat<Plan::Outcome::History> = std::array{
    "unchanged", "none", "leaf", "backward"};
template <> inline constexpr auto kFormat<HeldTensor::History> = std::array{
    "none", "leaf", "computed"};

template <> inline constexpr auto kFormat<sizes::Expression::Op> = std::array{
    "add", "subtract", "multiply", "floor_divide", "remainder", "min", "max", "divide", "sqrt",
    "log", "number", "size"};

template <> inline constexpr auto kFormat<Spec> = std::tuple{
    Field{"dtype", &Spec::dtype},
    Field{"sizes", &Spec::sizes},
    Field{"strides", &Spec::strides},
    Field{"offset", &Spec::offset}};

template <> inline constexpr auto kFormat<Signature::Input> = std::tuple{
    Field{"kind", &Signature::Input::kind},
    Field{"name", &Signature::Input::name}};
template <> inline constexpr auto kFormat<Signature::Output> = std::tuple{
    Field{"kind", &Signature::Output::kind},
    Field{"name", &Signature::Output::name},
    Field{"input", &Signature::Output::input}};
template <> inline constexpr auto kFormat<Signature> = std::tuple{
    Field{"inputs", &Signature::inputs},
    Field{"outputs", &Signature::outputs}};

template <> inline constexpr auto kFormat<Plan::Route> = std::tuple{
    Field{"kind", &Plan::Route::kind},
    Field{"from", &Plan::Route::from},
    Field{"slot", &Plan::Route::slot}};
template <> inline constexpr auto kFormat<Plan::Slot> = std::tuple{
    Field{"name", &Plan::Slot::name},
    Field{"spec", &Plan::Slot::spec},
    Field{"storage", &Plan::Slot::storage},
    Field{"checks_geometry", &Plan::Slot::checks_geometry},
    Field{"tracking_mask", &Plan::Slot::tracking_mask},
    Field{"tracking", &Plan::Slot::tracking},
    Field{"hooks", &Plan::Slot::hooks}};
template <> inline constexpr auto kFormat<Plan::Storage> = std::tuple{
    Field{"slot", &Plan::Storage::slot},
    Field{"addressed", &Plan::Storage::addressed},
    Field{"bytes", &Plan::Storage::bytes},
    Field{"final_bytes", &Plan::Storage::final_bytes},
    Field{"versions", &Plan::Storage::versions},
    Field{"written", &Plan::Storage::written},
    Field{"saved", &Plan::Storage::saved},
    Field{"read_only", &Plan::Storage::read_only, Presence::Optional},
    Field{"by_value", &Plan::Storage::by_value, Presence::Optional}};
template <> inline constexpr auto kFormat<Plan::Feed> = std::tuple{
    Field{"slot", &Plan::Feed::slot},
    Field{"window", &Plan::Feed::window}};
template <> inline constexpr auto kFormat<Plan::WriteBack> = std::tuple{
    Field{"output", &Plan::WriteBack::output},
    Field{"input", &Plan::WriteBack::input}};
template <> inline constexpr auto kFormat<Plan::NewStorage> = std::tuple{
    Field{"output", &Plan::NewStorage::output},
    Field{"spec", &Plan::NewStorage::spec},
    Field{"bytes", &Plan::NewStorage::bytes},
    Field{"saved", &Plan::NewStorage::saved}};
template <> inline constexpr auto kFormat<Plan::Outcome> = std::tuple{
    Field{"tensor", &Plan::Outcome::tensor},
    Field{"storage", &Plan::Outcome::storage},
    Field{"spec", &Plan::Outcome::spec},
    Field{"base", &Plan::Outcome::base},
    Field{"viewed_without_grad", &Plan::Outcome::viewed_without_grad},
    Field{"history", &Plan::Outcome::history},
    Field{"tangent", &Plan::Outcome::tangent}};
template <> inline constexpr auto kFormat<Plan::NewGradient> = std::tuple{
    Field{"tensor", &Plan::NewGradient::tensor},
    Field{"gradient", &Plan::NewGradient::gradient}};
template <> inline constexpr auto kFormat<Plan::Tangent> = std::tuple{
    Field{"spec", &Plan::Tangent::spec},
    Field{"refusal", &Plan::Tangent::refusal},
    Field{"targets", &Plan::Tangent::targets},
    Field{"storages", &Plan::Tangent::storages},
    Field{"passes_through", &Plan::Tangent::passes_through, Presence::Optional}};
template <> inline constexpr auto kFormat<Plan::Separation> = std::tuple{
    Field{"from", &Plan::Separation::from},
    Field{"to", &Plan::Separation::to}};
template <> inline constexpr auto kFormat<Plan::Target> = std::tuple{
    Field{"tensor", &Plan::Target::tensor},
    Field{"is_new_leaf", &Plan::Target::is_new_leaf}};
template <> inline constexpr auto kFormat<Plan> = std::tuple{
    Field{"structure", &Plan::structure},
    Field{"argument_count", &Plan::argument_count},
    Field{"grad_enabled", &Plan::grad_enabled},
    Field{"grad_mode_matters", &Plan::grad_mode_matters},
    Field{"routes", &Plan::routes},
    Field{"slots", &Plan::slots},
    Field{"storages", &Plan::storages},
    Field{"feeds", &Plan::feeds},
    Field{"separations", &Plan::separations},
    Field{"write_backs", &Plan::write_backs},
    Field{"new_storages", &Plan::new_storages},
    Field{"outcomes", &Plan::outcomes},
    Field{"new_gradients", &Plan::new_gradients},
    Field{"returns", &Plan::returns},
    Field{"tensor_count", &Plan::tensor_count},
    Field{"first_saved", &Plan::first_saved},
    Field{"tangents", &Plan::tangents},
    Field{"targets", &Plan::targets}};

template <> inline constexpr auto kFormat<Elements> = std::tuple{
    Field{"storage", &Elements::storage},
    Field{"spec", &Elements::spec}};
template <> inline constexpr auto kFormat<HeldTensor> = std::tuple{
    Field{"elements", &HeldTensor::elements},
    Field{"base", &HeldTensor::base},
    Field{"gradient", &HeldTensor::gradient},
    Field{"viewed_without_grad", &HeldTensor::viewed_without_grad},
    Field{"history", &HeldTensor::history}};
template <> inline constexpr auto kFormat<HeldName> = std::tuple{
    Field{"kind", &HeldName::kind},
    Field{"name", &HeldName::name},
    Field{"tensor", &HeldName::tensor}};
template <> inline constexpr auto kFormat<Node> = std::tuple{
    Field{"op", &Node::op},
    Field{"form", &Node::form},
    Field{"attributes", &Node::attributes},
    Field{"operands", &Node::operands},
    Field{"results", &Node::results},
    Field{"label", &Node::label},
    Field{"grad_enabled", &Node::grad_enabled}};
template <> inline constexpr auto kFormat<Input> = std::tuple{
    Field{"name", &Input::name},
    Field{"spec", &Input::spec},
    Field{"aliases", &Input::aliases},
    Field{"storage_bytes", &Input::storage_bytes}};
template <> inline constexpr auto kFormat<Output> = std::tuple{
    Field{"value", &Output::value},
    Field{"dtype", &Output::dtype},
    Field{"sizes", &Output::sizes}};
template <> inline constexpr auto kFormat<Graph> = std::tuple{
    Field{"inputs", &Graph::inputs},
    Field{"constants", &Graph::constants},
    Field{"nodes", &Graph::nodes},
    Field{"outputs", &Graph::outputs}};
template <> inline constexpr auto kFormat<DynamicSize> = std::tuple{
    Field{"name", &DynamicSize::name},
    Field{"min", &DynamicSize::min},
    Field{"max", &DynamicSize::max},
    Field{"step", &DynamicSize::step}};
template <> inline constexpr auto kFormat<SizeFamily::Dimension> = std::tuple{
    Field{"argument", &SizeFamily::Dimension::argument},
    Field{"dim", &SizeFamily::Dimension::dim},
    Field{"size", &SizeFamily::Dimension::size}};
template <> inline constexpr auto kFormat<Term> = std::tuple{
    Field{"op", &Term::op},
    Field{"number", &Term::number}};
template <> inline constexpr auto kFormat<Formula> = std::tuple{
    Field{"terms", &Formula::terms},
    Field{"positions", &Formula::positions}};
template <> inline constexpr auto kFormat<Family> = std::tuple{
    Field{"sizes", &Family::sizes},
    Field{"dimensions", &Family::dimensions},
    Field{"integers", &Family::integers},
    Field{"point", &Family::point},
    Field{"formulas", &Family::formulas}};
template <> inline constexpr auto kFormat<Program> = std::tuple{
    Field{"graphs", &Program::graphs},
    Field{"forward", &Program::forward},
    Field{"backward", &Program::backward},
    Field{"signature", &Program::signature},
    Field{"backward_signature", &Program::backward_signature},
    Field{"plan", &Program::plan},
    Field{"tensors", &Program::tensors},
    Field{"held", &Program::held},
    Field{"family", &Program::family, Presence::Optional},
    Field{"name", &Program::name, Presence::Optional},
    Field{"others", &Program::others, Presence::Optional}};
// clang-format on

}  // namespace limpid::detail::record
