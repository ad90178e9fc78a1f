#pragma once

#include <memory>

#include "msg/Buffer.h"
#include "msg/Error.h"

struct evp_cipher_ctx_st;
struct gcm128_context;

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

  /// `size` is the length of the block's plaintext.
  void begin_block(size_t size);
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

  // What OpenSSL's GCM mode asks of a cipher; `self` is the FrameCipher.
  static void aes_block(const unsigned char* in, unsigned char* out, const void* self);
  static void aes_counter_blocks(const unsigned char* in, unsigned char* out, size_t blocks,
                                 const void* self, const unsigned char* counter);
  void aes(const unsigned char* in, unsigned char* out, size_t size) const;

  // EVP is the fastest way through a long block, but spends most of a short one on looking up its
  // parameters by name. Short ones use OpenSSL's GCM mode directly, over its AES, unless a
  // provider other than OpenSSL's default one is to do the work. Then every block counts as long.
  evp_cipher_ctx_st* long_gcm_ = nullptr;
  gcm128_context* short_gcm_ = nullptr;
  evp_cipher_ctx_st* aes_ = nullptr;
  size_t shortest_long_block_ = 0;
  bool encrypting_ = false;
  bool short_block_ = false;

  uint32_t nonce_prefix_ = 0;
  uint64_t first_counter_ = 0;
  uint64_t blocks_ = 0;
  mutable bool failed_ = false;
};

}  // namespace msgr::protocol
