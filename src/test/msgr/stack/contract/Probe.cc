#include "test/msgr/stack/contract/Probe.h"

#include <gtest/gtest.h>

#include <future>

#include "test/msgr/support/Environment.h"

namespace msgr::test {

void run_on(Worker& worker, const std::function<void()>& task) {
  if (worker.is_current()) {
    task();
    return;
  }
  std::packaged_task<void()> job(task);
  std::future<void> done = job.get_future();
  worker.post(std::move(job));
  done.get();
}

/// Checks the rules that hold for every event.
class Probe::Event {
 public:
  Event(Probe& probe, const char* name) : probe_(probe) {
    EXPECT_TRUE(probe.worker_.is_current()) << name << " came on another thread";
    EXPECT_FALSE(probe.in_method_) << name << " came from within a method of the socket";
    EXPECT_FALSE(probe.in_event_) << name << " came from within another event";
    EXPECT_FALSE(probe.closed_) << name << " came after on_closed()";
    EXPECT_FALSE(probe.closed_here_) << name << " came after close()";
    probe.in_event_ = true;
    ++probe.events_;
  }
  ~Event() { probe_.in_event_ = false; }

 private:
  Probe& probe_;
};

void Probe::with_socket(const std::function<void(ConnectedSocket&)>& use) {
  run_on(worker_, [&] {
    in_method_ = true;
    use(*socket_);
    in_method_ = false;
  });
}

void Probe::set_hooks(Hooks hooks) {
  run_on(worker_, [&] { hooks_ = std::move(hooks); });
}

void Probe::start() {
  with_socket([&](ConnectedSocket& socket) { socket.start(*this); });
}

void Probe::receive_into(BufferList destination) {
  with_socket([&](ConnectedSocket& socket) {
    destination_ = destination;
    socket.receive_into(std::move(destination));
  });
}

void Probe::set_receiving(bool receiving) {
  with_socket([&](ConnectedSocket& socket) {
    receiving_ = receiving;
    socket.set_receiving(receiving);
  });
}

void Probe::shutdown() { with_socket(&ConnectedSocket::shutdown); }

void Probe::close() {
  with_socket([&](ConnectedSocket& socket) {
    closed_here_ = true;
    socket.close();
  });
}

void Probe::destroy() {
  run_on(worker_, [&] {
    closed_here_ = true;
    socket_.reset();
    unsent_.clear();
    destination_.clear();
  });
}

SocketInfo Probe::info() {
  SocketInfo info;
  with_socket([&](ConnectedSocket& socket) { info = socket.info(); });
  return info;
}

void Probe::send(const BufferList& bytes) {
  run_on(worker_, [&] {
    unsent_.append(bytes);
    flush();
  });
}

void Probe::drop_unsent() {
  run_on(worker_, [&] { unsent_.clear(); });
}

void Probe::shutdown_after_sending() {
  run_on(worker_, [&] {
    shut_down_when_sent_ = true;
    flush();
  });
}

void Probe::flush() {
  if (!connected_ || !socket_) {
    return;
  }
  const size_t offered = unsent_.size();
  with_socket([&](ConnectedSocket& socket) { socket.send(unsent_); });
  taken_bytes_ += offered - unsent_.size();
  left_bytes_behind_ |= !unsent_.empty();
  if (unsent_.empty() && std::exchange(shut_down_when_sent_, false)) {
    shutdown();
  }
}

void Probe::expect(const BufferList& bytes) {
  run_on(worker_, [&] {
    if (!expected_) {
      expected_.emplace();
    }
    expected_->append(bytes);
  });
}

bool Probe::await_connected() const {
  return eventually([&] { return connected_ || closed_; }) && connected_;
}

bool Probe::await_received(size_t total_bytes) const {
  return eventually([&] { return received_bytes_ >= total_bytes || closed_; }) &&
         received_bytes_ == total_bytes;
}

bool Probe::await_closed() const {
  return eventually([&] { return closed(); });
}

void Probe::on_connected() {
  const Event event(*this, "on_connected()");
  EXPECT_EQ(events_, 1U) << "on_connected() was not the first event";
  connected_ = true;
  if (hooks_.connected) {
    hooks_.connected(*this);
  }
  if (!unsent_.empty() || shut_down_when_sent_) {
    flush();
  }
}

void Probe::on_data(Bytes bytes) {
  const Event event(*this, "on_data()");
  EXPECT_TRUE(!bytes.empty() && bytes.size() <= size_t{256} << 10U)
      << "on_data() brought " << bytes.size() << " bytes";
  EXPECT_TRUE(destination_.empty()) << "on_data() came before the destination was full";
  take_in(bytes);
}

void Probe::on_placed(size_t size) {
  const Event event(*this, "on_placed()");
  ASSERT_TRUE(size > 0 && size <= destination_.size())
      << "on_placed() reported " << size << " bytes of " << destination_.size();
  placed_bytes_ += size;
  const Buffer placed = destination_.take_front(size).contiguous();
  take_in(placed.bytes());
}

void Probe::take_in(Bytes bytes) {
  EXPECT_TRUE(connected_) << "bytes came before on_connected()";
  EXPECT_TRUE(receiving_) << "bytes came after set_receiving(false)";
  if (expected_ && (bytes.size() > expected_->size() ||
                    expected_->take_front(bytes.size()).contiguous().text() != as_text(bytes))) {
    ADD_FAILURE() << "the " << bytes.size() << " bytes at offset " << received_bytes_
                  << " are not those that were sent";
    expected_.reset();
  }
  received_bytes_ += bytes.size();
  if (hooks_.received) {
    hooks_.received(*this, bytes);
  }
}

void Probe::on_writable() {
  const Event event(*this, "on_writable()");
  EXPECT_TRUE(std::exchange(left_bytes_behind_, false))
      << "on_writable() came though no send() had left bytes behind";
  if (hooks_.writable) {
    hooks_.writable(*this);
  }
  flush();
}

void Probe::on_closed(Error reason) {
  const Event event(*this, "on_closed()");
  EXPECT_TRUE(reason && !reason.message().empty()) << "on_closed() gave no reason";
  reason_ = std::move(reason);
  closed_ = true;
  if (hooks_.closed) {
    hooks_.closed(*this);
  }
}

}  // namespace msgr::test
