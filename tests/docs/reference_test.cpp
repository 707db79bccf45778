// docs/reference.md is made from the headers and the registry. With LIMPID_WRITE_DOCS set, this
// test writes it.
#include <support/matchers.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

namespace limpid::test {
namespace {

constexpr std::pair<Traits, const char*> kKinds[]{{kHigherOrder, "Graph nodes"},
                                                  {kView, "Views"},
                                                  {kRandom, "Random numbers"},
                                                  {kPointwise, "Pointwise"},
                                                  {kUpdate, "Updates"}};

std::string kind_of(const Operator& op) {
  for (const auto& [trait, title] : kKinds) {
    if (op.has(trait)) return title;
  }
  return op.composite ? "Composites" : "Others";
}

std::string row_for(const Operator& op) {
  std::string forms;
  for (const Form form : {Form::Fresh, Form::InPlace, Form::Out}) {
    const bool is_public = form == Form::Fresh ? op.schema.has_copy || op.writes_operands
                           : form == Form::Out ? op.schema.has_out
                                               : op.schema.has_in_place;
    if (is_public && form != op.plain_form && find_operator(op.name(form)))
      forms += (forms.empty() ? "`" : " `") + op.name(form) + "`";
  }
  return "| `" + op.schema.line.substr(0, op.schema.line.find(" |")) + "` | " + forms + " |\n";
}

void append_words(std::string& text, const std::string& words) {
  std::istringstream stream(words);
  for (std::string word; stream >> word;) {
    if (!text.empty() && !text.ends_with('(')) text += ' ';
    for (const char c : word) text += c == '|' ? "\\|" : std::string(1, c);
  }
}

// The header's opening comment, and a row for each `///` comment with the functions under it.
std::string section_for(const std::filesystem::path& header) {
  std::ifstream file(header);
  std::string line, introduction, rows, comment, declaration;
  while (std::getline(file, line) && line.starts_with("//")) {
    introduction += line.substr(std::min<std::size_t>(3, line.size())) + "\n";
  }
  for (bool is_detail = false; std::getline(file, line);) {
    if (line.find("namespace detail") != std::string::npos)
      is_detail = line.starts_with("namespace");
    if (line.starts_with("///")) {
      append_words(comment, line.substr(3));
    } else if (declaration.empty() &&
               (is_detail || !std::isalpha(line[0]) || line.find('(') == std::string::npos)) {
      if (!line.starts_with("template")) comment.clear();
    } else {
      append_words(declaration, line);
      const std::size_t end = std::min(declaration.find(';'), declaration.find(") {"));
      if (end == std::string::npos) continue;
      declaration.resize(declaration[end] == ';' ? end : end + 1);
      if (rows.empty() || !comment.empty()) {
        rows.append("| `").append(declaration).append("` | ").append(comment).append(" |\n");
      } else if (!declaration.ends_with("delete")) {
        rows.insert(rows.rfind("` | ") + 1, "<br>`" + declaration + "`");
      }
      declaration.clear();
      comment.clear();
    }
  }
  return "\n### " + header.filename().string() + "\n\n" + introduction +
         "\n| function | what it does |\n| --- | --- |\n" + rows;
}

std::string functions() {
  const std::filesystem::directory_iterator folder(DOCS_FOLDER "/../include/limpid/ops/functions");
  std::string sections;
  for (const auto& header : std::set<std::filesystem::path>(begin(folder), end(folder))) {
    sections += section_for(header);
  }
  return sections;
}

std::string reference() {
  std::map<std::string, std::map<std::string, std::string>> sections;
  for (const Operator* op : all_operators()) sections[kind_of(*op)][op->schema.name] = row_for(*op);
  std::string page = R"(# Operator reference

The [C++ functions](#c-functions) come first, and then the [operators by name](#operators-by-name).
`LIMPID_WRITE_DOCS=1 ./dev test -L docs` makes this page from the headers and the registry.

## C++ functions

`limpid.h` declares them all. Those that libtorch has as methods of `Tensor` are methods here too.
`f_out(out, ...)` writes the result of `f` to `out`, and `f_` writes it to the first operand. An
optional tensor is left out by passing `{}`.
)" + functions() + R"(
## Operators by name

These are the names that `call_by_name`, modes and graphs use, which are ATen's. `!` marks an operand
that is written, and `?` one that may be absent. A composite only calls other operators, so no mode or
graph ever sees one.
)";
  for (const auto& [title, rows] : sections) {
    page += "\n### " + title + "\n\n| schema | other forms |\n| --- | --- |\n";
    for (const auto& [name, row] : rows) page += row;
  }
  return page;
}

// Before the manual's code registers operators of its own.
const std::string kReference = reference();

TEST(Reference, IsWhatTheRegistrySays) {
  const char* path = DOCS_FOLDER "/reference.md";
  if (std::getenv("LIMPID_WRITE_DOCS") != nullptr) std::ofstream(path) << kReference;
  std::ostringstream page;
  page << std::ifstream(path).rdbuf();
  EXPECT_EQ(page.str(), kReference);
}

}  // namespace
}  // namespace limpid::test
