// Files written byte by byte, as another program might have.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace limpid::test {

template <class T = float>
std::string packed(const std::vector<T>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(T)};
}

inline std::string safetensors_file(const std::string& header, const std::string& data = "") {
  return packed<std::uint64_t>({header.size()}) + header + data;
}

inline std::string entry(const std::string& name, const std::string& dtype,
                         const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + offsets + "]}";
}

inline std::string npy_file(const std::string& header, const std::string& data = "",
                            char version = 1) {
  const std::string length = packed<std::uint64_t>({header.size()}).substr(0, version == 1 ? 2 : 4);
  return std::string("\x93NUMPY") + version + '\0' + length + header + data;
}

inline std::string npy_header(const std::string& descr, const std::string& shape) {
  return "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }\n";
}

}  // namespace limpid::test
