#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "packrun/base/units.h"

namespace packrun::node {

/// A GPU as NVML describes it. A field that the driver does not report is empty.
struct Gpu {
  std::string name;
  std::string uuid;
  std::string bus;  ///< As under /sys/bus/pci/devices.
  Bytes memory;
  std::vector<Gpu> slices;  ///< Its MIG devices.
};

/// NVIDIA's management library, loaded at run time so that one program serves nodes without a driver.
class Nvml {
 public:
  /// Loads and initialises the library. Returns null where there is no working driver.
  static std::shared_ptr<Nvml> load(const std::string& library);
  explicit Nvml(void* library) : library_(library) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  /// All GPUs, in the order of the PCI bus.
  std::vector<Gpu> gpus() const;
  /// Each process's GPU memory, summed over the devices.
  std::map<pid_t, Bytes> memory_by_process() const;

 private:
  template <class... Arguments>
  int call(const char* function, Arguments... arguments) const;
  /// Calls `count_function`, and then `handle_function` for each index. Both take `parent` first, if given.
  template <class... Parent>
  std::vector<void*> list(const char* count_function, const char* handle_function, Parent... parent) const;
  std::vector<void*> handles() const;
  std::vector<void*> slices_of(void* handle) const;
  Gpu describe(void* handle) const;

  void* library_;
};

/// Samples processes' GPU memory on a thread of its own, since a busy driver can take long to answer.
class GpuMemorySampler {
 public:
  explicit GpuMemorySampler(std::shared_ptr<Nvml> nvml) : nvml_(std::move(nvml)) {}

  /// Returns the latest sample and asks for another. The thread sleeps while none is asked for.
  std::map<pid_t, Bytes> memory_by_process();

 private:
  void watch(const std::stop_token& stop);

  std::shared_ptr<Nvml> nvml_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<pid_t, Bytes> latest_;
  bool wanted_ = false;
  std::jthread thread_{[this](const std::stop_token& stop) { watch(stop); }};
};

}  // namespace packrun::node
