/* The settings of `weir serve` that tune its runs: two flags, and the CDC_* variables. */
#pragma once

#include "cli/command.h"
#include "streams/run/options.h"

gboolean read_run_options(const Arguments *arguments, RunOptions *options, GError **error);
