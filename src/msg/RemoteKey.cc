#include "msg/RemoteKey.h"

#include "msg/Encoding.h"

namespace msgr {

std::string RemoteKey::pack() const {
  Encoder out;
  out.versioned(1, 1,
                [&] { out.put(access_, direct_, socket_end_, id_, size_, address_, device_key_); });
  return std::string(as_text(out.bytes()));
}

Result<RemoteKey> RemoteKey::unpack(Bytes packed) {
  RemoteKey key;
  Decoder in(packed);
  in.versioned(1, [&] {
    in.get(key.access_, key.direct_, key.socket_end_, key.id_, key.size_, key.address_,
           key.device_key_);
  });
  if (in.remaining() > 0) {
    in.fail("other bytes follow it");
  }
  if (key.access_ != Access::read && key.access_ != Access::write &&
      key.access_ != Access::read_write) {
    in.fail("it grants an unknown kind of access");
  }
  if (key.size_ > UINT64_MAX - key.address_) {
    in.fail("its range wraps around");
  }
  if (in.error()) {
    return Error(Errc::malformed, "these bytes are not a packed key: " + in.error().message());
  }
  return key;
}

}  // namespace msgr
