// docs/reference.md is made from the registry. With LIMPID_WRITE_DOCS set, this test writes it.
#include <support/matchers.h>

#include <fstream>
#include <map>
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

std::string reference() {
  std::map<std::string, std::map<std::string, std::string>> sections;
  for (const Operator* op : all_operators()) sections[kind_of(*op)][op->schema.name] = row_for(*op);
  std::string page = R"(# Operator reference

The operators by the names that `call_by_name`, modes and graphs use, which are ATen's. In C++ most are
functions or methods with the name before the dot. `!` marks an operand that is written, and `?` one
that may be absent. A composite only calls other operators, so no mode or graph ever sees one.

`LIMPID_WRITE_DOCS=1 ./dev test -L docs` makes this page from the registry.
)";
  for (const auto& [title, rows] : sections) {
    page += "\n## " + title + "\n\n| schema | other forms |\n| --- | --- |\n";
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
