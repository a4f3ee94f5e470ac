/* Why a rank that is starting cannot listen at its end of a cable. */
#ifndef RONDO_JOIN_CONNECT_LISTEN_ERROR_H
#define RONDO_JOIN_CONNECT_LISTEN_ERROR_H

#include "join/connect/connector.h"

/* Sets the last error from the errno of connector_listen. `holder` is what came of asking for the
 * TCP port, or ATTEMPT_PENDING. Returns RONDO_TIMEOUT if it is worth trying again. */
rondo_status listen_error_explain(const struct connector *connector, int port,
                                  enum attempt_result holder);

#endif
