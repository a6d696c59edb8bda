#include "workflow/job_keys.h"

#include <fmt/core.h>

#include <map>

#include "packrun/base/text.h"
#include "packrun/workflow/bounds.h"
#include "packrun/workflow/load.h"
#include "workflow/graph.h"
#include "workflow/text_file.h"

namespace packrun::workflow {
namespace {

JobSettings read_settings(const Entries& entries, Section section, const std::string& file) {
  entries.refuse_unknown_keys(section);
  JobSettings settings;
  for (const auto& key : keys_of(Section::job)) {
    std::optional<std::vector<std::string>> values;
    if (key == "directives" || key == "omit_directives" || key == "prologue") {
      values = entries.list(key);
    } else if (const auto value = entries.scalar(key)) {
      values = std::vector{*value};
    }
    if (values) settings[key] = {std::move(*values), file, entries.line(key)};
  }
  return settings;
}

}  // namespace

void read_jobs(const Entries& top, Workflow& workflow) {
  if (const auto job = top.table("job")) workflow.job = read_settings(*job, Section::job, workflow.file);
  const auto jobs = top.table("jobs");
  if (!jobs) return;
  std::vector<std::string> step_names;
  step_names.reserve(workflow.steps.size());
  for (const auto& step : workflow.steps) step_names.push_back(step.name());
  for (const auto& value : jobs->all()) {
    const auto entries = jobs->table(value.key);
    if (!entries) continue;
    if (!is_plain_name(value.key))
      jobs->error(value.key, "cannot be a job's name", "use letters, digits, _ and -");
    NamedJob job{value.key, read_settings(*entries, Section::named_job, workflow.file), {}};
    const std::size_t errors_before = top.report().errors();
    for (const std::size_t place : find_names(*entries, "steps", step_names, "step"))
      job.steps.push_back(id_at<StepId>(place));
    if (job.steps.empty() && top.report().errors() == errors_before) {
      top.report().error(value.line, entries->title() + " names no `steps`",
                         R"(add steps = ["NAME"], or move its keys to [job])");
    }
    workflow.jobs.push_back(std::move(job));
  }
}

}  // namespace packrun::workflow

namespace packrun::workflow {

JobSettings load_site(const std::string& file) {
  const Value document = parse_document(read_text(file, bounds::kWorkflowFile), file);
  Diagnostics diagnostics;
  Report report(file, diagnostics);
  const Entries top(document, "", report);
  for (const auto& value : top.all()) {
    if (value.key != "job")
      top.error(value.key, "has no place in a site file", "a site file holds only a [job] table");
  }
  if (top.all().empty()) report.error(0, "the site file has no [job] table", "add one");
  const auto job = top.table("job");
  JobSettings settings = job ? read_settings(*job, Section::job, file) : JobSettings{};
  if (has_errors(diagnostics)) throw UserError(diagnostics);
  return settings;
}

}  // namespace packrun::workflow
