#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "packrun/node/capacity.h"

namespace packrun::node {

/// Where each of `cpus` is, from hwloc, with the threads of a core next to each other. `synthetic`
/// describes another machine, as in `pack:2 numa:1 core:4 pu:2`. Empty if hwloc does not know them all.
std::vector<CpuLocation> locate_cpus(const std::vector<int>& cpus, const std::string& synthetic = {});

/// Gives each slot CPUs of its own: near its GPUs, within one NUMA node, and on whole cores, as far as
/// the free ones allow.
class Placer {
 public:
  Placer(std::vector<CpuLocation> places, std::vector<std::vector<int>> near_device);

  /// Empty if too few are free.
  std::vector<int> take(int count, const std::vector<std::uint32_t>& devices);
  void give_back(const std::vector<int>& cpus);

 private:
  /// The NUMA node to take the next `count` from.
  int choose_numa(int count, const std::vector<std::uint32_t>& devices) const;
  void take_from(int numa, std::size_t count, std::vector<int>& taken);

  std::vector<CpuLocation> places_;
  std::vector<bool> free_;
  std::vector<std::vector<int>> device_numas_;
};

}  // namespace packrun::node
