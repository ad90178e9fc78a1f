// $MSGR_FUZZ_TARGET picks the target, whose seeds are written to the folder $MSGR_FUZZ_SEEDS. With
// no target, the program lists them.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "test/msgr/fuzz/Fuzz.h"

namespace msgr::fuzz {
namespace {

Target chosen;

void write_seeds(const std::string& folder) {
  size_t count = 0;
  for (const std::string& seed : chosen.seeds()) {
    std::FILE* file = std::fopen((folder + "/seed-" + std::to_string(++count)).c_str(), "w");
    MSGR_ASSERT(file != nullptr);
    std::fwrite(seed.data(), 1, seed.size(), file);
    std::fclose(file);
  }
}

void choose_target() {
  const char* wanted = std::getenv("MSGR_FUZZ_TARGET");
  for (const auto& part : {text_targets(), frame_targets(), handshake_targets(), rdma_targets(),
                           shm_targets(), rpc_targets(), ticket_targets()}) {
    for (const Target& target : part) {
      if (wanted == nullptr) {
        std::puts(std::string(target.name).c_str());
      } else if (target.name == wanted) {
        chosen = target;
      }
    }
  }
  if (chosen.name.empty()) {
    std::exit(wanted == nullptr ? 0 : 2);
  }
  if (const char* folder = std::getenv("MSGR_FUZZ_SEEDS")) {
    write_seeds(folder);
  }
}

}  // namespace

uint8_t take_byte(std::string_view& input) {
  return input.empty() ? 0 : static_cast<uint8_t>(std::exchange(input, input.substr(1))[0]);
}

std::string_view take_piece(std::string_view& input) {
  const size_t size = take_byte(input);
  const std::string_view taken = input.substr(0, size);
  input.remove_prefix(taken.size());
  return taken;
}

std::string piece(std::string_view bytes) {
  MSGR_ASSERT(bytes.size() <= UINT8_MAX);
  return static_cast<char>(bytes.size()) + std::string(bytes);
}

void check_printable(const Error& error) {
  MSGR_ASSERT(printable(error.message()) == error.message());
}

LogSink no_log() {
  return [](LogLevel /*level*/, std::string_view /*line*/) {};
}

std::string file_with(std::string_view contents) {
  static const int descriptor = ::memfd_create("input", MFD_CLOEXEC);
  const auto size = static_cast<ssize_t>(contents.size());
  const bool written = ::pwrite(descriptor, contents.data(), contents.size(), 0) == size &&
                       ::ftruncate(descriptor, size) == 0;
  MSGR_ASSERT(written);
  return "/proc/self/fd/" + std::to_string(descriptor);
}

}  // namespace msgr::fuzz

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  msgr::fuzz::choose_target();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  msgr::fuzz::chosen.run({reinterpret_cast<const char*>(data), size});
  return 0;
}

// Takes the place of ISA-L's CRC, or nearly every changed frame would end at its checksum. Reading
// both ends lets AddressSanitizer check the range.
extern "C" unsigned crc32_iscsi(unsigned char* buffer, int len, unsigned init_crc) {
  const volatile unsigned char* checked = buffer;
  return init_crc + 0U * (checked[0] + checked[len - 1]);
}
