/* For a rank program that plays the one scene named by its argument. */
#ifndef RONDO_TESTS_SCENES_H
#define RONDO_TESTS_SCENES_H

#include "support/rank.h"

struct scene {
  const char *name;
  void (*play)(void);
};

#define SCENE(name) \
  { #name, name }

/* The list ends with a zeroed scene. */
static inline const struct scene *scene_named(const struct scene *scenes, int argc, char **argv) {
  while (argc == 2 && scenes->name && strcmp(scenes->name, argv[1]) != 0)
    scenes++;
  EXPECT(argc == 2 && scenes->name, "no such scene");
  alarm(60); /* a wait that never ends is a failure too */
  return scenes;
}

#endif
