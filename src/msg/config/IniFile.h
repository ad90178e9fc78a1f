#pragma once

// Reads ceph.conf files and keyrings, which share one syntax:
//
//   [section]
//   name = value        # a comment, which may also start with ;
//   name = "quoted, so # and ; are text"
//   name = a backslash takes the next character as text, or joins the next line
//
// The text is UTF-8 or UTF-16, with or without a byte-order mark, and lines end in LF, CRLF or CR.
// Since a file may hold keys, the reader wipes its copies, and its errors never quote the file.

#include <functional>
#include <string>
#include <string_view>

#include "msg/Error.h"

namespace msgr {

inline constexpr size_t kMaxIniFileBytes = 16 << 20;

/// The views have no blanks around them, keep their letter case, and last only for the visit.
struct IniEntry {
  std::string_view section;  ///< Empty before the first section.
  std::string_view name;
  std::string_view value;
  size_t line = 0;  ///< Where the entry starts, from 1.
};

/// Called for each entry in order. If it returns an error, the reading ends.
using IniVisitor = std::function<Error(const IniEntry&)>;

/// Every error, the visitor's too, comes back starting with "`origin`:LINE: ".
Error parse_ini(std::string_view bytes, std::string_view origin, const IniVisitor& visit);

/// The same for a file or a pipe of at most `max_bytes`.
Error read_ini_file(const std::string& path, const IniVisitor& visit,
                    size_t max_bytes = kMaxIniFileBytes);

}  // namespace msgr
