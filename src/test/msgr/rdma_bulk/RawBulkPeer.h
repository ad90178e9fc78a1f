#pragma once

#include <infiniband/verbs.h>

#include "msg/async/rdma/wire/RdmaWire.h"
#include "test/msgr/rdma/Rig.h"

namespace msgr::test {

/// Dials a listener on the verbs stand-in, and then sends whatever messages it is told to.
class RawBulkPeer {
 public:
  /// It lends `credits` at the start, and never grants one again.
  explicit RawBulkPeer(const Listener& listener, uint8_t credits = 90);
  RawBulkPeer(const RawBulkPeer&) = delete;
  RawBulkPeer& operator=(const RawBulkPeer&) = delete;
  ~RawBulkPeer();

  /// Keeps to the rules of credit, so that only `kind` and `body` can be at fault.
  void send(rdma::Header::Kind kind, Bytes body = {});
  /// The body of the next message of that kind. Throws if none comes.
  std::string await(rdma::Header::Kind kind);

  /// The body of a valid `bulk_request`.
  Buffer bulk_hello() const;
  /// Asks for a bulk queue pair, and connects to it.
  void open_bulk();
  /// Accepts the one that the other end asks for.
  void accept_bulk();
  void send_bulk(size_t size);

 private:
  ibv_qp* make_queue_pair();
  static rdma::QueuePairHello hello_of(const ibv_qp* pair);
  static void connect(ibv_qp* pair, std::string_view peer_record);
  void post_send(ibv_qp* pair, Bytes head, Bytes body);
  void poll();

  Host tcp_{with_stack("async+posix")};
  std::vector<std::byte> memory_;
  size_t used_bytes_ = 0;
  ibv_context* context_ = nullptr;
  ibv_pd* domain_ = nullptr;
  ibv_mr* region_ = nullptr;
  ibv_cq* completions_ = nullptr;
  ibv_qp* stream_ = nullptr;
  ibv_qp* bulk_ = nullptr;
  uint8_t ungranted_;
  unsigned credits_ = rdma::kBaseCredits;
  std::deque<std::pair<rdma::Header::Kind, std::string>> received_;
};

}  // namespace msgr::test
