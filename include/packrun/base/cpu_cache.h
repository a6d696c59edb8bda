#pragma once

#include <cstddef>

namespace packrun {

constexpr std::size_t kCacheLine = 64;

/// Has the CPU begin to load an object, so that the waits for several overlap.
template <class Object>
void preload(const Object& object) {
  const auto* const bytes = reinterpret_cast<const char*>(&object);
  for (std::size_t at = 0; at < sizeof(Object); at += kCacheLine) __builtin_prefetch(bytes + at);
}

}  // namespace packrun
