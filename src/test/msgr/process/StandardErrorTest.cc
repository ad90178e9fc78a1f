// The default log sink, when nobody reads standard error.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <string>
#include <tuple>
#include <utility>

#include "msg/os/LineWriter.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

std::string read_available(int descriptor) {
  std::string text;
  std::array<char, 4096> piece{};
  for (ssize_t size = 0; (size = read(descriptor, piece.data(), piece.size())) > 0;) {
    text.append(piece.data(), static_cast<size_t>(size));
  }
  return text;
}

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

/// The kind of descriptor, and whether the process can open another.
class UnreadLog : public testing::TestWithParam<std::tuple<std::string, bool>> {
 protected:
  void SetUp() override {
    const auto& [kind, can_open] = GetParam();
    std::array<int, 2> ends{};
    if (kind == "pipe") {
      ASSERT_EQ(pipe(ends.data()), 0);
    } else if (kind == "socket") {
      ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    } else {
      ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
      ASSERT_EQ(unlockpt(ends[0]), 0);
      ends[1] = open(ptsname(ends[0]), O_WRONLY | O_NOCTTY);
    }
    reader_ = ends[0];
    written_ = ends[1];
    ASSERT_EQ(fcntl(reader_, F_SETFL, O_NONBLOCK), 0);
    getrlimit(RLIMIT_NOFILE, &limit_);
    const rlimit none{3, limit_.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, can_open ? &limit_ : &none), 0);
  }

  void TearDown() override {
    setrlimit(RLIMIT_NOFILE, &limit_);
    close(reader_);
    close(written_);
  }

  int reader_ = -1;
  int written_ = -1;
  rlimit limit_{};
};

TEST_P(UnreadLog, EveryLineArrivesOrIsCounted) {
  const std::string line = "<" + std::string(700, 'x') + ">\n";
  size_t lines = 2000;
  LineWriter writer(written_);
  for (size_t i = 0; i < lines; ++i) {
    writer.write(line);
  }
  EXPECT_EQ(fcntl(written_, F_GETFL) & O_NONBLOCK, 0);

  std::string text;
  std::string last;
  ASSERT_TRUE(eventually([&] {
    text += read_available(reader_);
    if (!last.empty() && text.find(last) != std::string::npos) {
      return true;
    }
    last = "[" + std::to_string(++lines) + "]";
    writer.write(last + "\n");
    return false;
  }));
  size_t dropped = 0;
  const std::string_view notice = "\nmsgr warning: ";
  for (size_t at = text.find(notice); at != std::string::npos; at = text.find(notice, at + 1)) {
    const std::string rest = text.substr(at + notice.size(), 100);
    const size_t end = rest.find_first_of("\r\n");
    dropped += rest.substr(0, end).ends_with("for them") ? std::stoul(rest) : 0;
  }
  EXPECT_GT(dropped, 0U);
  // A line that lost only its newline is counted too, and a terminal can cut one now and then.
  const size_t arrived = occurrences(text, ">") + occurrences(text, "]");
  EXPECT_GE(arrived + dropped, lines);
  EXPECT_LE(arrived + dropped, lines + occurrences(text, notice));
}

TEST_P(UnreadLog, AReaderThatHasGoneRaisesNoSignal) {
  const auto previous = signal(SIGPIPE, SIG_DFL);
  close(std::exchange(reader_, -1));
  LineWriter(written_).write("line\n");
  signal(SIGPIPE, previous);

  sigset_t signals;
  pthread_sigmask(SIG_BLOCK, nullptr, &signals);
  EXPECT_EQ(sigismember(&signals, SIGPIPE), 0);
}

INSTANTIATE_TEST_SUITE_P(Kind, UnreadLog,
                         testing::Combine(testing::Values("pipe", "socket", "terminal"),
                                          testing::Bool()));

TEST(ServeWithAFullPipe, StillServesAndObeysSigterm) {
  const TempFolder folder;
  const std::string path = folder.path("pipe");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const int pipe = open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
  const std::string filling(4096, '.');
  while (write(pipe, filling.data(), filling.size()) > 0) {
  }

  Process server(command("serve", {"--bind", test_ip().to_string(), "--ms_log_level=debug"}),
                 {.error_path = path});
  const Words ping = client_command("ping", server.await_line("listening on "));
  EXPECT_EQ(run(ping).status, 0);

  read_available(pipe);
  EXPECT_EQ(run(ping).status, 0);
  EXPECT_TRUE(contains(read_available(pipe), "lines were dropped"));

  while (write(pipe, filling.data(), filling.size()) > 0) {
  }
  EXPECT_EQ(run(ping).status, 0);
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait().status, 0);
  close(pipe);
}

TEST(ServeWithAFullPipe, ObeysSigtermThoughItsOutputGoesThereToo) {
  const TempFolder folder;
  const std::string path = folder.path("pipe");
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const int pipe = open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
  Process server(Words{"/bin/sh", "-c", R"(exec "$@" >&2)", "sh"} +
                     command("serve", {"--bind", test_ip().to_string()}),
                 {.error_path = path});
  ASSERT_TRUE(eventually([&] { return occurrences(read_available(pipe), "listening on") > 0; }));
  const std::string filling(4096, '.');
  while (write(pipe, filling.data(), filling.size()) > 0) {
  }
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait().status, 0);
  close(pipe);
}

}  // namespace
}  // namespace msgr::test
