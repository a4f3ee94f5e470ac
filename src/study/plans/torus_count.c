/* M(p,v)(n,k,t) of Jung and Sakho (2009), from its definition.
 *
 * The paper's closed form counts quadrants, and needs cases for an even k. Here each dimension is
 * a polynomial in x, which counts hops, and y, which marks v hops; M is the coefficient of x^t y^p
 * in its n-th power.
 *
 * Invariant: after d rounds, `ways` holds the coefficients of the d-th power. */
#include "base/pool.h"
#include "base/util.h"

#include <rondo/plan.h>

enum { LONGEST_SIDE = 512 };

static rondo_status check(int p, int v, int n, int k, int t) {
  if (p < 0 || v < 0 || t < 0 || n < 1 || k < 2)
    return FAIL(RONDO_INVALID, "M(p,v)(n,k,t) needs k >= 2, n >= 1, and no negative number");
  int64_t nodes = 1;
  for (int d = 0; d < n; d++)
    if (k > LONGEST_SIDE || __builtin_mul_overflow(nodes, k, &nodes))
      return FAIL(RONDO_TOO_LARGE, "a torus is counted up to sides of %d and 2^63 nodes",
                  LONGEST_SIDE);
  return RONDO_OK;
}

rondo_status rondo_torus_count(int p, int v, int n, int k, int t, uint64_t *count) {
  NEED(count);
  TRY(check(p, v, n, k, t));
  *count = 0;
  if (p > n || t > n * (k / 2))
    return RONDO_OK;
  SCOPED_POOL(pool);
  int width = t + 1;
  uint64_t *ways = POOL_NEW(&pool, uint64_t, (p + 1) * width);
  TRY(pool_status(&pool));
  ways[0] = 1;
  for (int d = 0; d < n; d++)
    for (int marks = p; marks >= 0; marks--)
      for (int hops = t; hops >= 0; hops--) {
        uint64_t sum = 0;
        for (int here = 0; here <= MIN(hops, k / 2); here++)
          if (here != v || marks > 0)
            sum += ways[(marks - (here == v)) * width + hops - here] *
                   (here == 0 || 2 * here == k ? 1 : 2);
        ways[marks * width + hops] = sum;
      }
  *count = ways[p * width + t];
  return RONDO_OK;
}
