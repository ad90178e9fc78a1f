#include "msg/config/IniFile.h"

#include <endian.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <locale>
#include <memory>

#include "msg/Log.h"
#include "msg/config/Values.h"
#include "msg/os/Descriptor.h"

namespace msgr {
namespace {

template <typename Letter>
struct WipingAllocator : std::allocator<Letter> {
  void deallocate(Letter* memory, size_t count) {
    explicit_bzero(memory, count * sizeof(Letter));
    std::allocator<Letter>::deallocate(memory, count);
  }
};

/// Text that leaves no copy of itself in freed memory.
template <typename Letter>
using WipedString = std::basic_string<Letter, std::char_traits<Letter>, WipingAllocator<Letter>>;
using WipedText = WipedString<char>;

/// Returns `bytes`, or their conversion in `converted` if they are UTF-16. iconv() would leave a
/// copy of the keys in a buffer of its own.
std::string_view as_utf8(std::string_view bytes, WipedString<char8_t>& converted) {
  // The first character is a byte-order mark or ASCII, and either shows the order.
  const bool big = bytes.starts_with("\xfe\xff") || bytes.starts_with('\0');
  if (!big && !bytes.starts_with("\xff\xfe") && bytes.substr(0, 2).find('\0') != 1) {
    return bytes;
  }
  WipedString<char16_t> units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  std::ranges::transform(units, units.begin(),
                         [&](char16_t c) { return big ? be16toh(c) : le16toh(c); });
  converted.resize(3 * units.size() + 1);
  std::mbstate_t state{};
  const char16_t* read = nullptr;
  char8_t* written = nullptr;
  std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, units.data(), units.data() + units.size(), read, converted.data(),
           converted.data() + converted.size(), written);
  // After broken text one zero byte is kept, which the caller reports with its line.
  const bool broken = 2 * static_cast<size_t>(read - units.data()) != bytes.size();
  return {reinterpret_cast<const char*>(converted.data()),
          static_cast<size_t>(written - converted.data()) + (broken ? 1 : 0)};
}

/// Replaces the invisible characters that editors and web pages leave behind.
void normalise(std::string_view text, WipedText& out) {
  constexpr std::pair<std::string_view, std::string_view> kReplacements[] = {
      {"\r\n", "\n"},       {"\r", "\n"},
      {"\xef\xbb\xbf", ""},  // A byte-order mark; joined files have several.
      {"\xe2\x80\x8b", ""},  // A zero-width space.
      {"\xc2\xa0", " "},     // A no-break space.
  };
  out.reserve(text.size());
  while (!text.empty()) {
    // Up to the next byte that may begin one of them.
    const std::string_view run = text.substr(0, text.find_first_of("\r\xef\xe2\xc2", 1));
    const auto* odd = std::ranges::find_if(
        kReplacements, [&](const auto& each) { return run.starts_with(each.first); });
    const bool replace = odd != std::end(kReplacements);
    out.append(replace ? odd->second : run);
    text.remove_prefix((replace ? odd->first : run).size());
  }
}

class IniParser {
 public:
  /// The first zero byte must be the one just behind `text`.
  IniParser(std::string_view text, const IniVisitor& visit) : rest_(text), visit_(visit) {}

  Error parse() {
    for (; !rest_.empty(); skip_line()) {
      skip_blanks();
      statement_line_ = line_;
      if (at_line_end()) {
        continue;
      }
      if (Error error = rest_[0] == '[' ? parse_section() : parse_entry()) {
        return error;
      }
    }
    return {};
  }

  size_t statement_line() const { return statement_line_; }

 private:
  static constexpr std::string_view kBlanks = " \t";

  Error parse_section() {
    rest_.remove_prefix(1);
    read_until("]#;", section_);
    if (!take(']')) {
      return {Errc::invalid_argument, "the section's name must end with ']'"};
    }
    skip_blanks();
    if (!at_line_end()) {
      return {Errc::invalid_argument, "only a comment may follow a section's ']' on its line"};
    }
    return {};
  }

  Error parse_entry() {
    read_until("=#;", name_);
    if (!take('=') || trimmed(name_).empty()) {
      return {Errc::invalid_argument,
              "expected 'name = value', '[section]' or a comment that starts with '#'"};
    }
    skip_blanks();
    const bool quoted = read_quoted();
    if (!quoted) {
      read_until("#;", value_);
    }
    return visit_({trimmed(section_), trimmed(name_),
                   quoted ? std::string_view(value_) : trimmed(value_), statement_line_});
  }

  /// Takes nothing unless the whole value is in quotes.
  bool read_quoted() {
    const std::string_view start = rest_;
    const size_t start_line = line_;
    if (take('"') || take('\'')) {
      read_until(start.substr(0, 1), value_);
      if (take(start[0])) {
        skip_blanks();
        if (at_line_end()) {
          return true;
        }
      }
    }
    rest_ = start;
    line_ = start_line;
    return false;
  }

  void read_until(std::string_view stops, WipedText& out) {
    out.clear();
    const std::string ends_of_run = std::string(stops) + "\n\\";
    for (;;) {
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the text has a terminator.
      const size_t run = std::strcspn(rest_.data(), ends_of_run.c_str());
      out.append(rest_.substr(0, run));
      rest_.remove_prefix(run);
      if (!rest_.starts_with('\\')) {
        return;
      }
      if (!take_continuation()) {
        out.push_back(rest_[1]);
        rest_.remove_prefix(2);
      }
    }
  }

  /// A backslash with nothing but blanks behind it on its line.
  bool take_continuation() {
    if (!rest_.starts_with('\\')) {
      return false;
    }
    const size_t end = rest_.find_first_not_of(kBlanks, 1);
    if (end != std::string_view::npos && rest_[end] != '\n') {
      return false;
    }
    skip_line();
    return true;
  }

  bool take(char letter) {
    const bool found = rest_.starts_with(letter);
    rest_.remove_prefix(found ? 1 : 0);
    return found;
  }

  void skip_blanks() {
    do {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(kBlanks), rest_.size()));
    } while (take_continuation());
  }

  void skip_line() {
    rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    line_ += take('\n') ? 1 : 0;
  }

  bool at_line_end() const {
    return rest_.empty() || rest_[0] == '\n' || rest_[0] == '#' || rest_[0] == ';';
  }

  std::string_view rest_;
  const IniVisitor& visit_;
  size_t line_ = 1;
  size_t statement_line_ = 1;
  WipedText section_;
  WipedText name_;
  WipedText value_;
};

Error read_bounded(int descriptor, size_t max_bytes, const std::string& action, WipedText& out) {
  constexpr size_t kStepBytes = 16384;
  if (struct stat status{}; ::fstat(descriptor, &status) == 0) {
    out.reserve(std::min(static_cast<size_t>(status.st_size), max_bytes) + kStepBytes);
  }
  while (out.size() <= max_bytes) {
    const size_t before = out.size();
    out.resize(before + kStepBytes);
    const ssize_t count = ::read(descriptor, &out[before], kStepBytes);
    if (count < 0 && errno != EINTR) {
      return Error::from_errno(errno, action);
    }
    out.resize(before + static_cast<size_t>(std::max<ssize_t>(count, 0)));
    if (count == 0) {
      return {};
    }
  }
  return {Errc::too_large, fmt::format("{}: it is larger than {} MiB; is it the right file?",
                                       action, max_bytes >> 20U)};
}

}  // namespace

Error parse_ini(std::string_view bytes, std::string_view origin, const IniVisitor& visit) {
  const auto located = [&](size_t line, const Error& error) {
    return Error(error.code(), fmt::format("{}:{}: {}", printable(origin), line, error.message()));
  };
  WipedString<char8_t> converted;
  WipedText plain;
  normalise(as_utf8(bytes, converted), plain);
  const std::string_view text = plain;
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    return located(1 + static_cast<size_t>(std::ranges::count(text.substr(0, zero), '\n')),
                   {Errc::invalid_argument, "this is not text; save the file as UTF-8"});
  }
  IniParser parser(text, visit);
  const Error error = parser.parse();
  return error ? located(parser.statement_line(), error) : Error();
}

Error read_ini_file(const std::string& path, const IniVisitor& visit, size_t max_bytes) {
  const std::string action = "cannot read " + printable(path);
  // Opened without blocking, a named pipe that nobody writes to is empty and not a hang.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (descriptor < 0) {
    return Error::from_errno(errno, action);
  }
  ::fcntl(descriptor, F_SETFL, 0);
  const Descriptor closer(descriptor);
  WipedText bytes;
  const Error error = read_bounded(descriptor, max_bytes, action, bytes);
  return error ? error : parse_ini(bytes, path, visit);
}

}  // namespace msgr
