// Kernels and containers that forbid io_uring. A child process plays each with a seccomp filter.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <filesystem>

#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/uring/UringRig.h"

namespace msgr::test {
namespace {

/// For the calling thread and those that it starts. The latest filter's errno wins.
void forbid(uint32_t system_call, uint32_t number) {
  std::array<sock_filter, 4> steps = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | number),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{steps.size(), steps.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

auto count_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST(UringRefusal, NamesTheCauseAndTheRemedyAndAutoMovesOn) {
  expect_in_child([] {
    struct Case {
      uint32_t system_call;
      uint32_t number;
      Errc code;
      const char* text;
    };
    // From the last call that the factory makes to the first, since filters add up.
    for (const auto& [system_call, number, code, text] : std::to_array<Case>({
             {SYS_io_uring_enter, EPERM, Errc::permission_denied, "forbids io_uring_enter"},
             {SYS_io_uring_register, EACCES, Errc::permission_denied, "forbids io_uring_register"},
             {SYS_io_uring_register, EINVAL, Errc::not_supported, "use Linux 6.1 or later"},
             {SYS_io_uring_setup, EINVAL, Errc::not_supported, "use Linux 6.1 or later"},
             {SYS_io_uring_setup, ENOMEM, Errc::no_resources, "ulimit -l"},
             {SYS_io_uring_setup, ENOSYS, Errc::not_supported, "CONFIG_IO_URING"},
             {SYS_io_uring_setup, EPERM, Errc::permission_denied, "seccomp"},
         })) {
      forbid(system_call, number);
      const auto descriptors = count_descriptors();
      const Error error = Messenger::create({.config = test_config()}).error();
      EXPECT_EQ(error.code(), code) << error;
      EXPECT_TRUE(mentions(error, text));
      EXPECT_TRUE(mentions(error, "or use async+posix"));
      EXPECT_EQ(count_descriptors(), descriptors);
    }

    const std::string options = "ms_type=async+auto ms_async_auto_stacks=uring,posix";
    const Pair pair(osd({.policy = Policy::stateless_server(), .options = options}),
                    {.options = options});
    EXPECT_EQ(pair.dialled->info().stack, "posix");
    EXPECT_NE(pair.dialled->info().stack_reason.find("seccomp"), std::string::npos);
  });
}

TEST(UringRefusal, AFilterThatComesLaterIsReportedOnceAndDoesNotHangTheDrain) {
  expect_in_child([] {
    std::vector<std::string> lines;  // Read when the worker has stopped.
    Host server(posix_host());
    {
      HostOptions options = uring_host({.always_batch = true, .linger = {}});
      options.log = [&lines](LogLevel, std::string_view line) { lines.emplace_back(line); };
      Host client(options);
      const Link link = link_up(client, server.serve());
      run_on(client.worker(), [] { forbid(SYS_io_uring_enter, EPERM); });
      link.dialled.send(pattern(100, 1));
      let_time_pass(client.worker(), std::chrono::milliseconds(30));
    }
    EXPECT_EQ(std::ranges::count_if(lines,
                                    [](const std::string& line) {
                                      return line.find("io_uring_enter failed") !=
                                             std::string::npos;
                                    }),
              1);
  });
}

}  // namespace
}  // namespace msgr::test
