#include "interop/onnx/dynamic_axes.h"

#include "core/check.h"
#include "dispatch/handlers.h"
#include "graph/sizes/family.h"
#include "graph/sizes/numbers.h"
#include "interop/onnx/algebra.h"

namespace limpid::to_onnx {
namespace {

using detail::SizeFamily;
using sizes::Expression;
using sizes::Point;
using Op = Expression::Op;

bool is_short(const Tensor& tensor) {
  return tensor.numel() <= sizes::kLongestLiteral && tensor.dtype() != kBool;
}

void for_each_block(Block& block, detail::FunctionRef<void(Block&)> visit) {
  visit(block);
  for (const Node& node : block.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<Block>>(&attribute.value))
        for_each_block(**inner, visit);
    }
  }
}

// Its numbers are the values of the program's own formulas, as terms for the rest; then the sizes
// of each block's inputs and outputs; then the elements of each short constant.
class ModelSample final : public sizes::Sample {
 public:
  ModelSample(Model made, const SizeFamily& family, const Point& at) : model(std::move(made)) {
    for (const sizes::Formula& formula : family.formulas)
      numbers.push_back({formula.expression(at), false});
    for_each_block(model.main, [&](Block& block) { add(block); });
    for (const auto& [name, tensor] : model.initializers) {
      skeleton.add(name);
      if (!is_short(tensor)) continue;
      for (const Scalar& element : sizes::elements_of(tensor)) numbers.push_back({element});
    }
    for (const auto& [key, value] : model.metadata) skeleton.add(key, value);
  }

  std::string difference(const Sample& general,
                         std::span<const sizes::Formula> /*formulas*/) const override {
    const auto& others = static_cast<const ModelSample&>(general).nodes_;
    const auto own = std::ranges::mismatch(nodes_, others).in1;
    return own != nodes_.end() ? text("the translation differs from the node {} on", own->second)
                               : "the translation has other constants";
  }
  std::string name_of(std::size_t /*position*/) const override {
    return "a constant of the translation";
  }

  Model model;

 private:
  void add(const Block& block) {
    for (const Values* values : {&block.inputs, &block.outputs}) {
      for (const Value& value : *values) {
        skeleton.add(value.name, value.dtype, value.rank());
        for (const int64_t size : value.sizes) numbers.push_back({size});
      }
    }
    for (const Node& node : block.nodes) {
      sizes::Digest digest;
      digest.add(node.name);
      for (const Value& input : node.inputs) {
        digest.add(input.name, input.dtype);
        const auto found = model.initializers.find(input.name);
        if (found == model.initializers.end()) continue;
        digest.add(input.sizes);
        if (!is_short(found->second) && input.name.starts_with("literal"))
          digest.add(sizes::digest_of(found->second));
      }
      for (const Attribute& attribute : node.attributes) {
        const auto add_value = [&]<class T>(const T& value) {
          if constexpr (std::is_same_v<T, float>) {
            digest.add(Scalar(value));
          } else if constexpr (!std::is_same_v<T, std::shared_ptr<Block>>) {
            digest.add(value);
          }
        };
        std::visit(add_value, attribute.value);
      }
      skeleton.add(nodes_.emplace_back(digest.value, node.name).first);
    }
  }

  std::vector<std::pair<std::uint64_t, std::string>> nodes_;
};

// Names the axes, and replaces each constant that has a formula with nodes.
class Rewriter {
 public:
  Rewriter(Model& model, const detail::Program& program, std::span<const sizes::Formula> formulas)
      : model_(model),
        family_(*program.family),
        names_(sizes::names_of(family_.sizes)),
        next_(family_.formulas.size()) {
    for (const sizes::Formula& formula : formulas) {
      for (const std::uint32_t position : formula.positions)
        expressions_[position] = &formula.expression;
    }
    reserve_names();
    builder_.scope = "sizes/";
    for_each_block(model_.main,
                   [&](Block& block) { name_axes(block.inputs), name_axes(block.outputs); });
    read_sizes(program.plan);
    std::erase_if(model_.initializers,
                  [&](const auto& each) { return compute(each.first, each.second); });
    Block& main = model_.main;
    main.nodes.insert(main.nodes.begin(), start_.main.nodes.begin(), start_.main.nodes.end());
    start_.main.nodes.clear();
    wait_for_checks(main.outputs[0]);
    main.nodes.insert(main.nodes.end(), start_.main.nodes.begin(), start_.main.nodes.end());
    model_.initializers.merge(start_.initializers);
    main.inputs.insert(main.inputs.end(), start_.main.inputs.begin(), start_.main.inputs.end());
    prune(model_);
  }

 private:
  void reserve_names() {
    std::unordered_set<std::string> taken;
    for (const auto& [name, tensor] : model_.initializers) taken.insert(name);
    for_each_block(model_.main, [&](Block& block) {
      for (const Value& input : block.inputs) taken.insert(input.name);
      for (const Node& node : block.nodes) {
        for (const Value& output : node.outputs) taken.insert(output.name);
      }
    });
    for (const std::string& name : taken) builder_.reserve(name);
  }

  // Null for a number that is constant.
  const Expression* take_expression() {
    const auto found = expressions_.find(next_++);
    return found != expressions_.end() ? found->second : nullptr;
  }

  void name_axes(Values& values) {
    for (Value& value : values) {
      for (int64_t d = 0; d < value.rank(); ++d) {
        const Expression* size = take_expression();
        value.size_names.push_back(size != nullptr ? size->str(names_) : "");
      }
    }
  }

  void read_sizes(const detail::Plan& plan) {
    sizes_.resize(names_.size());
    for (const auto& [argument, dim, size] : family_.dimensions) {
      const auto input = std::ranges::find(model_.main.inputs,
                                           detail::argument_name(plan, argument), &Value::name);
      require(input != model_.main.inputs.end(), "expected an input that has the size `{}`",
              names_[size]);
      const Value shape = builder_.node("Shape", {*input}, {like(kInt64, input->rank())})[0];
      const Value given = take(shape, 0, builder_.number(dim, kInt64));
      sizes_[size] = sizes_[size] ? unless(~equal(given, sizes_[size]), given,
                                           names_[size] + " must have one value")
                                  : given;
    }
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      if (!sizes_[i]) {
        builder_.reserve(names_[i]);
        sizes_[i] = builder_.add_input(names_[i], Spec(Dims(), kInt64));
      }
      sizes_[i] = within_range(sizes_[i], family_.sizes[i]);
    }
  }

  // ONNX has no assertion, so a size that is wrong becomes an index that is out of range.
  Value unless(const Value& is_wrong, const Value& value, const std::string& rule) {
    const Value list = reshape(value, {1}), index = cast(is_wrong, kInt64);
    const detail::Setting<std::string> named(builder_.scope, "sizes/" + rule + "/");
    return take(list, 0, index);
  }

  Value within_range(const Value& value, const DynamicSize& size) {
    Value is_out = (value < size.min) | (value > size.max);
    if (size.step > 1) is_out = is_out | (binary("Mod", value - size.min, size.step) > 0);
    return unless(is_out, value,
                  text("{} must be from {} to {}{}", size.name, size.min, size.max,
                       size.step > 1 ? text(" in steps of {}", size.step) : ""));
  }

  // The function may branch differently outside a range, even if no node needs that size. So an
  // output is reshaped to its own shape, plus a zero that is made of the checked sizes.
  void wait_for_checks(const Value& output) {
    const Value unchecked{&builder_, "sizes/unchecked", output.dtype, output.sizes};
    builder_.reserve(unchecked.name);
    for_each_block(model_.main, [&](Block& block) {
      for (Node& node : block.nodes) {
        for (Values* values : {&node.inputs, &node.outputs}) {
          for (Value& value : *values) {
            if (value.name == output.name) value.name = unchecked.name;
          }
        }
      }
    });
    Value shape = builder_.node("Shape", {unchecked}, {like(kInt64, output.rank())})[0];
    for (const Value& size : sizes_) shape = shape + size - size;
    builder_.add_output(output.name, emit("Reshape", {unchecked, shape}, output.sizes));
  }

  Value apply(const Expression::Term& term, std::span<const Value> in) {
    constexpr const char* kTypes[]{"Add", "Sub", "Mul", "Div",  "Mod",
                                   "Min", "Max", "Div", "Sqrt", "Log"};
    if (term.op == Op::Number) return builder_.number(term.number, term.number.dtype());
    if (term.op == Op::Size) return sizes_[term.number.to<std::size_t>()];
    const char* type = kTypes[static_cast<int>(term.op)];
    const DType dtype = term.op >= Op::Divide ? kFloat64 : promote_types(in[0].dtype, in[1].dtype);
    const Value a = cast(in[0], dtype);
    if (in.size() == 1) return unary(type, a);
    const Value b = cast(in[1], dtype);
    // Div rounds toward zero.
    return binary(type, term.op == Op::FloorDivide ? a - binary("Mod", a, b) : a, b);
  }

  // As a list of one.
  Value item(const Expression& expression, DType dtype) {
    Value& known = items_[text("{} {}", dtype, expression.str(names_))];
    if (known) return known;
    const auto step = [&](const Expression::Term& term, std::span<const Value> in) {
      return apply(term, in);
    };
    return known = reshape(cast(expression.fold<Value>(step), dtype), {1});
  }

  // Says whether nodes now make the constant.
  bool compute(const std::string& name, const Tensor& constant) {
    if (!is_short(constant)) return false;
    std::vector<Expression> elements;
    bool changes = false;
    for (const Scalar& element : sizes::elements_of(constant)) {
      const Expression* expression = take_expression();
      elements.push_back(expression != nullptr ? *expression : Expression(element));
      changes |= expression != nullptr;
    }
    if (!changes) return false;
    Values items;
    for (const Expression& element : elements) items.push_back(item(element, constant.dtype()));
    const Value whole = reshape(concat(items, 0), constant.sizes());
    start_.main.nodes.push_back(
        {"Identity", name, {whole}, {{&builder_, name, whole.dtype, whole.sizes}}});
    return true;
  }

  Model& model_;
  const SizeFamily& family_;
  std::vector<std::string> names_;
  std::map<std::size_t, const Expression*> expressions_;
  std::size_t next_;
  /// The nodes, constants and inputs that are added.
  Model start_;
  Builder builder_{start_};
  Values sizes_;
  std::map<std::string, Value> items_;
};

/// Thrown by a sample at which a shortcut does not hold after all.
struct Belied {
  Point point;
};

}  // namespace

Model with_dynamic_axes(const detail::Program& program,
                        detail::FunctionRef<Model(const detail::Program&, Answers*)> translate) {
  constexpr int kMostPasses = 500;
  const SizeFamily& family = *program.family;
  const auto model_at = [&](const Point& point, Answers& answers) {
    return translate(detail::specialize(program, point), &answers);
  };
  // The answers are learnt at a few points, to which each surprise is added.
  std::vector<Point> lessons{family.point, family.point};
  for (std::size_t i = 0; i < family.sizes.size(); ++i) lessons[0][i] = family.sizes[i].max;
  Answers answers;
  for (int pass = 0; pass < kMostPasses; ++pass) {
    const Answers before = answers;
    for (const Point& point : lessons) model_at(point, answers);
    if (answers != before) continue;
    try {
      const auto [sample, formulas] =
          sizes::generalize(family.sizes, family.point, [&](const Point& point) {
            Answers own = answers;
            Model model = model_at(point, own);
            if (own != answers) throw Belied{point};
            return std::make_shared<ModelSample>(std::move(model), family, point);
          });
      Model model = static_cast<const ModelSample&>(*sample).model;
      const detail::BackendGuard backend;
      const Rewriter rewritten(model, program, formulas);
      return model;
    } catch (const Belied& surprise) {
      lessons.push_back(surprise.point);
    } catch (const Error& error) {
      fail("no one model holds for all the sizes, so save program.specialize(...) for each: {}",
           error.what());
    }
  }
  fail("no one model holds for all the sizes, so save program.specialize(...) for each");
}

}  // namespace limpid::to_onnx
