#pragma once

#include <string>
#include <vector>

// Scratch folders, and what dead runs leave on a node.
namespace packrun::node {

/// Makes a private folder, and the run's private folder above it. On failure errno says why.
[[nodiscard]] bool make_scratch(const std::string& folder);

/// Removes a folder that this user owns, with its contents, even if read-only. It follows no symbolic link.
void remove_tree(const std::string& folder);

/// Kills every process of these runs on this machine, and waits a while for them to go. Returns how
/// many there were.
std::size_t kill_processes_of(const std::vector<std::string>& runs);

}  // namespace packrun::node
