// The files and the inputs that load_pt2 refuses, and what it says.
#include <interop/pt2/fixture.h>

namespace limpid::test {
namespace {

using ::testing::AllOf;
using ::testing::StartsWith;
using Entries = Pt2Writer::Entries;

constexpr const char *kProgram = "models/model.json",
                     *kWeights = "data/weights/model_weights_config.json";

struct Pt2Refusal : Pt2Test {
  std::string of_archive(const Entries& entries, bool compress = false) const {
    Pt2Writer::save(file, entries, compress);
    return refusal([&] { load_pt2(file); });
  }
  std::string of_change(const std::string& entry, const std::string& from,
                        const std::string& to) const {
    Entries entries = linear;
    entries[entry].replace(entries[entry].find(from), from.size(), to);
    return of_archive(entries);
  }

  const Entries linear = sample_pt2_programs().at("linear").entries();
};

TEST_F(Pt2Refusal, OneErrorListsAllThatIsMissing) {
  const Pt2Writer writer = Pt2Writer()
                               .input("x", {"2"})
                               .subgraph("body", {"a"}, "b = aten.unheard_of self=a\n return b")
                               .graph(R"(
      a = aten.fft_rfft self=x
      b = aten.fft_rfft self=a
      c = aten.neg self=b twice=True
      d = aten.neg self={"as_complex":{}}
      e = higher_order.wrap_with_set_grad_enabled False @body x
      return e)");
  EXPECT_THAT(
      of_archive(writer.entries()),
      HasSubstr("limpid lacks 4 of the program's operators: fft_rfft, neg with `twice`, neg with "
                "an argument of the kind as_complex, unheard_of; add a custom one"));
}

TEST_F(Pt2Refusal, OtherFilesOfPyTorchsAreNamed) {
  const auto says = [](const char* cause) {
    return AllOf(StartsWith("load_pt2: "), HasSubstr(cause), HasSubstr("torch.export.save"));
  };
  EXPECT_THAT(of_archive({{"data/aotinductor/model/a.so", ""}, {"archive_format", "pt2"}}),
              says("AOTInductor"));
  EXPECT_THAT(of_archive({{"data.pkl", ""}, {"constants.pkl", ""}}), says("TorchScript"));
  EXPECT_THAT(of_archive({{"data.pkl", ""}}), says("torch.save"));
  EXPECT_THAT(of_archive({{"serialized_exported_program.json", ""}}), says("PyTorch 2.7"));
  EXPECT_THAT(of_archive({}), says("another zip archive"));
}

TEST_F(Pt2Refusal, NothingIsUnpickled) {
  EXPECT_THAT(of_change(kWeights, "\"use_pickle\": false", "\"use_pickle\": true"),
              HasSubstr("`weight`: it is pickled"));
  EXPECT_THAT(of_change(kProgram, "{\"parameter\"", "{\"custom_obj\""),
              HasSubstr("a pickled custom object"));
  EXPECT_THAT(of_change("data/weights/model.pt", "", "a pickle"),
              HasSubstr("the weights are pickled"));
}

TEST_F(Pt2Refusal, OnlyTheMajorVersionMatters) {
  EXPECT_THAT(of_change(kProgram, "\"major\": 8", "\"major\": 9"),
              HasSubstr("expected schema version 8, got 9; upgrade limpid"));
  EXPECT_EQ(of_change(kProgram, "\"minor\": 20", "\"minor\": 99"), "no refusal");
  EXPECT_THAT(of_change("byteorder", "little", "big"), HasSubstr("byteorder"));
}

TEST_F(Pt2Refusal, TensorsMustBeWhatLimpidHasAndFitTheirPayloads) {
  EXPECT_THAT(of_change(kWeights, "\"dtype\": 7", "\"dtype\": 10"), HasSubstr("no complex dtypes"));
  EXPECT_THAT(of_change(kWeights, "\"layout\": 7", "\"layout\": 1"),
              HasSubstr("no sparse tensors"));
  EXPECT_THAT(of_change(kWeights, "\"as_int\": 2", "\"as_int\": 3"),
              HasSubstr("does not fit in 16 bytes"));
  EXPECT_THAT(of_change(kWeights, "\"as_int\": 0", "\"as_int\": 9223372036854775807"),
              HasSubstr("overflows"));
  EXPECT_THAT(of_change(kWeights, "\"as_int\": 1", "\"as_int\": -1"),
              HasSubstr("cannot have strides [2, -1]"));
  EXPECT_THAT(of_change(kWeights, "tensor_0", "../../other"), HasSubstr("has no entry"));
  EXPECT_THAT(of_change("data/weights/tensor_0", linear.at("data/weights/tensor_0"), ""),
              HasSubstr("real weights"));
}

TEST_F(Pt2Refusal, ADamagedGraphIsRefusedWhenItIsLoaded) {
  EXPECT_THAT(of_archive(Pt2Writer().graph("y = aten.neg self=y\n return y").entries()),
              HasSubstr("`y` is used before it is made"));
  EXPECT_THAT(of_change(kProgram, "\"nodes\"", "\"knots\""), HasSubstr("expected \"nodes\""));
  EXPECT_THAT(of_change(kProgram, "\"output_specs\": [", "\"output_specs\": [{}, "),
              HasSubstr("does not fit its graph"));
  EXPECT_THAT(of_change(kProgram, "{", std::string(1000, '[')),
              HasSubstr("nested at most 128 deep"));
}

TEST_F(Pt2Refusal, ACutOrChangedFileIsRefused) {
  Pt2Writer::save(file, linear);
  std::string bytes = folder.read("model.pt2");
  for (std::size_t length = 0; length < bytes.size(); length += 97) {
    EXPECT_THAT(refusal([&] { load_pt2(folder.write("cut", bytes.substr(0, length))); }),
                HasSubstr("zip archive"));
  }
  ++bytes[bytes.find(linear.at("data/weights/tensor_0"))];
  EXPECT_THAT(refusal([&] { load_pt2(folder.write("changed", bytes)); }), HasSubstr("damaged"));
}

TEST_F(Pt2Refusal, ASmallFileCannotUnpackToMuch) {
  Entries entries = linear;
  EXPECT_EQ(of_archive(entries, true), "no refusal");
  entries["data/weights/tensor_0"].resize(4 << 20);
  EXPECT_THAT(of_archive(entries, true), HasSubstr("unpack to at most 64 times its size"));
}

TEST_F(Pt2Refusal, InputsMustHaveTheExportsDTypesAndSizes) {
  const Pt2Program model = sample("linear");
  EXPECT_EQ(refusal([&] { model(); }), "pt2: expected 1 inputs (x), got 0");
  EXPECT_EQ(refusal([&] {
              model(ones({3, 2}, kFloat64));
            }),
            "pt2: expected `x` to be a float32[s0, 2], got float64[3, 2]");
  EXPECT_THAT(refusal([&] { model(ones({2})); }), HasSubstr("got float32[2]"));
  EXPECT_THAT(refusal([&] { model(Tensor()); }), HasSubstr("got None"));
  EXPECT_EQ(refusal([&] {
              model(ones({3, 3}));
            }),
            "pt2: expected x.size(1) to be 2, got 3; export with that size in dynamic_shapes");
  EXPECT_EQ(refusal([&] {
              model(ones({65, 2}));
            }),
            "pt2: expected x.size(0) to be at most 64, got 65; export with a wider range");
}

TEST_F(Pt2Refusal, SizesMustKeepTheirRelations) {
  const Pt2Program model = sample("sizes");
  const auto of_sizes = [&](int64_t x, int64_t mask, int64_t y) {
    return refusal([&] { model(ones({x}), ones({mask}), ones({y})); });
  };
  EXPECT_THAT(model(ones({4}), ones({1}), ones({1})),
              ElementsAre(HasValues({2, 2, 2, 2}), HasValues({2})));
  EXPECT_THAT(of_sizes(2, 1, 1), HasSubstr("x.size(0) to be at least 4, got 2"));
  EXPECT_THAT(of_sizes(5, 1, 1), HasSubstr("x.size(0) to be 2 * s0 for some integer s0, got 5"));
  EXPECT_THAT(of_sizes(4, 2, 3),
              HasSubstr("y.size(0) to be s1, got 3; masks_0.size(0) makes s1 2"));
  EXPECT_THAT(of_sizes(8, 5, 5),
              AllOf(HasSubstr("the export assumed that (x.size(0) // 2) != max("),
                    HasSubstr("got x.size(0) = 8, masks_0.size(0) = 5")));
}

TEST_F(Pt2Refusal, IntegersMustKeepTheirConditions) {
  const Pt2Program model = load(Pt2Writer()
                                    .integer_input("n", "s0")
                                    .input("x", {"s1"})
                                    .guard("(L['n'] % 2) != L['x'].size()[0]")
                                    .graph("return x"));
  EXPECT_EQ(refusal([&] { model(2, ones({1})); }), "no refusal");
  EXPECT_THAT(refusal([&] { model(3, ones({1})); }),
              HasSubstr("the export assumed that (`n` % 2) != x.size(0)"));
}

TEST_F(Pt2Refusal, ConditionsHoldForKeywordArgumentsToo) {
  const Pt2Program model = load(Pt2Writer()
                                    .input("masks_0", {"s0"})
                                    .guard("(L['kwargs']['Masks'][0].size()[0] % 2) == 0")
                                    .graph("return masks_0"));
  EXPECT_EQ(refusal([&] { model(ones({6})); }), "no refusal");
  EXPECT_THAT(refusal([&] { model(ones({5})); }),
              HasSubstr("the export assumed that (masks_0.size(0) % 2) == 0"));
}

TEST_F(Pt2Refusal, AConditionThatCannotBeCheckedAllowsOnlyTheExamplesSizes) {
  const auto with_guard = [&](const std::string& guard) {
    return load(Pt2Writer().input("x", {"s0"}).guard(guard).graph("return x"));
  };
  for (const std::string guard :
       {"math.tanh(L['x'].size()[0] / 6) < 0.7", "(1 if L['x'].size()[0] < 5 else 2) == 1",
        "L['unknown'].size()[0] < 5"}) {
    const Pt2Program model = with_guard(guard);
    EXPECT_EQ(refusal([&] { model(ones({4})); }), "no refusal");
    EXPECT_THAT(refusal([&] { model(ones({9})); }),
                HasSubstr("x.size(0) to be 4 as in the example, got 9, since limpid cannot check "
                          "the export's condition " +
                          guard));
  }
  EXPECT_EQ(refusal([&] { with_guard("L['x'].stride()[0] == 1")(ones({9})); }), "no refusal");
}

TEST_F(Pt2Refusal, AFailureWhileItRunsNamesTheNode) {
  const Pt2Program model = load(Pt2Writer().input("x", {"2"}).input("n", {}, kInt64).graph(R"(
      #i = aten.item self=n
      #holds = _operator.ge a=#i b=0
      aten._assert_scalar self=#holds assert_msg='u0>=0'
      picked = aten.select.int self=x dim=0 index=#i
      return picked)"));
  EXPECT_THAT(refusal([&] { model(ones({2}), tensor(-1)); }),
              HasSubstr("a condition of the export does not hold: u0>=0"));
  EXPECT_THAT(refusal([&] { model(ones({2}), tensor(2)); }),
              AllOf(StartsWith("select.int: "), HasSubstr("(at `picked` in the .pt2 program)")));
}

}  // namespace
}  // namespace limpid::test
