#include <common/tokenizer.h>

#include <fmt/core.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <memory>
#include <queue>
#include <unordered_set>

namespace examples {
namespace {

// GPT-2's pattern. White space is spelt out because PCRE2's \s also takes U+180E, which is not.
constexpr std::string_view kWordPattern =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\t-\r\x85\p{Z}\p{L}\p{N}]+)"
    R"(|[\t-\r\x85\p{Z}]+(?![^\t-\r\x85\p{Z}])|[\t-\r\x85\p{Z}]+)";

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

// A regular expression that matches at least one character wherever it starts.
class Tokenizer::Pattern {
 public:
  explicit Pattern(std::string_view source) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(units(source), source.size(), PCRE2_UTF, &error, &offset, nullptr),
                pcre2_code_free);
  }

  std::vector<std::string_view> split(std::string_view text) const {
    const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                  pcre2_match_data_free);
    std::vector<std::string_view> pieces;
    for (std::size_t start = 0; start < text.size(); start += pieces.back().size()) {
      // The first call checks the encoding of the whole text.
      const std::uint32_t options = PCRE2_ANCHORED | (start > 0 ? PCRE2_NO_UTF_CHECK : 0);
      const int status =
          pcre2_match(code_.get(), units(text), text.size(), start, options, match.get(), nullptr);
      if (status < 0) {
        std::array<PCRE2_UCHAR, 128> cause{};
        pcre2_get_error_message(status, cause.data(), cause.size());
        throw std::runtime_error(
            fmt::format("cannot split the text: {}", reinterpret_cast<const char*>(cause.data())));
      }
      pieces.push_back(text.substr(start, pcre2_get_ovector_pointer(match.get())[1] - start));
    }
    return pieces;
  }

 private:
  std::shared_ptr<pcre2_code> code_;
};

// A visible Latin-1 character stands for its own byte. The other bytes take U+0100 and up, in
// order.
const std::string& spelling(unsigned char byte) {
  static const auto table = [] {
    std::array<std::string, 256> spellings;
    for (unsigned b = 0, spare = 0x100; b < 256; ++b) {
      const bool visible = (b > ' ' && b <= '~') || (b > 0xA0 && b != 0xAD);
      const unsigned code = visible ? b : spare++;
      spellings[b] = code < 0x80 ? std::string{static_cast<char>(code)}
                                 : std::string{static_cast<char>(0xC0 | code >> 6),
                                               static_cast<char>(0x80 | (code & 0x3F))};
    }
    return spellings;
  }();
  return table[byte];
}

Tokenizer::Tokenizer(const std::filesystem::path& folder) : config_(TokenizerConfig::read(folder)) {
  for (const auto& [spelt, token] : config_.vocabulary) spellings_[token] = spelt;
  for (const std::string& cut : config_.cuts) cuts_.push_back(std::make_shared<Pattern>(cut));
  for (int byte = 0; byte < 256; ++byte) {
    if (config_.vocabulary.contains(spelling(byte)))
      byte_tokens_[byte] = token_spelt(spelling(byte));
  }
  for (const std::string& pair : config_.merges) add_merge(pair);
  require_every_merge();
}

int64_t Tokenizer::token_spelt(const std::string& spelt) const {
  if (const auto found = config_.vocabulary.find(spelt); found != config_.vocabulary.end())
    return found->second;
  throw std::runtime_error(
      fmt::format("expected a token for each merge, but none is spelt \"{}\"", spelt));
}

void Tokenizer::add_merge(const std::string& pair) {
  const std::size_t space = pair.find(' ');
  if (space == pair.npos) throw std::runtime_error("expected two tokens to merge, got " + pair);
  const std::string left = pair.substr(0, space), right = pair.substr(space + 1);
  merges_.insert(
      {{token_spelt(left), token_spelt(right)}, {merges_.size(), token_spelt(left + right)}});
}

// A list of merges that is empty or cut short still encodes any text, but not as in training. It
// shows in a token that no merge makes, though both its halves are made.
void Tokenizer::require_every_merge() const {
  std::unordered_set<std::string_view> made;
  for (int byte = 0; byte < 256; ++byte) made.insert(spelling(byte));
  for (const auto& [pair, merge] : merges_) made.insert(spellings_.at(merge.result));
  for (const auto& [spelt, token] : config_.vocabulary) {
    if (made.contains(spelt) || config_.special.contains(spelt)) continue;
    for (std::size_t cut = 1; cut < spelt.size(); ++cut) {
      const std::string_view whole = spelt;
      if (!made.contains(whole.substr(0, cut)) || !made.contains(whole.substr(cut))) continue;
      throw std::runtime_error(
          fmt::format("the list of merges is incomplete: none of its {} makes the token \"{}\"",
                      merges_.size(), spelt));
    }
  }
}

std::vector<int64_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int64_t> tokens = config_.prefix;
  encode_special(text, /*controls=*/true, tokens);
  tokens.insert(tokens.end(), config_.suffix.begin(), config_.suffix.end());
  return tokens;
}

std::vector<int64_t> Tokenizer::encode_text(std::string_view text) const {
  std::vector<int64_t> tokens;
  encode_special(text, /*controls=*/false, tokens);
  return tokens;
}

int64_t Tokenizer::control_token(const std::string& content) const {
  if (config_.special.contains(content) && !config_.ordinary.contains(content))
    return config_.special.at(content);
  throw std::runtime_error("expected the tokenizer to have the special token " + content);
}

void Tokenizer::encode_special(std::string_view text, bool controls,
                               std::vector<int64_t>& tokens) const {
  while (!text.empty()) {
    // The first special token, and the longest of those that start there.
    std::size_t start = text.size(), length = 0;
    int64_t special = 0;
    for (const auto& [content, token] : config_.special) {
      if (!controls && !config_.ordinary.contains(content)) continue;
      if (const std::size_t found = text.find(content); found <= start) {
        start = found;
        length = content.size();
        special = token;
      }
    }
    if (const std::string found(text.substr(start, length)); config_.unsupported.contains(found)) {
      throw std::runtime_error(fmt::format(
          "cannot encode {}: its lstrip, rstrip or single_word setting is not supported", found));
    }
    if (start > 0) encode_plain(std::string(text.substr(0, start)), 0, tokens);
    if (length > 0) tokens.push_back(special);
    text.remove_prefix(start + length);
  }
}

void Tokenizer::encode_plain(std::string text, std::size_t cuts_made,
                             std::vector<int64_t>& tokens) const {
  if (cuts_made < cuts_.size()) {
    for (const std::string_view piece : cuts_[cuts_made]->split(text))
      encode_plain(std::string(piece), cuts_made + 1, tokens);
    return;
  }
  static const Pattern kWords(kWordPattern);
  if (config_.add_prefix_space && !text.starts_with(' ')) text.insert(text.begin(), ' ');
  for (const std::string_view word : kWords.split(text)) encode_word(word, tokens);
}

void Tokenizer::encode_word(std::string_view word, std::vector<int64_t>& tokens) const {
  constexpr int64_t kMerged = -1;
  struct Piece {
    int64_t token, previous, next;
  };
  std::vector<Piece> pieces;
  const int64_t end = std::ssize(word);
  for (int64_t i = 0; i < end; ++i) {
    const auto byte = static_cast<unsigned char>(word[i]);
    if (!byte_tokens_[byte])
      throw std::runtime_error(fmt::format("this model has no token for the byte {:#04x}", byte));
    pieces.push_back({*byte_tokens_[byte], i - 1, i + 1});
  }
  const auto merge_at = [&](int64_t i) -> const Merge* {
    if (i < 0 || pieces[i].next == end) return nullptr;
    const auto found = merges_.find({pieces[i].token, pieces[pieces[i].next].token});
    return found == merges_.end() ? nullptr : &found->second;
  };

  using Candidate = std::pair<std::size_t, int64_t>;  // A merge's rank, and its left piece.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto consider = [&](int64_t i) {
    if (const Merge* merge = merge_at(i)) candidates.emplace(merge->rank, i);
  };
  for (int64_t i = 0; i < end; ++i) consider(i);
  while (!candidates.empty()) {
    const auto [rank, i] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->rank != rank) continue;  // An earlier merge took a piece.
    Piece &left = pieces[i], &right = pieces[left.next];
    left.token = merge->result;
    left.next = right.next;
    right.token = kMerged;
    if (left.next != end) pieces[left.next].previous = i;
    consider(left.previous);
    consider(i);
  }
  for (int64_t i = 0; i != end; i = pieces[i].next) tokens.push_back(pieces[i].token);
}

std::string Tokenizer::decode(int64_t token) const {
  for (const auto& [content, special] : config_.special) {
    if (special == token) return content;
  }
  const auto found = spellings_.find(token);
  if (found == spellings_.end()) return {};
  std::string bytes;
  for (std::string_view rest = found->second; !rest.empty();) {
    int byte = 0;
    while (byte < 256 && !rest.starts_with(spelling(byte))) ++byte;
    // What stands for no byte stands for itself.
    bytes += byte < 256 ? static_cast<char>(byte) : rest.front();
    rest.remove_prefix(byte < 256 ? spelling(byte).size() : 1);
  }
  return bytes;
}

}  // namespace examples
