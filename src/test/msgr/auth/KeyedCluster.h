#pragma once

#include "test/msgr/auth/Fixtures.h"
#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {

/// Keys for a few names. A daemon has them all, and a client only its own.
class KeyedCluster : public testing::Test {
 protected:
  /// `options` come after the keyring, so they may name another.
  NodeOptions daemon(const std::string& name, const std::string& options = {},
                     const Policy& policy = Policy::stateless_server()) const {
    return {.policy = policy,
            .options = "keyring=" + all_keys_ + " " + options,
            .start = Start::listening,
            .messenger = options_for(name)};
  }

  NodeOptions client(const std::string& name, const std::string& options = {},
                     const Policy& policy = Policy::lossy_client()) const {
    return {
        .policy = policy, .options = own_key(name) + " " + options, .messenger = options_for(name)};
  }

  /// The option for a keyring with that key alone.
  std::string own_key(const std::string& name) const {
    return "keyring=" + files_.copy(all_keys_, name, {name});
  }

  Keyrings files_;
  std::string all_keys_ =
      files_.generate("all", {"client.alice", "client.eve", "osd.0", "osd.1", "osd.2"});
};

/// Dials with a message queued, and returns why the connection ended.
inline Error refusal_of(Node& dialler, const Node& server) {
  const size_t earlier = dialler.count(Event::reset);
  std::ignore = dialler.connect_to(server)->send_message(numbered(1));
  return dialler.await(Event::reset, earlier + 1).reason;
}

}  // namespace msgr::test
