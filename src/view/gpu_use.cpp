#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "packrun/base/text.h"
#include "view/timeline.h"

namespace packrun::view {
namespace {

using DeviceKey = std::pair<std::size_t, std::string_view>;  // A row, and a device's id.

struct Strip {
  explicit Strip(std::size_t bins) : there(bins), held(bins) {}

  const protocol::Device* device = nullptr;
  Bins there;
  Bins held;
  double seconds_there = 0;
  double seconds_held = 0;
  std::int64_t attempts = 0;
  Bytes peak;
};

template <class Visit>
void for_each_device(const TimelineLayout& layout, Visit visit) {
  for (const RunFigures* run : layout.runs()) {
    for (std::size_t node = 0; node < run->run->nodes.size(); ++node) {
      for (const protocol::Device& device : run->run->nodes[node].devices) {
        visit(layout.row_of(*run, node), device, layout.span_of(*run, node));
      }
    }
  }
}

bool too_many_devices(const TimelineLayout& layout) {
  constexpr std::size_t kMostStrips = 64;
  std::set<DeviceKey> devices;
  for_each_device(layout, [&](std::size_t row, const protocol::Device& device, Span) {
    devices.emplace(row, device.id);
  });
  return devices.size() > kMostStrips;
}

void write_strip(JsonWriter& json, const Strip& strip) {
  json.field("model", strip.device->name).field("memory", strip.device->memory);
  json.field("peak", strip.peak).field("attempts", strip.attempts);
  json.key("share").rounded(std::min(strip.seconds_held / strip.seconds_there, 1.0), 3);
  const auto there = strip.there.averages();
  const auto held = strip.held.averages();
  json.key("held").begin_array();
  for (std::size_t bin = 0; bin < there.size(); ++bin) {
    constexpr double kAbsent = 1e-6;
    there[bin] < kAbsent ? json.null() : json.rounded(std::min(held[bin] / there[bin], 1.0), 2);
  }
  json.end_array();
}

}  // namespace

void write_gpu_use(JsonWriter& json, const Snapshot& snapshot, const TimelineLayout& layout) {
  const bool by_row = too_many_devices(layout);
  const auto key = [&](std::size_t row, std::string_view id) { return DeviceKey(row, by_row ? "" : id); };
  std::map<DeviceKey, Strip> strips;
  for_each_device(layout, [&](std::size_t row, const protocol::Device& device, Span span) {
    Strip& strip = strips.try_emplace(key(row, device.id), layout.bins()).first->second;
    strip.device = &device;
    strip.seconds_there += span.to - span.from;
    layout.add(strip.there, span, 1);
  });
  for (const store::AttemptRow& attempt : snapshot.history.attempts) {
    if (attempt.gpus == store::TextId{}) continue;
    const auto ids = split(snapshot.history.text(attempt.gpus), ',');
    const double share = gpu_share(snapshot.history, attempt) / static_cast<double>(ids.size());
    const Span span = layout.span_of(attempt);
    for (const std::string_view id : ids) {
      const auto found = strips.find(key(layout.row_of(attempt), id));
      if (found == strips.end()) continue;
      Strip& strip = found->second;
      ++strip.attempts;
      strip.peak = std::max(strip.peak, attempt.gpu_peak);
      strip.seconds_held += share * (span.to - span.from);
      layout.add(strip.held, span, share);
    }
  }
  json.begin_array();
  for (const auto& [place, strip] : strips) {
    write_strip(json.begin_object().field("row", place.first).field("device", place.second), strip);
    json.end_object();
  }
  json.end_array();
}

}  // namespace packrun::view
