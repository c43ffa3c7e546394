/* Tells of each change of a stream's health, once: state remembers what was told, so neither another replica
 * nor a restart tells it again. */
#pragma once

#include "streams/store/store.h"

gboolean health_announce(Store *store, GError **error);
