#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/json_writer.h"
#include "packrun/view/snapshot.h"

namespace packrun::view {

/// An attempt's figures, each absent where it is not known.
struct Measures {
  std::uint32_t number = 0;
  std::optional<std::string_view> node;
  std::vector<std::string_view> gpus;
  std::optional<Bytes> budget;
  std::optional<Bytes> peak;
  std::optional<Duration> elapsed;
  std::optional<std::int32_t> exit_code;
  std::optional<std::int32_t> cpus;
  std::optional<Duration> cpu_time;
  std::optional<Bytes> gpu_budget;
  std::optional<Bytes> gpu_peak;
  std::optional<WallTime> began;
  std::optional<std::string_view> job;
};

/// All absent for a null attempt.
Measures measures_of(const Snapshot& snapshot, const store::AttemptRow* attempt);
/// The fields that `tasks --json` and `why --json` share.
void write_measures(JsonWriter& json, const Measures& measures);
void write_task_fields(JsonWriter& json, const Snapshot& snapshot, const TaskView& task);

template <class Figure>
std::string or_dash(const std::optional<Figure>& figure) {
  return figure ? to_string(*figure) : "-";
}

}  // namespace packrun::view
