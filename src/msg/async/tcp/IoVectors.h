#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>

#include "msg/Buffer.h"

namespace msgr {

/// The argument of sendmsg() and recvmsg().
class IoVectors {
 public:
  /// Describes as much of the front of `list` as fits `max_bytes`, and leaves one vector spare.
  IoVectors(const BufferList& list, size_t max_bytes) {
    header_.msg_iov = vectors_.data();
    for (const Buffer& buffer : list.buffers()) {
      if (bytes_ == max_bytes || header_.msg_iovlen == vectors_.size() - 1) {
        break;
      }
      add(buffer.data(), std::min(buffer.size(), max_bytes - bytes_));
    }
  }

  void add(std::byte* data, size_t size) {
    vectors_[header_.msg_iovlen++] = {data, size};
    bytes_ += size;
  }

  size_t bytes() const { return bytes_; }

  // The kernel takes a single piece faster without the header.
  ssize_t send(int descriptor) const {
    return header_.msg_iovlen == 1 ? ::send(descriptor, vectors_[0].iov_base, bytes_, MSG_NOSIGNAL)
                                   : sendmsg(descriptor, &header_, MSG_NOSIGNAL);
  }
  ssize_t receive(int descriptor) {
    return header_.msg_iovlen == 1 ? recv(descriptor, vectors_[0].iov_base, bytes_, 0)
                                   : recvmsg(descriptor, &header_, 0);
  }

 private:
  msghdr header_{};
  size_t bytes_ = 0;
  std::array<iovec, IOV_MAX> vectors_;
};

}  // namespace msgr
