#include "msg/Encoding.h"

#include <fmt/core.h>

#include <stdexcept>

namespace msgr {

uint32_t Encoder::checked_length(size_t length) {
  if (length > UINT32_MAX) {
    throw std::length_error("an encoded length must fit in 32 bits");
  }
  return static_cast<uint32_t>(length);
}

void Encoder::put_one(const BufferList& list) {
  put(checked_length(list.size()));
  for (const Buffer& buffer : list.buffers()) {
    put_raw(buffer.bytes());
  }
}

Bytes Decoder::get_raw(size_t size) {
  if (size > rest_.size()) {
    fail(fmt::format("it is cut short: {} more bytes are needed and {} are left", size,
                     rest_.size()));
    return {};
  }
  return std::exchange(rest_, rest_.subspan(size)).first(size);
}

void Decoder::fail(std::string reason) {
  if (!error_) {
    error_ = {Errc::malformed, std::move(reason)};
  }
  rest_ = {};
}

std::optional<Decoder::Outer> Decoder::enter(uint8_t supported_version) {
  const auto version = read<uint8_t>();
  const auto compat_version = read<uint8_t>();
  const Bytes block = get_raw(read<uint32_t>());
  if (compat_version > supported_version) {
    fail(fmt::format("it needs a decoder of version {}, and this one has version {}",
                     compat_version, supported_version));
  }
  if (error_) {
    return std::nullopt;
  }
  return Outer{std::exchange(rest_, block), std::exchange(version_, version)};
}

void Decoder::leave(const Outer& outer) {
  rest_ = error_ ? Bytes() : outer.rest;
  version_ = outer.version;
}

uint32_t Decoder::open_container() {
  constexpr unsigned kMaxDepth = 64;
  const auto count = read<uint32_t>();
  if (++depth_ > kMaxDepth) {
    fail(fmt::format("its containers are nested more than {} deep", kMaxDepth));
  } else if (count > rest_.size()) {
    fail(fmt::format("it announces {} items, and {} bytes are left", count, rest_.size()));
  }
  return count;
}

}  // namespace msgr
