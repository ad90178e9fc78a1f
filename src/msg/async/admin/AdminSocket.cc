#include "msg/async/admin/AdminSocket.h"

#include <fmt/core.h>

#include "msg/config/Values.h"
#include "msg/stats/Snapshot.h"

namespace msgr::monitoring {
namespace {

constexpr size_t kMaxQueryBytes = 64;

/// The file's mode is not enough: an operator may widen it, so that a collector can read stats.
bool may_give_commands(const SocketHandle& client) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
         (peer.uid == 0 || peer.uid == geteuid());
}

}  // namespace

AdminSocket::AdminSocket(std::unique_ptr<SocketFile> file, Subject subject)
    : file_(std::move(file)),
      subject_(std::move(subject)),
      server_(file_->descriptor(), kAdminClientTime,
              [this](const RequestServer::Request& request) { return answer(request); }) {}

void AdminSocket::close() {
  file_->remove();
  server_.close();
}

std::string AdminSocket::answer(const RequestServer::Request& request) {
  const std::string_view line = request.bytes.substr(0, request.bytes.find('\n'));
  const bool whole = line.size() < request.bytes.size();
  if (line.starts_with(kCommandPrefix)) {
    if (line.size() >= kMaxCommandBytes) {
      return fmt::format("error: a command must have less than {} bytes\n", kMaxCommandBytes);
    }
    if (whole) {
      return pass_on_command(line, request.socket);
    }
    // Half a command could be another command.
    return request.ended ? "error: a command must end with a newline\n" : "";
  }
  if (line.size() >= kMaxQueryBytes) {
    return answer_query({});
  }
  return whole || request.ended ? answer_query(trimmed(line)) : "";
}

std::string AdminSocket::pass_on_command(std::string_view line, SocketHandle& client) const {
  if (!may_give_commands(client)) {
    return "error: permission denied; only the daemon's own user and root may give commands\n";
  }
  Result<CommandRequest> request = parse_command(line);
  const Error error = request
                          ? subject_.commands.submit(*std::move(request), file_->number(), client)
                          : request.error();
  return error ? fmt::format("error: {}\n", error.message()) : "";
}

std::string AdminSocket::answer_query(std::string_view query) {
  if (query == "options") {
    return subject_.options_reply;
  }
  const std::string_view format = query.substr(0, query.find(' '));
  const std::string_view argument = trimmed(query.substr(format.size()));
  const std::optional<uint64_t> connections =
      argument.empty() ? MonitoringOptions().max_connections : read_integer(argument);
  if ((format != "json" && format != "prometheus") || !connections) {
    return "error: send one line: options, or json or prometheus with an optional number of "
           "connections, or a command\n";
  }
  if (format == "prometheus" && *connections > kMaxPrometheusConnections) {
    return fmt::format("error: a Prometheus page lists at most {} connections; JSON has no limit\n",
                       kMaxPrometheusConnections);
  }
  Snapshot snapshot = take_snapshot(subject_.messenger, file_->number(), {*connections});
  snapshot.unresponsive = subject_.probes.probe();
  snapshot.metrics_address = subject_.metrics_address;
  return format == "json" ? json_text({&snapshot, 1}) : prometheus_text({&snapshot, 1}) + "# EOF\n";
}

}  // namespace msgr::monitoring
