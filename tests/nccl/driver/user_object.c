/* User objects, which tie a resource's life to graphs.
 *
 * Guide, "CUDA User Objects": the destructor runs on a thread of the driver's, some time after the
 * last reference has gone and the launches that held one have ended. No call waits for it. */
#include "internal.h"

struct CUuserObject_st {
  size_t references;
  struct task *destructor; /* submitted with the last release */
};

static void release(CUuserObject object, size_t count) {
  object->references -= count;
  if (object->references)
    return;
  task_submit_aside(object->destructor);
  handle_close(USER_OBJECT, object);
  free(object);
}

/* A graph lists an object once for each reference that it owns. */
void user_objects_share(struct list *objects, const struct list *with) {
  FOR_EACH (struct CUuserObject_st, object, *with) {
    object->references++;
    list_append(objects, object);
  }
}

void user_objects_release(struct list *objects, struct task *after) {
  FOR_EACH (struct CUuserObject_st, object, *objects) {
    task_follow(object->destructor, after);
    release(object, 1);
  }
  list_clear(objects);
}

/* cuUserObjectCreate: its one flag is compulsory. */
CUresult cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy, unsigned references,
                            unsigned flags) {
  ENTER(NEEDS_INIT);
  REQUIRE(object && destroy && references, INVALID_VALUE);
  REQUIRE(flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, INVALID_VALUE);
  *object = handle_open(USER_OBJECT, sizeof **object);
  (*object)->references = references;
  (*object)->destructor = task_create((struct action){CALL, .function = destroy, .data = data});
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRetain(CUuserObject object, unsigned count) {
  ENTER(NEEDS_INIT);
  REQUIRE(handle_is(USER_OBJECT, object) && count, INVALID_VALUE);
  object->references += count;
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  ENTER(NEEDS_INIT);
  REQUIRE(handle_is(USER_OBJECT, object) && count && count <= object->references, INVALID_VALUE);
  release(object, count);
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  ENTER(NEEDS_INIT);
  REQUIRE(handle_is(GRAPH, graph) && handle_is(USER_OBJECT, object), INVALID_VALUE);
  REQUIRE(count && flags <= CU_GRAPH_USER_OBJECT_MOVE, INVALID_VALUE);
  if (flags == CU_GRAPH_USER_OBJECT_MOVE)
    REQUIRE(count <= object->references, INVALID_VALUE);
  else
    object->references += count;
  while (count--)
    list_append(&graph->objects, object);
  return CUDA_SUCCESS;
}
