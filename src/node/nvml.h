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

/// Whatever the driver refuses to tell is left empty.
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
  /// Null where there is no working driver.
  static std::shared_ptr<Nvml> load(const std::string& library);
  explicit Nvml(void* library) : library_(library) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  /// In NVML's order, which is that of the PCI bus.
  std::vector<Gpu> gpus() const;
  /// Summed over the devices.
  std::map<pid_t, Bytes> memory_by_process() const;

 private:
  template <class... Arguments>
  int call(const char* function, Arguments... arguments) const;
  std::vector<void*> handles() const;
  std::vector<void*> slices_of(void* handle) const;
  Gpu describe(void* handle) const;

  void* library_;
};

/// Asks for processes' device memory on a thread of its own, since a busy driver can take long to answer.
class GpuWatcher {
 public:
  explicit GpuWatcher(std::shared_ptr<Nvml> nvml);
  ~GpuWatcher();

  /// The latest figures. The watcher rests when nobody has asked for a while.
  std::map<pid_t, Bytes> memory_by_process();

 private:
  void watch();

  std::shared_ptr<Nvml> nvml_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<pid_t, Bytes> latest_;
  bool wanted_ = false;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace packrun::node
