// Stands in for libnvidia-ml.so.1. $STAND_IN_NVML names a folder with two files:
//   devices     a line for each: `UUID MIB`, where a UUID that starts with MIG- is a slice of the device
//               before it, and a size of 0 has the memory query refused
//   processes   `PID MIB` for each process on the first device, where -1 is "not available"
// Without the first, the driver is not loaded. Device N is on PCI bus N + 1.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace {

enum : std::uint8_t {
  kSuccess = 0,
  kNotSupported = 3,
  kNoPermission = 4,
  kNotFound = 6,
  kTooSmall = 7,
  kNoDriver = 9
};

struct Card {
  std::string uuid;
  std::uint64_t mib = 0;
  unsigned bus = 0;
  std::vector<Card> slices;
};

struct Memory {
  std::uint64_t total, free, used;
};

struct Pci {
  char legacy_id[16];
  unsigned domain, bus, device;
};

struct Process {
  unsigned pid;
  std::uint64_t memory;
  unsigned gpu_instance, compute_instance;
};

std::vector<Card> cards;

std::ifstream description(const char* name) {
  const char* folder = std::getenv("STAND_IN_NVML");
  return std::ifstream(std::string(folder == nullptr ? "/nowhere" : folder) + "/" + name);
}

int hand_out(std::vector<Card>& from, unsigned index, Card** handle) {
  if (index >= from.size()) return kNotFound;
  *handle = &from[index];
  return kSuccess;
}

}  // namespace

extern "C" {

int nvmlInit_v2() {
  auto file = description("devices");
  if (!file) return kNoDriver;
  cards.clear();
  for (Card card; file >> card.uuid >> card.mib;) {
    card.bus = static_cast<unsigned>(cards.size()) + 1;
    (card.uuid.starts_with("MIG-") ? cards.back().slices : cards).push_back(card);
  }
  return kSuccess;
}

int nvmlShutdown() { return kSuccess; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = static_cast<unsigned>(cards.size());
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card** handle) { return hand_out(cards, index, handle); }

int nvmlDeviceGetMaxMigDeviceCount(Card* card, unsigned* count) {
  *count = 7;
  return card->slices.empty() ? kNotSupported : kSuccess;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Card* card, unsigned index, Card** handle) {
  return hand_out(card->slices, index, handle);
}

int nvmlDeviceGetName(Card*, char* name, unsigned size) {
  std::snprintf(name, size, "Stand-in GPU");
  return kSuccess;
}

int nvmlDeviceGetUUID(Card* card, char* uuid, unsigned size) {
  std::snprintf(uuid, size, "%s", card->uuid.c_str());
  return kSuccess;
}

int nvmlDeviceGetMemoryInfo(Card* card, Memory* memory) {
  *memory = {card->mib << 20U, card->mib << 20U, 0};
  return card->mib == 0 ? kNoPermission : kSuccess;
}

int nvmlDeviceGetPciInfo_v3(Card* card, Pci* pci) {
  *pci = {.bus = card->bus};
  return kSuccess;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Card* card, unsigned* count, Process* processes) {
  const unsigned room = *count;
  *count = 0;
  auto file = description("processes");
  unsigned pid = 0;
  for (std::int64_t mib = 0; card == cards.data() && file >> pid >> mib; ++*count) {
    if (*count < room)
      processes[*count] = {pid, mib < 0 ? ~0ULL : static_cast<std::uint64_t>(mib) << 20U, 0, 0};
  }
  return *count > room ? kTooSmall : kSuccess;
}
}
