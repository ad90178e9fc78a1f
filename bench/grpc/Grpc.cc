// The same work as unary gRPC calls with deadlines, on one connection. Each end has one thread on
// one completion queue, so no call passes between threads. gRPC checksums nothing.

// scripts/lint reads this file too, and has neither gRPC nor the generated header.
#if __has_include(<Sink.grpc.pb.h>)

#include <Sink.grpc.pb.h>
#include <grpcpp/grpcpp.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <vector>

#include "Workload.h"

namespace bench {
namespace {

/// Serves one call after another. Its address is the tag of its events.
class ServerSlot {
 public:
  void await_call(Sink::AsyncService& service, grpc::ServerCompletionQueue& queue) {
    call_.emplace();
    service.RequestTake(&call_->context, &request_, &call_->writer, &queue, &queue, this);
  }

  /// Returns false if the call has been answered already.
  bool answer() {
    if (std::exchange(call_->answered, true)) {
      return false;
    }
    call_->writer.Finish(Taken::default_instance(), grpc::Status::OK, this);
    return true;
  }

 private:
  struct Call {
    Call() : writer(&context) {}
    grpc::ServerContext context;
    grpc::ServerAsyncResponseWriter<Taken> writer;
    bool answered = false;
  };

  Payload request_;
  std::optional<Call> call_;
};

void serve(const Workload& workload, int port_pipe) {
  Sink::AsyncService service;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
      .SetMaxReceiveMessageSize(-1)
      .RegisterService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  require(server && write(port_pipe, &port, sizeof port) > 0, "gRPC's server");

  // Twice the depth, since a slot is busy until its reply has been written.
  std::vector<ServerSlot> slots(2 * workload.depth);
  for (ServerSlot& slot : slots) {
    slot.await_call(service, *queue);
  }
  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok);) {
    if (auto* slot = static_cast<ServerSlot*>(tag); !ok || !slot->answer()) {
      slot->await_call(service, *queue);
    }
  }
}

class Client {
 public:
  Client(const Workload& workload, int port) : slots_(workload.depth) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);  // Faster than the default.
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    stub_ = Sink::NewStub(grpc::CreateCustomChannel("ipv4:127.0.0.1:" + std::to_string(port),
                                                    grpc::InsecureChannelCredentials(), arguments));
    request_.set_data(std::string(workload.size, 0x5a));
  }

  void exchange(uint64_t count) {
    uint64_t begun = 0;
    for (; begun < std::min<uint64_t>(count, slots_.size()); ++begun) {
      call(slots_[begun]);
    }
    for (uint64_t answered = 0; answered < count; ++answered) {
      void* tag = nullptr;
      bool ok = false;
      require(queue_.Next(&tag, &ok) && ok, "gRPC's completion queue");
      Slot& slot = *static_cast<Slot*>(tag);
      if (!slot.status.ok()) {
        std::fprintf(stderr, "a call failed: %s\n", slot.status.error_message().c_str());
        std::_Exit(1);
      }
      if (begun < count) {
        ++begun;
        call(slot);
      }
    }
  }

 private:
  struct Slot {
    std::optional<grpc::ClientContext> context;
    Taken reply;
    grpc::Status status;
  };

  void call(Slot& slot) {
    slot.context.emplace().set_deadline(std::chrono::system_clock::now() +
                                        std::chrono::seconds(30));
    // The reader lives in the call's arena, so its unique_ptr frees nothing.
    stub_->AsyncTake(&*slot.context, request_, &queue_)->Finish(&slot.reply, &slot.status, &slot);
  }

  grpc::CompletionQueue queue_;
  std::unique_ptr<Sink::Stub> stub_;
  Payload request_;
  std::vector<Slot> slots_;
};

void run_grpc(const Workload& workload) {
  std::array<int, 2> pipe_ends{};
  require(pipe(pipe_ends.data()) == 0, "pipe");
  fork_server([&] { serve(workload, pipe_ends[1]); });
  close(pipe_ends[1]);
  int port = 0;
  require(read(pipe_ends[0], &port, sizeof port) > 0, "the server has gone");

  Client client(workload, port);
  measure(workload, [&](uint64_t count) { client.exchange(count); });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::run_grpc(bench::parse_workload(argc, argv)); }

#endif
