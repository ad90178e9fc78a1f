#include "msg/Encoding.h"
#include "msg/auth/Methods.h"
#include "test/msgr/auth/Fixtures.h"

namespace msgr::test {
namespace {

using enum EntityType;

std::string describe(const AuthChoices& choices) {
  std::string text;
  for (const auto& method : choices.methods) {
    text += method->name() + " ";
  }
  text += "/";
  for (const ConnectionMode mode : choices.modes) {
    text += mode == ConnectionMode::secure ? " secure" : " crc";
  }
  return text;
}

class Registry : public testing::Test {
 protected:
  static Result<std::shared_ptr<AuthRegistry>> make(const std::string& name,
                                                    const std::string& options) {
    return AuthRegistry::create(options_for(name, options), Logger());
  }

  Keyrings files_;
  std::string keyring_ = "keyring=" + files_.generate("k", {"osd.1"}) + " ";
};

TEST_F(Registry, WithNoKeyringTheDefaultIsNoneAndCrc) {
  const auto registry = *AuthRegistry::create({}, Logger());
  EXPECT_EQ(registry->own_name(), "client.admin");
  EXPECT_EQ(describe(registry->for_dialling(mon)), "none / crc");
  EXPECT_EQ(describe(registry->for_accepting(osd)), "none / crc");
}

TEST_F(Registry, WithAKeyringNoClaimedTypeGetsNoneOrCrc) {
  for (const char* name : {"client.a", "osd.1", "mon.a"}) {
    const auto registry = *make(name, keyring_);
    for (unsigned type = 0; type < 256; ++type) {
      const auto peer = static_cast<EntityType>(type);
      EXPECT_EQ(describe(registry->for_accepting(peer)), "psk / secure");
      EXPECT_EQ(describe(registry->for_dialling(peer)),
                peer == mon ? "psk cephx / secure" : "psk / secure");
    }
  }
}

TEST_F(Registry, AuthSupportedDoesNotSwitchAKeyringOffInSilence) {
  const auto warns = [](const std::string& options) {
    std::string lines;
    const Logger log([&](LogLevel /*level*/, std::string_view line) { lines += line; });
    EXPECT_TRUE(AuthRegistry::create(options_for("osd.1", options), log));
    return lines.find("although a keyring is set") != std::string::npos;
  };
  EXPECT_TRUE(warns(keyring_ + "auth_supported=none"));
  EXPECT_FALSE(warns(keyring_ + "auth_supported=cephx"));
  EXPECT_FALSE(warns("auth_supported=none"));
}

TEST_F(Registry, NoneIsAllowedOnlyWhereItIsNamed) {
  const auto registry = *make("osd.1", keyring_ + "auth_service_required=psk,none");
  EXPECT_EQ(describe(registry->for_accepting(client)), "psk none / secure crc");
  EXPECT_EQ(describe(registry->for_accepting(osd)), "psk / secure");
}

TEST_F(Registry, EachModeOptionGovernsItsPairOfTypes) {
  using Case = std::tuple<std::string, const char*, EntityType>;
  const std::vector<Case> cases = {
      {"ms_client_mode", "client.a", osd},  {"ms_mon_client_mode", "client.a", mgr},
      {"ms_service_mode", "osd.1", client}, {"ms_mon_service_mode", "mon.a", client},
      {"ms_cluster_mode", "osd.1", mds},    {"ms_mon_cluster_mode", "osd.1", mon},
      {"ms_mon_cluster_mode", "mgr.x", osd}};
  for (const Case& set : cases) {
    for (const auto& [option, name, peer] : cases) {
      const auto registry = *make(name, keyring_ + std::get<0>(set) + "=crc,secure");
      EXPECT_EQ(describe(registry->for_accepting(peer)),
                option == std::get<0>(set) ? "psk / crc secure" : "psk / secure");
    }
  }
}

TEST_F(Registry, OnTheClusterNetworkAClaimToBeAClientGainsNothing) {
  MessengerOptions options = options_for("osd.1", keyring_ + "auth_service_required=none");
  options.network = Network::cluster_network;
  EXPECT_EQ(describe((*AuthRegistry::create(options, Logger()))->for_accepting(client)),
            "psk / secure");
}

TEST_F(Registry, AKeyringThatNoMethodNeedsIsNotRead) {
  EXPECT_TRUE(make("client.a", "auth_client_required=none keyring=" + files_.path("absent")));
}

TEST_F(Registry, ContradictionsAreRefusedWithTheRemedy) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"auth_client_required=gss", "auth_client_required names the method 'gss'; use psk"},
      {"auth_client_required=cephx", "set keyring"},
      {"ms_client_mode=tls", "ms_client_mode names the mode 'tls'; use secure or crc"},
      {"ms_client_mode=secure", "needs a key; set keyring"},
      {"keyring=" + files_.path("absent"), "absent: No such file"},
      {"keyring=" + files_.write("empty", ""), "msgr keygen"},
  };
  for (const auto& [options, reason] : cases) {
    EXPECT_TRUE(mentions(make("client.a", options).error().message(), reason));
  }
  MessengerOptions options = options_for("osd.1", keyring_);
  options.auth_name = "client.a";
  EXPECT_TRUE(
      mentions(AuthRegistry::create(options, Logger()).error().message(), "starts with 'osd.'"));
}

std::string review_of(const MessengerOptions& options, std::string_view bound) {
  CapturedLog log;
  const auto registry = *AuthRegistry::create(options, Logger(log.sink()));
  registry->review_listener(*parse_address_list(bound));
  registry->review_listener(*parse_address_list(bound));
  EXPECT_LE(log.lines(), 1U);
  return log.text();
}

TEST_F(Registry, AListenerThatIsOpenToOtherHostsWarnsUnlessNoneIsNamed) {
  for (const char* bound : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "[127.0.0.1:1,192.0.2.1:1]"}) {
    EXPECT_TRUE(mentions(review_of(options_for("osd.1"), bound), "no authentication"));
    EXPECT_TRUE(mentions(review_of(options_for("osd.1", "auth_client_required=none"), bound),
                         "auth_service_required and auth_cluster_required to none"));
    EXPECT_EQ(review_of(options_for("osd.1", "auth_service_required=none"), bound), "");
    EXPECT_EQ(review_of(options_for("osd.1", keyring_), bound), "");
  }
  for (const char* bound : {"127.0.0.1:1", "[127.8.0.1:1,[::1]:1]", "[::ffff:127.0.0.1]:1"}) {
    EXPECT_EQ(review_of(options_for("osd.1"), bound), "");
  }
}

TEST_F(Registry, AListenerSaysWhomItCannotAdmit) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"auth_service_required=cephx auth_cluster_required=cephx", "can admit nobody"},
      {"auth_service_required=cephx", "can admit no client"},
      {"auth_service_required=cephx,none ms_service_mode=secure", "to auth_service_required\n"},
      {"auth_cluster_required=cephx", "can admit no daemon"}};
  for (const auto& [options, warning] : cases) {
    EXPECT_TRUE(mentions(review_of(options_for("osd.1", keyring_ + options), "[::1]:1"), warning));
  }
}

TEST_F(Registry, AKeyIsLostOnlyIfTheKeyringDecides) {
  const auto registry = *make("osd.1", keyring_);
  EXPECT_TRUE(registry->has_lost_key("osd.2"));
  for (const char* name : {"osd.1", "", "mon."}) {
    EXPECT_FALSE(registry->has_lost_key(name)) << name;
  }
  EXPECT_FALSE((*make("osd.1", ""))->has_lost_key("osd.2"));
  MessengerOptions own_methods = options_for("osd.1", keyring_);
  own_methods.auth_methods = {make_none_method()};
  EXPECT_FALSE((*AuthRegistry::create(own_methods, Logger()))->has_lost_key("osd.2"));
}

std::string none_request(uint8_t form, uint32_t type, std::string_view id, uint64_t global_id) {
  return std::string(as_text(Encoder().put(form, type, id, global_id).bytes()));
}

TEST(None, AsksAMonitorForAnIdAndTellsOtherDaemons) {
  const auto request = [](EntityType own, const char* name, EntityType peer) {
    return step_now(*make_none_method()->dial({own, name, peer}), "").payload;
  };
  EXPECT_EQ(request(client, "client.admin", mon), none_request(10, 8, "admin", 0));
  EXPECT_EQ(request(client, "client.admin", osd), none_request(1, 8, "admin", 0));
  EXPECT_EQ(request(mon, "mon.", mon), none_request(1, 1, "", 0));
}

TEST(None, AcceptsAllThreeFormsAndProvesNoName) {
  const auto method = make_none_method();
  const std::vector<std::pair<std::string, uint64_t>> cases = {
      {none_request(10, 8, "admin", 0), 1},
      {none_request(10, 8, "admin", 0), 2},
      {none_request(10, 8, "admin", 77), 77},
      {none_request(1, 4, "3", 99), 99},
      {"", 0}};
  for (const auto& [request, global_id] : cases) {
    const AuthStep step = step_now(*method->accept({}), request);
    EXPECT_TRUE(step.done);
    EXPECT_EQ(step.global_id, global_id);
    EXPECT_EQ(step.peer_name, "");
  }
  EXPECT_TRUE(step_now(*method->accept({}), none_request(7, 8, "admin", 0)).error);
  EXPECT_TRUE(step_now(*method->accept({}), none_request(1, 8, "admin", 0).substr(0, 9)).error);
}

}  // namespace
}  // namespace msgr::test
