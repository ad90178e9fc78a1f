// The floor: the bytes and checksums of msgr2.1 on bare sockets, one write for each batch, and
// nothing else. There is no handshake, session, queue, allocation or dispatch.

#include <arpa/inet.h>
#include <isa-l/crc.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>
#include <vector>

#include "Workload.h"

namespace bench {
namespace {

using Byte = unsigned char;

// A frame: the preamble, the message header and its checksum, and then, if there is data, the data
// and the epilogue.
constexpr size_t kPreambleBytes = 32;
constexpr size_t kHeaderBytes = 41;
constexpr size_t kHeadBytes = kPreambleBytes + kHeaderBytes + 4;
constexpr size_t kEpilogueBytes = 13;
constexpr uint32_t kSegmentSeed = 0xffffffff;

constexpr size_t frame_bytes(size_t data_bytes) {
  return kHeadBytes + (data_bytes > 0 ? data_bytes + kEpilogueBytes : 0);
}

template <typename T>
void store(Byte* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

template <typename T>
T load(const Byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

uint32_t checksum(Byte* bytes, size_t size, uint32_t seed) {
  return crc32_iscsi(bytes, static_cast<int>(size), seed);
}

void write_head(Byte* head, uint64_t seq, size_t data_bytes) {
  std::memset(head, 0, kHeadBytes);
  head[0] = 17;  // MESSAGE
  head[1] = data_bytes > 0 ? 4 : 1;
  store<uint32_t>(head + 2, kHeaderBytes);
  store(head + 20, static_cast<uint32_t>(data_bytes));
  store(head + 28, checksum(head, 28, 0));
  Byte* header = head + kPreambleBytes;
  store(header, seq);
  store(header + 8, seq);
  store<uint16_t>(header + 16, 0x7002);
  store(header + kHeaderBytes, checksum(header, kHeaderBytes, kSegmentSeed));
}

void write_epilogue(Byte* epilogue, std::span<Byte> data) {
  epilogue[0] = 0x0e;  // Complete.
  store(epilogue + 1, kSegmentSeed);
  store(epilogue + 5, kSegmentSeed);
  store(epilogue + 9, checksum(data.data(), data.size(), kSegmentSeed));
}

bool is_intact(Byte* frame, uint64_t seq, size_t data_bytes) {
  Byte* header = frame + kPreambleBytes;
  Byte* data = frame + kHeadBytes;
  return load<uint32_t>(frame + 28) == checksum(frame, 28, 0) &&
         load<uint32_t>(header + kHeaderBytes) == checksum(header, kHeaderBytes, kSegmentSeed) &&
         load<uint64_t>(header) == seq &&
         (data_bytes == 0 ||
          load<uint32_t>(data + data_bytes + 9) == checksum(data, data_bytes, kSegmentSeed));
}

/// One end of the connection. It sends frames of one size and receives frames of another.
class End {
 public:
  End(int socket, const Workload& workload, size_t send_bytes, size_t receive_bytes)
      : socket_(socket),
        flags_(workload.poll ? MSG_DONTWAIT : 0),
        payload_(send_bytes, 0x5a),
        copies_payload_(send_bytes <= kLargestCopiedBytes),
        out_(workload.depth * frame_bytes(std::min(send_bytes, kLargestCopiedBytes))),
        receive_bytes_(receive_bytes),
        // Whole frames fill it exactly, so no partial frame is ever moved.
        in_(std::clamp<size_t>(kReadBytes / frame_bytes(receive_bytes), 1, workload.depth) *
            frame_bytes(receive_bytes)) {
    const int on = 1;
    require(setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "setsockopt");
  }

  void send_frames(uint64_t count) {
    pieces_.clear();
    Byte* start = out_.data();
    Byte* end = start;
    for (uint64_t i = 0; i < count; ++i) {
      write_head(end, ++sent_, payload_.size());
      end += kHeadBytes;
      if (payload_.empty()) {
        continue;
      }
      if (copies_payload_) {
        end = std::copy(payload_.begin(), payload_.end(), end);
      } else {
        pieces_.push_back({start, static_cast<size_t>(end - start)});
        pieces_.push_back({payload_.data(), payload_.size()});
        start = end;
      }
      write_epilogue(end, payload_);
      end += kEpilogueBytes;
    }
    pieces_.push_back({start, static_cast<size_t>(end - start)});
    write_pieces();
  }

  /// Returns how many frames have arrived: at least one, or 0 when the peer has gone.
  uint64_t receive_frames() {
    const size_t frame = frame_bytes(receive_bytes_);
    while (filled_ - parsed_ < frame) {
      const ssize_t count = recv(socket_, &in_[filled_], in_.size() - filled_, flags_);
      if (count == 0) {
        return 0;
      }
      require(count > 0 || errno == EAGAIN, "recv");
      filled_ += static_cast<size_t>(std::max<ssize_t>(count, 0));
    }
    const uint64_t before = received_;
    for (; filled_ - parsed_ >= frame; parsed_ += frame) {
      if (!is_intact(&in_[parsed_], ++received_, receive_bytes_)) {
        errno = EBADMSG;
        require(false, "frame");
      }
    }
    if (parsed_ == filled_) {
      parsed_ = filled_ = 0;
    }
    return received_ - before;
  }

 private:
  static constexpr size_t kLargestCopiedBytes = 1024;
  static constexpr size_t kReadBytes = 1 << 20;

  void write_pieces() {
    for (std::span<iovec> rest = pieces_; !rest.empty();) {
      msghdr message{};
      message.msg_iov = rest.data();
      message.msg_iovlen = rest.size();
      const ssize_t count = sendmsg(socket_, &message, flags_ | MSG_NOSIGNAL);
      require(count > 0 || errno == EAGAIN, "sendmsg");
      for (size_t left = static_cast<size_t>(std::max<ssize_t>(count, 0)); left > 0;) {
        const size_t step = std::min(left, rest[0].iov_len);
        rest[0] = {static_cast<Byte*>(rest[0].iov_base) + step, rest[0].iov_len - step};
        rest = rest.subspan(rest[0].iov_len == 0 ? 1 : 0);
        left -= step;
      }
    }
  }

  const int socket_;
  const int flags_;
  std::vector<Byte> payload_;
  const bool copies_payload_;
  std::vector<Byte> out_;
  std::vector<iovec> pieces_;
  uint64_t sent_ = 0;

  const size_t receive_bytes_;
  std::vector<Byte> in_;
  size_t filled_ = 0;
  size_t parsed_ = 0;
  uint64_t received_ = 0;
};

void run_floor(const Workload& workload) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  require(bind(listener, generic, length) == 0 && listen(listener, 1) == 0 &&
              getsockname(listener, generic, &length) == 0,
          "listen");

  fork_server([&] {
    End server(accept(listener, nullptr, nullptr), workload, 0, workload.size);
    while (const uint64_t requests = server.receive_frames()) {
      server.send_frames(requests);
    }
  });
  close(listener);

  const int dialled = socket(AF_INET, SOCK_STREAM, 0);
  require(connect(dialled, generic, length) == 0, "connect");
  End client(dialled, workload, workload.size, 0);
  measure(workload, [&](uint64_t count) {
    for (uint64_t sent = 0, answered = 0; answered < count;) {
      if (const uint64_t batch = std::min(count, answered + workload.depth) - sent; batch > 0) {
        client.send_frames(batch);
        sent += batch;
      }
      const uint64_t replies = client.receive_frames();
      require(replies > 0, "the server has gone");
      answered += replies;
    }
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::run_floor(bench::parse_workload(argc, argv)); }
