#include "packrun/base/json_writer.h"

#include <limits>

#include "support/catch.h"

namespace packrun {
namespace {

TEST_CASE("a JSON writer puts commas between values at every depth") {
  JsonWriter json;
  json.begin_object().field("size", kib(1)).field("time", from_seconds(1.5));
  json.field("none", std::optional<int>());
  json.array("squares", std::vector{2, 3}, [&](int n) { json.value(n * n); });
  json.objects("rows", std::vector{1, 2}, [&](int n) { json.field("n", n).field("odd", n == 1); });
  CHECK(json.end_object().take() == R"({"size":1024,"time":1.5,"none":null,"squares":[4,9],)"
                                    R"("rows":[{"n":1,"odd":true},{"n":2,"odd":false}]})");
}

TEST_CASE("a number that JSON cannot hold is null") {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  CHECK(JsonWriter().rounded(1.4999, 3).fixed(1.4999, 3).take() == "1.5,1.500");
  CHECK(JsonWriter().value(kInfinity).fixed(kInfinity, 3).take() == "null,null");
}

TEST_CASE("a JSON string cannot end a page's script element") {
  CHECK(JsonWriter().value("</script>\"é\n\xff").take() == R"("\u003c/script>\"é\u000a\ufffd")");
}

}  // namespace
}  // namespace packrun
