#include <cuda_runtime.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

#include "kernel.h"
#include "paths.h"

namespace chunked_std {
namespace {

/// Draws, shifts, selects and sums in registers: the array never exists in device memory.
__global__ void __launch_bounds__(quads_per_block* bands_per_block)
    sum_tile(Tile tile, std::uint32_t blocks_across, double* totals) {
  const std::uint32_t quad = blockIdx.x % blocks_across * quads_per_block + threadIdx.x;
  const std::uint32_t band = blockIdx.x / blocks_across * bands_per_block + threadIdx.y;
  float sums[sum_count] = {};
  run_thread(tile, quad, band, sums);

  __shared__ float bands[sum_count][bands_per_block][quads_per_block];
#pragma unroll
  for (int sum = 0; sum < sum_count; ++sum) bands[sum][threadIdx.y][threadIdx.x] = sums[sum];
  __syncthreads();
  if (quad >= tile.quads) return;
  for (std::uint32_t sum = threadIdx.y; sum < sum_count; sum += bands_per_block) {
    float total = 0;
#pragma unroll
    for (std::uint32_t i = 0; i < bands_per_block; ++i) total += bands[sum][i][threadIdx.x];
    atomicAdd(&totals[std::size_t{sum} * tile.quads + quad], double{total});
  }
}

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status) + ", while " + doing);
}

/// Room for the sums on the device and in pinned host memory, kept from chunk to chunk.
class Device {
 public:
  void add(const Tile& tile, double* sums) {
    const std::size_t count = std::size_t{sum_count} * tile.quads, bytes = count * sizeof(double);
    reserve(bytes);
    const std::uint32_t across = (tile.quads + quads_per_block - 1) / quads_per_block;
    const std::uint64_t down = (band_count(tile) + bands_per_block - 1) / bands_per_block;
    if (across * down > INT32_MAX) throw std::runtime_error("the chunk is too large for one CUDA grid");

    check(cudaMemsetAsync(device_.get(), 0, bytes), "clearing the sums");
    sum_tile<<<across * down, dim3(quads_per_block, bands_per_block)>>>(tile, across, device_.get());
    check(cudaGetLastError(), "starting the kernel");
    check(cudaMemcpy(host_.get(), device_.get(), bytes, cudaMemcpyDeviceToHost), "running the kernel");
    std::transform(sums, sums + count, host_.get(), sums, std::plus<>());
  }

 private:
  using Buffer = std::unique_ptr<double, cudaError_t (*)(void*)>;

  void reserve(std::size_t bytes) {
    if (bytes <= capacity_) return;
    double* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocating device memory");
    device_.reset(memory);
    check(cudaMallocHost(&memory, bytes), "allocating pinned memory");
    host_.reset(memory);
    capacity_ = bytes;
  }

  Buffer device_{nullptr, cudaFree}, host_{nullptr, cudaFreeHost};
  std::size_t capacity_ = 0;
};

}  // namespace

Path open_cuda() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible == '\0') throw Unavailable("CUDA_VISIBLE_DEVICES is empty");
  // One stream needs one queue, and each queue adds to CUDA's start-up.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 0);

  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status == cudaErrorNoDevice || status == cudaErrorInsufficientDriver ||
      status == cudaErrorStubLibrary) {
    throw Unavailable(cudaGetErrorString(status));
  }
  check(status, "looking for a device");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0), "asking for the device's name");
  return {std::string("cuda (") + properties.name + ")",
          [device = std::make_shared<Device>()](const Tile& tile, double* sums) { device->add(tile, sums); }};
}

}  // namespace chunked_std
