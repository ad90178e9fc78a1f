// One-sided access, for a stack whose Subject says that it offers it.

#include "msg/async/Registration.h"
#include "test/msgr/stack/contract/Host.h"
#include "test/msgr/stack/contract/RemoteCalls.h"

namespace msgr::test {
namespace {

/// `owner` exposes `memory`, and `user` reaches it.
class RemoteMemoryContract : public StackContract, public testing::WithParamInterface<int> {
 protected:
  static constexpr uint64_t kSeed = 7;

  /// What Messenger::register_memory() does.
  static Buffer register_with(const Host& host, const Buffer& bytes) {
    Buffer registered = Registration::attach(bytes);
    host.stack().pin(registered).check();
    return registered;
  }
  static Buffer exposable(const Host& host, size_t size, uint64_t seed) {
    const Buffer bytes = host.stack().allocate(size);
    fill_pattern(bytes.bytes(), seed);
    return register_with(host, bytes);
  }

  RemoteToken token_for(const Buffer& range, Access access) {
    return *result_of(expose(owner, range, access));
  }
  bool is_untouched() const { return memory.text() == pattern(memory.size(), kSeed).text(); }

  /// Exposes `range` over a connection of its own, for an `access` that must fail and end it.
  void expect_rejected(const Buffer& range, Access granted,
                       const std::function<std::future<Error>(Probe&, RemoteToken)>& access) {
    const auto [dialled, accepted] = link_up();
    const RemoteToken token = *result_of(expose(accepted, range, granted));
    expect_rejected({dialled, accepted}, access(dialled, token));
  }
  void expect_rejected(const Link& over, std::future<Error> access) {
    RecordProperty("forbidden_accesses", ++forbidden_accesses_);  // For a device that checks.
    ASSERT_NE(code_of(std::move(access)), Errc::ok);
    EXPECT_TRUE(over.dialled.await_closed());
    EXPECT_TRUE(over.accepted.await_closed());
    EXPECT_TRUE(is_untouched());
  }

  /// Starts several puts over all of `memory`, and returns once the bytes have begun to arrive.
  std::vector<std::future<Error>> start_puts(RemoteToken token) {
    std::vector<std::future<Error>> started;
    std::future<Error> first;
    const Buffer source = pattern(memory.size(), 1);
    run_on(user.worker(), [&] {
      first = put(user, token, 0, source.slice(0, 1));
      while (started.size() < 4) {
        started.push_back(put(user, token, 0, source));
      }
    });
    EXPECT_EQ(code_of(std::move(first)), Errc::ok);
    return started;
  }

  const Link connection = link_up();
  Probe& user = connection.dialled;
  Probe& owner = connection.accepted;
  const Buffer memory = exposable(server, 768_KiB, kSeed);

 private:
  int forbidden_accesses_ = 0;
};

// For any other stack these tests do not exist, so none passes without having tested anything.
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RemoteMemoryContract);
INSTANTIATE_TEST_SUITE_P(
    , RemoteMemoryContract,
    testing::ValuesIn(std::vector<int>(stack_contract_subject().offers_remote_memory ? 1 : 0)));

TEST_P(RemoteMemoryContract, EitherEndReachesTheFirstAndLastByteThatTheOtherExposed) {
  const auto reach = [](Probe& from, Probe& to, const Buffer& whole) {
    std::string expected(whole.slice(0, 300).text());
    const RemoteToken token = *result_of(expose(to, whole.slice(101, 99), Access::read_write));
    ASSERT_EQ(code_of(put(from, token, 0, Buffer::copy_of("<"))), Errc::ok);
    ASSERT_EQ(code_of(put(from, token, 98, Buffer::copy_of(">"))), Errc::ok);
    expected[101] = '<';
    expected[199] = '>';
    EXPECT_EQ(whole.slice(0, 300).text(), expected);
    const Buffer back = Buffer::allocate(99);
    ASSERT_EQ(code_of(get(from, token, 0, back)), Errc::ok);
    EXPECT_EQ(back.text(), expected.substr(101, 99));
  };
  reach(user, owner, memory);
  reach(owner, user, exposable(client, 4_KiB, 1));
}

TEST_P(RemoteMemoryContract, LocalMemoryOfAnyKindSizeAndShapeWorks) {
  const RemoteToken token = token_for(memory, Access::read_write);
  for (const size_t size :
       {0_KiB, size_t{1}, size_t{220}, size_t{221}, 8_KiB, 8_KiB + 1, 700_KiB}) {
    BufferList source = pattern(size / 3, size);
    source.append(exposable(client, size / 3 + 1, size + 1).slice(1));
    source.append(pattern(size - source.size(), size + 2));
    BufferList back = Buffer::allocate(size / 2);
    back.append(Buffer::allocate(size / 4));
    back.append(client.stack().allocate(size - back.size()));
    ASSERT_EQ(code_of(put(user, token, 1, source)), Errc::ok);
    EXPECT_TRUE(BufferList(memory.slice(1, size)) == source) << size;
    ASSERT_EQ(code_of(get(user, token, 1, back)), Errc::ok);
    EXPECT_TRUE(back == source) << size;
  }
}

TEST_P(RemoteMemoryContract, FarMoreOperationsThanAQueueHoldsCompleteBesideTheStream) {
  const RemoteToken token = token_for(memory, Access::write);
  const Buffer source = pattern(100000, 1);
  std::vector<std::future<Error>> started;
  run_on(user.worker(), [&] {
    for (size_t offset = 0; offset < source.size(); offset += 500) {
      started.push_back(put(user, token, offset, source.slice(offset, 500)));
    }
  });
  EXPECT_TRUE(transfer(user, owner, pattern(300_KiB, 2)));
  for (std::future<Error>& done : started) {
    EXPECT_EQ(code_of(std::move(done)), Errc::ok);
  }
  EXPECT_TRUE(memory.slice(0, source.size()).text() == source.text());
}

TEST_P(RemoteMemoryContract, WhatACompletionSendsArrivesAfterTheBytesOfItsPut) {
  const RemoteToken token = token_for(memory, Access::write);
  const Buffer source = pattern(memory.size(), 1);
  owner.set_hooks({.received = [source, memory = memory](Probe& /*probe*/, Bytes /*bytes*/) {
    EXPECT_TRUE(memory.text() == source.text());
  }});
  user.with_socket([&](ConnectedSocket& socket) {
    ASSERT_NE(socket.remote_memory(), nullptr);
    socket.remote_memory()->put(token, 0, source, [&sender = user](const Error& error) {
      EXPECT_EQ(error.message(), "");
      sender.send(pattern(1, 2));
    });
  });
  EXPECT_TRUE(owner.await_received(1));
}

TEST_P(RemoteMemoryContract, MemoryThatIsNotRegisteredIsServedOrRefusedAndTheSocketGoesOn) {
  const Buffer ordinary = pattern(4_KiB, 1);
  if (const Result<RemoteToken> token = result_of(expose(owner, ordinary, Access::read))) {
    const Buffer back = Buffer::allocate(ordinary.size());
    EXPECT_EQ(code_of(get(user, *token, 0, back)), Errc::ok);
    EXPECT_TRUE(back.text() == ordinary.text());
  } else {
    EXPECT_NE(token.error().message(), "");
  }
  EXPECT_TRUE(transfer(user, owner, pattern(10, 2)));
  EXPECT_EQ(code_of(get(user, token_for(memory, Access::read), 0, Buffer::allocate(1))), Errc::ok);
}

TEST_P(RemoteMemoryContract, APeerHasOnlyTheRightsThatItWasGiven) {
  expect_rejected(memory, Access::read, [](Probe& from, RemoteToken token) {
    return put(from, token, 0, pattern(9, 2));
  });
  const Buffer back = pattern(9, 3);
  expect_rejected(memory, Access::write,
                  [&](Probe& from, RemoteToken token) { return get(from, token, 0, back); });
  EXPECT_EQ(back.text(), pattern(9, 3).text());
}

TEST_P(RemoteMemoryContract, ATokenIsOfNoUseOnAnotherConnection) {
  const RemoteToken token = token_for(memory, Access::read_write);
  const Link other = link_up();
  expect_rejected(other, put(other.dialled, token, 0, pattern(9, 2)));
  EXPECT_EQ(code_of(put(user, token, 0, pattern(9, 2))), Errc::ok);
}

TEST_P(RemoteMemoryContract, APeerReachesNothingBeyondTheRange) {
  expect_rejected(
      register_with(server, memory.slice(4_KiB, 4_KiB)), Access::write,
      [](Probe& from, RemoteToken token) { return put(from, token, 4_KiB, pattern(9, 2)); });
}

TEST_P(RemoteMemoryContract, APeerReachesNothingBeyondTheRangeNotEvenWithinTheSameRegistration) {
  const Buffer middle = memory.slice(4_KiB, 4_KiB);
  expect_rejected(middle, Access::read_write, [](Probe& from, RemoteToken token) {
    return put(from, token, 4_KiB - 1, pattern(2, 2));
  });
  expect_rejected(middle, Access::read_write, [](Probe& from, RemoteToken token) {
    return get(from, token, UINT64_MAX, Buffer::allocate(1));  // It wraps to the byte before.
  });
}

TEST_P(RemoteMemoryContract, MemoryIsHeldUntilItIsRevokedAndThenItsTokenEndsTheSocket) {
  Release release;
  const RemoteToken token = token_for(release.watch(memory), Access::write);
  const RemoteToken kept = token_for(memory, Access::read);
  EXPECT_FALSE(release.has_happened());
  ASSERT_EQ(code_of(revoke(owner, token)), Errc::ok);
  EXPECT_TRUE(release.has_happened());
  EXPECT_EQ(code_of(get(user, kept, 0, Buffer::allocate(1))), Errc::ok);
  token_for(memory, Access::write);  // The same bytes under another token.

  ASSERT_NE(code_of(put(user, token, 0, pattern(4_KiB, 1))), Errc::ok);
  EXPECT_TRUE(user.await_closed());
  EXPECT_TRUE(owner.await_closed());
  EXPECT_TRUE(is_untouched());
}

TEST_P(RemoteMemoryContract, PutsInFlightChangeNothingOnceARevocationHasCompleted) {
  const RemoteToken token = token_for(memory, Access::write);
  std::vector<std::future<Error>> started = start_puts(token);
  ASSERT_EQ(code_of(revoke(owner, token)), Errc::ok);
  fill_pattern(memory.bytes(), kSeed);
  for (std::future<Error>& done : started) {
    code_of(std::move(done));  // Each may have won the race or lost it.
  }
  EXPECT_TRUE(is_untouched());
}

TEST_P(RemoteMemoryContract, PutsInFlightChangeNothingOnceAClosedOwnerHasReleasedItsMemory) {
  Release release;
  const RemoteToken token = token_for(release.watch(memory), Access::write);
  std::future<Error> released = when_released(owner);
  std::vector<std::future<Error>> started = start_puts(token);
  EXPECT_EQ(released.wait_for(Duration()), std::future_status::timeout) << "the socket is open";
  owner.close();
  ASSERT_EQ(code_of(std::move(released)), Errc::ok);
  EXPECT_TRUE(release.has_happened());
  fill_pattern(memory.bytes(), kSeed);
  EXPECT_NE(code_of(put(user, token, 0, pattern(4_KiB, 1))), Errc::ok);
  for (std::future<Error>& done : started) {
    code_of(std::move(done));
  }
  EXPECT_TRUE(is_untouched());
}

TEST_P(RemoteMemoryContract, ClosingOrDestroyingCompletesEverythingAndReleasesBothEnds) {
  for (const auto end : {&Probe::close, &Probe::destroy}) {
    const Link pair = link_up();
    Release exposed_there;
    Release exposed_here;
    const RemoteToken token =
        *result_of(expose(pair.accepted, exposed_there.watch(memory), Access::read_write));
    std::future<Error> released_there = when_released(pair.accepted);
    std::future<Error> released_here = when_released(pair.dialled);
    const Buffer back = Buffer::allocate(memory.size());
    std::future<Error> got;
    std::future<Error> written;
    std::future<Result<RemoteToken>> exposed;
    run_on(pair.dialled.worker(), [&] {
      got = get(pair.dialled, token, 0, back);
      written = put(pair.dialled, token, 0, pattern(4_KiB, 1));
      exposed = expose(pair.dialled, exposed_here.watch(exposable(client, 4_KiB, 1)), Access::read);
      (pair.dialled.*end)();
    });
    EXPECT_EQ(code_of(std::move(got)), Errc::closed);
    fill_pattern(back.bytes(), 3);  // It is ours again.
    EXPECT_EQ(code_of(std::move(written)), Errc::closed);
    const Result<RemoteToken> refused = result_of(std::move(exposed));
    EXPECT_EQ(refused ? Errc::ok : refused.error().code(), Errc::closed);
    EXPECT_EQ(code_of(std::move(released_here)), Errc::ok);
    EXPECT_TRUE(exposed_here.has_happened());
    EXPECT_EQ(code_of(std::move(released_there)), Errc::ok);
    EXPECT_TRUE(exposed_there.has_happened());
    EXPECT_TRUE(back.text() == pattern(back.size(), 3).text());
  }
}

TEST_P(RemoteMemoryContract, EveryCallStillCompletesOnceTheSocketHasEnded) {
  const RemoteToken token = token_for(memory, Access::read_write);
  user.close();
  ASSERT_TRUE(owner.await_closed());
  for (Probe* end : {&user, &owner}) {
    EXPECT_EQ(code_of(when_released(*end)), Errc::ok);
    EXPECT_NE(code_of(put(*end, token, 0, pattern(1, 1))), Errc::ok);
    EXPECT_NE(code_of(get(*end, token, 0, Buffer::allocate(1))), Errc::ok);
    EXPECT_EQ(code_of(when_released(*end)), Errc::ok);
  }
  EXPECT_FALSE(result_of(expose(owner, memory, Access::read)));
  EXPECT_EQ(code_of(revoke(owner, token)), Errc::ok);
  EXPECT_TRUE(is_untouched());
}

}  // namespace
}  // namespace msgr::test
