#include "test/msgr/sim/network/SimProcess.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace msgr::sim {

/// Holds its user to the contract in Stack.h, and takes the liberties that the contract allows.
class SimProcess::Socket final : public ConnectedSocket {
 public:
  Socket(SimProcess& process, Worker& worker, SocketEnd* accepted, const SocketAddress& target)
      : process_(process),
        worker_(static_cast<SimWorker&>(worker)),
        end_(accepted),
        target_(target) {
    ++process_.live_sockets_;
  }

  ~Socket() override {
    require(!in_event_, "destroyed from its own event");
    Socket::close();
    --process_.live_sockets_;
  }

  void start(SocketEvents& events) override {
    require(events_ == nullptr, "started twice");
    events_ = &events;
    if (end_ == nullptr) {
      end_ = &process_.network_.dial(process_, target_);
    }
    end_->attach([this] { wake(); });
    wake();
  }

  void send(BufferList& bytes) override {
    require(told_connected_, "written to before on_connected()");
    if (over_) {
      return;
    }
    while (!bytes.empty() && end_->room() > 0) {
      const std::string_view piece = bytes.buffers().front().text().substr(0, end_->room());
      end_->write(piece);
      bytes.drop_front(piece.size());
    }
    owes_writable_ = owes_writable_ || !bytes.empty();
  }

  void receive_into(BufferList destination) override {
    require(destination_.empty() && !destination.empty(), "given a second or empty destination");
    destination_ = std::move(destination);
  }

  void set_receiving(bool receiving) override {
    require(events_ != nullptr, "used before start()");
    if (!std::exchange(receiving_, receiving) && receiving) {
      wake();
    }
  }

  void shutdown() override {
    require(events_ != nullptr, "used before start()");
    end_->shutdown();
  }

  void close() override {
    worker_.require_current("closing a socket");
    over_ = true;
    if (end_ != nullptr) {
      end_->close();
    }
  }

  SocketInfo info() const override {
    return {.stack = kStackName,
            .local = end_ != nullptr ? end_->address() : SocketAddress(),
            .peer = end_ != nullptr ? end_->peer().address() : target_};
  }

 private:
  static constexpr size_t kMaxReadBytes = size_t{64} << 10U;

  void require(bool condition, std::string_view complaint) const {
    worker_.require_current("using a socket");
    if (!condition) {
      process_.network_.simulation().fail("contract: a socket of {} was {}", process_.name_,
                                          complaint);
    }
  }

  void wake() {
    if (!std::exchange(*woken_, true)) {
      worker_.post([this, weak = std::weak_ptr(woken_)] {
        if (const auto woken = weak.lock()) {
          *woken = false;
          in_event_ = true;
          report();
          in_event_ = false;
        }
      });
    }
  }

  void report() {
    if (!over_ && end_->connected() && !std::exchange(told_connected_, true)) {
      events_->on_connected();
    }
    if (!over_ && owes_writable_ && end_->room() > 0) {
      owes_writable_ = false;
      events_->on_writable();
    }
    if (can_deliver()) {
      deliver();
    }
    if (can_deliver()) {
      wake();
    } else if (Error reason = over_ ? Error() : closing_reason()) {
      over_ = true;
      events_->on_closed(std::move(reason));
    }
  }

  bool can_deliver() const {
    return !over_ && receiving_ && !end_->error() && end_->readable() > 0;
  }

  void deliver() {
    if (destination_.empty()) {
      // A copy that dies with the call, so that a sanitizer sees any later use.
      const std::string bytes = end_->read(std::min(end_->readable(), kMaxReadBytes));
      events_->on_data(as_bytes(bytes));
      return;
    }
    const MutableBytes place = destination_.buffers().front().bytes();
    const std::string bytes = end_->read(std::min(end_->readable(), place.size()));
    std::memcpy(place.data(), bytes.data(), bytes.size());
    destination_.drop_front(bytes.size());
    events_->on_placed(bytes.size());
  }

  Error closing_reason() const {
    if (end_->error()) {
      return end_->error();
    }
    const Error ending = end_->ending();
    return receiving_ || ending.code() != Errc::end_of_stream ? ending : Error();
  }

  SimProcess& process_;
  SimWorker& worker_;
  SocketEnd* end_;
  SocketAddress target_;
  SocketEvents* events_ = nullptr;
  BufferList destination_;
  std::shared_ptr<bool> woken_ = std::make_shared<bool>(false);  // Expires with the socket.
  bool told_connected_ = false;
  bool owes_writable_ = false;
  bool receiving_ = true;
  bool in_event_ = false;
  bool over_ = false;
};

class SimProcess::Listener final : public ServerSocket {
 public:
  Listener(SimProcess& process, const SocketAddress& address)
      : process_(process), address_(address) {
    ++process_.live_sockets_;
  }

  ~Listener() override {
    if (worker_ != nullptr) {
      worker_->require_current("destroying a listener");
    }
    process_.network_.stop_listening(address_, process_);
    for (SocketEnd* end : *backlog_) {
      end->close();
    }
    --process_.live_sockets_;
  }

  SocketAddress address() const override { return address_; }

  void start(Worker& worker, std::shared_ptr<AcceptEvents> events) override {
    worker_ = &static_cast<SimWorker&>(worker);
    worker_->require_current("starting a listener");
    events_ = std::move(events);
    accept_soon();
  }

  void enqueue(SocketEnd& end) {
    backlog_->push_back(&end);
    if (worker_ != nullptr) {
      accept_soon();
    }
  }

 private:
  void accept_soon() {
    worker_->post([this, weak = std::weak_ptr(backlog_)] {
      if (const auto backlog = weak.lock()) {
        for (SocketEnd* end : std::exchange(*backlog, {})) {
          hand_over(*end);
        }
      }
    });
  }

  void hand_over(SocketEnd& end) {
    Worker& chosen = events_->choose_worker();
    chosen.post([&process = process_, &chosen, &end, events = events_] {
      events->on_accepted(chosen, std::make_unique<Socket>(process, chosen, &end, SocketAddress()));
    });
  }

  SimProcess& process_;
  SocketAddress address_;
  SimWorker* worker_ = nullptr;
  std::shared_ptr<AcceptEvents> events_;
  std::shared_ptr<std::vector<SocketEnd*>> backlog_ = std::make_shared<std::vector<SocketEnd*>>();
};

class SimProcess::Stack final : public NetworkStack {
 public:
  explicit Stack(SimProcess& process) : process_(process) { ++process_.live_stacks_; }
  ~Stack() override { --process_.live_stacks_; }

  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) override {
    auto listener = std::make_unique<Listener>(process_, address);
    const auto accept = [target = listener.get()](SocketEnd& end) { target->enqueue(end); };
    if (!process_.network_.listen(address, {&process_, accept})) {
      return Error(Errc::address_in_use, address.to_string() + " is taken");
    }
    return std::unique_ptr<ServerSocket>(std::move(listener));
  }

  std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) override {
    return std::make_unique<Socket>(process_, worker, nullptr, options.peer);
  }

  Buffer allocate(size_t size) override {
    return size == 0 ? Buffer() : process_.tracked(NetworkStack::allocate(size));
  }

 private:
  SimProcess& process_;
};

SimProcess::SimProcess(Network& network, Host host, std::string name, size_t workers,
                       Duration max_lag)
    : network_(network), host_(host), name_(std::move(name)) {
  for (size_t index = 0; index < workers; ++index) {
    workers_.push_back(std::make_shared<SimWorker>(network.simulation(),
                                                   fmt::format("{}/{}", name_, index), max_lag));
  }
}

std::shared_ptr<NetworkStack> SimProcess::make_stack() { return std::make_shared<Stack>(*this); }

WorkerPoolOptions SimProcess::pool_options() {
  WorkerPoolOptions options;
  options.workers.assign(workers_.begin(), workers_.end());
  options.stacks[kStackName] = [this](const StackContext&) { return make_stack(); };
  return options;
}

Buffer SimProcess::tracked(const Buffer& buffer) {
  ++live_buffers_;
  return buffer.with_release([this] { --live_buffers_; });
}

void SimProcess::set_frozen(bool frozen) {
  for (const auto& worker : workers_) {
    worker->set_frozen(frozen);
  }
}

bool SimProcess::was_frozen_since(TimePoint time) const {
  return std::ranges::any_of(workers_,
                             [time](const auto& worker) { return worker->was_frozen_since(time); });
}

bool SimProcess::idle() const {
  return std::ranges::all_of(workers_, [](const auto& worker) { return worker->idle(); });
}

std::string SimProcess::leaks() const {
  size_t handles = 0;
  size_t references = 0;
  for (const auto& worker : workers_) {
    handles += worker->live_handles();
    references += worker.use_count() - 1;
  }
  if (live_stacks_ + live_sockets_ + live_buffers_ + handles + references == 0) {
    return {};
  }
  return fmt::format(
      "{} stacks, {} sockets, {} buffers, {} timers or deferred tasks, {} references to workers",
      live_stacks_, live_sockets_, live_buffers_, handles, references);
}

}  // namespace msgr::sim
