// Turns the bytes of successive tokens into text that can be shown at once. A token may end within
// a character, and a model may choose bytes that make none.
#pragma once

#include <string>
#include <string_view>

namespace examples {

class Utf8Stream {
 public:
  /// The characters that `bytes` complete, with U+FFFD for each that is malformed.
  std::string add(std::string_view bytes) {
    std::string text;
    for (const char byte : bytes) {
      if (!pending_.empty() && !continues(byte)) text += finish();
      pending_ += byte;
      if (length() == 0) {
        text += finish();
      } else if (pending_.size() == length()) {
        text += pending_;
        pending_.clear();
      }
    }
    return text;
  }

  /// U+FFFD if a character was left unfinished.
  std::string finish() {
    const bool unfinished = !pending_.empty();
    pending_.clear();
    return unfinished ? "\xEF\xBF\xBD" : "";
  }

 private:
  unsigned char lead() const { return pending_.front(); }

  // Of the pending character; 0 if its first byte can start none.
  std::size_t length() const {
    return lead() < 0x80   ? 1
           : lead() < 0xC2 ? 0
           : lead() < 0xE0 ? 2
           : lead() < 0xF0 ? 3
           : lead() < 0xF5 ? 4
                           : 0;
  }

  // The second byte also rules out overlong forms, surrogates and what lies past U+10FFFF.
  bool continues(unsigned char byte) const {
    const unsigned first = pending_.size() == 1 ? lead() : 0;
    const unsigned lowest = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    const unsigned highest = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    return byte >= lowest && byte <= highest;
  }

  std::string pending_;
};

}  // namespace examples
