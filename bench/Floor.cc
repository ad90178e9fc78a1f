// The floor: the bytes and checksums of msgr2.1 on bare sockets, one write for each batch, and
// nothing else. There is no handshake, session, queue, allocation or dispatch.

#include <arpa/inet.h>
#include <isa-l/crc.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

#include "Workload.h"

namespace bench {
namespace {

using Byte = unsigned char;

constexpr uint32_t kSegmentSeed = 0xffffffff;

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
        receive_flags_(workload.connections > 1 ? MSG_DONTWAIT : flags_),
        payload_(send_bytes, 0x5a),
        copies_payload_(send_bytes <= kLargestCopiedBytes),
        out_(workload.depth * frame_bytes(std::min(send_bytes, kLargestCopiedBytes))),
        receive_bytes_(receive_bytes),
        // Whole frames fill it exactly, so no partial frame is ever moved. Under epoll it has room
        // for one more than can come, so that a short read shows that the socket is empty.
        in_(std::clamp<size_t>(kReadBytes / frame_bytes(receive_bytes), 1,
                               workload.depth + (workload.connections > 1 ? 1 : 0)) *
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

  /// Sends as many of `left` requests as the depth allows, and takes them off.
  void top_up(uint64_t depth, uint64_t& left) {
    if (const uint64_t batch = std::min(left, received_ + depth - sent_); batch > 0) {
      send_frames(batch);
      left -= batch;
    }
  }

  /// Whether the latest read may have left bytes in the socket.
  bool may_have_more() const { return may_have_more_; }

  /// Reads once, and returns how many frames that completed. Exits when the peer has gone.
  uint64_t receive_frames() {
    const size_t frame = frame_bytes(receive_bytes_);
    const ssize_t count = recv(socket_, &in_[filled_], in_.size() - filled_, receive_flags_);
    if (count == 0) {
      std::_Exit(1);
    }
    require(count > 0 || errno == EAGAIN, "recv");
    filled_ += static_cast<size_t>(std::max<ssize_t>(count, 0));
    may_have_more_ = filled_ == in_.size();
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
  const int receive_flags_;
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
  bool may_have_more_ = false;
};

/// One process's ends. It reads a lone one directly, and several in an edge-triggered epoll loop.
class Ends {
 public:
  void add(int socket, const Workload& workload, size_t send_bytes, size_t receive_bytes) {
    if (workload.connections > 1) {
      epoll_event interest{.events = EPOLLIN | EPOLLET, .data = {.u64 = all.size()}};
      require(epoll_ctl(epoll_, EPOLL_CTL_ADD, socket, &interest) == 0, "epoll_ctl");
    }
    all.emplace_back(socket, workload, send_bytes, receive_bytes);
  }

  /// Waits for input, and calls `on_frames(end, count)` for the frames that it completes.
  void receive(const auto& on_frames) {
    const auto read = [&](End& end) {
      if (const uint64_t frames = end.receive_frames()) {
        on_frames(end, frames);
      }
    };
    if (all.size() == 1) {
      return read(all[0]);
    }
    std::array<epoll_event, 128> events;
    const int ready = epoll_wait(epoll_, events.data(), events.size(), -1);
    for (int i = 0; i < ready; ++i) {
      End& end = all[events[i].data.u64];
      do {
        read(end);
      } while (end.may_have_more());
    }
  }

  std::vector<End> all;

 private:
  const int epoll_ = epoll_create1(0);
};

void run_floor(const Workload& workload) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  require(bind(listener, generic, length) == 0 && listen(listener, SOMAXCONN) == 0 &&
              getsockname(listener, generic, &length) == 0,
          "listen");

  fork_server([&] {
    Ends server;
    while (server.all.size() < workload.connections) {
      server.add(accept(listener, nullptr, nullptr), workload, 0, workload.size);
    }
    while (true) {
      server.receive([](End& end, uint64_t requests) { end.send_frames(requests); });
    }
  });
  close(listener);

  Ends client;
  while (client.all.size() < workload.connections) {
    const int dialled = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(dialled, generic, length) == 0, "connect");
    client.add(dialled, workload, workload.size, 0);
  }
  measure(workload, [&](uint64_t count) {
    uint64_t unsent = count;
    for (End& end : client.all) {
      end.top_up(workload.depth, unsent);
    }
    for (uint64_t answered = 0; answered < count;) {
      client.receive([&](End& end, uint64_t replies) {
        answered += replies;
        end.top_up(workload.depth, unsent);
      });
    }
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::run_floor(bench::parse_workload(argc, argv)); }
