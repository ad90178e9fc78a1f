#include "msg/async/uring/Inbound.h"

#include <cerrno>
#include <new>

namespace msgr::uring {

class Inbound::Multishot final : public Operation {
 public:
  explicit Multishot(Inbound& inbound) : Operation(inbound.ring_), inbound_(inbound) {}

 private:
  void prepare(io_uring_sqe& entry) override {
    io_uring_prep_recv_multishot(&entry, inbound_.socket_.get(), nullptr, 0, 0);
    entry.flags |= IOSQE_BUFFER_SELECT;
    entry.buf_group = KernelRing::kBufferGroup;
  }
  void complete(const Completion& completion) override { inbound_.on_received(completion); }

  Inbound& inbound_;
};

Inbound::Inbound(Owner& owner, TcpContext& tcp, Ring& ring, const SocketHandle& socket,
                 TcpReader& reader)
    : owner_(owner),
      tcp_(tcp),
      ring_(ring),
      socket_(socket),
      reader_(reader),
      multishot_(make_operation<Multishot>(*this)),
      readable_(ring, socket.get(), Readiness::Direction::read, [this] { catch_up(); }) {}

void Inbound::stop() {
  multishot_.reset();
  readable_.stop();
  backlog_.clear();
}

bool Inbound::wants_multishot() const {
  return short_reads_ >= ring_.tuning().short_reads_before_multishot && !finishing_ &&
         reader_.delivery().is_ready() && reader_.delivery().destination().empty();
}

void Inbound::steer() {
  const SocketDelivery& delivery = reader_.delivery();
  if (delivery.is_stopped()) {
    return;
  }
  const bool multishot = wants_multishot();
  if (!multishot) {
    multishot_->cancel();
  }
  if (!delivery.is_ready() || !delivery.destination().empty()) {
    short_reads_ = 0;
  }
  if (!delivery.is_ready()) {
    return;
  }
  if (!backlog_.empty() || reader_.holds_bytes() || end_) {
    owner_.schedule_catch_up();
  } else if (!multishot_->is_pending() && !readable_.is_wanted()) {
    if (multishot) {
      multishot_->start();
    } else {
      readable_.want();
    }
  }
}

void Inbound::catch_up() {
  deliver_backlog();
  if (reader_.delivery().is_ready() && backlog_.empty()) {
    if (end_) {
      owner_.on_input_ended(*end_);
    } else if (!multishot_->is_in_kernel()) {
      read();
    }
  }
  steer();
}

void Inbound::read() {
  const TcpReader::Progress progress = reader_.read(tcp_, socket_, ring_.scratch());
  if (progress.error && (finishing_ || *progress.error != EAGAIN)) {
    owner_.on_input_ended(*progress.error);
  } else if (progress.bytes >= ring_.tuning().buffer_bytes) {
    short_reads_ = 0;
  } else if (progress.bytes > 0) {
    ++short_reads_;
  }
}

void Inbound::on_received(const Completion& completion) {
  if (completion.result > 0) {
    take(completion.bytes);
  } else if (completion.result == -ENOBUFS) {
    // A read needs no provided buffer, so the socket gets on however busy the others keep them.
    ring_.counters().buffer_shortages.add(1);
    catch_up();
    return;
  } else if (completion.result != -ECANCELED && !end_) {
    end_ = -completion.result;
  }
  steer();
}

void Inbound::take(Bytes bytes) {
  ring_.counters().multishot_bytes.add(bytes.size());
  const bool full = bytes.size() == ring_.tuning().buffer_bytes;
  if (std::exchange(filled_a_buffer_, full) && full) {
    short_reads_ = 0;  // A stream is cheaper in long reads.
  }
  if (end_) {
    return;  // Bytes before these were dropped.
  }
  if (backlog_.empty()) {
    bytes = bytes.subspan(reader_.deliver(tcp_, bytes));
  }
  if (!bytes.empty()) {
    try {
      backlog_.append(Buffer::copy_of(bytes));
      tcp_.count_copy(bytes.size());
    } catch (const std::bad_alloc&) {
      end_ = ENOMEM;
    }
  }
}

void Inbound::deliver_backlog() {
  size_t total = 0;
  while (!backlog_.empty() && reader_.delivery().is_ready() &&
         total < SocketDelivery::kMaxEventBytes) {
    const Buffer piece = backlog_.buffers().front();  // A handler that closes clears the list.
    const size_t taken = reader_.deliver(tcp_, piece.bytes());
    backlog_.drop_front(std::min(taken, backlog_.size()));
    total += taken;
  }
}

}  // namespace msgr::uring
