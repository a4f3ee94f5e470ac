/* The 32 bytes that open a call on a data stream, from two ranks that may say anything. */
#include "fuzz.h"

#include "engine/signature.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct signature pair[2] = {0};
  memcpy(pair, data, size < sizeof pair ? size : sizeof pair);
  CHECK(signature_mismatch(&pair[0], 0, &pair[1], 1) == RONDO_MISMATCH);
  CHECK(strstr(rondo_last_error(), "but rank 1 called "));
  return 0;
}
