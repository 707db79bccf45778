// The program that table.py times: the workloads of peer/ and the whole models, with the command
// line of peer/workloads.cpp and one more mode, `frozen`.
#include <optional>

#include "models.h"

namespace {

// In place of tiny_view, which drops all but its last view, so that a compiler deletes its loop.
Tensors tiny_views(const Tensors& in) {
  Tensors rows(kTinyLoop);
  for (int i = 0; i < kTinyLoop; ++i) rows[i] = in[0].view({2, 2}).select(0, i % 2);
  return rows;
}

struct Row {
  Workload workload;
  std::vector<std::string> modes;
};

std::vector<Row> all_rows() {
  std::vector<Row> rows;
  for (Workload& workload : all_workloads()) {
    if (workload.name == "tiny_view") workload.name = "tiny_views", workload.step = tiny_views;
    rows.push_back({workload, workload.eager_only ? std::vector<std::string>{"eager"} : kModes});
  }
  for (const Workload& model : whole_models()) rows.push_back({model, {"eager", "compiled"}});
#ifdef WITH_LIMPID
  for (Row& row : rows) {
    if (!row.workload.eager_only) row.modes.emplace_back("frozen");
  }
#endif
  return rows;
}

// As the peer's `measure`, but it times new inputs. The checksum takes pointers to its own, and
// `compile` fuses nothing in memory that a pointer reaches.
int measure_anew(const Workload& workload, const std::string& mode, int threads) {
  tx::set_num_threads(threads);
  const Function step = in_mode(workload, mode);
  std::optional<adapter::InferenceGuard> inference;
  if (!workload.needs_grad) inference.emplace();
  const auto on_new_inputs = [&](const auto& measurement) {
    Inputs inputs;
    workload.make_inputs(inputs);
    return measurement(step, inputs.tensors);
  };
  const double sum = on_new_inputs(checksum), time = on_new_inputs(nanoseconds_per_call);
  std::printf("%s %s %d %.1f %.6f\n", workload.name.c_str(), mode.c_str(), threads,
              time / workload.loop_count, sum);
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  const bool lists = args == std::vector<std::string>{"--list"};
  for (auto& [workload, modes] : all_rows()) {
    if (lists) {
      std::string line = workload.name;
      for (const std::string& mode : modes) line += " " + mode;
      std::puts(line.c_str());
    }
    if (args.size() != 3 || args[0] != workload.name || std::ranges::count(modes, args[1]) == 0)
      continue;
#ifdef WITH_LIMPID
    if (args[1] == "frozen") workload.step = limpid::compile(workload.step, {.frozen = true});
#endif
    return measure_anew(workload, args[1] == "frozen" ? "eager" : args[1], std::stoi(args[2]));
  }
  return lists ? 0 : peer_main(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
