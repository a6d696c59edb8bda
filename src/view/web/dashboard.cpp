#include "packrun/view/report.h"

#include <fmt/core.h>
#include <httplib.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "packrun/base/files.h"
#include "packrun/base/text.h"
#include "view/web/router.h"

namespace packrun::view {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

std::string random_token() {
  std::array<std::uint64_t, 2> bits{};
  if (getrandom(bits.data(), sizeof bits, 0) != static_cast<ssize_t>(sizeof bits)) {
    throw UserError("cannot make a random token: " + describe_errno(errno));
  }
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

void send(HttpReply reply, httplib::Response& response) {
  response.status = reply.status;
  if (!reply.location.empty()) response.set_header("Location", reply.location);
  if (reply.body.empty()) return;
  // Given the body itself, the library would spend seconds of a login node's time on compressing it.
  const std::size_t size = reply.body.size();
  response.set_content_provider(
      size, reply.type,
      [body = std::move(reply.body)](std::size_t offset, std::size_t length, httplib::DataSink& sink) {
        return offset < body.size() &&
               sink.write(body.data() + offset, std::min(length, body.size() - offset));
      });
}

void configure(httplib::Server& server) {
  constexpr std::size_t kThreads = 8;  // The default is one for each of the login node's cores.
  server.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  // An idle connection holds a thread, and the unread body of a refused request would pass for the next one.
  server.set_keep_alive_max_count(1);
  // With the default, SO_REUSEPORT, two dashboards would share a port and each get half its requests.
  server.set_socket_options([](int socket) {
    const int yes = 1;
    (void)setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server.set_default_headers({{"Cache-Control", "no-store"},
                              {"Referrer-Policy", "no-referrer"},
                              {"X-Content-Type-Options", "nosniff"}});
}

}  // namespace

struct Dashboard::Impl {
  explicit Impl(Observer observer) : router(std::move(observer), token) {}

  std::string token = random_token();
  DashboardRouter router;
  httplib::Server server;
  int port = 0;
};

Dashboard::Dashboard(Observer observer, int port) : impl_(std::make_unique<Impl>(std::move(observer))) {
  httplib::Server& server = impl_->server;
  configure(server);
  server.set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
    send(impl_->router.answer({request.method, request.path, {request.params.begin(), request.params.end()}}),
         response);
    return httplib::Server::HandlerResponse::Handled;
  });
  impl_->port = port == 0                              ? server.bind_to_any_port(kLoopback)
                : server.bind_to_port(kLoopback, port) ? port
                                                       : -1;
  if (impl_->port < 0) {
    const std::string cause = describe_errno(errno);
    throw UserError(fmt::format("cannot listen on port {}: {}", port, cause),
                    "choose another, or leave --port out to get a free one");
  }
}

Dashboard::~Dashboard() = default;

std::vector<std::string> Dashboard::directions(const Environment& environment) const {
  const int port = impl_->port;
  const auto user = lookup(environment, "USER");
  std::vector<std::string> lines{
      fmt::format("http://{}:{}/{}/", kLoopback, port, impl_->token), "",
      "To open that link on your own computer, first run there:",
      fmt::format("  ssh -N -L {0}:{1}:{0} {2}", port, kLoopback,
                  printable(shell_quote((user ? *user + "@" : "") + host_name())))};
  if (auto prefix = lookup(environment, "JUPYTERHUB_SERVICE_PREFIX")) {
    if (!prefix->ends_with('/')) *prefix += '/';
    lines.emplace_back("In JupyterHub, put this after the hub's address:");
    lines.push_back(fmt::format("  {}proxy/{}/{}/", printable(*prefix), port, impl_->token));
  }
  lines.emplace_back("Anyone on this machine who has the link can read the logs. Ctrl-C ends it.");
  return lines;
}

void Dashboard::serve() { impl_->server.listen_after_bind(); }

}  // namespace packrun::view
