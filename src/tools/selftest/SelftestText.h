#pragma once

// The report as text, in the parts that are printed as the selftest goes.

#include "tools/common/SelftestReport.h"

namespace msgr::tool {

void print_connection(const SelftestReport& report);
void print_step(const StepReport& step);
void print_summary(const SelftestReport& report);

}  // namespace msgr::tool
