#pragma once

#include <rdma/rdma_cma.h>

#include <thread>

#include "msg/async/rdma/queues/QueuePair.h"
#include "msg/os/SocketHandle.h"

namespace msgr::rdma {

/// Connects a queue pair through librdmacm, after the hellos. The listener opens a port for this
/// one connection, and its hello names the port and a cookie that the dialler must present.
///
/// Destroy it before the queue pair: on iWARP, destroying that waits until no id refers to it.
class CmConnection {
 public:
  /// `report` runs with no error when the dialler may send, and with one on any failure. It must
  /// not destroy this.
  CmConnection(DeviceContext& context, QueuePair& pair, const Terms& terms,
               Callback<void(const Error&)> report)
      : context_(context), pair_(pair), terms_(terms), report_(std::move(report)) {}
  CmConnection(const CmConnection&) = delete;
  CmConnection& operator=(const CmConnection&) = delete;
  ~CmConnection();

  /// Adds the port and a new cookie to `hello`.
  Error listen(const SocketAddress& local, QueuePairHello& hello);
  Error dial(const SocketAddress& local, const SocketAddress& peer, uint64_t cookie);

  /// An iWARP dial cannot be cancelled. While this is true, destroying the connection would block
  /// until the peer answers or the driver gives up, which can take minutes.
  bool awaits_reply() const { return awaits_reply_ || connecting_.joinable(); }

 private:
  struct Deleter {
    void operator()(rdma_event_channel* channel) const { rdma_destroy_event_channel(channel); }
    void operator()(rdma_cm_id* id) const { rdma_destroy_id(id); }
  };
  using Id = std::unique_ptr<rdma_cm_id, Deleter>;

  Error open(Id& id);
  Result<SocketAddress> choose_port(const SocketAddress& local);
  void read_event();
  Error handle(rdma_cm_event_type type, int status);
  Error connect();
  void on_connect_returned(int result, int number);
  Error on_device_removed();
  Error accept(Id request, bool has_cookie);
  Error check_device() const;
  Error move_to(std::initializer_list<ibv_qp_state> states);
  rdma_conn_param parameters() const;
  Error check(int result, std::string_view call) const;

  DeviceContext& context_;
  QueuePair& pair_;
  Terms terms_;
  Callback<void(const Error&)> report_;
  uint64_t cookie_ = 0;
  bool dialling_ = false;
  bool awaits_reply_ = false;
  SocketHandle tcp_port_;
  std::unique_ptr<rdma_event_channel, Deleter> channel_;
  Id listener_;
  Id id_;
  std::unique_ptr<Watch> watch_;
  std::thread connecting_;
  /// Expires with this object, for the task that `connecting_` posts.
  std::shared_ptr<CmConnection*> self_ = std::make_shared<CmConnection*>(this);
};

}  // namespace msgr::rdma
