#include <limpid/interop/program_file.h>
#include <limpid/interop/safetensors.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/pointwise.h>
#include "graph/program/program.h"
#include "interop/program/format.h"

#include <support/matchers.h>
#include <support/scratch_folder.h>

#include <sys/resource.h>

#include <cmath>
#include <csignal>

#include "sample_programs.h"

namespace limpid::test {
namespace {

using ::testing::AllOf;
using ::testing::StartsWith;

struct SavedProgram : ::testing::Test {
  ExportedProgram reloaded(const ExportedProgram& program) const {
    save_program(path, program);
    return load_program(path);
  }
  std::string refusal_to_load() const {
    return refusal([&] { load_program(path); });
  }

  void save_with_new_checksum(Safetensors file) const {
    file.metadata[detail::kChecksumKey] = detail::program_checksum(file.tensors);
    file.save(path);
  }

  /// Why the sample is refused once the first `from` in its description has become `to`.
  std::string refusal_after(const std::string& sample, const std::string& from,
                            const std::string& to) const {
    static const auto& samples = *new auto(sample_programs());
    save_program(path, samples.at(sample));
    Safetensors file = load_safetensors(path);
    const auto bytes = file.at("program.json").to_vector<std::uint8_t>();
    std::string json(bytes.begin(), bytes.end());
    if (json.find(from) == std::string::npos) return "no " + from + " in " + json;
    json.replace(json.find(from), from.size(), to);
    file.tensors["program.json"] = from_blob(json.data(), {std::ssize(json)}, kUInt8);
    save_with_new_checksum(file);
    return refusal_to_load();
  }

  ScratchFolder folder;
  std::filesystem::path path = folder / "file";
};

TEST_F(SavedProgram, OfEachFormatVersionLoadsAndTrains) {
  for (const char* file : {DATA_FOLDER "/version_1.limpid", DATA_FOLDER "/version_2.limpid"}) {
    const ExportedProgram step = load_program(file);
    const Tensor x = tensor({{1.0, -2.0}, {3.0, 4.0}});
    const std::vector<Tensor> first = step(x);
    EXPECT_THAT(first, ElementsAre(HasValues({8}), HasValues({0, -2}), HasValues({1})));
    EXPECT_TRUE(first[1].is_alias_of(x));
    EXPECT_THAT(step.state().at("weight"), HasValues({-1, 1}));
    EXPECT_THAT(step(x), ElementsAre(HasValues({-1}), HasValues({0, -2}), HasValues({-1})));
    EXPECT_THAT(step.state().at("weight"), HasValues({-2.5, 0}));
    EXPECT_THAT(step.state().at("weight").grad(), HasValues({3, 2}));
    EXPECT_THAT(step.state().at("steps"), HasValues({2}));
  }
}

TEST_F(SavedProgram, AnyChangedByteIsRefused) {
  const Tensor weight = tensor({1.5, 2.5});
  save_program(path, export_program([&] { return weight * 3; }, std::tuple()));
  const std::string whole = folder.read("file");
  for (std::size_t i = 0; i < whole.size(); i += i < 400 || i + 20 > whole.size() ? 1 : 13) {
    std::string changed = whole;
    changed[i] ^= 1;
    folder.write("file", changed);
    EXPECT_THAT(refusal_to_load(), StartsWith("load_program: ")) << i;
  }
  EXPECT_THAT(refusal_to_load(), HasSubstr("the file is damaged: expected the checksum"));
}

TEST_F(SavedProgram, KeepsGraphsSignaturesAndPlan) {
  for (const auto& [name, program] : sample_programs()) {
    SCOPED_TRACE(name);
    const ExportedProgram loaded = reloaded(program);
    EXPECT_EQ(loaded.graph().str(), program.graph().str());
    EXPECT_EQ(loaded.backward_graph().str(), program.backward_graph().str());
    EXPECT_EQ(loaded.signature(), program.signature());
    EXPECT_EQ(loaded.backward_signature(), program.backward_signature());
    EXPECT_TRUE(loaded.program().plan == program.program().plan);
    save_program(folder / "again", loaded);
    EXPECT_TRUE(folder.read("again") == folder.read("file"));
  }
}

TEST_F(SavedProgram, GivesTheSameGradientsThroughATiedWeight) {
  const ExportedProgram program = sample_programs().at("with_backward"), loaded = reloaded(program);
  std::vector<std::vector<double>> gradients;
  for (const ExportedProgram& each : {program, loaded}) {
    manual_seed(1);
    each(full({2, 3}, 0.01))[0].sum().backward();
    gradients.push_back(each.state().at("weight").grad().to_vector<double>());
  }
  EXPECT_EQ(gradients[0], gradients[1]);
  EXPECT_TRUE(loaded.state().at("constant0").is_alias_of(loaded.state().at("weight")));
  EXPECT_FALSE(loaded.state().at("weight").is_alias_of(program.state().at("weight")));
}

TEST_F(SavedProgram, KeepsWhatItsTensorsShare) {
  const Tensor odd = ones({3}, kUInt8), base = arange(6), part = base.slice(0, 2, 4);
  const ExportedProgram loaded = reloaded(
      export_program([&] { return part.add_(10) + odd.sum(); }, std::tuple(),
                     {.buffers = {{"a", odd}, {"base", base}, {"part", part}, {"twin", part}}}));
  EXPECT_THAT(loaded(), ElementsAre(HasValues({15, 16})));
  EXPECT_THAT(loaded.state().at("base"), HasValues({0, 1, 12, 13, 4, 5}));
  EXPECT_TRUE(loaded.state().at("twin").is_same(loaded.state().at("part")));
  EXPECT_THAT(base, HasValues({0, 1, 2, 3, 4, 5}));
}

TEST_F(SavedProgram, GrowsItsStoragesAndNeedsItsFileNoMore) {
  const ExportedProgram loaded = reloaded(sample_programs().at("addressed_storage"));
  folder.write("file", "");
  EXPECT_THAT(loaded(arange(4, kFloat32)), ElementsAre(HasValues({-1, -3})));
  EXPECT_THAT(loaded.state().at("grown").as_strided(40, 1).sum(), HasValues({280}));
}

TEST_F(SavedProgram, KeepsEachKindOfNumberAndAnyText) {
  const std::string name = "é \"q\"\n\\";
  const auto function = [&](const Tensor& x) {
    const LabelGuard label(name);
    return std::tuple(x + INT64_MAX, x * -0.0, x * 1.0, x.eq(false), full({}, NAN),
                      full({}, 0.1, kFloat64), full({}, 5e-324, kFloat64));
  };
  const ExportedProgram loaded =
      reloaded(export_program(function, zeros({}, kInt64), {.input_names = {name}}));
  const std::vector<Tensor> results = loaded(zeros({}, kInt64));
  EXPECT_EQ(results[0].item<int64_t>(), INT64_MAX);
  EXPECT_TRUE(std::signbit(results[1].item<float>()));
  EXPECT_EQ(results[2].dtype(), kFloat32);
  EXPECT_THAT(std::vector(results.begin() + 3, results.end()),
              ElementsAre(HasValues({1}), HasValues({NAN}), HasValues({0.1}), HasValues({5e-324})));
  EXPECT_EQ(loaded.signature().inputs[0].name, name);
  EXPECT_EQ(*loaded.graph().first()->label, name);
}

TEST_F(SavedProgram, RunsTheHooksThatItsOwnBackwardPassRan) {
  const Tensor weight = ones({2}).requires_grad_();
  weight.register_hook([](const Tensor& gradient) { return gradient * 10; });
  const ExportedProgram loaded =
      reloaded(export_program([&](const Tensor& x) { (x * weight).sum().backward(); }, ones({2}),
                              {.parameters = {{"weight", weight}}}));
  loaded(tensor({1.0, 2.0}));
  EXPECT_THAT(loaded.state().at("weight").grad(), HasValues({10, 20}));
}

TEST_F(SavedProgram, IsRefusedIfItWouldLoseAHook) {
  const Tensor weight = ones({2}).requires_grad_(), first = weight[0];
  const auto save = [&](const auto& function) {
    const ExportedProgram program = export_program(function, ones({2}));
    return refusal([&] { save_program(path, program); });
  };
  const ExportedProgram step =
      export_program([&](const Tensor& x) { (x * weight).sum().backward(); }, ones({2}));
  weight.register_hook([](const Tensor& gradient) { return gradient * 10; });

  EXPECT_THAT(refusal([&] { save_program(path, step); }), HasSubstr("changed since the export"));
  EXPECT_THAT(save([&](const Tensor& x) { return x * weight; }), HasSubstr("has a gradient hook"));
  EXPECT_THAT(save([&](const Tensor& x) { return x * first; }), HasSubstr("has a gradient hook"));
  EXPECT_FALSE(exists(path));

  const NoGradGuard inference;
  EXPECT_THAT(reloaded(export_program([&] { return weight * 2; }, std::tuple()))(),
              ElementsAre(HasValues({2, 2})));
}

TEST_F(SavedProgram, KeepsEveryDType) {
  for (const DType dtype : kAllDTypes) {
    const Tensor held = tensor({0, 1}, dtype);
    const Tensor result = reloaded(export_program([&] { return held.clone(); }, std::tuple()))()[0];
    EXPECT_EQ(result.dtype(), dtype);
    EXPECT_THAT(result, HasValues({0, 1}));
  }
}

TEST_F(SavedProgram, RefusesOnlyTheGradientOfAHistoryThatItLacks) {
  const Tensor computed = ones({2}).requires_grad_() * 3;
  const Tensor y = reloaded(export_program([&] { return computed.sum(); }, std::tuple()))()[0];
  EXPECT_THAT(y, HasValues({6}));
  EXPECT_THAT(refusal([&] { y.backward(); }), HasSubstr("whose history is not in its file"));
}

TEST_F(SavedProgram, HasTheWritesThatAGuardStillHolds) {
  const Tensor count = zeros({2});
  const ExportedProgram program = export_program([&] { return count + 1; }, std::tuple());
  const FunctionalizeGuard guard;
  count.select(0, 1).add_(5);
  EXPECT_THAT(reloaded(program)(), ElementsAre(HasValues({1, 6})));
}

TEST_F(SavedProgram, ReadsAnyByteButZeroAsTrue) {
  const Tensor flags = zeros({3}, kBool);
  save_program(path, export_program([&] { return flags.logical_not().sum(); }, std::tuple()));
  Safetensors file = load_safetensors(path);
  file.tensors["storage.0"] = tensor({0, 2, 255}, kUInt8);
  save_with_new_checksum(file);
  const ExportedProgram loaded = load_program(path);
  EXPECT_THAT(loaded.state().at("constant0").view(kUInt8), HasValues({0, 1, 1}));
  EXPECT_THAT(loaded(), ElementsAre(HasValues({1})));
}

TEST_F(SavedProgram, FullDiskOrRefusalLeavesTheOldFileWhole) {
  const auto sum_of = [](const Tensor& held) {
    return export_program([&] { return held.sum(); }, std::tuple());
  };
  save_program(path, sum_of(ones({3})));
  const ExportedProgram large = sum_of(ones({9999}));
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{8192, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const std::string message = refusal([&] { save_program(path, large); });
  ::setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(message, StartsWith("save_program: " + path.string() + ": cannot write the file"));
  EXPECT_THAT(refusal([&] { save_program(path, sum_of(ones({3}, kMeta))); }),
              HasSubstr("`constant0`: expected a tensor with elements"));
  EXPECT_THAT(load_program(path)(), ElementsAre(HasValues({3})));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST_F(SavedProgram, CutFileIsRefusedWithItsName) {
  save_program(path, sample_programs().at("training_step"));
  const std::string whole = folder.read("file");
  for (std::size_t size = 0; size < whole.size(); size += 1 + size / 8) {
    folder.write("file", whole.substr(0, size));
    EXPECT_THAT(refusal_to_load(),
                StartsWith("load_program: " + path.string() + ": the file is cut"));
  }
}

TEST_F(SavedProgram, NewerOrOtherFileIsRefused) {
  save_safetensors(path, {}, {{"limpid.program", "3"}});
  EXPECT_EQ(refusal_to_load(), "load_program: " + path.string() +
                                   ": the file has format version 3, and this limpid reads up to "
                                   "2; use a newer limpid");
  save_safetensors(path, {}, {{"limpid.program", "2"}});
  EXPECT_THAT(refusal_to_load(), HasSubstr("it has no checksum"));
  save_safetensors(path, {}, {{"limpid.program", "1.5"}});
  EXPECT_THAT(refusal_to_load(), HasSubstr("expected a number as the format version"));
  save_safetensors(path, {}, {{"limpid.program", "1"}});
  EXPECT_THAT(refusal_to_load(), HasSubstr("expected a list of bytes named \"program.json\""));
  save_safetensors(path, {{"weight", ones({1})}});
  EXPECT_THAT(refusal_to_load(), HasSubstr("got plain tensors"));
}

TEST_F(SavedProgram, InconsistentFileIsRefusedWithItsNameAndTheCause) {
  struct Damage {
    std::string from, to, cause, sample = "training_step";
  };
  const Damage damages[]{
      {"{", std::string(200, '['), "nested at most 128 deep"},
      {R"("forward":)", R"("forwards":)", R"(expected program to have a field "forward")"},
      {R"("argument_count":1)", R"("argument_count":1.0)", "program.plan.argument_count to be an"},
      {R"("argument_count":1)", R"("argument_count":4294967297)", "an integer within its range"},
      {R"("argument_count":1)", R"("argument_count":2)", "expected 1 arguments, got 2"},
      {R"("strides":[1])", R"("strides":[-1])", "no negative stride"},
      {R"("strides":[1])", R"("strides":[])", "a stride for each size"},
      {R"("strides":[1]},"storage":0},"gradient")", R"("strides":[2]},"storage":0},"gradient")",
       "needs 12 bytes"},
      {R"("sizes":[2,2],"strides")", R"("sizes":[4294967296,4294967296],"strides")", "overflows"},
      {R"("op":"mul.Tensor")", R"("op":"mine")", "unknown operator `mine`"},
      {R"("op":"mul.Tensor")", R"("op":"reshape")", "unknown operator `reshape`"},
      {R"("op":"mul.Tensor")", R"("op":"add.Tensor")",
       "expected 1 attributes of add.Tensor, got 0"},
      {R"("op":"mul.Tensor","operands":[)", R"("op":"mul.Tensor","operands":[9)",
       "before it is made"},
      {R"("attributes":[0,0])", R"("attributes":[0,2])", "select.int"},
      {R"({"graph":1})", R"({"graph":0})", "it is used twice"},
      {R"("tensor_count":)", R"("tensor_count":1000000)", "tensors, got 1000000"},
      {R"("returns":[)", R"("returns":[99,)", "there is no tensor 99"},
      {R"("write_backs":[{"input":0)", R"("write_backs":[{"input":1)",
       "expected an output to be a"},
      {R"("written":true)", R"("written":false)", "is written, but not marked so"},
      {R"("checks_geometry":true)", R"("checks_geometry":false)", "slot 0 is used but not checked"},
      {R"("tracking":2)", R"("tracking":128)", "expects what no tensor can be"},
      {R"("gradient":0)", R"("gradient":1)", "there is no tensor 1"},
      {R"("first_saved":)", R"("first_saved":-)", "expected a value in each of"},
      {R"("separations":[)", R"("separations":[{"from":0,"to":99})", "there is no tensor 99"},
      {R"("targets":[0)", R"("targets":[9)", "there is no target 9", "with_backward"},
      {R"(],"targets":[0)", R"(,99],"targets":[0)", "there is no new storage", "with_backward"},
      {R"("tangent":0)", R"("tangent":9)", "there is no tangent 9", "with_backward"},
      {R"("aliases":0,"name":"input1")", R"("aliases":1,"name":"input1")", "is not laid out as",
       "aliased_inputs"},
  };
  for (const auto& [from, to, cause, sample] : damages) {
    EXPECT_THAT(refusal_after(sample, from, to), AllOf(StartsWith("load_program: " + path.string() +
                                                                  ": the program is inconsistent"),
                                                       HasSubstr(cause)));
  }
}

TEST_F(SavedProgram, BackwardGraphThatWritesIsRefused) {
  detail::Program program = sample_programs().at("with_backward").program();
  Graph& backward = program.backward;
  ir::Value* const copy[]{backward.add(ops::Clone{}, {backward.inputs().back()})->result()};
  backward.insert(ops::Neg{}, Form::InPlace, copy);
  EXPECT_THAT(refusal([&] { reloaded(ExportedProgram(program)); }), HasSubstr("with no writes"));
}

// The examples' storage was larger than that of this call, which only the call can tell.
TEST_F(SavedProgram, ResultBeyondTheStorageOfAnArgumentIsRefused) {
  detail::Program program =
      export_program([](const Tensor& x) { return x[0]; }, ones({100}).slice(0, 0, 2)).program();
  program.plan.outcomes[0].spec.offset = 50;
  EXPECT_THAT(refusal([&] { reloaded(ExportedProgram(program))(ones({2})); }),
              HasSubstr("at offset 50 in a storage of 8 bytes"));
}

}  // namespace
}  // namespace limpid::test
