// `limpid onnx`, where the exporter is built.
#ifdef LIMPID_HAS_ONNX

#include <limpid/interop/onnx.h>
#include <limpid/interop/program_file.h>

#include <support/matchers.h>
#include <support/run_program.h>

namespace limpid::test {
namespace {

TEST(OnnxCommand, WritesWhatSaveOnnxDoesAndNeverOverTheProgram) {
  const ScratchFolder folder, other;
  const std::string file = folder / "a program";
  const Tensor weight = arange(300.0);
  const ExportedProgram program =
      export_program([&](const Tensor& x) { return x.mul_(weight).sum(); }, ones({300}));
  save_program(file, program);
  save_onnx(other / "m.onnx", program, {.output_names = {"total"}, .external_data_from = 0});

  const Outcome outcome = run_program(
      COMMAND_PATH,
      {"onnx", "--output-name", "total", file, folder / "m.onnx", "--external-data-from", "0"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(folder.read("m.onnx"), other.read("m.onnx"));
  EXPECT_EQ(folder.read("m.onnx.data").size(), 1200U);

  EXPECT_THAT(complaint(run_program(COMMAND_PATH, {"onnx", file, file})),
              HasSubstr("is the program's own file"));
  EXPECT_EQ(load_program(file).signature(), program.signature());
}

}  // namespace
}  // namespace limpid::test

#endif
