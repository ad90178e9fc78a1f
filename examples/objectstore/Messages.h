#pragma once

#include <msg/rpc/Call.h>

#include <climits>
#include <string>

namespace objectstore {

/// An object travels in pieces of at most this size, and a client has this many in flight.
inline constexpr size_t kPieceBytes = size_t{4} << 20U;
inline constexpr size_t kPiecesInFlight = 4;

/// An object's name becomes a file's, so one that could lead out of the folder does not decode.
inline void check_name(const std::string& name, msgr::Decoder& in) {
  if (name.empty() || name.size() > NAME_MAX || name == "." || name == ".." ||
      name.find('/') != std::string::npos || name.find('\0') != std::string::npos) {
    in.fail("an object's name has 1 to 255 bytes, no '/' or NUL, and is not '.' or '..'");
  }
}

/// One step of a put: from the client to the primary, and from there to each replica.
struct Update {
  static constexpr uint16_t kType = 0x100;
  enum class Step : uint8_t {
    write,    ///< Stores the data section in the upload, which the piece at offset 0 creates.
    commit,   ///< Makes the upload the object.
    discard,  ///< Removes the upload, if it is still there.
  };

  Step step = Step::write;
  std::string object{};
  uint64_t upload = 0;
  uint64_t offset = 0;

  void encode(msgr::Encoder& out) const { out.put(step, object, upload, offset); }
  void decode(msgr::Decoder& in) {
    in.get(step, object, upload, offset);
    check_name(object, in);
  }
};

/// The reply to an Update: every daemon from here on has synced it.
using Done = msgr::NoBody;

/// Asks any daemon for one piece of its own copy.
struct Read {
  static constexpr uint16_t kType = 0x101;

  std::string object{};
  uint64_t offset = 0;

  void encode(msgr::Encoder& out) const { out.put(object, offset); }
  void decode(msgr::Decoder& in) {
    in.get(object, offset);
    check_name(object, in);
  }
};

/// The reply to a Read. The bytes are its data section.
struct Piece {
  uint64_t object_bytes = 0;
  uint64_t version = 0;  ///< Changes when the object is replaced.

  void encode(msgr::Encoder& out) const { out.put(object_bytes, version); }
  void decode(msgr::Decoder& in) { in.get(object_bytes, version); }
};

}  // namespace objectstore
