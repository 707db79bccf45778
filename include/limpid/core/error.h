// The one exception that limpid throws. A call that throws it has changed nothing.
#pragma once

#include <exception>
#include <new>
#include <string>
#include <string_view>

namespace limpid {

/// The message is "operator: expected ..., got ...; how to fix it".
class Error : public std::exception {
 public:
  explicit Error(std::string reason);
  Error(std::string_view op, std::string reason);

  const char* what() const noexcept override { return message_.c_str(); }
  /// libtorch's names for the message.
  const char* what_without_backtrace() const noexcept { return what(); }
  const std::string& msg() const { return message_; }

  /// Sets the operator's name in the message. Each enclosing call overwrites it, so the final name
  /// is the operator that the user called, not one that it decomposed into.
  void set_op_name(std::string_view op);
  /// Appends where the error arose. After this, `set_op_name` has no effect.
  void locate(std::string_view place);
  bool is_located() const { return located_; }

 private:
  std::string reason_;
  std::string message_;
  bool located_ = false;
};

namespace detail {
/// Throws the Error that replaces `std::bad_alloc`.
[[noreturn]] void throw_out_of_memory(std::string_view op);
}  // namespace detail

/// Runs `body`, and names `op` in any Error that it throws.
template <class Body>
decltype(auto) with_op_name(std::string_view op, Body&& body) {
  try {
    return body();
  } catch (Error& error) {
    error.set_op_name(op);
    throw;
  } catch (const std::bad_alloc&) {
    detail::throw_out_of_memory(op);
  }
}

}  // namespace limpid
