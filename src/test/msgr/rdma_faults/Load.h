#pragma once

#include <map>

#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {

/// Keeps echoes in flight on some connections of a node, and checks that each comes back once, in
/// order and whole. Every other one is sent from the stack's own memory. It takes the node's hooks.
class Load {
 public:
  /// The echoes take the sizes in turn. The default ones go inline, in buffers and by RDMA READ.
  Load(Node& node, const std::vector<ConnectionRef>& connections,
       std::vector<size_t> sizes = {0, 100, 20 * kKilobyte, 7, 150 * kKilobyte}, size_t depth = 4);
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load();

  /// Waits until this many more echoes have come back on each connection. Throws at a wrong one.
  void advance(uint64_t echoes = 10, Where where = Where::current()) const;
  /// Sends no more, and waits for all that is in flight.
  void finish(Where where = Where::current()) const;

 private:
  struct EchoCount {
    uint64_t sent = 0;
    uint64_t answered = 0;
  };
  struct State {
    void send_next(const ConnectionRef& connection);
    void check(const Message& answer);

    Node& node;
    std::vector<size_t> sizes;
    std::mutex mutex{};
    std::map<ConnectionRef, EchoCount> counts{};
    bool sending = true;
    std::string mistake{};
  };

  void await_each(const std::function<bool(const ConnectionRef&, const EchoCount&)>& done,
                  Where where) const;

  std::shared_ptr<State> state_;
};

}  // namespace msgr::test
