/* A flow's health and reasons, for people. */
#pragma once

#include "core/json.h"

/* Of one flow, with every reason. */
void show_health(const json_t *flow);
/* The worst reason of each flow in an array that has any. */
void show_unwell(const json_t *flows);
/* Whether one of the flow's reasons says this already. TRUE for NULL. */
gboolean is_among_reasons(const json_t *flow, const char *message);
