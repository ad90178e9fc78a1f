#include "msg/auth/KeyringText.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

#include "msg/config/IniFile.h"

namespace msgr {
namespace {

constexpr std::string_view kBlanks = " \t";

/// The parts of one line, which together are all of it.
struct KeyringLine {
  std::string_view indent;
  std::string_view entry;
  std::string_view comment;  ///< With the blanks before it.
  std::string_view end;
};

std::string_view take_front(std::string_view& text, size_t size) {
  const std::string_view front = text.substr(0, size);
  text.remove_prefix(front.size());
  return front;
}

/// It finds the comment only in a key's line, where no quote can hide a '#' or a ';'.
KeyringLine take_line(std::string_view& text) {
  std::string_view rest = take_front(text, text.find_first_of("\r\n"));
  KeyringLine line;
  line.end = take_front(text, text.starts_with("\r\n") ? 2 : 1);
  line.indent = take_front(rest, rest.find_first_not_of(kBlanks));
  line.entry =
      take_front(rest, rest.substr(0, rest.find_first_of("#;")).find_last_not_of(kBlanks) + 1);
  line.comment = rest;
  return line;
}

}  // namespace

Result<Secret> with_keys_replaced(std::string_view text, std::string_view name,
                                  const KeyEntry& keys) {
  if (text.find('\0') != std::string_view::npos) {
    return Error(Errc::invalid_argument, "save it as UTF-8 first");
  }
  std::map<size_t, KeyRole> key_lines;  // A file may repeat a section.
  const IniVisitor note_key = [&](const IniEntry& entry) {
    if (const auto role = entry.section == name ? key_role(entry.name) : std::nullopt) {
      key_lines.emplace(entry.line, *role);
    }
    return Error();
  };
  if (Error error = parse_ini(text, "keyring", note_key)) {
    return error;
  }

  const Secret current = format_key_entry(KeyRole::current, keys);
  const std::optional<Key>& second_key = keys.second();
  const Secret second =
      second_key ? format_key_entry(keys.pending ? KeyRole::pending : KeyRole::old, *second_key)
                 : Secret();
  bool second_is_due = second_key.has_value();
  std::vector<Bytes> pieces;
  std::string_view line_end = "\n";
  size_t next_line = 1;
  for (const auto& [number, role] : key_lines) {
    const std::string_view before = text;
    for (; next_line < number; ++next_line) {
      line_end = take_line(text).end;
    }
    pieces.push_back(as_bytes(before.substr(0, before.size() - text.size())));
    const KeyringLine line = take_line(text);
    ++next_line;
    if (line.entry.find('\\') != std::string_view::npos) {
      return Error(Errc::invalid_argument,
                   fmt::format("write the key in line {} on one line, with no backslash", number));
    }
    if (role == KeyRole::current) {
      pieces.insert(pieces.end(), {as_bytes(line.indent), current.bytes(), as_bytes(line.comment)});
      if (std::exchange(second_is_due, false)) {
        pieces.insert(pieces.end(), {as_bytes(line_end), as_bytes(line.indent), second.bytes()});
      }
      pieces.push_back(as_bytes(line.end));
    } else if (const size_t mark = line.comment.find_first_of("#;");
               mark != std::string_view::npos) {
      pieces.insert(pieces.end(), {as_bytes(line.indent), as_bytes(line.comment.substr(mark)),
                                   as_bytes(line.end)});
    }
  }
  pieces.push_back(as_bytes(text));
  return join_secret(pieces);
}

}  // namespace msgr
