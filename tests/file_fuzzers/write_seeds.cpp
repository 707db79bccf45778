// write_seeds FOLDER: makes a folder in it for each reader, and fills that with sound files.
#include <limpid/graph/control_flow.h>
#include <limpid/interop/npy.h>
#include <limpid/interop/program_file.h>
#include <limpid/interop/safetensors.h>

#include <check/table/sample.h>
#include <interop/pt2/writer.h>
#include <interop/sample_programs.h>

#include <zlib.h>

#include <cmath>
#include <fstream>
#include <iostream>

#include "support/scratch_folder.h"
#include "training.h"

namespace {

using namespace limpid;
using std::filesystem::path;

class Seeds {
 public:
  explicit Seeds(path folder) : folder_(std::move(folder)) { create_directories(folder_); }
  path next() { return folder_ / ("seed-" + std::to_string(count_++)); }

 private:
  path folder_;
  int count_ = 0;
};

void write_tensors(Seeds npy, Seeds npz, Seeds safetensors) {
  for (const DType dtype : kAllDTypes) {
    const Tensor matrix = arange(6).view({2, 3}).to(dtype);
    const std::map<std::string, Tensor> tensors{{"matrix", matrix},
                                                {"t", matrix.t()},
                                                {"one", matrix[0][1]},
                                                {"none", matrix.slice(0, 0, 0)}};
    save_safetensors(safetensors.next(), tensors);
    save_safetensors(safetensors.next(), {{"é", matrix}, {"x", ones({3})}}, {{"epoch", "3"}});
    if (dtype == kBFloat16) continue;
    for (const auto& [name, tensor] : tensors) save_npy(npy.next(), tensor);
    for (const bool compress : {false, true}) save_npz(npz.next(), tensors, {compress});
  }
  const Safetensors rare{
      .tensors = {{"a", ones({2}, kInt32)},
                  {"b", ones({2}, kBFloat16)},
                  {"c", ones({2}, kBFloat16)},
                  {"d", ones({2})}},
      .stored_dtypes = {{"a", "U16"}, {"b", "F8_E4M3"}, {"c", "F4"}, {"d", "C64"}}};
  rare.save(safetensors.next());
}

// The operands are the program's own, so that the file has valid indexes and a backward graph.
void write_operators(Seeds& seeds) {
  for (const test::Sample& sample : test::samples()) {
    const std::vector<Tensor> operands = sample.operands();
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (is_floating(operands[i].dtype()) && !sample.is_constant(i)) operands[i].requires_grad_();
    }
    const auto function = [&] {
      std::vector<Tensor> copies = operands;
      if (sample.op().writes_operands) copies[0] = copies[0].clone();
      return sample(copies);
    };
    std::optional<ExportedProgram> program;
    try {
      program = export_program(function, std::tuple());
    } catch (const Error&) {
      continue;  // Such as an operator whose result's sizes depend on values.
    }
    save_program(seeds.next(), *program);
  }
}

// Their formulas give attributes, literals, the plan, a backward graph and a loop's body.
void write_dynamic_sizes(Seeds& seeds) {
  const ExportOptions options{
      .dynamic_sizes = {{"input0", {{0, {"rows", 1, 5}}, {1, {"columns", 2, 4}}}}},
      .dynamic_integers = {{1, {"position", 0, 3}}}};
  const Tensor cache = zeros({8, 4});
  const std::function<Tensor(const Tensor&, int64_t)> functions[]{
      [&](const Tensor& x, int64_t position) {
        cache.narrow(0, position, x.size(0)).slice(1, 0, x.size(1)).copy_(x);
        return cache.slice(0, 0, position + 1);
      },
      [](const Tensor& x, int64_t position) {
        return cat({x.flatten() / std::sqrt(x.size(0)), tensor({static_cast<float>(position)}),
                    arange(x.size(1))});
      },
      [](const Tensor& x, int64_t position) {
        return map([&](const Tensor& row) { return row.roll({position}, {0}); }, x.mul_(2));
      }};
  for (const auto& function : functions) {
    save_program(seeds.next(),
                 export_program(function, std::tuple(ones({3, 3}), int64_t{1}), options));
  }
  save_program(
      seeds.next(),
      export_program(functions[1], std::tuple(ones({3, 3}).requires_grad_(), int64_t{1}), options));
}

// Each as an archive, and as the bare entries that fuzz_pt2 also takes.
void write_pt2(Seeds seeds) {
  for (const auto& [name, program] : test::sample_pt2_programs()) {
    program.save(seeds.next());
    std::ofstream bare(seeds.next(), std::ios::binary);
    for (const auto& [entry, contents] : program.entries())
      bare << entry << '=' << contents << "\n@";
  }
}

void write_archives(Seeds seeds) {
  for (int64_t kind = 0; kind < test::Training::kOptimizers; ++kind) {
    test::Training training(kind);
    for (int steps = 0; steps < 2; ++steps, training.step()) {
      serialize::OutputArchive archive;
      archive.write("kind", kind);
      training.save(archive);
      archive.save_to(seeds.next().string());
    }
  }
}

std::string gzipped(const std::string& bytes) {
  const test::ScratchFolder folder;
  gzFile file = gzopen((folder / "gz").c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return folder.read("gz");
}

void write_mnist(Seeds seeds) {
  using namespace std::string_literals;
  const std::string labels = "\0\0\x08\1\0\0\0\2\7\3"s,
                    images = "\0\0\x08\3\0\0\0\2\0\0\0\2\0\0\0\3twelve bytes"s;
  for (const std::string& first : {labels, gzipped(labels)}) {
    for (const std::string& second : {images, gzipped(images)})
      std::ofstream(seeds.next(), std::ios::binary)
          << static_cast<char>(first.size()) << first << second;
  }
}

void write_shards(Seeds seeds) {
  std::ofstream(seeds.next()) << R"({"weight_map": {"x": "a", "y": "./a", "z": "b"}})";
  std::ofstream(seeds.next())
      << R"({"metadata": {"total_size": 28, "w": "z"}, "weight_map": {"x": "b", "z": "b"}})";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: write_seeds FOLDER");
  const path folder = argv[1];
  write_tensors(Seeds(folder / "npy"), Seeds(folder / "npz"), Seeds(folder / "safetensors"));
  Seeds programs(folder / "program");
  for (const auto& [name, program] : test::sample_programs())
    save_program(programs.next(), program);
  write_operators(programs);
  write_dynamic_sizes(programs);
  write_pt2(Seeds(folder / "pt2"));
  write_archives(Seeds(folder / "archive"));
  write_mnist(Seeds(folder / "mnist"));
  write_shards(Seeds(folder / "shards"));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
