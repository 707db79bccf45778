// Gives each value a place, and turns the nodes into steps.
#include "graph/compiler/schedule.h"

#include <limpid/ops/copies.h>
#include "core/layouts.h"
#include "dispatch/forms.h"
#include "graph/compiler/executor/product_steps.h"
#include "graph/compiler/executor/steps.h"
#include "graph/compiler/layouts.h"
#include "graph/passes/storages.h"

namespace limpid::exec {
namespace {

using ir::Node;
using ir::Value;
using Kind = Schedule::Buffer::Kind;

class Scheduler {
 public:
  Scheduler(const ir::Imperative& program, const CompileOptions& options)
      : program_(program), graph_(program.graph), options_(options), buffer_of_(graph_.id_limit()) {
    if (options.pack_weights) channels_last_ = choose_channels_last(graph_);
  }

  // A body makes its results where they are to go, if nothing else is there.
  Schedule run_as_body() {
    for (const Node* node = graph_.last(); node != nullptr; node = node->previous()) {
      if (node->as<ops::Copy>() == nullptr || !node->writes() || !node->operand(0)->is_input())
        break;
      const Value *to = node->operand(0), *from = node->operand(1);
      const auto is_on_it = [&](const Value* input) { return storage_of(input) == storage_of(to); };
      const bool is_empty =
          std::ranges::count_if(graph_.inputs(), is_on_it) == 1 &&
          std::ranges::count(to->uses(), nullptr, &ir::Use::node) + 1 == std::ssize(to->uses());
      if (is_empty && to->spec() == place_of(from).spec &&
          storage_of(from)->size() == ir::bytes_of(to) && to->spec().is_contiguous()) {
        homes_.emplace(storage_of(from), to);
      }
    }
    return run();
  }

  Schedule run() {
    find_buffers();
    for (const Node* node : graph_.nodes()) {
      if (!is_free(*node)) add(*node);
    }
    close_group();
    plan_arena(schedule_);
    return std::move(schedule_);
  }

 private:
  static bool is_free(const Node& node) {
    return node.form() == Form::View && storage_of(node.result()) == storage_of(node.operand(0));
  }
  Place place_of(const Value* value) const {
    const bool is_relaid = !channels_last_.empty() && channels_last_.contains(storage_of(value));
    return {buffer_of_[value->id()], is_relaid ? channels_last(value->spec()) : value->spec()};
  }

  void add_buffer(const Value* value, Kind kind) {
    buffer_of_[value->id()] = schedule_.buffers.size();
    memory_of_.push_back(first_on_.emplace(storage_of(value), memory_of_.size()).first->second);
    last_reader_.push_back(nullptr);
    schedule_.buffers.push_back(
        {kind, storage_of(value)->size(), byte_offset(value->spec()), value->constant()});
  }

  // Whether a pointwise node may overwrite a product that nothing else reads, in whichever
  // position.
  bool replaces(const Node& node, const Value* operand) const {
    const Node* product = operand->producer();
    return options_.reinplace && node.op().has(kPointwise) && !node.writes() &&
           operand->uses().size() == 1 && product != nullptr &&
           (is_plain_product(*product) || is_plain_convolution(*product)) &&
           node.results().size() == 1 && place_of(operand).spec == place_of(node.result()).spec;
  }

  void find_buffers() {
    for (const Value* input : graph_.inputs()) add_buffer(input, Kind::Input);
    for (const Value* constant : graph_.constants()) add_buffer(constant, Kind::Constant);
    for (const Node* node : graph_.nodes()) {
      for (const Value* operand : node->operands()) {
        if (operand != nullptr && !is_free(*node)) last_reader_[buffer_of_[operand->id()]] = node;
      }
      for (const Value* result : node->results()) {
        const auto source = std::ranges::find_if(node->operands(), [&](const Value* operand) {
          return operand != nullptr &&
                 (storage_of(operand) == storage_of(result) || replaces(*node, operand));
        });
        const auto home = homes_.find(storage_of(result));
        if (home != homes_.end() && !node->writes() && !is_free(*node)) {
          buffer_of_[result->id()] = buffer_of_[home->second->id()];
        } else if (source != node->operands().end()) {
          buffer_of_[result->id()] = buffer_of_[(*source)->id()];
        } else {
          add_buffer(result, Kind::Arena);
        }
      }
    }
    for (const Value* output : graph_.outputs()) {
      schedule_.outputs.push_back(output != nullptr ? std::optional(place_of(output))
                                                    : std::nullopt);
      if (output == nullptr) continue;
      Kind& kind = schedule_.buffers[buffer_of_[output->id()]].kind;
      if (kind == Kind::Arena) kind = Kind::Output;
    }
  }

  // Nothing for a node that needs its kernel.
  std::optional<Elementwise> as_elementwise(const Node& node) const {
    if (node.op().has(kView))
      return node.changing ? std::nullopt : std::optional(copied_view(node));
    if (node.as<ops::Clone>() != nullptr || node.as<ops::ToCopy>() != nullptr ||
        node.as<ops::Copy>() != nullptr) {
      return Elementwise{std::nullopt, place_of(node.result()), {place_of(node.operands().back())}};
    }
    if (!node.op().has(kPointwise)) return std::nullopt;
    const std::optional<kernels::PointwisePlan> plan = plan_for(node, node.bound().attributes());
    if (!plan || plan->divides_integers()) return std::nullopt;
    Elementwise op{plan, place_of(node.result()), {}, node.changing ? &node : nullptr};
    for (const Value* operand : node.operands()) {
      if (plan->rounds(op.inputs.size(), operand->spec())) return std::nullopt;
      op.inputs.push_back(place_of(operand));
    }
    return op;
  }

  Elementwise copied_view(const Node& node) const {
    const Place from = place_of(node.operand(0)), to = place_of(node.result());
    const auto copy =
        detail::view_copy_between(node.op(), node.bound().attributes(), from.spec, to.spec);
    return {std::nullopt, {to.buffer, copy.to}, {{from.buffer, copy.from}}};
  }

  void add(const Node& node) {
    if (const std::optional<Elementwise> op = as_elementwise(node)) {
      const bool is_there = !op->plan && op->result.buffer == op->inputs[0].buffer &&
                            op->result.spec == op->inputs[0].spec;
      if (op->result.spec.numel() > 0 && !is_there) add_elementwise(node, *op);
      return;
    }
    close_group();
    if (is_plain_product(node) || convolves_channels_last(node)) {
      product_ = &node;
      if (!options_.fuse) close_group();
    } else if (const auto bodies = program_.bodies.find(&node); bodies != program_.bodies.end()) {
      add_control(node, bodies->second);
    } else if (node.op().has(kView)) {
      const Place to = place_of(node.result()), from = place_of(node.operand(0));
      push(view_copy_step(node, to, from), &node, {to, from});
    } else {
      add_kernel(node);
    }
  }

  bool convolves_channels_last(const Node& node) const {
    return options_.pack_weights && is_plain_convolution(node) &&
           (is_channels_last(place_of(node.operand(0)).spec) ||
            is_channels_last(place_of(node.result()).spec));
  }

  bool is_among(const Place& place, ir::Values values) const {
    return std::ranges::any_of(values, [&](const Value* value) {
      return value != nullptr && memory_of_[place.buffer] == memory_of_[buffer_of_[value->id()]];
    });
  }

  // Whether a small operator can run before what is pending, so as not to interrupt it. Examples
  // are an optimiser's arithmetic on its step count, and a batch norm's on its statistics.
  bool can_go_ahead(const Elementwise& op) const {
    const int64_t count = op.result.spec.numel();
    if (!options_.fuse || !group_.is_independent(op)) return false;
    if (product_ == nullptr)
      return count < std::min(group_.numel(), kernels::kTile) && !group_.admits(op);
    const auto is_result = [&](const Place& place) { return is_among(place, product_->results()); };
    const Dims& sizes = product_->result()->spec().sizes;
    return count <= (is_plain_product(*product_) ? sizes.back() : sizes[1]) &&
           count < product(sizes) && !is_among(op.result, product_->operands()) &&
           !is_result(op.result) && std::ranges::none_of(op.inputs, is_result);
  }

  void add_elementwise(const Node& node, const Elementwise& op) {
    if (can_go_ahead(op)) {
      Group alone(memory_of_);
      alone.add(op);
      return add_loop(alone.finish([](std::uint32_t) { return true; }), &op);
    }
    if (!options_.fuse || !group_.admits(op)) close_group();
    only_member_ = group_.empty() ? std::optional(op) : std::nullopt;
    group_.add(op);
    last_member_ = &node;
  }

  void close_group() {
    std::optional<FusedLoop> loop;
    if (!group_.empty()) {
      loop = std::exchange(group_, Group(memory_of_)).finish([&](std::uint32_t buffer) {
        return schedule_.buffers[buffer].kind != Kind::Arena ||
               (last_reader_[buffer] != nullptr && last_member_->precedes(*last_reader_[buffer]));
      });
    }
    if (const Node* product = std::exchange(product_, nullptr)) {
      add_product(*product,
                  loop && rides_on(*product, *loop) ? std::exchange(loop, {}) : std::nullopt);
    }
    if (loop) add_loop(std::move(*loop), only_member_ ? &*only_member_ : nullptr);
  }

  // The product is still reading its operands while the loop writes.
  bool rides_on(const Node& product, FusedLoop& loop) const {
    const auto is_read = [&](const Place& place) { return is_among(place, product.operands()); };
    return std::ranges::none_of(std::span(loop.places()).first(loop.written()), is_read) &&
           loop.prepare_parts(place_of(product.result()), !is_plain_product(product));
  }

  void add_product(const Node& node, std::optional<FusedLoop> follower) {
    const bool convolves = !is_plain_product(node);
    if (!convolves && !follower && !gains_by_packing(node)) return add_kernel(node);
    std::vector<Place> places = places_of(node.operands());
    places.push_back(place_of(node.result()));
    std::vector<Place> all = follower ? follower->places() : std::vector<Place>();
    all.insert(all.end(), places.begin(), places.end());
    const auto step = convolves ? convolution_step : product_step;
    push(step(node, std::move(places), std::move(follower)), &node, all);
  }

  void add_loop(FusedLoop loop, const Elementwise* only) {
    if (only != nullptr && !only->plan) return add_copy(only->result, only->inputs[0]);
    const std::vector<Place> places = loop.places();
    // The end of what the last loop read and wrote is still in the cache.
    const auto is_warm = [&](const Place& place) {
      return std::ranges::count(schedule_.steps.back()->buffers, place.buffer) > 0;
    };
    loop.goes_backwards =
        last_forward_loop_ == schedule_.steps.size() && std::ranges::all_of(places, is_warm);
    if (!loop.goes_backwards) last_forward_loop_ = schedule_.steps.size() + 1;
    push(fused_step(std::move(loop)), nullptr, places);
  }

  void add_copy(const Place& to, const Place& from) {
    push(copy_step(to, from), nullptr, {to, from});
  }

  void add_kernel(const Node& node) {
    ir::Values results = node.results();
    if (node.op().writes_operands) {
      const Results metas = metas_of(node.operands());
      results = results.first(results.size() - node.call(metas).written().size());
    } else if (node.op().has(kUpdate) && !node.writes()) {
      add_copy(place_of(node.result()), place_of(node.operand(0)));
    }
    const std::size_t first = schedule_.tensors.size();
    std::vector<Place> places;
    for (const ir::Values values : {node.operands(), results}) {
      for (const Value* value : values) {
        schedule_.tensors.push_back(
            value != nullptr ? std::optional(places.emplace_back(place_of(value))) : std::nullopt);
      }
    }
    push(kernel_step(node, first, results.size()), &node, places);
  }

  void add_control(const Node& node, const ir::Imperative::Bodies& bodies) {
    const std::size_t first = schedule_.bodies.size();
    for (const ir::Imperative& body : bodies.graphs)
      schedule_.bodies.push_back(Scheduler(body, options_).run_as_body());
    std::vector<Place> places = places_of(node.operands());
    for (const std::size_t i : bodies.results) places.push_back(place_of(node.result(i)));
    push(control_step(node, places, first), &node, places);
  }

  std::vector<Place> places_of(ir::Values values) const {
    std::vector<Place> places;
    for (const Value* value : values) {
      if (value != nullptr) places.push_back(place_of(value));
    }
    return places;
  }

  void push(std::unique_ptr<Step> step, const Node* node, const std::vector<Place>& places) {
    step->node = node;
    for (const Place& place : places) step->buffers.push_back(place.buffer);
    schedule_.steps.push_back(std::move(step));
  }

  const ir::Imperative& program_;
  const Graph& graph_;
  const CompileOptions& options_;
  ir::StorageSet channels_last_;
  Schedule schedule_;
  std::vector<std::uint32_t> buffer_of_;
  /// For each buffer, the first on its storage: inputs may share one.
  std::vector<std::uint32_t> memory_of_;
  std::unordered_map<ir::StorageId, std::uint32_t> first_on_;
  std::vector<const Node*> last_reader_;
  /// The inputs that stand in for storages.
  std::unordered_map<ir::StorageId, const Value*> homes_;

  /// Not yet emitted as a step: an optional product or convolution, and the group after it.
  const Node* product_ = nullptr;
  Group group_{memory_of_};
  const Node* last_member_ = nullptr;
  std::optional<Elementwise> only_member_;
  /// How many steps there were after it.
  std::optional<std::size_t> last_forward_loop_;
};

}  // namespace

Schedule make_schedule(const ir::Imperative& program, const CompileOptions& options) {
  return Scheduler(program, options).run();
}

}  // namespace limpid::exec
