# Turns the `cpp` blocks of the given pages into a test for each page.
#
# A page's blocks run in order, each seeing the names of those before. Includes and types move out
# to the top. A `text` block straight after is what the code must print, and set-up that the reader
# need not see stands between `<!-- cpp` and `-->`. A block that defines `main` is left out, since the
# test of the package builds it. So is one marked `c++`: an excerpt of the library, or code that
# needs another.

function end_page() {
  if (body != "") {
    printf "%snamespace %s {\nusing namespace limpid;\n%sTEST_F(Docs, %s) {\n%s", includes, page, types, page, body
    while (depth-- > 0) printf "}"
    print "}\n}"
  }
  includes = types = body = ""
  depth = 0
}

function end_code() {
  if (code !~ /int main\(/) body = body "{ printed();\n" code
  depth += code !~ /int main\(/
  follows = code !~ /int main\(/
  state = code = ""
}

BEGIN { print "#include <docs/fixture.h>" }
FNR == 1 {
  end_page()
  page = FILENAME
  gsub(/.*\/|\.md$/, "", page)
  gsub(/-/, "_", page)
  page = page "_page"
  follows = 0
}
state == "code" && /^(```|-->)$/ { end_code(); next }
state == "code" && /^#include <limpid/ && !/limpid\.h|ops\/(operators|quantized_tensor)\.h|dispatch\/device\.h|graph\/(compile|control_flow|export|transforms)\.h|autograd\/checkpoint\.h|(data|interop|nn|optim)\// {
  includes = includes "#error " FILENAME " includes a header that is not for users\n"
}
state == "code" && /^#include/ { includes = includes $0 "\n"; next }
state == "code" && /^using namespace/ { types = types $0 "\n"; next }
state == "code" && /^(struct|class) / { in_type = 1 }
state == "code" && in_type { types = types $0 "\n"; in_type = $0 != "};"; next }
state == "code" { code = code "#line " FNR " \"" FILENAME "\"\n" $0 "\n"; next }
state == "text" && /^```$/ { body = body ")page\");\n"; state = ""; follows = 0; next }
state == "text" { body = body $0 "\n"; next }
/^(```|<!-- )cpp$/ { state = "code"; next }
/^```text$/ && follows { state = "text"; body = body "EXPECT_EQ(printed(), R\"page("; next }
/./ { follows = 0 }
END { end_page() }
