#include "msg/async/uring/SocketInput.h"

#include <cerrno>
#include <new>

#include "msg/async/tcp/TcpSteps.h"

namespace msgr::uring {
namespace {

/// Changing over costs several system calls, so a socket sits out a short lull.
constexpr unsigned kMostLoneReads = 8;

}  // namespace

class SocketInput::Multishot final : public Operation {
 public:
  explicit Multishot(SocketInput& input) : Operation(input.ring_), input_(input) {}

 private:
  void prepare(io_uring_sqe& entry) override {
    io_uring_prep_recv_multishot(&entry, input_.socket_.get(), nullptr, 0, 0);
    entry.flags |= IOSQE_BUFFER_SELECT;
    entry.buf_group = KernelRing::kBufferGroup;
  }
  void complete(const Completion& completion) override { input_.on_received(completion); }

  SocketInput& input_;
};

SocketInput::SocketInput(Owner& owner, TcpContext& tcp, WorkerRing& ring,
                         const SocketHandle& socket, Readiness& readiness, TcpReader& reader)
    : owner_(owner),
      tcp_(tcp),
      ring_(ring),
      socket_(socket),
      readiness_(readiness),
      reader_(reader),
      multishot_(make_operation<Multishot>(*this)) {}

void SocketInput::stop() {
  ring_.spin_reader().forget(*this);
  multishot_.reset();
  backlog_.clear();
}

void SocketInput::limit_read_ahead(uint64_t bytes) {
  may_read_ahead_ = bytes >= ring_.tuning().buffers * ring_.tuning().buffer_bytes;
  steer();
}

bool SocketInput::wants_multishot() const {
  return may_read_ahead_ && suitable_reads_ >= ring_.tuning().reads_before_multishot &&
         !finishing_ && reader_.delivery().is_ready() && reader_.delivery().destination().empty();
}

void SocketInput::steer() {
  const SocketDelivery& delivery = reader_.delivery();
  if (delivery.is_stopped()) {
    return;
  }
  const bool multishot = wants_multishot();
  if (!multishot) {
    multishot_->cancel();
  }
  if (!delivery.is_ready() || !delivery.destination().empty()) {
    suitable_reads_ = 0;
  }
  if (!delivery.is_ready()) {
    return;
  }
  if (!backlog_.empty() || reader_.holds_bytes() || end_ ||
      (finishing_ && !multishot_->is_in_kernel())) {
    owner_.schedule_catch_up();
  } else if (!multishot_->is_pending() && !readiness_.wants_readable()) {
    if (multishot) {
      multishot_->start();
      readiness_.leave_worker();
      ring_.spin_reader().forget(*this);
    } else if (!ring_.spin_reader().reads(*this)) {
      readiness_.want_readable();
    }
  }
}

bool SocketInput::read_now() {
  bool had_some = false;
  deliver_backlog();
  if (reader_.delivery().is_ready() && backlog_.empty()) {
    if (end_) {
      owner_.on_input_ended(*end_);
    } else if (!multishot_->is_in_kernel()) {
      had_some = read();
    }
  }
  steer();
  return had_some;
}

/// Returns whether there was any input.
bool SocketInput::read() {
  const TcpReader::Progress progress = reader_.read(tcp_, socket_, ring_.scratch());
  if (progress.error && (finishing_ || *progress.error != EAGAIN)) {
    owner_.on_input_ended(*progress.error);
  }
  if (progress.bytes == 0) {
    return false;
  }
  ring_.note_input(this);
  if (tcp_.workers_spin && reader_.delivery().is_ready()) {
    ring_.spin_reader().note_input(ring_.worker(), *this);
  }
  const bool suitable = progress.bytes <= ring_.tuning().buffer_bytes / 2 && ring_.suits_messages();
  suitable_reads_ = suitable ? suitable_reads_ + 1 : 0;
  return true;
}

void SocketInput::on_received(const Completion& completion) {
  if (completion.result > 0) {
    tcp_order.acquire();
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

void SocketInput::take(Bytes bytes) {
  ring_.counters().multishot_bytes.add(bytes.size());
  ring_.note_input(this);
  lone_reads_ = ring_.suits_messages() ? 0 : lone_reads_ + 1;
  // A full buffer shows a stream, which is cheaper in long reads.
  if (bytes.size() == ring_.tuning().buffer_bytes || lone_reads_ >= kMostLoneReads) {
    suitable_reads_ = 0;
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

void SocketInput::deliver_backlog() {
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
