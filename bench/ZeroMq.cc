// The same work on ZeroMQ at its best: DEALER sockets, which add no envelope, no limit on the
// queues, and no copy of a large payload. ZeroMQ checksums nothing.

#include <unistd.h>
#include <zmq.h>

#include <array>
#include <cerrno>
#include <vector>

#include "Workload.h"

namespace bench {
namespace {

using Endpoint = std::array<char, 256>;

class Dealer {
 public:
  explicit Dealer(const Workload& workload)
      : context_(zmq_ctx_new()),
        socket_(zmq_socket(context_, ZMQ_DEALER)),
        receive_flags_(workload.poll ? ZMQ_DONTWAIT : 0) {
    set(ZMQ_SNDHWM, 0);
    set(ZMQ_RCVHWM, 0);
    set(ZMQ_LINGER, 0);
    set(ZMQ_RCVTIMEO, 60'000);
    zmq_msg_init(&received_);
  }
  Dealer(const Dealer&) = delete;
  Dealer& operator=(const Dealer&) = delete;
  ~Dealer() {
    zmq_msg_close(&received_);
    zmq_close(socket_);
    zmq_ctx_term(context_);
  }

  Endpoint bind() {
    Endpoint endpoint{};
    size_t length = endpoint.size();
    require(zmq_bind(socket_, "tcp://127.0.0.1:*") == 0 &&
                zmq_getsockopt(socket_, ZMQ_LAST_ENDPOINT, endpoint.data(), &length) == 0,
            "zmq_bind");
    return endpoint;
  }

  void connect(const Endpoint& endpoint) {
    require(zmq_connect(socket_, endpoint.data()) == 0, "zmq_connect");
  }

  /// The payload must outlive this object.
  void send(const std::vector<char>& payload) {
    require(zmq_send_const(socket_, payload.data(), payload.size(), 0) >= 0, "zmq_send_const");
  }

  void send_empty() { require(zmq_send(socket_, "", 0, 0) == 0, "zmq_send"); }

  void receive() {
    while (zmq_msg_recv(&received_, socket_, receive_flags_) < 0) {
      require(errno == EAGAIN && receive_flags_ != 0, "zmq_msg_recv");
    }
  }

 private:
  void set(int option, int value) {
    require(zmq_setsockopt(socket_, option, &value, sizeof value) == 0, "zmq_setsockopt");
  }

  void* context_;
  void* socket_;
  int receive_flags_;
  zmq_msg_t received_{};
};

void run_zeromq(const Workload& workload) {
  std::array<int, 2> pipe_ends{};
  require(pipe(pipe_ends.data()) == 0, "pipe");
  fork_server([&] {
    Dealer server(workload);
    const Endpoint endpoint = server.bind();
    require(write(pipe_ends[1], endpoint.data(), endpoint.size()) > 0, "write");
    for (;;) {
      server.receive();
      server.send_empty();
    }
  });
  close(pipe_ends[1]);
  Endpoint endpoint{};
  require(read(pipe_ends[0], endpoint.data(), endpoint.size()) > 0, "the server has gone");

  const std::vector<char> payload(workload.size, 0x5a);
  Dealer client(workload);
  client.connect(endpoint);
  measure(workload, [&](uint64_t count) {
    for (uint64_t sent = 0, answered = 0; answered < count; ++answered) {
      for (; sent < count && sent < answered + workload.depth; ++sent) {
        client.send(payload);
      }
      client.receive();
    }
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::run_zeromq(bench::parse_workload(argc, argv)); }
