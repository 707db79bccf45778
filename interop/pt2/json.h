// The JSON of a .pt2 archive as a tree, and the codes that it has for tensors. Internal to the
// library.
//
// Every accessor throws an Error if the value is not of the kind that it asks for.
#pragma once

#include <limpid/core/scalar.h>
#include "interop/io/byte_reader.h"

#include <map>
#include <variant>
#include <vector>

namespace limpid::pt2 {

inline constexpr std::size_t kMaxJsonBytes = 256 << 20, kMaxJsonValues = 1 << 23;

class Json {
 public:
  /// Leaves out the nodes' `metadata`, which is half of a file.
  static Json read(detail::ByteReader& text);

  /// What its object calls it; empty in an array.
  const std::string& key() const { return key_; }
  bool is_null() const { return value_.index() == 0; }
  bool is_string() const { return std::holds_alternative<std::string>(value_); }

  const Scalar& number() const;
  int64_t integer() const;
  bool boolean() const { return integer() != 0; }
  const std::string& string() const;
  /// An array's elements, or an object's members.
  const std::vector<Json>& items() const;

  /// Null if there is no such member, or it is null.
  const Json* find(std::string_view key) const;
  const Json& operator[](std::string_view key) const;
  /// The one member of an object such as `{"as_int": 1}`.
  const Json& only() const;
  /// The members of an object that may be large or absent.
  std::map<std::string_view, const Json*> index_of(std::string_view key) const;

 private:
  template <class T>
  const T& held(const char* expected) const;

  std::string key_;
  std::variant<std::monostate, Scalar, std::string, std::vector<Json>> value_;
};

DType read_dtype(const Json& code);
/// Refuses a layout other than the strided one.
void require_strided(const Json& code);
/// A size or a stride as it was in the export's example; none if it depends on values.
std::optional<int64_t> example_of(const Json& size);

}  // namespace limpid::pt2
