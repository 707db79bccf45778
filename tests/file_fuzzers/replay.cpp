// Stands in for libFuzzer: `fuzz_READER FOLDER` hands each file there to the target, once.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size);
extern "C" std::size_t LLVMFuzzerMutate(char*, std::size_t size, std::size_t) { return size; }

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("expected a folder of inputs");
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    ++count;
  }
  std::cout << count << " inputs\n";
  return count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
