// Captures a function at many sizes, and makes one program of them.
#include "autograd/history.h"
#include "core/check.h"
#include "core/dimension_order.h"
#include "dispatch/forms.h"
#include "functionalize/dynamic_sizes.h"
#include "graph/sizes/equivalence.h"
#include "graph/sizes/family.h"
#include "graph/sizes/numbers.h"

#include <algorithm>

namespace limpid::detail {
namespace {

using sizes::Place;
using sizes::Point;

class ProgramSample final : public sizes::Sample {
 public:
  explicit ProgramSample(Program made)
      : program(std::move(made)),
        bare_plan_(sizes::read_numbers(
            program, skeleton,
            [&](const sizes::Number& number, const Place&) { numbers.push_back(number); })) {}

  bool is_like(const Sample& other) const override {
    return Sample::is_like(other) &&
           bare_plan_ == static_cast<const ProgramSample&>(other).bare_plan_;
  }

  std::string difference(const Sample& general,
                         std::span<const sizes::Formula> formulas) const override try {
    std::vector<Scalar> floats;
    for (const sizes::Formula& formula : formulas) {
      if (const Scalar value = formula.expression(point); value.is_floating())
        floats.push_back(value);
    }
    const Program& model = static_cast<const ProgramSample&>(general).program;
    return sizes::difference(program, sizes::with_numbers(model, formulas, point), floats);
  } catch (const Error& error) {
    const std::string node = sizes::first_other_node(
        program.graph, static_cast<const ProgramSample&>(general).program.graph, false);
    return text("{}the other trace would fail here, with \"{}\"",
                node.empty() ? "" : "they part at " + node + ", and ", error.what());
  }

  // Pairs the two programs' nodes by their longest common subsequence.
  std::vector<sizes::Number> aligned_with(const Sample& general) const override {
    constexpr std::size_t kMostPairs = 1 << 23;
    const std::vector<Group> own = groups(),
                             theirs = static_cast<const ProgramSample&>(general).groups();
    const std::size_t width = theirs.size() + 1;
    if (own.size() * width > kMostPairs) return {};
    std::vector<std::uint16_t> common((own.size() + 1) * width);
    const auto from = [&](std::size_t i, std::size_t j) -> std::uint16_t& {
      return common[i * width + j];
    };
    for (std::size_t i = own.size(); i-- > 0;) {
      for (std::size_t j = theirs.size(); j-- > 0;) {
        from(i, j) = own[i].kind.value == theirs[j].kind.value
                         ? from(i + 1, j + 1) + 1
                         : std::max(from(i + 1, j), from(i, j + 1));
      }
    }
    std::vector<sizes::Number> aligned = general.numbers;
    for (sizes::Number& number : aligned) number.matters = number.is_known = false;
    for (std::size_t i = 0, j = 0; i < own.size() && j < theirs.size();) {
      if (own[i].kind.value != theirs[j].kind.value) {
        ++(from(i + 1, j) >= from(i, j + 1) ? i : j);
        continue;
      }
      for (std::size_t k = 0; k < own[i].count; ++k) {
        const sizes::Number& number = numbers[own[i].first + k];
        const bool is_junk = !number.matters && !own[i].is_node;
        if (!is_junk) aligned[theirs[j].first + k] = {number.value, false};
      }
      ++i, ++j;
    }
    return aligned;
  }

  std::string name_of(std::size_t position) const override {
    Place found{};
    sizes::Digest unused;
    sizes::read_numbers(program, unused, [&](const sizes::Number&, const Place& place) {
      if (position-- == 0) found = place;
    });
    if (found.role == Place::Element) return "an element of a literal";
    if (found.role != Place::Attribute) return "a size or a stride of an input or a result";
    std::vector<Schema::Parameter> parameters = found.node->op().schema.parameters;
    std::erase_if(parameters, [](const Schema::Parameter& each) { return each.is_tensor; });
    return text("`{}` of {}", parameters[found.attribute].name, found.node->name());
  }

  Program program;

 private:
  /// The numbers of one node, input or constant, or of the plan.
  struct Group {
    std::size_t first, count;
    bool is_node;
    sizes::Digest kind;
  };

  std::vector<Group> groups() const {
    std::vector<Group> all;
    sizes::Digest unused;
    const void* last = this;
    std::size_t position = 0;
    sizes::read_numbers(program, unused, [&](const sizes::Number& number, const Place& place) {
      const void* owner =
          place.node != nullptr ? static_cast<const void*>(place.node) : place.value;
      if (std::exchange(last, owner) != owner) all.push_back({position, 0, place.node != nullptr});
      all.back().kind.add(place.node != nullptr ? &place.node->op() : nullptr, place.role,
                          number.value.dtype());
      ++all.back().count, ++position;
    });
    return all;
  }

  Plan bare_plan_;
};

// Like the example in all but its sizes and elements. Its dimensions lie in the same order.
Tensor resized(const Tensor& example, const Dims& sizes) {
  Spec spec(sizes, example.dtype());
  if (const Spec& old = example.spec(); !old.is_contiguous() && !old.overlaps_itself()) {
    const Dims order = outermost_first(old.strides);
    for (int64_t i = spec.rank(), stride = 1; i-- > 0;
         stride *= std::max<int64_t>(sizes[order[i]], 1)) {
      spec.strides[order[i]] = stride;
    }
  }
  Tensor tensor = make_meta(spec);
  if (!autograd::needs_gradient(example)) return tensor;
  autograd::make_leaf(tensor);
  if (!autograd::is_tracked_leaf(example)) {
    const Setting<ThreadState> plain(thread_state, {});
    return tensor.clone();
  }
  if (const Tensor& gradient = autograd::gradient_of(example); gradient.defined()) {
    autograd::accumulator_of(tensor).reset(resized(gradient, sizes));
  }
  return tensor;
}

// Reads the options, and the examples' own sizes.
class Declaration {
 public:
  Declaration(const Exportable& function, const ExportOptions& options)
      : examples(function.arguments({})), pattern(examples.structure()) {
    for (const auto& [name, dimensions] : options.dynamic_sizes) {
      const Plan::Index argument = position_of(name, options.input_names);
      const Tensor& example = examples.tensors[argument];
      for (const auto& [dim, size] : dimensions) {
        require(example.defined() && dim >= -example.dim() && dim < example.dim(),
                "`{}` has no dimension {}", name, dim);
        require(size.min >= 0, "expected `{}` not to be negative, got a min of {}", size.name,
                size.min);
        const auto wrapped = static_cast<Plan::Index>(wrap_dim(dim, example.dim()));
        family.dimensions.push_back({argument, wrapped, declare(size, example.size(dim))});
      }
    }
    if (options.dynamic_integers.empty()) return;
    // The two structures differ just where the integers are.
    IntegerArguments zeros, ones;
    for (const auto& [position, size] : options.dynamic_integers)
      zeros[position] = 0, ones[position] = 1;
    pattern = function.arguments(zeros).structure();
    const std::string other(function.arguments(ones).structure());
    for (std::size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] != other[i]) pattern[i] = '?';
    }
    const Dims values = match_structure(pattern, examples.structure()).value_or(Dims());
    require(
        values.size() == zeros.size(),
        "expected dynamic_integers to give the positions of integer arguments, which count from 0");
    for (const auto& [position, size] : options.dynamic_integers) {
      family.integers.push_back(declare(size, values[family.integers.size()]));
    }
  }

  Leaves examples;
  std::string pattern;
  SizeFamily family;

 private:
  Plan::Index position_of(const std::string& wanted, const std::vector<std::string>& names) const {
    std::string known;
    for (std::size_t i = 0; i < examples.tensors.size(); ++i) {
      const std::string name = i < names.size() ? names[i] : text("input{}", i);
      if (name == wanted) return static_cast<Plan::Index>(i);
      known += (i > 0 ? ", " : "") + name;
    }
    fail(
        "expected dynamic_sizes to name one of the inputs ({}), got `{}`; input_names sets their "
        "names",
        known, wanted);
  }

  Plan::Index declare(const DynamicSize& size, int64_t example) {
    const auto number =
        std::ranges::find(family.sizes, size.name, &DynamicSize::name) - family.sizes.begin();
    if (number == std::ssize(family.sizes)) {
      family.sizes.push_back(size);
      family.point.push_back(example);
    }
    require(family.sizes[number] == size, "expected one range for `{}`, got two", size.name);
    require(family.point[number] == example,
            "expected the examples to have one value for `{}`, got {} and {}", size.name,
            family.point[number], example);
    return static_cast<Plan::Index>(number);
  }
};

}  // namespace

Program generalize(SizeFamily family, const std::function<Program(const Point&)>& make) {
  auto [sample, formulas] = sizes::generalize(family.sizes, family.point, [&](const Point& point) {
    return std::make_shared<ProgramSample>(make(point));
  });
  const auto& general = static_cast<const ProgramSample&>(*sample);
  ProgramSample example(sizes::with_numbers(general.program, formulas, family.point));
  // At a size of 1, `squeeze` may leave a value fewer numbers than the formulas count on.
  const bool keeps_positions = example.is_like(general);
  Program program = keeps_positions ? std::move(example.program) : Program(general.program);
  if (!keeps_positions) family.point = general.point;
  family.formulas = std::move(formulas);
  program.family = std::make_shared<const SizeFamily>(std::move(family));
  return program;
}

Program capture_with_dynamic_sizes(
    const Exportable& function, const ExportOptions& options,
    const std::function<Program(const FlatFunction&, const Leaves&)>& capture) {
  const Declaration declared =
      with_op_name("export_program", [&] { return Declaration(function, options); });
  const SizeFamily& family = declared.family;
  std::optional<std::string> result_form;
  std::mutex one_at_a_time;  // The function need not be thread-safe.
  const auto capture_at = [&](const Point& point) {
    IntegerArguments integers;
    for (const auto& [position, size] : options.dynamic_integers) {
      integers.emplace(position, point[family.integers[integers.size()]]);
    }
    Leaves arguments = declared.examples;
    std::map<Plan::Index, Dims> sizes;
    for (const auto& [argument, dim, size] : family.dimensions) {
      sizes.try_emplace(argument, arguments.tensors[argument].sizes()).first->second[dim] =
          point[size];
    }
    for (const auto& [argument, each] : sizes)
      arguments.tensors[argument] = resized(arguments.tensors[argument], each);
    const Setting<bool> without_shortcuts(functional::traces_dynamic_sizes, true);
    std::string form;
    const auto run = [&](Operands tensors) {
      const std::lock_guard lock(one_at_a_time);
      return function.run(tensors, integers, form);
    };
    Program program = capture(run, arguments);
    if (!result_form) result_form = form;
    require(form == *result_form, "the function returns ( {}), but ( {}) for the examples", form,
            *result_form);
    program.plan.structure = declared.pattern;
    return program;
  };
  const Program first = capture_at(family.point);
  return with_op_name("export_program", [&] {
    family.verify(first.plan);
    return generalize(family, capture_at);
  });
}

}  // namespace limpid::detail
