/* A link that encrypts and authenticates the bytes of another. */
#ifndef RONDO_LINK_ENCRYPTED_H
#define RONDO_LINK_ENCRYPTED_H

#include "base/error.h"
#include "link/link.h"

#include <sodium.h>

enum { ENCRYPTED_RECORD_BYTES = 64 << 10 }; /* of a caller's, at most */

/* No other link may ever have them, but for the other end, which has them crosswise. */
struct link_keys {
  unsigned char send[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
  unsigned char receive[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
};

/* Wraps `*link`, whose state poll() must be able to see, and puts the wrapper in its place. If
 * memory runs out, `*link` stays as it was. Once the wrapper has met a byte that its peer did not
 * send, it gives -EBADMSG for good. */
rondo_status encrypted_link_wrap(struct link **link, const struct link_keys *keys);

#endif
