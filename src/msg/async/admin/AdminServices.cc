#include "msg/async/admin/AdminServices.h"

#include "msg/async/admin/AdminSocket.h"
#include "msg/async/admin/MetricsPage.h"
#include "msg/async/loop/AsyncWorkerPool.h"
#include "msg/stats/Snapshot.h"

namespace msgr::monitoring {
namespace {

std::string describe_options(const Config& config, const AsyncWorkerPool& pool) {
  // The stacks read the pool's Config. If the two tables clash, the pool's is the one reported.
  OptionTable table = pool.config().option_table();
  std::ignore = table.declare(config.option_table().declared());
  std::vector<std::string> stack_types;
  for (const auto& [type, factory] : pool.factories()) {
    stack_types.push_back(type);
  }
  return options_json(table, stack_types);
}

}  // namespace

AdminServices::AdminServices(Messenger& messenger, AsyncWorkerPool& pool)
    : messenger_(messenger), pool_(pool), commands_(std::make_unique<CommandRunner>(messenger)) {}

AdminServices::~AdminServices() {
  close();
  socket_.reset();
  if (ExitHalt::forbids_waiting()) {
    ExitHalt::keep(std::move(commands_));  // A command may be what called exit().
  }
}

Error AdminServices::add_command(AdminCommand command) {
  return pool_.fork_guard()->in_child() ? ForkGuard::error()
                                        : commands_->table().add(std::move(command));
}

Error AdminServices::open(const Logger& log) {
  const Config config = messenger_.config();
  socket_.reset();
  metrics_.reset();
  commands_->open();

  std::unique_ptr<SocketFile> file;
  if (const std::string path = config.get("ms_admin_socket"); !path.empty()) {
    Result<std::unique_ptr<SocketFile>> claimed = SocketFile::claim(path);
    if (!claimed) {
      return claimed.error();
    }
    file = *std::move(claimed);
  }
  std::string served_at;
  if (const std::string address = config.get("ms_metrics_address"); !address.empty()) {
    Result<std::unique_ptr<MetricsPage>> page =
        MetricsPage::join(address, messenger_, pool_, file ? file->number() : 0);
    if (!page) {
      return page.error();
    }
    metrics_ = *std::move(page);
    served_at = metrics_->address().to_string();
  }
  if (file) {
    socket_ = std::make_unique<AdminSocket>(
        std::move(file), AdminSocket::Subject{messenger_, *commands_, WorkerProbes(pool_.workers()),
                                              describe_options(config, pool_), served_at});
    if (Error error = socket_->start()) {
      close();
      return error;
    }
  }
  if (metrics_) {
    log.write(LogLevel::info, "serving metrics at http://" + served_at + "/metrics");
  }
  return {};
}

void AdminServices::start_commands(std::weak_ptr<void> activity) {
  commands_->start(std::move(activity));
}

void AdminServices::close() {
  commands_->close();
  if (socket_) {
    socket_->close();
  }
  if (metrics_) {
    metrics_->leave();
  }
}

bool AdminServices::in_command() const { return commands_->on_own_thread(); }

}  // namespace msgr::monitoring
