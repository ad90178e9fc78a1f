// Hosts whose OpenSSL is in FIPS mode, as far as FipsLikeProvider.cc can stand in for them.

#include <fmt/core.h>
#include <openssl/provider.h>

#include "msg/auth/Keyring.h"
#include "msg/auth/KeyringFile.h"
#include "msg/auth/Methods.h"
#include "msg/auth/PskTls.h"
#include "msg/auth/cephx/CephxSeal.h"
#include "test/msgr/auth/Fixtures.h"
#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

enum class HostKind { ordinary, fips };

/// Makes this thread's OpenSSL that of such a host.
class OnHost {
 public:
  explicit OnHost(HostKind host)
      : before_(OSSL_LIB_CTX_set0_default(host == HostKind::fips ? fips_library() : nullptr)) {}
  OnHost(const OnHost&) = delete;
  OnHost& operator=(const OnHost&) = delete;
  ~OnHost() { OSSL_LIB_CTX_set0_default(before_); }

 private:
  static OSSL_LIB_CTX* fips_library() {
    static OSSL_LIB_CTX* const library = [] {
      OSSL_LIB_CTX* made = OSSL_LIB_CTX_new();
      EXPECT_NE(OSSL_PROVIDER_load(made, MSGR_FIPS_LIKE_PROVIDER), nullptr);
      EXPECT_EQ(EVP_default_properties_enable_fips(made, 1), 1);
      return made;
    }();
    return library;
  }

  OSSL_LIB_CTX* before_;
};

/// One end of a psk exchange.
struct PskEnd {
  PskEnd(HostKind kind, const std::string& keyring, bool dials) : host(kind) {
    const OnHost here(host);
    const auto method = *make_psk_method(*KeyringFile::open(keyring, Logger()));
    exchange = dials ? method->dial({EntityType::client, "client.a", EntityType::osd})
                     : method->accept({EntityType::osd, "osd.7", EntityType::client});
  }

  const AuthStep& step(std::string_view payload = {}, bool peer_done = false) {
    const OnHost here(host);
    last = step_now(*exchange, payload, peer_done);
    EXPECT_EQ(ERR_peek_error(), 0U) << "the application shares OpenSSL's queue of errors";
    EXPECT_LT(last.payload.size(), 1024U);
    return last;
  }

  HostKind host;
  std::unique_ptr<AuthExchange> exchange;
  AuthStep last;
};

class Fips : public testing::Test {
 protected:
  PskEnd dialler(HostKind host) const { return {host, keys_, true}; }
  PskEnd acceptor(HostKind host) const { return {host, keys_, false}; }
  Secret key() const { return read_keyring(keys_)->at("client.a").secret; }

  /// Returns the number of round trips, or 0 unless both ends have finished with the same secret.
  static size_t rounds(PskEnd client, PskEnd server) {
    size_t count = 0;
    for (client.step(); !client.last.error && !client.last.done; ++count) {
      if (server.step(client.last.payload).error) {
        return 0;
      }
      client.step(server.last.payload, server.last.done);
    }
    return client.last.done && server.last.peer_name == "client.a" &&
                   std::ranges::equal(client.last.connection_secret.bytes(),
                                      server.last.connection_secret.bytes())
               ? count
               : 0;
  }

  static PskTls::Context as_release_0_1() {
    PskTls::Context context = *PskTls::make_context();
    EXPECT_EQ(SSL_CTX_set1_groups_list(context.ssl.get(), "X25519"), 1);
    return context;
  }

  Keyrings files_;
  std::string keys_ = files_.generate("keys", {"client.a", "client.b"});
};

TEST_F(Fips, OnlyAnOrdinaryDiallerOfAFipsHostTakesAnExtraRound) {
  using enum HostKind;
  EXPECT_EQ(rounds(dialler(ordinary), acceptor(ordinary)), 2U);
  EXPECT_EQ(rounds(dialler(fips), acceptor(fips)), 2U);
  EXPECT_EQ(rounds(dialler(fips), acceptor(ordinary)), 2U);
  EXPECT_EQ(rounds(dialler(ordinary), acceptor(fips)), 3U);
}

TEST_F(Fips, TheExtraRoundWorksWithEitherKeyOfARotationToAes256kAndNoOther) {
  using enum HostKind;
  const std::string before = files_.copy(keys_, "before", {"client.a"});
  must(add_pending_key_of_type(keys_, "client.a", KeyType::aes256k).error());
  const std::string after = files_.copy(keys_, "after", {"client.a"});
  must(switch_to_pending_key(after, "client.a").error());
  EXPECT_EQ(rounds({ordinary, before, true}, acceptor(fips)), 3U);
  EXPECT_EQ(rounds({ordinary, after, true}, acceptor(fips)), 3U);

  PskEnd stranger(ordinary, files_.generate("wrong", {"client.a"}), true);
  EXPECT_TRUE(mentions(acceptor(fips).step(stranger.step().payload).error, "wrong key"));
}

TEST_F(Fips, ARepeatedHelloOrRetryRequestEndsTheExchange) {
  PskEnd client = dialler(HostKind::ordinary);
  PskEnd server = acceptor(HostKind::fips);
  const std::string hello = client.step().payload;
  must(server.step(hello).error);
  const std::string retry_request = server.last.payload;
  must(client.step(retry_request).error);
  EXPECT_TRUE(mentions(client.step(retry_request).error, "did not prove"));
  EXPECT_TRUE(mentions(server.step(hello).error, "could not finish"));

  PskEnd hurried = dialler(HostKind::ordinary);
  ASSERT_FALSE(hurried.step(acceptor(HostKind::fips).step(hurried.step().payload).payload).error);
  EXPECT_TRUE(mentions(hurried.step("osd.7", true).error, "did not prove"));
}

TEST_F(Fips, Release01NeedsNoExtraRoundWithAnOrdinaryHost) {
  PskTls old_client;
  must(old_client.start_client(as_release_0_1(), "client.a", key()));
  std::ignore = old_client.advance(
      as_bytes(acceptor(HostKind::ordinary).step(*old_client.advance({})).payload));
  EXPECT_TRUE(old_client.finished());

  PskTls old_server;
  must(old_server.start_server(as_release_0_1(), [&](std::string_view) { return key(); }));
  PskEnd client = dialler(HostKind::ordinary);
  client.step(*old_server.advance(as_bytes(client.step().payload)));
  std::ignore = old_server.advance(as_bytes(client.last.payload));
  EXPECT_TRUE(old_server.finished());
}

TEST_F(Fips, AFipsHostSaysWhyItCannotTalkToRelease01) {
  must(add_pending_key(keys_, "client.a").error());  // So that the dialler uses up its attempts.
  PskTls old_client;
  must(old_client.start_client(as_release_0_1(), "client.a", key()));
  EXPECT_TRUE(mentions(acceptor(HostKind::fips).step(*old_client.advance({})).error,
                       "does not offer P-256"));

  PskEnd client = dialler(HostKind::fips);
  for (int attempt = 0; attempt < 3; ++attempt) {
    ASSERT_FALSE(client.step().error);
    client.exchange = dynamic_cast<RetriableExchange&>(*client.exchange)
                          .retry({Errc::permission_denied, "refused"});
  }
  EXPECT_TRUE(mentions(client.step().error, "refused. Or the peer needs an upgrade"));
}

TEST_F(Fips, CephxWorksWithBothTypesOfKey) {
  const OnHost here(HostKind::fips);
  for (const uint16_t type : {kKeyTypeAes, kKeyTypeAes256k}) {
    const Key fresh = *random_key(type);
    const std::string sealed = *cephx_seal(fresh, SealUsage::ticket, as_bytes("contents"));
    EXPECT_TRUE(cephx_unseal(fresh, SealUsage::ticket, as_bytes(sealed)));
    EXPECT_TRUE(cephx_proof(fresh, 1, 2));
  }
}

TEST_F(Fips, AServerStartsAndEchoesShortAndLongFramesThroughItsProvider) {
  must(add_key_of_type(keys_, "client.admin", KeyType::aes256k));
  // A host asks for FIPS by a property, or by having no other provider.
  for (const char* properties : {"fips=yes", "\"\""}) {
    const std::string conf = files_.write(
        "openssl.cnf", fmt::format("config_diagnostics = 1\nopenssl_conf = init\n"
                                   "[init]\nproviders = providers\nalg_section = algorithms\n"
                                   "[providers]\nfips_like = fips_like\n"
                                   "[fips_like]\nmodule = {}\nactivate = 1\n"
                                   "[algorithms]\ndefault_properties = {}\n",
                                   MSGR_FIPS_LIKE_PROVIDER, properties));
    Process server({MSGR_ECHO_SERVER, "keyring=" + keys_}, {{"OPENSSL_CONF=" + conf}});
    const Address address = *Address::parse(server.await_line("listening on "));
    Node client({.options = "keyring=" + keys_});
    const ConnectionRef connection = client->connect_to(EntityType::osd, {address});
    for (const size_t size : {0U, 100U, 100000U}) {
      send(connection, numbered(size, size, kEcho));
      client.receive_range(size, size + 1, size);
    }
    EXPECT_TRUE(connection->info().secure);
  }
}

}  // namespace
}  // namespace msgr::test
