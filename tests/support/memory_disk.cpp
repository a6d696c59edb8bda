#include "support/memory_disk.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <random>
#include <set>

#include "packrun/base/error.h"
#include "packrun/base/files.h"

namespace packrun::store {
namespace {

struct Content {
  std::string writer;
  std::string bytes;
  std::size_t durable = 0;
  /// Rising lengths, and when the other hosts see each.
  std::vector<std::pair<std::size_t, Instant>> growth;
  bool open = true;

  std::size_t length_for(const std::string& host, Instant now) const {
    if (host == writer) return bytes.size();
    const auto seen =
        std::find_if(growth.rbegin(), growth.rend(), [&](auto step) { return step.second <= now; });
    return seen == growth.rend() ? 0 : std::min(seen->first, bytes.size());
  }
};

/// From this change on, a path names `content`, or nothing if that is null.
struct Naming {
  std::shared_ptr<Content> content;
  std::string host;
  Instant shows;
  std::uint64_t serial = 0;  // The two halves of a rename share one.
  bool durable = false;
};

}  // namespace

struct MemoryFileSystem::Server {
  /// What the server itself says of the path.
  std::shared_ptr<Content> current(const std::string& path) const {
    const auto found = paths.find(path);
    return found == paths.end() || found->second.empty() ? nullptr : found->second.back().content;
  }

  std::shared_ptr<Content> seen_by(const std::string& host, const std::vector<Naming>& namings) {
    const auto seen = std::find_if(namings.rbegin(), namings.rend(), [&](const Naming& naming) {
      return naming.host == host || naming.shows <= now;
    });
    if (seen == namings.rend()) return nullptr;
    if (seen->host != host) witnessed[seen->host] = std::max(witnessed[seen->host], seen->serial);
    return seen->content;
  }

  Naming& name(const std::string& host, const std::string& path, std::shared_ptr<Content> content) {
    return paths[path].emplace_back(Naming{std::move(content), host, now + delay, serial});
  }

  std::mutex mutex;
  Instant now;
  Duration delay{};
  Duration absence_cache{};
  std::map<std::pair<std::string, std::string>, Instant> absent_until;  // By host and path.
  std::uint64_t serial = 0;
  std::map<std::string, std::vector<Naming>> paths;
  std::map<std::string, std::uint64_t> witnessed;  // The last naming of each host that another has seen.
};

class MemoryFileSystem::File final : public AppendFile {
 public:
  File(std::shared_ptr<Server> server, std::shared_ptr<Content> content)
      : server_(std::move(server)), content_(std::move(content)) {}

  void append(std::string_view data) override {
    const auto lock = lock_open();
    content_->bytes += data;
    content_->growth.emplace_back(content_->bytes.size(), server_->now + server_->delay);
  }
  void sync() override {
    const auto lock = lock_open();
    content_->durable = content_->bytes.size();
  }
  void close() override {
    const auto lock = lock_open();
    content_->open = false;
  }

 private:
  std::unique_lock<std::mutex> lock_open() {
    std::unique_lock lock(server_->mutex);
    if (!content_->open) throw SaveError("cannot write a file in memory: " + describe_errno(EBADF));
    return lock;
  }

  std::shared_ptr<Server> server_;
  std::shared_ptr<Content> content_;
};

class MemoryFileSystem::Mount final : public Disk {
 public:
  Mount(std::shared_ptr<Server> server, std::string host)
      : server_(std::move(server)), host_(std::move(host)) {}

  std::unique_ptr<AppendFile> create(const std::string& path) override {
    const auto lock = begin_change();
    server_->absent_until.erase({host_, path});
    if (server_->current(path)) refuse(path, EEXIST);
    auto content = std::make_shared<Content>(Content{.writer = host_});
    server_->name(host_, path, content);
    return std::make_unique<File>(server_, std::move(content));
  }

  bool link(const std::string& from, const std::string& to) override {
    const auto lock = begin_change();
    auto content = existing(from);
    server_->absent_until.erase({host_, to});
    if (const auto taken = server_->current(to)) return taken == content;
    server_->name(host_, to, std::move(content)).durable = true;
    return true;
  }

  void rename(const std::string& from, const std::string& to) override {
    const auto lock = begin_change();
    server_->name(host_, to, existing(from));
    server_->name(host_, from, nullptr);
  }

  void remove(const std::string& path) override {
    const auto lock = begin_change();
    if (server_->current(path)) server_->name(host_, path, nullptr);
  }

  void sync_folder(const std::string& path) override {
    const std::scoped_lock lock(server_->mutex);
    for_each_beneath(path, [&](std::string_view rest, std::vector<Naming>& namings) {
      if (rest.find('/') != std::string_view::npos) return;
      for (Naming& naming : namings) naming.durable = true;
    });
  }

  std::optional<std::string> read(const std::string& path, std::uint64_t offset, std::size_t limit) override {
    const std::scoped_lock lock(server_->mutex);
    const auto found = server_->paths.find(path);
    Instant& absent_until = server_->absent_until[{host_, path}];
    if (server_->now < absent_until) return std::nullopt;
    const auto known = found == server_->paths.end() ? nullptr : server_->seen_by(host_, found->second);
    const auto content = known ? server_->current(path) : nullptr;
    if (!content) {
      absent_until = server_->now + server_->absence_cache;
      return std::nullopt;
    }
    const std::size_t length =
        content == known ? content->length_for(host_, server_->now) : content->bytes.size();
    if (host_ != content->writer) content->durable = std::max(content->durable, length);
    const std::string_view seen = std::string_view(content->bytes).substr(0, length);
    return std::string(seen.substr(std::min<std::uint64_t>(offset, length), limit));
  }

  std::vector<std::string> list(const std::string& path) override {
    const std::scoped_lock lock(server_->mutex);
    std::set<std::string> names;
    for_each_beneath(path, [&](std::string_view rest, const std::vector<Naming>& namings) {
      if (server_->seen_by(host_, namings)) names.emplace(rest.substr(0, rest.find('/')));
    });
    return {names.begin(), names.end()};
  }

  std::string full_path(const std::string& path) const override {
    return resolve_path("/dev/null/memory", path);
  }

 private:
  std::unique_lock<std::mutex> begin_change() {
    std::unique_lock lock(server_->mutex);
    ++server_->serial;
    return lock;
  }

  [[noreturn]] void refuse(const std::string& path, int error) const {
    throw SaveError(fmt::format("{}: {}", full_path(path), describe_errno(error)));
  }

  std::shared_ptr<Content> existing(const std::string& path) const {
    auto content = server_->current(path);
    if (!content) refuse(path, ENOENT);
    return content;
  }

  template <class Visit>
  void for_each_beneath(const std::string& folder, const Visit& visit) {
    const std::string prefix = resolve_path(folder == "." ? "" : folder, "");
    auto& paths = server_->paths;
    for (auto entry = paths.lower_bound(prefix); entry != paths.end() && entry->first.starts_with(prefix);
         ++entry) {
      visit(std::string_view(entry->first).substr(prefix.size()), entry->second);
    }
  }

  std::shared_ptr<Server> server_;
  std::string host_;
};

MemoryFileSystem::MemoryFileSystem() : server_(std::make_shared<Server>()) {}

std::unique_ptr<FailingDisk> MemoryFileSystem::mount(const std::string& host) {
  return std::make_unique<FailingDisk>(std::make_unique<Mount>(server_, host));
}

void MemoryFileSystem::set_delay(Duration delay) {
  const std::scoped_lock lock(server_->mutex);
  server_->delay = delay;
}

void MemoryFileSystem::set_absence_cache(Duration length) {
  const std::scoped_lock lock(server_->mutex);
  server_->absence_cache = length;
}

void MemoryFileSystem::set_time(Instant now) {
  const std::scoped_lock lock(server_->mutex);
  server_->now = now;
}

void MemoryFileSystem::crash(const std::string& host, std::uint64_t seed) {
  const std::scoped_lock lock(server_->mutex);
  std::mt19937_64 random(seed);
  const auto up_to = [&](std::uint64_t most) { return seed == 0 ? 0 : random() % (most + 1); };
  const std::uint64_t witnessed = server_->witnessed[host];
  const std::uint64_t last_kept = witnessed + up_to(server_->serial - witnessed);

  for (auto& [path, namings] : server_->paths) {
    for (const Naming& naming : namings) {
      if (!naming.content || naming.content->writer != host) continue;
      Content& content = *naming.content;
      const std::size_t survives = up_to(content.bytes.size() - content.durable);
      content.bytes.resize(content.durable + survives);
      if (up_to(2) == 2) {
        const std::size_t start = up_to(survives);
        const std::size_t hole = up_to(survives - start);
        content.bytes.replace(content.durable + start, hole, hole, '\0');
      }
      content.durable = content.bytes.size();
      content.open = false;
    }
    std::erase_if(namings, [&](const Naming& naming) {
      return naming.host == host && !naming.durable && naming.serial > last_kept;
    });
  }
  server_->witnessed[host] = server_->serial;
}

}  // namespace packrun::store
