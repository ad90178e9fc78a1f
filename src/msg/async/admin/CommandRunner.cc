#include "msg/async/admin/CommandRunner.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>

#include "msg/os/QuietThread.h"

namespace msgr::monitoring {
namespace {

constexpr size_t kMaxCommandThreads = 16;
/// How long a command waits for an earlier call of itself.
constexpr std::chrono::seconds kLongestTurnWait{2};
/// How long a client that does not read can delay the messenger's destructor.
constexpr int kReplyPollMilliseconds = 200;

}  // namespace

CommandRunner::~CommandRunner() {
  close();
  for (Job& job : jobs_) {
    job.thread.join();
  }
}

void CommandRunner::open() {
  // Not sooner, since a fork forgets it.
  close_at_exit_.emplace([this](Task /*halt*/) { close(); });
  const std::lock_guard lock(mutex_);
  closed_ = false;
}

void CommandRunner::start(std::weak_ptr<void> activity) {
  const std::lock_guard lock(mutex_);
  activity_ = std::move(activity);
  changed_.notify_all();
}

void CommandRunner::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

Error CommandRunner::submit(CommandRequest request, size_t number, SocketHandle& client) {
  const std::lock_guard lock(mutex_);
  jobs_.remove_if([](Job& job) {
    const bool done = job.done;
    if (done) {
      job.thread.join();
    }
    return done;
  });
  if (jobs_.size() >= kMaxCommandThreads) {
    return {Errc::over_limit,
            fmt::format("{} commands are under way already; try again later", jobs_.size())};
  }
  std::list<Job> fresh(1);  // It joins the others only once it has a thread.
  Job& job = fresh.front();
  job.request = std::move(request);
  job.number = number;
  job.client = std::move(client);
  Result<std::thread> thread = start_quiet_thread("msgr-command", [this, &job] { serve(job); });
  if (!thread) {
    client = std::move(job.client);
    return thread.error();
  }
  job.thread = *std::move(thread);
  jobs_.splice(jobs_.end(), fresh);
  return {};
}

bool CommandRunner::on_own_thread() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      jobs_, [](const Job& job) { return job.thread.get_id() == std::this_thread::get_id(); });
}

void CommandRunner::serve(Job& job) {
  try {
    send_reply(job.client, encode_reply(run(job)));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the client sees no reply.
  }
  job.client.hang_up();
  job.done = true;
}

CommandReply CommandRunner::run(const Job& job) {
  // An exit() on another thread waits until this task is dropped.
  Task halt;
  const ExitHalt delay_exit([&halt](Task task) { halt = std::move(task); });
  const std::string& name = job.request.name;
  std::shared_ptr<void> activity;  // Its end may stop the messenger, so it outlives the lock.
  std::unique_lock lock(mutex_);
  const bool has_turn = changed_.wait_for(lock, kLongestTurnWait, [&] {
    return closed_ || (!activity_.expired() && !running_.contains(name));
  });
  activity = activity_.lock();
  if (closed_ || !activity) {
    return {CommandReply::Status::failed,
            closed_ ? "the messenger is shutting down" : "the messenger is still starting"};
  }
  if (!has_turn) {
    return {CommandReply::Status::failed,
            fmt::format("an earlier '{}' is still running; try again later", printable(name))};
  }
  running_.insert(name);
  lock.unlock();
  const std::shared_ptr<void> end_turn(nullptr, [&](void* /*none*/) {
    const std::lock_guard again(mutex_);
    running_.erase(name);
    changed_.notify_all();
  });
  return table_.run(job.request, job.number);
}

void CommandRunner::send_reply(const SocketHandle& client, std::string_view bytes) const {
  const TimePoint deadline = std::chrono::steady_clock::now() + kAdminClientTime;
  while (!bytes.empty() && std::chrono::steady_clock::now() < deadline) {
    const ssize_t count = send(client.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (pollfd room{client.get(), POLLOUT, 0};
               errno != EAGAIN || (poll(&room, 1, kReplyPollMilliseconds) <= 0 && closed_)) {
      return;
    }
  }
}

}  // namespace msgr::monitoring
