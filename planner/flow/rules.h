/* The rules that involve several keys of one file. */
#pragma once

#include "planner/flow/file.h"

/* Drops defaults and keys that mean nothing, then gives `file` a problem for each broken rule. */
void flow_settle(FlowFile *file, Flow *flow);
