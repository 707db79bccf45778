#include "interop/numpy/format.h"

#include "dispatch/handlers.h"
#include "interop/io/file_errors.h"
#include "interop/io/tensor_bytes.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace limpid::detail {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeader = 1 << 20;

struct Kind {
  char letter;
  const char* name;
  bool sized;
};
constexpr Kind kKinds[]{{'i', "int", true},          {'u', "uint", true},
                        {'f', "float", true},        {'c', "complex", true},
                        {'U', "str", false},         {'S', "bytes", false},
                        {'V', "void", false},        {'M', "datetime64", false},
                        {'m', "timedelta64", false}, {'O', "object", false}};

// NumPy's name for a code such as "i2".
std::string dtype_name(std::string_view code) {
  for (const Kind& kind : kKinds) {
    if (!code.starts_with(kind.letter)) continue;
    std::uint16_t bytes = 0;
    std::from_chars(code.data() + 1, code.data() + code.size(), bytes);
    return kind.sized && bytes > 0 ? text("{}{}", kind.name, 8 * bytes) : kind.name;
  }
  return "an unknown dtype";
}

const StoredType& type_described(std::string_view descr) {
  const bool has_order = descr.find_first_of("<>|=") == 0;
  const std::string_view code = descr.substr(has_order ? 1 : 0);
  const StoredType* type = find_stored_type(&StoredType::numpy_code, code);
  require(type != nullptr,
          "expected bools, integers or floats of up to 64 bits, got {} ('{}'); convert the array "
          "with astype",
          dtype_name(code), excerpt(descr));
  return *type;
}

// The part of Python's syntax that headers use.
class Literals {
 public:
  explicit Literals(std::string_view source) : rest_(source) {}

  bool take(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }
  void expect(bool holds, std::string_view expected) const {
    if (!holds) fail("expected {} in the header, got \"{}\"", expected, rest_.substr(0, 20));
  }
  void expect(std::string_view token) { expect(take(token), token); }
  void expect_end() {
    skip_spaces();
    expect(rest_.empty(), "nothing more");
  }

  std::string_view string() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const std::size_t length = rest_.find(quote);
    expect(quote != '\0' && length != rest_.npos, "a string");
    const std::string_view content = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return content;
  }
  bool boolean() {
    const bool value = take("True");
    expect(value || take("False"), "True or False");
    return value;
  }
  int64_t size() {
    skip_spaces();
    int64_t value = -1;
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr;
    expect(value >= 0, "a size");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2's long integers.
    return value;
  }
  // Calls `item` at each item between the brackets.
  void items(std::string_view open, std::string_view close, const std::function<void()>& item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

 private:
  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  std::string_view rest_;
};

struct Header {
  const StoredType& type;
  std::endian byte_order;
  Dims shape;
  bool fortran_order;
};

Dims reversed(Dims dims) {
  std::ranges::reverse(dims);
  return dims;
}

// The same elements with their dimensions in the opposite order.
Spec transposed(const Spec& spec) {
  return {Geometry{reversed(spec.sizes), reversed(spec.strides), spec.offset}, spec.dtype};
}

Header parse_header(std::string_view source) {
  Literals in(source);
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Dims> shape;
  in.items("{", "}", [&] {
    const std::string_view key = in.string();
    in.expect(":");
    if (key == "descr") {
      require(!in.take("["), "expected numbers, got a structured dtype; save each field by itself");
      descr = in.string();
    } else if (key == "fortran_order") {
      fortran_order = in.boolean();
    } else {
      require(key == "shape", "the header has the unknown key '{}'", excerpt(key));
      shape.emplace();
      in.items("(", ")", [&] {
        require(shape->size() < kMaxRank, "expected at most {} dimensions", kMaxRank);
        shape->push_back(in.size());
      });
    }
  });
  in.expect_end();
  require(descr && fortran_order && shape, "expected descr, fortran_order and shape in the header");
  return {type_described(*descr), descr->starts_with('>') ? std::endian::big : std::endian::little,
          *shape, *fortran_order};
}

std::string header_for(const Spec& spec, bool fortran_order) {
  const std::string_view code = stored_type_of(spec.dtype).numpy_code;
  require(!code.empty(), "NumPy has no {}; convert the tensor with to(kFloat32)", spec.dtype);
  std::string shape;
  for (const int64_t size : spec.sizes) shape += text("{}, ", size);
  std::string header = text("{{'descr': '{}{}', 'fortran_order': {}, 'shape': ({}), }}",
                            element_size(spec.dtype) == 1 ? '|' : '<', code,
                            fortran_order ? "True" : "False", shape);
  // Version 1 has two bytes for the length, which is room for any rank.
  const std::string start = text("{}{}", kMagic, "\1\0"sv);
  header.append(-(start.size() + 2 + header.size() + 1) % 64, ' ') += '\n';
  return start + static_cast<char>(header.size() & 0xFFU) + static_cast<char>(header.size() >> 8U) +
         header;
}

}  // namespace

Tensor read_npy(ByteReader& file) {
  const std::string magic = file.read_text(kMagic.size(), "magic string");
  require(!magic.starts_with("PK"),
          "expected one array, got a zip archive; read an .npz with load_npz");
  require(magic == kMagic, "expected NumPy's magic string at the start; is this an .npy file?");
  const std::string version = file.read_text(2, "version");
  const int major = static_cast<unsigned char>(version[0]);
  const int minor = static_cast<unsigned char>(version[1]);
  require(major >= 1 && major <= 3 && minor == 0, "expected version 1.0, 2.0 or 3.0, got {}.{}",
          major, minor);
  const std::string length_bytes = file.read_text(major == 1 ? 2 : 4, "header length");
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  require(length <= kMaxHeader, "expected a header of at most {} bytes, got {}", kMaxHeader,
          length);
  const auto [type, byte_order, shape, fortran_order] =
      parse_header(file.read_text(length, "header"));

  const Tensor tensor =
      read_elements(file, fortran_order ? reversed(shape) : shape, type, byte_order);
  require(tensor.defined(),
          "expected uint64 values that fit an int64; save the array's view(numpy.int64) instead");
  return fortran_order ? restride(tensor, transposed(tensor.spec())) : tensor;
}

NpyArray npy_array(const Tensor& tensor) {
  require(tensor.defined(), "expected a tensor, got an undefined one");
  // The order follows the tensor's strides: its value's may differ under a guard.
  const bool fortran_order = !tensor.is_contiguous() && transposed(tensor.spec()).is_contiguous();
  std::string header = header_for(tensor.spec(), fortran_order);
  const Tensor value = readable(tensor);
  const BackendGuard backend;
  return {std::move(header),
          (fortran_order ? restride(value, transposed(value.spec())) : value).contiguous()};
}

}  // namespace limpid::detail
