#pragma once

#include <filesystem>
#include <string>

#include "packrun/base/environment.h"
#include "packrun/base/files.h"
#include "support/temp_dir.h"

/// A folder of shell scripts that stand in for a scheduler's commands.
class FakeCommands {
 public:
  /// The script runs with its own folder in `$here`, and each call is logged.
  void define(const std::string& name, const std::string& body) const {
    const std::string head = "#!/bin/sh\nhere=${0%/*}\necho \"" + name + " $*\" >>\"$here/calls\"\n";
    std::filesystem::permissions(folder_.write(name, head + body + "\n"), std::filesystem::perms::owner_all);
  }

  /// Only these commands are on its PATH, so a script names other programs in full.
  packrun::Environment environment(packrun::Environment more = {}) const {
    more["PATH"] = folder_.path();
    return more;
  }

  /// A line for each call so far.
  std::string calls() const { return read("calls"); }
  std::string read(const std::string& name) const { return packrun::read_file(folder_ / name).value_or(""); }
  const TempDir& folder() const { return folder_; }

 private:
  TempDir folder_;
};
