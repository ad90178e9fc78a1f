#pragma once

#include <deque>
#include <map>

#include "msg/async/RemoteMemory.h"
#include "msg/async/link/Link.h"

namespace msgr {

/// One socket's one-sided access, in both directions. It uses the stack's own where it can, and
/// otherwise carries each transfer in frames. It stays on the link's worker, and ends with it.
class RemoteAccess : public std::enable_shared_from_this<RemoteAccess> {
 public:
  struct Transfer {
    Access direction;  ///< `write` is a put, and `read` a get.
    RemoteKey key;
    uint64_t offset = 0;
    BufferList local;
    Completion done;
  };

  static Error not_supported() {
    return {Errc::not_supported,
            "one-sided access is not supported by this peer; send messages instead"};
  }

  /// Both ends give the same `socket_id`, and no other socket has it.
  RemoteAccess(Link& link, uint64_t socket_id);

  void expose(const Buffer& memory, Access access, Callback<void(Result<Exposure>)> done);
  void start(Transfer transfer);
  bool has_exposures() const { return !exposed_.empty(); }

  // The link's frames. `Errc::stale_key` means that the peer reached for what it was not offered.
  Error on_head(Bytes head, const protocol::SectionSizes& sizes);
  Error on_sections(bool complete);
  bool in_frame() const { return !incoming_data_.empty(); }
  Error fill();
  size_t take_copied_bytes() { return std::exchange(copied_bytes_, 0); }

  /// The link is going: fails the carried transfers, and ends every key.
  void end(const Error& reason);

 private:
  struct Exposed;

  enum class Step : uint8_t { put = 1, put_done = 2, get = 3, get_data = 4 };

#pragma pack(push, 1)
  /// A transfer is a series of requests for one chunk each, which are answered in order.
  struct Head {
    Step step;
    uint64_t key_id;
    uint64_t offset;
    /// To the end of the whole transfer, so that a bad one fails before it changes a byte.
    uint64_t remaining;
  };
#pragma pack(pop)

  struct Carried {
    Transfer transfer;
    uint64_t requested = 0;
    uint64_t answered = 0;
  };

  Exposure publish(const Buffer& memory, Access access, std::optional<RemoteToken> token);
  void revoke(const std::shared_ptr<Exposed>& exposed);
  Error check(const Transfer& transfer) const;
  Error true_cause(const Error& error) const;
  Result<MutableBytes> reach(const Head& request, Access wanted) const;
  Error check_incoming() const;
  Buffer scratch(size_t size) const;
  void on_answer(const BufferList& data);
  void write_request(Carried& carried);
  Error write_answer(Head request);
  void write(const Head& head, const BufferList& data);

  const std::shared_ptr<Activity> activity_;
  WorkerSlot& slot_;
  Link* link_;            // Null once ended.
  RemoteMemory* direct_;  // Null where the stack has none, and in secure mode.
  const uint64_t own_end_;
  Error end_reason_;

  std::map<uint64_t, std::shared_ptr<Exposed>> exposed_;
  std::deque<Head> unanswered_;  // The peer's requests.

  std::deque<Carried> carried_;
  size_t fully_requested_ = 0;  // From the front of carried_.
  size_t requests_in_flight_ = 0;

  Head incoming_{};
  BufferList incoming_data_;
  const BufferList no_section_;
  size_t copied_bytes_ = 0;
};

}  // namespace msgr
