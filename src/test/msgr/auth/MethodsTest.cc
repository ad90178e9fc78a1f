// The exchanges of psk and cephx, with no frames around them.

#include <openssl/err.h>

#include "msg/auth/KeyringFile.h"
#include "msg/auth/Methods.h"
#include "msg/auth/cephx/CephxSeal.h"
#include "test/msgr/auth/Fixtures.h"

namespace msgr::test {
namespace {

std::string text_of(const Secret& secret) { return std::string(as_text(secret.bytes())); }

struct Conversation {
  Words flights;
  AuthStep dialler;
  AuthStep acceptor;
};

class Psk : public testing::Test {
 protected:
  using Tamper = std::function<void(size_t index, std::string& flight)>;

  static std::shared_ptr<AuthMethod> method(const std::string& keyring) {
    return *make_psk_method(*KeyringFile::open(keyring, Logger()));
  }

  Conversation converse(const Tamper& tamper = {}) {
    const auto dialler = client_->dial(dialling_);
    const auto acceptor = server_->accept(accepting_);
    Conversation talk;
    const auto carry = [&](const AuthStep& step) {
      std::string& flight = talk.flights.emplace_back(step.payload);
      if (tamper) {
        tamper(talk.flights.size() - 1, flight);
      }
      return flight;
    };
    talk.dialler = step_now(*dialler, "");
    while (!talk.dialler.error && !talk.dialler.done) {
      talk.acceptor = step_now(*acceptor, carry(talk.dialler));
      if (talk.acceptor.error) {
        break;
      }
      talk.dialler = step_now(*dialler, carry(talk.acceptor), talk.acceptor.done);
    }
    EXPECT_EQ(ERR_peek_error(), 0U) << "the application shares OpenSSL's queue of errors";
    return talk;
  }

  Keyrings files_;
  std::string all_keys_ = files_.generate("server", {"client.a", "client.b"});
  std::shared_ptr<AuthMethod> server_ = method(all_keys_);
  std::shared_ptr<AuthMethod> client_ = method(files_.copy(all_keys_, "client", {"client.a"}));
  AuthContext dialling_{EntityType::client, "client.a", EntityType::osd};
  AuthContext accepting_{EntityType::osd, "osd.7", EntityType::client};
};

TEST_F(Psk, BothEndsLearnTheOthersNameAndShareFreshSecrets) {
  const Conversation talk = converse();
  ASSERT_TRUE(talk.dialler.done) << talk.dialler.error.message() << talk.acceptor.error.message();
  EXPECT_EQ(talk.flights.size(), 4U);
  EXPECT_EQ(talk.acceptor.peer_name, "client.a");
  EXPECT_EQ(talk.dialler.peer_name, "osd.7");
  const std::string key = text_of(talk.dialler.session_key);
  const std::string secret = text_of(talk.dialler.connection_secret);
  EXPECT_EQ(key, text_of(talk.acceptor.session_key));
  EXPECT_EQ(secret, text_of(talk.acceptor.connection_secret));
  EXPECT_EQ(key.size(), 32U);
  EXPECT_EQ(secret.size(), 64U);
  EXPECT_FALSE(mentions(secret, key.substr(0, 8)));
  EXPECT_NE(secret, text_of(converse().dialler.connection_secret));
}

TEST_F(Psk, TheServerAnswersWithAKeyShareAndHidesItsName) {
  const Conversation talk = converse();
  // The extension key_share, 36 bytes long, of group X25519.
  EXPECT_TRUE(mentions(talk.flights.at(1), std::string("\0\x33\0\x24\0\x1d\0\x20", 8)));
  for (const std::string& flight : talk.flights) {
    EXPECT_FALSE(mentions(flight, "osd.7"));
  }
}

TEST_F(Psk, AWrongKeyAndAnUnknownNameFailAtTheSameStep) {
  client_ = method(files_.generate("stranger", {"client.a", "client.z"}));
  const Conversation wrong = converse();
  dialling_.own_name = "client.z";
  const Conversation unknown = converse();
  EXPECT_TRUE(mentions(wrong.acceptor.error.message(), "wrong key for client.a"));
  EXPECT_TRUE(mentions(unknown.acceptor.error.message(), "no key for client.z"));
  for (const Conversation& talk : {wrong, unknown}) {
    EXPECT_EQ(talk.flights.size(), 1U);
    EXPECT_EQ(talk.acceptor.error.code(), Errc::permission_denied);
  }
}

TEST_F(Psk, ADiallerWithoutItsOwnKeySaysWhereItLooked) {
  dialling_.own_name = "client.b";
  EXPECT_TRUE(mentions(converse().dialler.error.message(),
                       files_.path("client") + " has no key for client.b"));
}

TEST_F(Psk, AKeyDoesNotPassForAnotherType) {
  accepting_.peer_type = EntityType::osd;
  EXPECT_TRUE(mentions(converse().acceptor.error.message(), "claims the type osd"));
  accepting_.peer_type = EntityType::client;
  dialling_.peer_type = EntityType::mon;
  EXPECT_TRUE(mentions(converse().dialler.error.message(), "claims the type mon"));
}

TEST_F(Psk, NoFlightCanBeReplayedDroppedCutOrExtended) {
  const Words recorded = converse().flights;
  for (size_t target = 0; target < recorded.size(); ++target) {
    const std::vector<std::function<void(std::string&)>> changes = {
        [&](std::string& flight) { flight = recorded[target]; },
        [](std::string& flight) { flight.clear(); }, [](std::string& flight) { flight.pop_back(); },
        [](std::string& flight) { flight += 'x'; },
        [](std::string& flight) { flight.resize(60000); }};
    for (const auto& change : changes) {
      const Conversation talk = converse([&](size_t index, std::string& flight) {
        if (index == target) {
          change(flight);
        }
      });
      EXPECT_FALSE(talk.dialler.done) << "flight " << target;
      EXPECT_EQ(talk.acceptor.done, target == 3) << "flight " << target;
    }
  }
}

TEST_F(Psk, AFlippedBitAnywhereFails) {
  const Words recorded = converse().flights;
  for (size_t target = 0; target < recorded.size(); ++target) {
    for (size_t at = 0; at < recorded[target].size(); ++at) {
      if (target < 2 && (at == 1 || at == 2)) {
        continue;  // TLS ignores the version of a record that is not encrypted.
      }
      const Conversation talk = converse([&](size_t index, std::string& flight) {
        if (index == target) {
          flight[at] = static_cast<char>(flight[at] ^ (1 << (at % 8)));
        }
      });
      ASSERT_FALSE(talk.dialler.done) << "flight " << target << ", byte " << at;
    }
  }
}

class Cephx : public testing::Test {
 protected:
  /// An AUTH_DONE blob as a monitor that holds `key` writes it.
  std::string ticket(const Secret& key) const {
    Encoder inner;
    inner.put(uint8_t{1}, kKeyTypeAes, uint64_t{0}, uint16_t{16}).put_raw(session_key_.bytes());
    const std::string secret = *cephx_seal({.secret = session_key_}, SealUsage::connection_secret,
                                           Encoder().put(secret_).bytes());
    Encoder out;
    out.put(uint16_t{0x100}, 0, uint8_t{1}, 1, 0x20, uint8_t{1});
    out.put(*cephx_seal({.secret = key}, SealUsage::session_key, inner.put(uint64_t{0}).bytes()),
            uint8_t{0}, "ticket");
    out.put(as_text(Encoder().put(secret).bytes()));
    return std::string(as_text(out.bytes()));
  }

  AuthStep finish(std::string_view reply) const {
    const auto exchange = method_->dial({EntityType::client, "client.a", EntityType::mon});
    EXPECT_FALSE(step_now(*exchange, "").error);
    EXPECT_FALSE(step_now(*exchange, "\1challeng").error);
    return step_now(*exchange, reply, true);
  }

  Keyrings files_;
  std::shared_ptr<KeyringFile> keyring_ =
      *KeyringFile::open(files_.generate("k", {"client.a"}), Logger());
  std::shared_ptr<AuthMethod> method_ = make_cephx_method(keyring_);
  Secret session_key_{as_bytes("0123456789abcdef")};
  std::string secret_ = std::string(64, 's');
};

TEST_F(Cephx, OnlyAWholeTicketUnderOurKeyIsTaken) {
  const std::string reply = ticket(keyring_->find("client.a")->secret);
  const AuthStep step = finish(reply);
  EXPECT_EQ(step.peer_name, "mon.");
  EXPECT_EQ(text_of(step.session_key), text_of(session_key_));
  EXPECT_EQ(text_of(step.connection_secret), secret_);

  EXPECT_TRUE(mentions(finish(ticket(session_key_)).error.message(), "did not prove"));
  for (size_t size = 0; size < reply.size(); ++size) {
    ASSERT_TRUE(finish(reply.substr(0, size)).error) << size;
  }
}

TEST_F(Cephx, AServerCannotSkipItsProof) {
  for (const auto& method : {method_, *make_psk_method(keyring_)}) {
    const auto exchange = method->dial({EntityType::client, "client.a", EntityType::mon});
    EXPECT_FALSE(step_now(*exchange, "").error);
    EXPECT_TRUE(mentions(step_now(*exchange, "", true).error.message(), "did not prove"));
  }
}

}  // namespace
}  // namespace msgr::test
