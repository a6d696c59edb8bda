#pragma once

#include <string>
#include <vector>

namespace packrun::node {

/// Makes a private folder, and the run's private folder above it. On failure errno says why.
[[nodiscard]] bool make_scratch(const std::string& folder);

/// Removes a folder of this user's with all that is in it, read-only or not. It follows no link.
void remove_tree(const std::string& folder);

/// Kills every process of these runs on this machine, and waits a while for them to go. Returns how
/// many there were.
std::size_t kill_processes_of(const std::vector<std::string>& runs);

}  // namespace packrun::node
