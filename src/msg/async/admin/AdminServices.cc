#include "msg/async/admin/AdminServices.h"

#include "msg/async/admin/AdminSocket.h"
#include "msg/async/loop/AsyncWorkerPool.h"
#include "msg/stats/Snapshot.h"

namespace msgr::monitoring {

AdminServices::AdminServices(Messenger& messenger, AsyncWorkerPool& pool)
    : messenger_(messenger), pool_(pool) {}

AdminServices::~AdminServices() = default;

Error AdminServices::add_command(AdminCommand /*command*/) { return {}; }

Error AdminServices::open(const Logger& /*log*/) {
  const Config config = messenger_.config();
  const std::string path = config.get("ms_admin_socket");
  socket_.reset();
  if (path.empty()) {
    return {};
  }
  // The stacks read the pool's Config. If the two tables clash, the pool's is the one reported.
  OptionTable table = pool_.config().option_table();
  std::ignore = table.declare(config.option_table().declared());
  std::vector<std::string> stack_types;
  for (const auto& [type, factory] : pool_.factories()) {
    stack_types.push_back(type);
  }
  Result<std::unique_ptr<AdminSocket>> socket =
      AdminSocket::open(path, messenger_, pool_.workers(), options_json(table, stack_types));
  if (socket) {
    socket_ = *std::move(socket);
  }
  return socket.error();
}

void AdminServices::close() {
  if (socket_) {
    socket_->close();
  }
}

}  // namespace msgr::monitoring
