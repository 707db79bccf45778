// What capture, the passes and the compiler cost, and what the min-cut saves.
#include <fmt/core.h>
#include <limpid/graph/compile.h>
#include <limpid/limpid.h>

#include "stopwatch.h"

namespace {

using namespace limpid;
using bench::best_seconds;
using Tensors = std::vector<Tensor>;

// Eight nodes a round: views, writes, a repeated call and a constant.
auto chain(int nodes) {
  return [nodes](const Tensor& input) {
    Tensor x = input;
    for (int round = 0; round < nodes / 8; ++round) {
      x = x.sin() * x.sin();
      x = x + ones({4});
      const NoGradGuard no_grad;
      x[round % 4].mul_(2);
    }
    return x;
  };
}

void time_passes() {
  std::map<std::string, std::vector<double>> rows;
  for (const int nodes : {10'000, 100'000}) {
    const auto function = chain(nodes);
    const Tensor x = ones({4, 4});
    const NoGradGuard no_grad;
    const ExportedProgram program = export_program(function, x);
    const auto note = [&](const char* name, double time) {
      rows[name].push_back(time / program.graph().size());
    };
    const auto time_pass = [&](const char* name, const Pass& pass) {
      Graph graph = program.graph();
      note(name, bench::seconds([&] { pass(graph); }));
    };
    note("capture", best_seconds([&] { export_program(function, x); }));
    note("compile, after capture", bench::seconds([&] { compile(program); }));
    time_pass("remove_dead_code", remove_dead_code);
    time_pass("merge_common_subexpressions", merge_common_subexpressions);
    time_pass("fold_constants", fold_constants);
    time_pass("verify", [](Graph& graph) { graph.verify(); });
    time_pass("split_graph", [](Graph& graph) {
      split_graph(graph, [](const ir::Node& node) { return node.id() / 100; });
    });
    time_pass("group_grad_modes", [](Graph& graph) {
      for (ir::Node* node : graph.nodes()) node->grad_enabled = node->id() / 100 % 2 == 0;
      group_grad_modes(graph, true);
    });
    const AutoGradMode with_grad(true);
    const Partitioner timed = [&](const JointGraph& joint) {
      Partition halves;
      rows["min_cut"].push_back(bench::seconds([&] { halves = min_cut(joint); }) /
                                joint.graph.size());
      return halves;
    };
    export_program(chain(nodes / 2), ones({4, 4}).requires_grad_(), {.partitioner = timed});
  }
  fmt::print("| µs a node | 10^4 nodes | 10^5 nodes |\n| --- | --- | --- |\n");
  for (const auto& [name, times] : rows)
    fmt::print("| {} | {:.2f} | {:.2f} |\n", name, times[0] * 1e6, times[1] * 1e6);
}

// As Hugging Face writes it, with the scores and GELU spelt out.
Tensor gpt2_block(const Tensors& in) {
  const auto norm = [&](const Tensor& x, int i) { return layer_norm(x, {768}, in[i], in[i + 1]); };
  const Tensor qkv =
      linear(norm(in[0], 1), in[3], in[4]).view({128, 3, 12, 64}).permute({1, 2, 0, 3});
  const Tensor future = ones({128, 128}, kBool).triu(1);
  const Tensor weights =
      (matmul(qkv[0], qkv[1].transpose(1, 2)) / 8).masked_fill(future, -1e9).softmax(-1);
  const Tensor x =
      in[0] + linear(matmul(weights, qkv[2]).transpose(0, 1).reshape({128, 768}), in[5], in[6]);
  const Tensor inner = linear(norm(x, 7), in[9], in[10]);
  return x + linear(gelu(inner, "tanh"), in[11], in[12]);
}

void compare_partitioners() {
  Tensors inputs;
  for (const Dims& sizes : std::vector<Dims>{{128, 768},
                                             768,
                                             768,
                                             {2304, 768},
                                             2304,
                                             {768, 768},
                                             768,
                                             768,
                                             768,
                                             {3072, 768},
                                             3072,
                                             {768, 3072},
                                             768}) {
    inputs.push_back(empty(sizes, kMeta).requires_grad_());
  }
  // Each storage that is kept alive counts once and whole, but for the inputs'.
  const auto saved_bytes = [&](const Partitioner& partitioner) {
    const ExportedProgram program =
        export_program(gpt2_block, inputs, {.partitioner = partitioner});
    std::map<const void*, int64_t> sizes;
    for (const ir::Value* input : program.graph().inputs())
      sizes[&input->meta().impl()->storage()] = 0;
    int64_t total = 0;
    for (const ir::Value* saved : program.graph().outputs().subspan(1)) {
      const detail::Storage& storage = saved->meta().impl()->storage();
      if (sizes.emplace(&storage, storage.size()).second) total += storage.size();
    }
    return static_cast<double>(total);
  };
  const double all = saved_bytes(save_everything), cut = saved_bytes(min_cut);
  fmt::print(
      "\nA GPT-2 block on 128 tokens saves {:.2f} MB with min_cut and {:.2f} MB with "
      "save_everything: {:.0f}% fewer.\n",
      cut / 1e6, all / 1e6, 100 * (1 - cut / all));
}

}  // namespace

int main() {
  set_num_threads(1);
  time_passes();
  compare_partitioners();
}
