// A libFuzzer target for everything that reads a user's file:
//
//   CXX=clang++ cmake -B build-fuzz -DPACKRUN_TESTS=ON -DPACKRUN_SANITIZE=ON -DPACKRUN_FUZZ=ON
//   cmake --build build-fuzz --target fuzz_workflow && build-fuzz/tests/fuzz/fuzz_workflow CORPUS
//
// An input's first byte picks the parser. Refusing an input is fine. A crash, a hang, or an import that
// prints bad TOML is not.

#include <cstdint>
#include <string>
#include <string_view>

#include "packrun/import/import.h"
#include "packrun/workflow/load.h"
#include "packrun/workflow/range.h"
#include "support/temp_dir.h"
#include "workflow/parse/document.h"

using namespace packrun;

namespace {

void load_text(const TempDir& folder, std::string text) {
  Diagnostics warnings;
  const workflow::Workflow workflow =
      workflow::load_workflow(folder / "w.toml", {.text = std::move(text)}, warnings);
  workflow::find_unset_names(workflow, {}, Severity::error);
}

void load_source(const TempDir& folder, const std::string& keys, std::string_view content) {
  folder.write("input", content);
  load_text(folder, "[items.s]\n" + keys + "\n[steps.a]\neach = 's'\nrun = 'true'");
}

void import_text(const TempDir& folder, std::string_view content) {
  const import::Imported imported = import::import_workflow(folder.write("input", content), "");
  try {
    workflow::parse_document(imported.workflow, "imported");
  } catch (const UserError& error) {
    broken(std::string("import prints TOML: ") + error.what());
  }
}

/// Such workflows walk the machine's folders or make millions of items, which takes long and is no fault.
bool is_slow(std::string_view text) {
  std::size_t digits = 0;
  for (const char c : text) {
    digits = (c >= '0' && c <= '9') || c == '_' ? digits + 1 : 0;
    if (digits > 2) return true;
  }
  return text.find("**") != std::string_view::npos || text.find("/*/") != std::string_view::npos;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const TempDir folder;
  if (size == 0) return 0;
  const std::string_view text(reinterpret_cast<const char*>(data) + 1, size - 1);
  try {
    if (data[0] == 't') load_source(folder, "table = 'input'", text);
    if (data[0] == 'l') load_source(folder, "lines = 'input'\nexclude_file = 'input'", text);
    if (data[0] == 'r') workflow::parse_range(text);
    if (data[0] == 'i') import_text(folder, text);
    if (data[0] == 'w' && !is_slow(text)) load_text(folder, std::string(text));
  } catch (const UserError&) {
    return 0;
  }
  return 0;
}
