// The exchange of a ticket, step by step and with no socket.

#include "msg/auth/Methods.h"
#include "msg/ceph/TicketMethod.h"
#include "test/msgr/cluster/Authority.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

struct FixedSource final : ceph::TicketSource {
  const ceph::Credentials& credentials() const override { return held; }
  void renew(Callback<void(const Error&)> done) override {
    ++renewals;
    done(failure);
  }

  ceph::Credentials held;
  Error failure;
  int renewals = 0;
};

class Authorizers : public testing::TestWithParam<uint16_t> {
 protected:
  static constexpr uint64_t kGlobalId = 4242;

  Authorizers() {
    source_->held.rotating_keys.set(
        std::make_shared<ceph::RotatingKeys>(authority_.rotating_keys(EntityType::osd)));
    hold(ticket_for(EntityType::osd));
  }

  Ticket ticket_for(EntityType service, Duration validity = 1h) {
    return authority_.issue("client.a", kGlobalId, service, validity);
  }
  void hold(const Ticket& ticket) const {
    source_->held.login.set(
        std::make_shared<Login>(Login{kGlobalId,
                                      0,
                                      std::chrono::steady_clock::now(),
                                      {{static_cast<uint32_t>(EntityType::osd), ticket}}}));
  }
  std::unique_ptr<AuthExchange> dialler() const {
    return method_->dial({EntityType::client, "client.a", EntityType::osd});
  }
  std::unique_ptr<AuthExchange> acceptor(EntityType claimed = EntityType::client) const {
    return method_->accept({EntityType::osd, "osd.1", claimed, ConnectionMode::secure});
  }
  std::string refusal_of(const Ticket& ticket, EntityType service = EntityType::osd,
                         uint64_t global_id = kGlobalId,
                         EntityType claimed = EntityType::client) const {
    return step_now(*acceptor(claimed), *ceph::encode_authorizer(global_id, service, ticket, {}))
        .error.message();
  }

  struct Talk {
    std::vector<std::string> flights;
    AuthStep accepted;
    AuthStep dialled;
  };
  /// `meddle` may change each flight on its way.
  Talk talk(const std::function<void(size_t, std::string&)>& meddle = {}) const {
    const std::array ends = {dialler(), acceptor()};
    Talk talk;
    std::string flight;
    for (size_t turn = 0; turn <= 4 && !talk.accepted.error && !talk.dialled.error; ++turn) {
      AuthStep& step = turn % 2 == 0 ? talk.dialled : talk.accepted;
      step = step_now(*ends.at(turn % 2), flight, turn == 4);
      flight = talk.flights.emplace_back(step.payload);
      if (meddle) {
        meddle(turn, flight);
      }
    }
    return talk;
  }

  Authority authority_{GetParam()};
  std::shared_ptr<FixedSource> source_ = std::make_shared<FixedSource>();
  std::shared_ptr<AuthMethod> method_ = ceph::make_ticket_method(source_);
};

INSTANTIATE_TEST_SUITE_P(KeyTypes, Authorizers, testing::Values(kKeyTypeAes, kKeyTypeAes256k));

TEST_P(Authorizers, BothEndsGetTheSameSecretsWithoutAskingAMonitor) {
  const Talk done = talk();
  ASSERT_TRUE(done.dialled.done) << done.dialled.error.message() << done.accepted.error.message();
  EXPECT_EQ(done.dialled.connection_secret.size(), 64U);
  EXPECT_EQ(as_text(done.dialled.connection_secret.bytes()),
            as_text(done.accepted.connection_secret.bytes()));
  EXPECT_EQ(as_text(done.dialled.session_key.bytes()), as_text(done.accepted.session_key.bytes()));
  EXPECT_EQ(done.accepted.global_id, kGlobalId);
  EXPECT_EQ(source_->renewals, 0);
}

TEST_P(Authorizers, AReplayIsRefused) {
  const Talk recorded = talk();
  for (const size_t first : {0, 2}) {
    const auto again = acceptor();
    const AuthStep challenge = step_now(*again, recorded.flights.at(first));
    EXPECT_FALSE(challenge.done || challenge.error);
    EXPECT_TRUE(mentions(step_now(*again, recorded.flights.at(2)).error.message(), "is a replay"));
  }
}

TEST_P(Authorizers, ARecordedAcceptorCannotPassForTheDaemon) {
  const Talk recorded = talk();
  const auto victim = dialler();
  step_now(*victim, "");
  EXPECT_FALSE(step_now(*victim, recorded.flights.at(1)).error);
  EXPECT_TRUE(
      mentions(step_now(*victim, recorded.flights.at(3), true).error.message(), "did not prove"));
}

TEST_P(Authorizers, AnotherServicesTicketIsRefusedHoweverItIsLabelled) {
  const Ticket ticket = ticket_for(EntityType::mds);
  EXPECT_TRUE(mentions(refusal_of(ticket, EntityType::mds), "for another service"));
  EXPECT_TRUE(mentions(refusal_of(ticket, EntityType::osd), "none of our rotating keys"));
}

TEST_P(Authorizers, AnExpiredTicketIsRefused) {
  EXPECT_TRUE(mentions(refusal_of(ticket_for(EntityType::osd, -5s)), "client.a expired"));
  EXPECT_EQ(refusal_of(ticket_for(EntityType::osd)), "");
}

TEST_P(Authorizers, ANameThatClaimsAnotherTypeIsRefused) {
  EXPECT_TRUE(
      mentions(refusal_of(ticket_for(EntityType::osd), EntityType::osd, kGlobalId, EntityType::osd),
               "claims the type osd, but its ticket is for 'client.a'"));
}

TEST_P(Authorizers, ATicketIsOfNoUseWithoutItsKeyOrWithAnotherId) {
  Ticket ticket = ticket_for(EntityType::osd);
  EXPECT_TRUE(mentions(refusal_of(ticket, EntityType::osd, kGlobalId + 1), "does not own"));
  ticket.session_key = *random_key(GetParam());
  EXPECT_TRUE(mentions(refusal_of(ticket), "does not own"));
}

TEST_P(Authorizers, AnEnvelopeWithBytesAppendedTellsNothingOfTheirPadding) {
  const Ticket ticket = ticket_for(EntityType::osd);
  const Key& key = ticket.session_key;
  const std::string longer =
      text_of(Encoder().put(uint8_t{2}, uint64_t{1}, false, uint64_t{0}, "appended"));
  const std::string proof = *cephx_seal(key, SealUsage::authorizer, as_bytes(longer));
  const std::string challenge = *cephx_seal(key, SealUsage::challenge, as_bytes(longer));
  // With aes256k only a holder of the key can append, as a later Ceph might.
  const bool has_tag = GetParam() == kKeyTypeAes256k;
  EXPECT_EQ(ceph::open_proof({.sealed_proof = as_bytes(proof)}, key).has_value(), has_tag);
  EXPECT_EQ(ceph::open_challenge(key, as_bytes(challenge)).has_value(), has_tag);
}

TEST_P(Authorizers, ABadProofTakesAsLongAsABadTicket) {
  Ticket ticket = ticket_for(EntityType::osd);
  ticket.session_key = *random_key(GetParam());
  refusal_of(ticket);
  refusal_of(ticket_for(EntityType::mds));
  EXPECT_EQ(source_->renewals, 2);
}

TEST_P(Authorizers, ALoginIsToldThatThisIsNoMonitor) {
  EXPECT_TRUE(mentions(step_now(*acceptor(), "\x0a").error.message(), "only a monitor"));
}

TEST_P(Authorizers, NoFlightThatIsCutShortEndsInASession) {
  const Talk whole = talk();
  for (size_t cut = 0; cut < 4; ++cut) {
    for (size_t size = 0; size < whole.flights.at(cut).size(); ++size) {
      const Talk broken = talk([&](size_t turn, std::string& flight) {
        flight.resize(turn == cut ? size : flight.size());
      });
      ASSERT_FALSE(broken.dialled.done) << "flight " << cut << " of " << size << " bytes";
    }
  }
}

TEST_P(Authorizers, AnOldTicketIsTriedWhileNoMonitorAnswers) {
  Ticket ticket = ticket_for(EntityType::osd);
  ticket.validity = {};
  hold(ticket);
  source_->failure = {Errc::unreachable, "all are down"};
  EXPECT_TRUE(talk().dialled.done);
  EXPECT_EQ(source_->renewals, 1);
}

}  // namespace
}  // namespace msgr::test
