#include <resnet/image.h>
#include <resnet/network.h>

#include <common/run_mode.h>
#include <examples/run_example.h>
#include <support/matchers.h>

#include <stb_image_write.h>
#include <zlib.h>

namespace limpid::test {
namespace {

using namespace std::string_literals;
namespace fs = std::filesystem;

struct Resnet : ::testing::Test {
  // From [height, width, channels].
  fs::path png(const Tensor& pixels) const {
    const Tensor bytes = pixels.to(kUInt8).contiguous();
    fs::path file = folder / "image.png";
    stbi_write_png(file.c_str(), bytes.size(1), bytes.size(0), bytes.size(2), bytes.data_ptr(), 0);
    return file;
  }

  ScratchFolder folder;
};

TEST_F(Resnet, GreyBecomesColourAndTransparencyWhite) {
  EXPECT_THAT(resnet::read_image(png(tensor({{{7}, {9}}}))), HasValues({7, 9, 7, 9, 7, 9}));
  EXPECT_THAT(resnet::read_image(png(tensor({{{7, 255}, {9, 0}}}))),
              HasValues({7, 255, 7, 255, 7, 255}));
  EXPECT_THAT(resnet::read_image(png(tensor({{{0, 155, 255, 51}}}))), HasValues({204, 235, 255}));
}

TEST_F(Resnet, PhotographIsTurnedUpright) {
  const Tensor pixels = zeros({8, 16, 1}, kUInt8);
  pixels.slice(1, 0, 8).fill_(255);
  stbi_write_jpg((folder / "a.jpg").c_str(), 16, 8, 1, pixels.data_ptr(), 100);
  // An EXIF segment with one entry: the orientation is 6, so the left side is the top.
  const std::string exif =
      "\xFF\xE1\0\x22"
      "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"s;
  const Tensor image =
      resnet::read_image(folder.write("b.jpg", folder.read("a.jpg").insert(2, exif)));
  EXPECT_THAT(image.sizes(), ElementsAre(3, 16, 8));
  EXPECT_THAT(image[0].select(1, 0).slice(0, 0, 16, 15), HasValues({255, 0}, 1));
}

TEST_F(Resnet, PreprocessingResizesAndTakesTheMiddleOfAnyShape) {
  const resnet::Preprocessing steps{2, 0.5, {0, 0, 0}, {1 / 255.0, 1 / 255.0, 1 / 255.0}};
  // Halving a ramp of 10 a pixel gives one of 20, whose middle stays at 115.
  const Tensor ramp = (arange(24) * 10).to(kUInt8).expand({3, 8, 24});
  EXPECT_THAT(steps.apply(ramp)[0][0], HasValues({105, 125, 105, 125}, 1e-3));
  EXPECT_THAT(steps.apply(ramp.transpose(1, 2))[0][0], HasValues({105, 105, 125, 125}, 1e-3));
  for (const Dims& sizes : {Dims{3, 1, 1}, Dims{3, 1, 100000}, Dims{3, 777, 3}}) {
    EXPECT_THAT(steps.apply(full(sizes, 9, kUInt8))[0][2], HasValues({9, 9, 9, 9}, 1e-3));
  }
}

TEST_F(Resnet, ProgramGivesTheSameLogitsInEveryModeAndNamesTheClasses) {
  manual_seed(1);
  NamedTensors state = resnet::make_network(3)->state_dict();
  for (auto& [name, tensor] : state) {
    const Dims sizes = tensor.sizes();
    if (sizes.size() == 1) tensor = rand(sizes) + 0.5;
    if (sizes.size() > 1) tensor = randn(sizes) / std::sqrt(product(sizes.slice(1)));
  }
  state["fc.bias"] = tensor({0.0, 1000.0, 0.0});
  save_safetensors(folder / "model.safetensors", state);
  folder.write("config.json", R"({"architecture": "resnet18", "num_classes": 3,
    "label_names": ["ant", "bee", "cat"],
    "pretrained_cfg": {"input_size": [3, 32, 32], "crop_pct": 0.9, "mean": [0, 0, 0], "std": [1, 1, 1]}})");
  const std::string image = png(randint(256, {50, 40, 3}));
  const auto run = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.end(), {"--model", folder.path(), "--top", "1"});
    return run_example("resnet", arguments);
  };

  std::vector<Tensor> logits;
  for (const examples::RunMode& mode : examples::kRunModes) {
    EXPECT_EQ(run({image, "--mode", std::string(mode.name), "--logits", folder / "run"}).out,
              image + "\n  100.0%  class 1: bee\n");
    logits.push_back(load_safetensors(folder / "run").at("logits"));
    EXPECT_TRUE(allclose(logits.back(), logits.front(), 1e-5, 1e-4)) << mode.name;
  }
  EXPECT_THAT(run({image, "--labels", folder.write("labels", "a\r\nb\r\nc\r\n")}).out,
              HasSubstr("class 1: b\n"));
  EXPECT_THAT(complaint(run({image, "--labels", folder.write("labels", "a\n")})),
              HasSubstr("each of the 3 classes"));
  EXPECT_THAT(complaint(run({folder / "config.json"})), HasSubstr("expected a JPEG or PNG"));
}

// A data set in which an image's class is the place of a bright bar. Its test files are gzipped.
struct Convnet : ::testing::Test {
  Convnet() {
    manual_seed(1);
    const Tensor labels = arange(kCount).remainder(10), images = randint(60, {kCount, 28, 28});
    for (int64_t i = 0; i < kCount; ++i) images[i].narrow(0, 4 + 2 * (i % 10), 2).fill_(255);
    for (const auto& [name, tensor] : {std::pair("images-idx3", images), {"labels-idx1", labels}}) {
      std::string bytes = "\0\0\x08"s + static_cast<char>(tensor.dim());
      for (const int64_t size : tensor.sizes()) bytes += "\0\0\0"s + static_cast<char>(size);
      for (const std::uint8_t byte : tensor.to_vector<std::uint8_t>())
        bytes += static_cast<char>(byte);
      folder.write("train-"s + name + "-ubyte", bytes);
      gzFile zipped = gzopen((folder / ("t10k-"s + name + "-ubyte.gz")).c_str(), "wb");
      gzwrite(zipped, bytes.data(), bytes.size());
      gzclose(zipped);
    }
  }

  Outcome run(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"--data", folder.path(), "--batch", "8", "--epochs", "3"});
    return run_example("convnet", arguments);
  }

  static constexpr int64_t kCount = 100;
  ScratchFolder folder;
};

TEST_F(Convnet, LearnsAlikeInEveryMode) {
  std::vector<Safetensors> states;
  for (const examples::RunMode& mode : examples::kRunModes) {
    const std::string name(mode.name);
    EXPECT_THAT(run({"--mode", name, "--checkpoint", folder / name}).out,
                ::testing::ContainsRegex("epoch 3, step 39: .* test accuracy 100.00%"));
    states.push_back(load_safetensors(folder / name));
    for (const auto& [key, value] : states.front().tensors) {
      EXPECT_TRUE(allclose(states.back().at(key), value, 1e-4, 1e-5)) << name << ' ' << key;
    }
  }
}

TEST_F(Convnet, ResumesWithinAnEpochAsIfItHadNeverStopped) {
  run({"--checkpoint", folder / "whole", "--seed", "5"});
  run({"--checkpoint", folder / "parts", "--seed", "5", "--steps", "17"});
  EXPECT_THAT(run({"--checkpoint", folder / "parts"}).out, HasSubstr("after step 17\n"));
  EXPECT_TRUE(folder.read("parts") == folder.read("whole"));
  EXPECT_THAT(run({"--checkpoint", folder / "parts"}).out, HasSubstr("nothing is left to train"));
}

TEST_F(Convnet, ProgramExplainsBadInputAndLosesNothing) {
  EXPECT_THAT(complaint(run({"--checkpoint", folder.write("notes", "my notes")})),
              HasSubstr("safetensors"));
  EXPECT_EQ(folder.read("notes"), "my notes");

  const auto halve = [&](const char* name) {
    resize_file(folder / name, file_size(folder / name) / 2);
  };
  halve("t10k-images-idx3-ubyte.gz");
  // zlib 1.3.2 leaves it to the reader to notice.
  EXPECT_THAT(complaint(run({})),
              testing::AnyOf(HasSubstr("t10k-images-idx3-ubyte.gz: unexpected end of file"),
                             HasSubstr("t10k-images-idx3-ubyte.gz: expected 78416 bytes")));
  halve("train-labels-idx1-ubyte");
  EXPECT_THAT(complaint(run({})), HasSubstr("train-labels-idx1-ubyte: expected 108 bytes, got 54"));
  remove(folder / "train-images-idx3-ubyte");
  EXPECT_THAT(complaint(run({})), HasSubstr("expected train-images-idx3-ubyte or its .gz"));
}

}  // namespace
}  // namespace limpid::test
