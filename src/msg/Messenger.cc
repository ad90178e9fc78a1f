#include "msg/Messenger.h"

#include "msg/internal/PolicyThrottles.h"

namespace msgr {
namespace {

Error lacks(std::string_view method) {
  return {Errc::not_supported, "this Messenger does not implement " + std::string(method)};
}

}  // namespace

// These defaults serve a Messenger of the application's own, such as a test double.

void Messenger::drain(Duration /*timeout*/, Completion done) {
  shutdown_then([done = std::move(done)] {
    if (done) {
      done({});
    }
  });
}

Config Messenger::config() const { return {}; }

Error Messenger::reconfigure(const Config& /*config*/) { return lacks("reconfigure()"); }

Error Messenger::set_option(std::string_view /*name*/, std::string_view /*value*/,
                            std::string_view /*source*/) {
  return lacks("set_option()");
}

void Messenger::set_throttles(EntityType peer, const Policy& limits) {
  const Policy changed = with_throttles(policy(peer), limits);
  peer == EntityType::any ? set_default_policy(changed) : set_policy(peer, changed);
}

Error Messenger::add_admin_command(
    AdminCommand /*command*/) {  // NOLINT(performance-unnecessary-value-param)
  return lacks("add_admin_command()");
}

Result<std::shared_ptr<MonitorClient>> Messenger::monitor_client() {
  return lacks("monitor_client()");
}

ConnectionRef Messenger::connect_to_host(EntityType type, std::string_view host_and_port,
                                         const ConnectOptions& options) {
  const Result<AddressList> numeric = parse_address_list(host_and_port);
  return connect_to(type, numeric ? *numeric : AddressList(), options);
}

void Messenger::shutdown_then(Task done) {
  shutdown();
  wait();
  if (done) {
    done();
  }
}

Error Messenger::bind(std::string_view addresses) {
  Result<AddressList> parsed = parse_address_list(addresses);
  return parsed ? bind(BindOptions{.addresses = *std::move(parsed)}) : parsed.error();
}

}  // namespace msgr
