#include "graph/sizes/numbers.h"

#include "core/check.h"
#include "graph/sizes/family.h"
#include "kernels/loops/copy.h"

#include <unordered_map>

namespace limpid::sizes {
namespace {

using detail::Plan;
using detail::Program;

// Visits each number once, and builds a copy with whatever the visitor has changed them to.
class Walk {
 public:
  using Visit = detail::FunctionRef<void(Number&, const Place&)>;

  /// With a skeleton to fill in, it builds no graphs.
  Walk(Visit visit, Digest* skeleton) : visit_(visit), skeleton_(skeleton) {}

  Graph graph(const Graph& source) {
    Graph copy;
    std::vector<ir::Value*> copies(source.id_limit());
    std::vector<std::size_t> numbers(source.id_limit());
    std::size_t count = 0;
    const auto define = [&](const ir::Value* value, ir::Value* made) {
      numbers[value->id()] = ++count;
      copies[value->id()] = made;
      note(value->spec().dtype, value->spec().rank());
    };
    const auto use = [&](const ir::Value* value) {
      note(value != nullptr ? numbers[value->id()] : 0);
      return value != nullptr ? copies[value->id()] : nullptr;
    };
    Memories memories;
    for (const ir::Value* each : source.inputs()) {
      const Tensor meta = input(*each, memories);
      define(each, builds() ? copy.add_input(meta, source.input_name(each->index())) : nullptr);
    }
    for (const ir::Value* each : source.constants()) {
      const Tensor elements = literal(*each);
      define(each, builds() ? copy.add_constant(elements) : nullptr);
    }
    std::vector<ir::Value*> operands;
    for (const ir::Node* node : source.nodes()) {
      note(&node->op(), node->form(), node->grad_enabled, node->operands().size());
      operands.clear();
      for (const ir::Value* operand : node->operands()) operands.push_back(use(operand));
      const BoundOp op = attributes(*node);
      ir::Node* made = builds() ? copy.insert(op, node->form(), operands) : nullptr;
      if (made != nullptr) {
        require(made->results().size() == node->results().size(), "{} has other results",
                node->name());
        made->label = node->label;
        made->grad_enabled = node->grad_enabled;
      }
      for (const ir::Value* result : node->results()) {
        define(result, made != nullptr ? made->result(result->index()) : nullptr);
        // These follow from the rest, but they are the terms of later expressions.
        for (int64_t size : result->spec().sizes) integer(size, {Place::Size, node, result}, false);
        int64_t elements = result->spec().numel();
        integer(elements, {Place::Layout, node, result}, false);
      }
    }
    for (const ir::Value* output : source.outputs()) copy.add_output(use(output));
    return copy;
  }

  void plan(Plan& plan) {
    for (Plan::Slot& slot : plan.slots) geometry(slot.spec);
    for (Plan::Storage& storage : plan.storages) {
      integer(storage.bytes, {Place::Layout});
      integer(storage.final_bytes, {Place::Layout});
    }
    for (Plan::Feed& feed : plan.feeds) {
      if (feed.window) geometry(*feed.window);
    }
    for (Plan::NewStorage& storage : plan.new_storages) {
      geometry(storage.spec);
      integer(storage.bytes, {Place::Layout});
    }
    for (Plan::Outcome& outcome : plan.outcomes) geometry(outcome.spec);
    for (Plan::Tangent& tangent : plan.tangents) geometry(tangent.spec);
  }

  Tensor literal(const ir::Value& value) {
    const Tensor& source = value.constant();
    note(source.sizes());
    if (source.numel() > kLongestLiteral) return note(builds() ? 0 : digest_of(source)), source;
    std::vector<Scalar> elements = elements_of(source);
    bool changes = false;
    for (Scalar& element : elements) changes |= scalar(element, {Place::Element, nullptr, &value});
    if (!changes || !builds()) return source;
    const Tensor filled = detail::allocate({source.sizes(), source.dtype()});
    visit_dtype(source.dtype(), [&]<class T>(T) {
      for (T* next = detail::data<T>(filled); const Scalar& element : elements)
        *next++ = element.to<T>();
    });
    return filled;
  }

  BoundOp attributes(const ir::Node& node) {
    Arguments list = node.op().encode(node.bound().attributes());
    bool changes = false;
    for (std::size_t i = 0; i < list.size(); ++i) {
      changes |= attribute(list[i], {Place::Attribute, &node, nullptr, i});
    }
    return changes && builds() ? node.op().decode(list) : node.bound();
  }

 private:
  using Memories = std::unordered_map<const detail::Storage*,
                                      std::pair<std::size_t, detail::Ref<detail::Storage>>>;

  bool builds() const { return skeleton_ == nullptr; }
  template <class... Parts>
  void note(const Parts&... parts) {
    if (skeleton_ != nullptr) skeleton_->add(parts...);
  }

  // Says whether the visitor has changed it.
  bool scalar(Scalar& value, const Place& place, bool matters = true) {
    if (value.dtype() == kBool) return note(value), false;
    note(value.dtype());
    Number number{value, matters};
    visit_(number, place);
    return std::exchange(value, number.value) != number.value;
  }
  bool integer(int64_t& value, Place place, bool matters = true) {
    place.address = &value;
    Number number{value, matters};
    visit_(number, place);
    return std::exchange(value, number.value.toLong()) != number.value.toLong();
  }

  void geometry(Spec& spec, const ir::Value* value = nullptr) {
    const Dims sizes = spec.sizes;
    const bool has_elements = spec.numel() > 0;
    for (int64_t& size : spec.sizes) integer(size, {Place::Size, nullptr, value});
    for (std::size_t d = 0; d < sizes.size(); ++d) {
      integer(spec.strides[d], {Place::Layout, nullptr, value}, has_elements && sizes[d] > 1);
      // A formula need not fit where its number does not matter.
      if (spec.sizes[d] <= 1) spec.strides[d] = std::max<int64_t>(spec.strides[d], 0);
      require(spec.strides[d] >= 0, "expected no negative stride, got {}", spec.strides);
    }
    integer(spec.offset, {Place::Layout, nullptr, value}, has_elements);
    if (spec.numel() == 0) spec.offset = std::max<int64_t>(spec.offset, 0);
    require(spec.offset >= 0 && spec.offset <= int64_t{1} << 56,
            "expected an offset from 0 to 2^56, got {}", spec.offset);
  }

  Tensor input(const ir::Value& value, Memories& memories) {
    const detail::Storage& shared = value.meta().impl()->storage();
    Spec spec = value.spec();
    int64_t bytes = shared.size();
    geometry(spec, &value);
    integer(bytes, {Place::Layout, nullptr, &value});
    auto& [first, storage] = memories.try_emplace(&shared, value.index(), nullptr).first->second;
    note(first);
    if (!builds()) return {};
    if (!storage) {
      storage = detail::make_ref<detail::Storage>(
          detail::Storage::NoBytes(), std::max<int64_t>(bytes, 0), KeySet(Key::Meta).bits());
    }
    storage->reserve(spec.storage_bytes());
    return Tensor(detail::make_ref<detail::TensorImpl>(spec, storage));
  }

  bool attribute(Argument& argument, const Place& place) {
    const Argument::Value& held = argument.value();
    note(held.index());
    bool changes = false;
    if (const auto* number = std::get_if<Scalar>(&held)) {
      if (Scalar copy = *number; (changes = scalar(copy, place))) argument = copy;
    } else if (const auto* dims = std::get_if<Dims>(&held)) {
      Dims copy = *dims;
      note(copy.size());
      for (int64_t& item : copy) changes |= integer(item, place);
      if (changes) argument = copy;
    } else if (const auto* floats = std::get_if<std::vector<double>>(&held)) {
      std::vector<double> copy;
      note(floats->size());
      for (Scalar item : *floats) changes |= scalar(item, place), copy.push_back(item.toDouble());
      argument = copy;
    } else if (const auto* body = std::get_if<Subgraph>(&held)) {
      Graph copy = graph(**body);
      if ((changes = builds())) argument = std::make_shared<const Graph>(std::move(copy));
    } else if (!builds()) {
      note(argument.str());
    }
    return changes;
  }

  Visit visit_;
  Digest* skeleton_;
};

}  // namespace

std::vector<Scalar> elements_of(const Tensor& literal) {
  const Tensor dense = kernels::packed(literal, literal.dtype());
  std::vector<Scalar> elements(dense.numel());
  visit_dtype(dense.dtype(), [&]<class T>(T) {
    for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = detail::data<T>(dense)[i];
  });
  return elements;
}

std::uint64_t digest_of(const Tensor& literal) {
  const Tensor dense = kernels::packed(literal, literal.dtype());
  return Digest()
      .add(std::string_view(static_cast<const char*>(static_cast<const void*>(detail::data(dense))),
                            dense.nbytes()))
      .value;
}

Plan read_numbers(const Program& program, Digest& skeleton,
                  detail::FunctionRef<void(const Number&, const Place&)> visit) {
  const auto read = [&](Number& number, const Place& place) {
    visit(number, place);
    if (place.node == nullptr && place.value == nullptr) number.value = 0;
  };
  Walk walk(read, &skeleton);
  walk.graph(program.graph);
  walk.graph(program.backward);
  Plan plan = program.plan;
  walk.plan(plan);
  // A refusal's words may quote sizes.
  for (Plan::Tangent& tangent : plan.tangents) tangent.refusal = tangent.refusal.empty() ? "" : "?";
  for (const Program::Held& held : program.held) skeleton.add(held.tensor.impl());
  return plan;
}

Plan read_formulas(
    const Program& program,
    detail::FunctionRef<void(const Scalar&, std::optional<std::uint32_t>, const Place&)> visit) {
  std::unordered_map<std::uint32_t, std::uint32_t> formulas;
  for (std::uint32_t i = 0; i < program.family->formulas.size(); ++i) {
    for (const std::uint32_t position : program.family->formulas[i].positions)
      require(formulas.emplace(position, i).second, "number {} has two formulas", position);
  }
  std::uint32_t position = 0;
  Digest unused;
  const auto read = [&](Number& number, const Place& place) {
    const auto found = formulas.extract(position++);
    visit(number.value, found ? std::optional(found.mapped()) : std::nullopt, place);
  };
  Walk walk(read, &unused);
  walk.graph(program.graph);
  walk.graph(program.backward);
  Plan plan = program.plan;
  walk.plan(plan);
  require(formulas.empty(), "a formula is for a number that the program does not have");
  return plan;
}

BoundOp renumbered(const ir::Node& node, Renumbering change) {
  const auto visit = [&](Number& number, const Place&) { change(number.value); };
  return Walk(visit, nullptr).attributes(node);
}

Tensor renumbered(const ir::Value& constant, Renumbering change) {
  const auto visit = [&](Number& number, const Place&) { change(number.value); };
  return Walk(visit, nullptr).literal(constant);
}

Program with_numbers(const Program& program, std::span<const Formula> formulas,
                     const Point& point) {
  std::vector<std::pair<std::uint32_t, Scalar>> changes;
  for (const auto& [expression, positions] : formulas) {
    const Scalar value = expression(point);
    for (const std::uint32_t position : positions) changes.emplace_back(position, value);
  }
  std::ranges::sort(changes, {}, [](const auto& change) { return change.first; });
  auto next = changes.begin();
  std::uint32_t position = 0;
  const auto set = [&](Number& number, const Place&) {
    if (next != changes.end() && next->first == position) number.value = next++->second;
    ++position;
  };
  Walk walk(set, nullptr);
  Program copy{.graph = walk.graph(program.graph),
               .signature = program.signature,
               .backward = walk.graph(program.backward),
               .backward_signature = program.backward_signature,
               .plan = program.plan,
               .held = program.held,
               .hooks = program.hooks};
  walk.plan(copy.plan);
  require(next == changes.end(), "a formula is for a number that the program does not have");
  detail::verify_plan(copy);
  return copy;
}

}  // namespace limpid::sizes
