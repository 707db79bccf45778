#include "graph/sizes/interpretation.h"

#include "core/check.h"
#include "core/layouts.h"
#include "graph/compiler/executor/executor.h"
#include "graph/ir/interpreter.h"
#include "graph/sizes/family.h"

#include <algorithm>

namespace limpid::sizes {
namespace {

using detail::Plan;
using detail::Program;
using detail::Storage;

/// Above this, the passes over memory that compiling saves are worth more than compiling costs.
constexpr double kMostBytesPerNode = 32 << 10;

bool is_borrowed(const Tensor& tensor) {
  return tensor.impl()->storage().origin() == Storage::Origin::Borrowed;
}

// The same elements on a storage of their own, whose count of handles says when the graph has no
// other reader left.
Tensor lend(const Tensor& tensor) {
  Storage& owner = tensor.impl()->storage();
  owner.note_write();
  return Tensor(detail::make_ref<detail::TensorImpl>(
      tensor.spec(), detail::make_ref<Storage>(owner.data(), owner.size(), nullptr)));
}

void require_like(const Tensor& output, const Spec& spec) {
  require(output.dtype() == spec.dtype && output.sizes() == spec.sizes,
          "expected the program's formulas to give an output of {}, got {}", spec, output.spec());
}

}  // namespace

bool Interpretation::is_possible(const Program& program) {
  for (const ir::Node* node : program.graph.nodes()) {
    if (node->writes() || node->op().has(kHigherOrder)) return false;
  }
  return program.plan.tangents.empty();
}

Interpretation::Interpretation(const Program& general, bool in_place)
    : general_(general),
      steps_(general.graph.id_limit()),
      bytes_per_unit_(general.family->formulas.size()),
      values_(general.family->formulas.size()) {
  if (in_place) find_updates();
  // Moving the plan leaves its numbers where they are.
  runnable_.emplace(Program{.plan = read_program(), .held = general.held, .hooks = general.hooks},
                    [this](const Graph&, const Plan*) -> detail::Runner {
                      return
                          [this](Operands feeds, Results& outputs) { run_graph(feeds, outputs); };
                    });
}

// Only those nodes may overwrite an input, so it never holds a value that is meant for another.
void Interpretation::find_updates() {
  const Plan& plan = general_.plan;
  const auto storage_of = [&](const Plan::Feed& feed) { return plan.slots[feed.slot].storage; };
  std::vector<int> feeds(plan.storages.size());
  for (const Plan::Feed& feed : plan.feeds) ++feeds[storage_of(feed)];
  for (const Plan::WriteBack& each : plan.write_backs) {
    std::vector<const ir::Node*> chain;
    const ir::Value* at = general_.graph.outputs()[each.output];
    for (; at != nullptr && at->producer() != nullptr; at = chain.back()->operand(0)) {
      const ir::Node* node = chain.emplace_back(at->producer());
      if (!node->op().has(kUpdate | kPointwise | kView) || node->op().writes_operands) break;
    }
    if (at != general_.graph.inputs()[each.input] || feeds[storage_of(plan.feeds[each.input])] > 1)
      continue;
    lent_.push_back(each);
    for (const ir::Node* node : chain) steps_[node->id()].updates_input = true;
  }
}

Plan Interpretation::read_program() {
  std::map<const void*, Formulas> by_owner;
  Plan plan = read_formulas(
      general_,
      [&](const Scalar& number, std::optional<std::uint32_t> formula, const Place& place) {
        if (place.role == Place::Attribute) return by_owner[place.node].push_back(formula);
        if (place.role == Place::Element) return by_owner[place.value].push_back(formula);
        if (place.value == nullptr && formula) plan_formulas_.emplace_back(place.address, *formula);
        // A result's last number is its count of elements.
        if (place.node == nullptr || place.role != Place::Layout ||
            place.node->form() == Form::View || steps_[place.node->id()].updates_input)
          return;
        const auto width = static_cast<double>(element_size(place.value->spec().dtype));
        (formula ? bytes_per_unit_[*formula] : fixed_bytes_) +=
            formula ? width : width * number.toDouble();
      });
  const auto if_changing = [&](const void* owner) {
    const Formulas& formulas = by_owner[owner];
    return std::ranges::any_of(formulas, [](auto& each) { return each.has_value(); }) ? formulas
                                                                                      : Formulas();
  };
  for (const ir::Value* constant : general_.graph.constants()) {
    constants_.push_back(constant->constant());
    constant_formulas_.push_back(if_changing(constant));
  }
  std::map<std::pair<const Operator*, Formulas>, std::size_t> latest;
  for (const ir::Node* node : general_.graph.nodes()) {
    const Formulas formulas = if_changing(node);
    if (formulas.empty()) continue;
    const auto [entry, is_new] = latest.try_emplace({&node->op(), formulas});
    if (is_new || !node->op().equal(node->bound().attributes(),
                                    changing_[entry->second].node->bound().attributes())) {
      entry->second = changing_.size();
      changing_.push_back({node, formulas});
    }
    steps_[node->id()].changing = entry->second;
  }
  return plan;
}

bool Interpretation::evaluate(const Point& point) try {
  double bytes = fixed_bytes_;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    values_[i] = general_.family->formulas[i].expression(point);
    bytes += bytes_per_unit_[i] * values_[i].toDouble();
  }
  if (bytes > kMostBytesPerNode * static_cast<double>(general_.graph.size())) return false;
  for (const auto& [address, formula] : plan_formulas_) {
    *address = values_[formula].toLong();
    if (*address < 0 || *address > int64_t{1} << 56) return false;
  }
  const auto with_values = [&](const auto& owner, const Formulas& formulas) {
    auto next = formulas.begin();
    return renumbered(owner, [&](Scalar& number) {
      if (const std::optional<std::uint32_t> formula = *next++) number = values_[*formula];
    });
  };
  for (Changing& each : changing_) each.op = with_values(*each.node, each.formulas);
  for (std::size_t i = 0; i < constants_.size(); ++i) {
    if (!constant_formulas_[i].empty())
      constants_[i] = with_values(*general_.graph.constants()[i], constant_formulas_[i]);
  }
  return true;
} catch (const Error&) {
  return false;
}

bool Interpretation::call(const Point& point, Operands arguments, Results& results) {
  detail::Frame frame;
  if (exec::is_watched(KeySet()) || !evaluate(point) ||
      !detail::bind(runnable_->program(), arguments, frame, nullptr) ||
      exec::is_watched(frame.keys)) {
    return false;
  }
  runnable_->call(frame, results);
  return true;
}

void Interpretation::run_graph(Operands feeds, Results& outputs) const {
  std::vector<Tensor> inputs(feeds.begin(), feeds.end());
  for (const Plan::WriteBack& each : lent_) inputs[each.input] = lend(feeds[each.input]);
  const auto adjust = [&](const ir::Node& node, Call& call) {
    const Step& step = steps_[node.id()];
    if (step.changing) call.attributes = changing_[*step.changing].op.attributes();
    if (!step.updates_input) return;
    const detail::TensorImpl& old = *call.operands[0].impl();
    call.reuse |=
        is_borrowed(call.operands[0]) && old.use_count() == 1 && old.storage().handles() == 1;
  };
  const ir::Variation variation{constants_, adjust};
  for (Tensor& output : ir::run(general_.graph, std::move(inputs), &variation))
    outputs.push_back(std::move(output));

  const Plan& plan = runnable_->program().plan;
  for (const Plan::NewStorage& each : plan.new_storages)
    require_like(outputs[each.output], each.spec);
  // The write-back knows only the inputs' own storages.
  for (const auto& [output, input] : plan.write_backs) {
    Tensor& value = outputs[output];
    require_like(value, feeds[input].spec());
    if (!is_borrowed(value)) continue;
    const bool is_home = value.impl()->storage().data() == feeds[input].impl()->storage().data() &&
                         same_elements(value.spec(), feeds[input].spec());
    value = is_home ? feeds[input] : value.clone();
  }
}

}  // namespace limpid::sizes
