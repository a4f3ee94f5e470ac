/* Device memory and pinned memory.
 *
 * A device address lies in a range that faults on the host, as it does with a discrete GPU, and its
 * bytes are kept elsewhere. No device address is used twice, so a freed one stays invalid. */
#include "internal.h"

#include <search.h>
#include <sys/mman.h>

enum { PAGE = 4096 };
#define ADDRESS_SPACE ((size_t)256 << 30)

struct region {
  CUdeviceptr start;
  size_t size;
  char *bytes;
  enum origin { FROM_DEVICE, FROM_HOST, REGISTERED } origin;
  bool mapped;
  CUcontext context;
};

static void *regions;
static CUdeviceptr device_start_address, next_device_address;
static size_t pinned_bytes;

/* Regions that overlap compare as equal. */
static int by_range(const void *left, const void *right) {
  const struct region *a = left, *b = right;
  return (a->start >= b->start + b->size) - (b->start >= a->start + a->size);
}

static struct region *region_touching(CUdeviceptr address, size_t bytes) {
  struct region range = {.start = address, .size = bytes ? bytes : 1};
  struct region **found = tfind(&range, &regions, by_range);
  return found ? *found : NULL;
}

static struct region *region_holding(CUdeviceptr address, size_t bytes) {
  struct region *region = region_touching(address, 1);
  return region && bytes <= region->start + region->size - address ? region : NULL;
}

static size_t *tally(const struct region *region) {
  return region->origin == FROM_DEVICE ? &region->context->allocated : &pinned_bytes;
}

static void region_add(struct region model) {
  struct region *region = zeroed(sizeof *region);
  *region = model;
  region->context = current_context();
  *tally(region) += region->size;
  if (!tsearch(region, &regions, by_range))
    die("out of memory");
}

/* cuMemFree: it may wait for the device. Undocumented for pinned memory, which is treated alike. */
static CUresult region_remove(CUdeviceptr start, enum origin origin, CUresult if_unknown) {
  TRY(capture_allows_unsafe_call());
  context_await(current_context());
  struct region *region = region_touching(start, 1);
  if (!region || region->start != start || region->origin != origin)
    return if_unknown;
  tdelete(region, &regions, by_range);
  *tally(region) -= region->size;
  if (origin != REGISTERED)
    free(region->bytes);
  free(region);
  return CUDA_SUCCESS;
}

/* Undocumented: a range must lie in one allocation, or in none. */
struct place place_at(CUdeviceptr address, size_t bytes) {
  const struct region *region = region_holding(address, bytes);
  if (region)
    return (struct place){address, region->origin == FROM_DEVICE ? ON_DEVICE : PINNED,
                          region->mapped};
  bool in_device_range = device_start_address && address - device_start_address < ADDRESS_SPACE;
  bool invalid = !address || in_device_range || region_touching(address, bytes);
  return (struct place){address, invalid ? INVALID_MEMORY : PAGEABLE, false};
}

void *place_bytes(struct place place, size_t bytes) {
  if (place.kind == PAGEABLE)
    return (void *)(uintptr_t)place.address; /* NOLINT(performance-no-int-to-ptr) */
  const struct region *region = region_holding(place.address, bytes);
  if (!region)
    die("the device touched memory that had been freed");
  return region->bytes + (place.address - region->start);
}

static size_t whole_pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

/* cuMemAlloc: new memory is not cleared. cuMemHostAlloc promises no contents either. */
static char *garbage(size_t bytes) {
  char *memory = aligned_alloc(PAGE, whole_pages(bytes));
  if (memory && hostile())
    memset(memory, 1 + (int)chance_below(254), bytes);
  return memory;
}

/* Returns 0 when the addresses have run out. A page's gap follows each range. */
static CUdeviceptr take_device_addresses(size_t bytes) {
  if (!device_start_address) {
    void *range =
        mmap(NULL, ADDRESS_SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range == MAP_FAILED) /* NOLINT(performance-no-int-to-ptr) */
      return 0;
    device_start_address = next_device_address = (uintptr_t)range;
  }
  CUdeviceptr start = next_device_address;
  next_device_address += whole_pages(bytes) + PAGE;
  return next_device_address - device_start_address <= ADDRESS_SPACE ? start : 0;
}

/* cuMemAlloc: a size of 0 is invalid. */
CUresult cuMemAlloc_v2(CUdeviceptr *memory, size_t bytes) {
  ENTER(NEEDS_CONTEXT);
  TRY(capture_allows_unsafe_call());
  REQUIRE(memory && bytes, INVALID_VALUE);
  REQUIRE(bytes <= DEVICE_BYTES - current_context()->allocated, OUT_OF_MEMORY);
  CUdeviceptr start = take_device_addresses(bytes);
  char *contents = start ? garbage(bytes) : NULL;
  REQUIRE(contents, OUT_OF_MEMORY);
  region_add((struct region){start, bytes, contents, FROM_DEVICE, .mapped = true});
  *memory = start;
  return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr memory) {
  ENTER(NEEDS_CONTEXT);
  return region_remove(memory, FROM_DEVICE, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
  ENTER(NEEDS_CONTEXT);
  *available = DEVICE_BYTES - current_context()->allocated;
  *total = DEVICE_BYTES;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(capture_allows_unsafe_call());
  REQUIRE(memory && bytes, INVALID_VALUE);
  char *contents = bytes <= DEVICE_BYTES ? garbage(bytes) : NULL;
  REQUIRE(contents, OUT_OF_MEMORY);
  region_add((struct region){(uintptr_t)contents, bytes, contents, FROM_HOST,
                             .mapped = flags & CU_MEMHOSTALLOC_DEVICEMAP});
  *memory = contents;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
  ENTER(NEEDS_CONTEXT);
  return region_remove((uintptr_t)memory, FROM_HOST, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(capture_allows_unsafe_call());
  REQUIRE(!region_touching((uintptr_t)memory, bytes), HOST_MEMORY_ALREADY_REGISTERED);
  REQUIRE(bytes && place_at((uintptr_t)memory, bytes).kind == PAGEABLE, INVALID_VALUE);
  region_add((struct region){(uintptr_t)memory, bytes, memory, REGISTERED,
                             .mapped = flags & CU_MEMHOSTREGISTER_DEVICEMAP});
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *memory) {
  ENTER(NEEDS_CONTEXT);
  return region_remove((uintptr_t)memory, REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

/* cuMemHostGetDevicePointer: it fails for memory that was pinned without the DEVICEMAP flag. */
CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *memory, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  struct place place = place_at((uintptr_t)memory, 1);
  REQUIRE(flags == 0 && place.kind == PINNED && place.mapped, INVALID_VALUE);
  *address = place.address;
  return CUDA_SUCCESS;
}

/* cuPointerGetAttribute: memory that the driver doesn't know is an invalid value. */
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  ENTER(NEEDS_INIT);
  const struct region *region = region_touching(address, 1);
  REQUIRE(region, INVALID_VALUE);
  bool on_device = region->origin == FROM_DEVICE;
  REQUIRE(!on_device || attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER, INVALID_VALUE);
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)value = region->context; break;
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    *(unsigned *)value = on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    break;
  case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
  case CU_POINTER_ATTRIBUTE_HOST_POINTER: memcpy(value, &address, sizeof address); break;
  case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)value = 0; break;
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)value = region->context->device; break;
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)value = region->start; break;
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)value = region->size; break;
  default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

size_t stand_in_pinned_bytes(void) {
  pthread_mutex_lock(&driver_lock);
  size_t bytes = pinned_bytes;
  pthread_mutex_unlock(&driver_lock);
  return bytes;
}
