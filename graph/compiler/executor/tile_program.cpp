#include "graph/compiler/executor/tile_program.h"

#include "graph/passes/storages.h"
#include "kernels/loops/strided_loop.h"

#include <cstring>

namespace limpid::exec {

using kernels::Link;
using kernels::Parameter;
using kernels::Scratch;

namespace {

struct alignas(64) Temporary {
  std::byte bytes[kernels::kTile * sizeof(double)];
};

void copy_tile(void* result, const void* const* inputs, int64_t count, const Parameter* size) {
  if (result != inputs[0]) std::memcpy(result, inputs[0], count * size->integer);
}

}  // namespace

std::optional<kernels::PointwisePlan> plan_for(const ir::Node& node, const void* attributes) {
  const Results metas = ir::metas_of(node.operands());
  Call call = node.call(metas);
  call.attributes = attributes;
  return kernels::plan_pointwise(call);
}

TileProgram::TileProgram(std::span<const Instruction> instructions, Tiles tiles) : tiles_(tiles) {
  links_.reserve(instructions.size());
  stages_.reserve(instructions.size());
  if (std::ranges::any_of(instructions, &Instruction::changing)) {
    changing_.assign(instructions.begin(), instructions.end());
  }
  for (std::uint32_t i = 0; i < instructions.size(); ++i) {
    const auto& [plan, dtype, result, inputs, changing] = instructions[i];
    Link& link = links_.emplace_back(Link{.result = result, .inputs = inputs});
    work_ += plan ? plan->loop->work : 1;
    if (!plan) {
      stages_.push_back({copy_tile, {Parameter{.integer = element_size(dtype)}}, result, inputs});
      continue;
    }
    link.function = plan->function;
    const bool follows = i > 0 && can_link(instructions[i - 1]) && can_link(instructions[i]);
    if (can_link(instructions[i])) {
      link.parameters = {static_cast<float>(plan->parameters[0].real),
                         static_cast<float>(plan->parameters[1].real)};
    }
    if (follows) {
      link.loads = inputs[0] != instructions[i - 1].result;
      stages_.back().loop = nullptr;
      stages_.back().end_link = i + 1;
    } else {
      stages_.push_back({plan->loop->run, plan->parameters, result, inputs, i});
    }
  }
  // Prefetching of the tiles in memory is spread over the links.
  std::uint32_t fetched = 0;
  for (const Stage& stage : stages_) {
    for (std::uint32_t i = stage.first_link; i < stage.end_link && fetched < tiles.in_memory; ++i)
      links_[i].fetched = fetched++;
  }

  // A result is stored only if something loads it, or if it is the last write to a tile in memory.
  std::vector<bool> is_read(tiles.written, true);
  is_read.resize(tiles.in_memory + tiles.temporary);
  for (std::size_t i = links_.size(); i-- > 0;) {
    Link& link = links_[i];
    link.stores = is_read[link.result];
    is_read[link.result] = false;
    const int inputs = instructions[i].plan ? instructions[i].plan->loop->inputs : 1;
    for (int k = link.loads ? 0 : 1; k < inputs; ++k) is_read[link.inputs[k]] = true;
  }

  bool is_bare = instructions.size() == 1 && instructions[0].plan && tiles.written == 1;
  for (std::uint32_t k = 0; is_bare && k < instructions[0].plan->loop->inputs; ++k) {
    is_bare = instructions[0].inputs[k] == k + 1;
  }
  if (is_bare) bare_ = instructions[0].plan;
}

const TileProgram& TileProgram::replan(const void* const* attributes,
                                       std::optional<TileProgram>& room) const {
  std::vector<Instruction> instructions = changing_;
  for (Instruction& each : instructions) {
    if (const ir::Node* node = std::exchange(each.changing, nullptr)) {
      each.plan = plan_for(*node, attributes[*node->changing]);
    }
  }
  return room.emplace(instructions, tiles_);
}

bool TileProgram::can_link(const Instruction& instruction) const {
  return instruction.plan && instruction.dtype == kFloat32 &&
         chains_->can_link(instruction.plan->function);
}

void TileProgram::run_with_temporaries(void* const* memory, int64_t count) const {
  Scratch<Temporary, 4> temporaries(tiles_.temporary);
  Scratch<void*, 32> tiles(tiles_.in_memory + tiles_.temporary);
  for (std::size_t i = 0; i < tiles_.in_memory + tiles_.temporary; ++i) {
    tiles[i] = i < tiles_.in_memory ? memory[i] : &temporaries[i - tiles_.in_memory];
  }
  run_on(tiles.data(), count);
}

void TileProgram::run_on(void* const* tiles, int64_t count) const {
  for (const Stage& stage : stages_) {
    if (stage.loop == nullptr) {
      chains_->run(links_.data() + stage.first_link, links_.data() + stage.end_link, tiles, count);
    } else {
      const void* const inputs[]{tiles[stage.inputs[0]], tiles[stage.inputs[1]],
                                 tiles[stage.inputs[2]]};
      stage.loop(tiles[stage.result], inputs, count, stage.parameters.data());
    }
  }
}

}  // namespace limpid::exec
