#pragma once

#include <memory>

#include "msg/Buffer.h"
#include "msg/Error.h"

struct evp_cipher_ctx_st;

namespace msgr::protocol {

/// One direction of secure mode: AES-128-GCM over a series of blocks, each with the next nonce.
class FrameCipher {
 public:
  enum class Direction { encrypt, decrypt };

  static constexpr size_t kKeyBytes = 16;
  static constexpr size_t kNonceBytes = 12;
  static constexpr size_t kTagBytes = 16;

  static Result<std::unique_ptr<FrameCipher>> create(Direction direction, Bytes key, Bytes nonce);

  FrameCipher(const FrameCipher&) = delete;
  FrameCipher& operator=(const FrameCipher&) = delete;
  ~FrameCipher();

  void begin_block();
  /// `out` is `in` itself, or does not overlap it.
  void transform(Bytes in, std::byte* out);
  /// Ends a block that was encrypted.
  void write_tag(std::byte* tag);
  /// Ends a block that was decrypted. Nothing in it may be trusted unless this is true.
  [[nodiscard]] bool check_tag(const std::byte* tag);

  /// OpenSSL failed, or the nonces ran out. Nothing produced since may be sent.
  bool failed() const { return failed_; }

 private:
  FrameCipher() = default;

  evp_cipher_ctx_st* context_ = nullptr;
  uint32_t nonce_prefix_ = 0;
  uint64_t first_counter_ = 0;
  uint64_t blocks_ = 0;
  bool failed_ = false;
};

}  // namespace msgr::protocol
