#include "tools/selftest/TestedServer.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "msg/Encoding.h"
#include "tools/common/Json.h"
#include "tools/common/Requests.h"

namespace msgr::tool {
namespace {

/// Each leaves a port in TIME_WAIT.
constexpr size_t kMaxReconnects = 200;

/// The test is meant for the network, so async+auto takes shared memory only if it is asked for.
MessengerOptions without_shared_memory(MessengerOptions options) {
  if (!options.config.is_set("ms_async_auto_stacks")) {
    options.config.set("ms_async_auto_stacks", "rdma posix").check();
  }
  return options;
}

}  // namespace

TestedServer::TestedServer(const CommonArguments& common, const ClientArguments& arguments,
                           size_t bulk_bytes)
    : memory_{.slot_bytes = bulk_bytes},
      client_(without_shared_memory(parse_messenger_options(common, "client.admin")), arguments,
              *server_addresses(arguments.address)) {}

Result<std::string> TestedServer::connect() {
  const Result<ConnectionRef> connection = client_.dial(*this);
  if (!connection) {
    return connection.error();
  }
  connection_ = *connection;
  if (Error error = client_.await_connections()) {
    return error;
  }
  const std::string peer = client_.info().peer_name.to_string();
  const Result<Buffer> answer = ask(kPingType);
  if (!answer) {
    return Error(answer.error().code(),
                 fmt::format("{} answers no ping, so it may not be msgr serve: {}", peer,
                             answer.error().message()));
  }
  const std::optional<std::string> version =
      parse_server_version(Decoder(answer->bytes()).read<std::string>());
  if (!version) {
    return Error(Errc::wrong_peer,
                 fmt::format("{} is not msgr serve, by its answer to a ping; start msgr serve on "
                             "that host, and give its address",
                             peer));
  }
  return *version;
}

Result<TestedServer::Status> TestedServer::status() {
  const Result<Buffer> answer = ask(kStatusType);
  if (!answer) {
    return answer.error();
  }
  Status status;
  Decoder decoder(answer->bytes());
  decoder.get(status.copied_bytes, status.retransmissions);
  if (Error error = decoder.error()) {
    return Error(error.code(), "cannot read the server's status: " + error.message());
  }
  return status;
}

Error TestedServer::prepare(const Step& step) {
  if (memory_.registered.empty()) {
    memory_.registered = client_.allocate(memory_.slot_bytes + StepMemory::kSpareBytes);
    fill_with_noise(memory_.registered.bytes());
    memory_.ordinary = Buffer::copy_of(memory_.registered.bytes());
  }
  if (step.operation == Step::Operation::echo || memory_.region) {
    return {};
  }
  const uint64_t region_bytes = kBulkDepth * memory_.slot_bytes;
  const Result<Buffer> answer = ask(kExposeType, Encoder().put(region_bytes).to_buffer());
  if (!answer) {
    return answer.error();
  }
  const Result<RemoteKey> key = read_region_key(answer->bytes());
  if (!key) {
    return key.error();
  }
  memory_.region = *key;
  memory_.region_noise = Buffer::allocate(region_bytes);
  fill_with_noise(memory_.region_noise.bytes());
  memory_.destination = client_.allocate(region_bytes);
  std::ranges::fill(memory_.destination.bytes(), std::byte{});
  return {};
}

Error TestedServer::run(const Step& step, TimePoint until, CheckedTraffic::Totals& totals) {
  if (!step.reconnects) {
    return run_traffic(step, until, totals);
  }
  for (size_t pass = 0; pass < kMaxReconnects; ++pass) {
    if (Error error = reconnect()) {
      return error;
    }
    if (Error error = run_traffic(step, TimePoint(), totals)) {
      return error;
    }
    if (std::chrono::steady_clock::now() >= until) {
      break;
    }
  }
  return {};
}

Error TestedServer::run_traffic(const Step& step, TimePoint until, CheckedTraffic::Totals& totals) {
  const auto traffic = std::make_shared<CheckedTraffic>(client_, connection_, step, memory_,
                                                        totals.completed, until);
  // If the connection has closed, the reset callback ends the wait.
  connection_->post([this, traffic] {
    traffic_ = traffic;
    traffic->advance();
  });
  const Error error = client_.await(
      UINT64_MAX, [&] { return traffic->finished() ? UINT64_MAX : traffic->completed(); });
  if (error) {
    client_.stop();
  }
  totals.completed += traffic->totals().completed;
  totals.bytes += traffic->totals().bytes;
  totals.round_trips = std::move(traffic->totals().round_trips);
  return error;
}

Error TestedServer::reconnect() {
  // The connection closes as soon as the ping is answered, with a large message on its way, so that
  // both ends take down queues that are in use.
  if (Error error = send_question(kPingType)) {
    return error;
  }
  MessagePtr cut_off = make_message(kSinkType);
  cut_off->data.append(memory_.registered.slice(0, kMinBulkBytes));
  std::ignore = connection_->send_message(std::move(cut_off));
  if (const Result<Buffer> answer = await_answer(); !answer) {
    return answer.error();
  }
  const Result<ConnectionRef> connection = client_.redial();
  if (connection) {
    connection_ = *connection;
    memory_.region.reset();
  }
  return connection.error();
}

Result<Buffer> TestedServer::ask(uint16_t type, const Buffer& front) {
  if (Error error = send_question(type, front)) {
    return error;
  }
  return await_answer();
}

Error TestedServer::send_question(uint16_t type, const Buffer& front) {
  std::unique_lock lock(mutex_);
  asked_type_ = type;
  answer_.reset();
  lock.unlock();

  MessagePtr request = make_message(type);
  request->front = front;
  // If the connection has closed, the reset callback ends the wait, and says why.
  const Error error = connection_->send_message(std::move(request)).error;
  return error.code() == Errc::closed ? Error() : error;
}

Result<Buffer> TestedServer::await_answer() {
  std::optional<Buffer> answer;
  if (Error error = client_.await(1, [&] {
        const std::lock_guard lock(mutex_);
        answer = answer_;
        return answer ? 1 : 0;
      })) {
    return error;
  }
  return *answer;
}

void TestedServer::ms_fast_dispatch(MessagePtr reply) {
  if (reply->type == kEchoType || reply->type == kReadBackType) {
    if (traffic_) {
      traffic_->on_reply(*reply);
    }
  } else if (const std::lock_guard lock(mutex_); asked_type_ == reply->type) {
    asked_type_.reset();
    answer_ = reply->front.contiguous();
    client_.wake();
  }
}

void TestedServer::ms_handle_send_room(const ConnectionRef& connection) {
  connection->post([this] {
    if (traffic_) {
      traffic_->advance();
    }
  });
}

}  // namespace msgr::tool
