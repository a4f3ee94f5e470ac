/* A machine's host key tells which name it has in known_hosts. Failing that, the settings of a few
 * names are tried on it, and it states its own name to the one that gets in. Such a guess is never
 * kept, since it may be another user's account. The guesses are few, because sshd shuts out an
 * address from which many logins fail. */
#include "identify.h"

#include "cli/cli.h"
#include "host_blocks.h"
#include "known_hosts.h"
#include "login_by_cable.h"
#include "login_failure.h"
#include "machine_names.h"
#include "ssh_settings.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_GUESSES = 8, IS_NAMED = 1 << 10, HAS_SAME_KEY = 1 << 11 };

struct candidate {
  const char *name;
  bool has_known_key;
  int merit, order;
};

typedef VECTOR(struct candidate) candidate_list;

static int by_merit(const void *a, const void *b) {
  const struct candidate *x = a, *y = b;
  return x->merit != y->merit ? COMPARE(y->merit, x->merit) : COMPARE(x->order, y->order);
}

/* The machines of a cluster tend to have names that begin alike. */
static int common_length(const char *a, const char *b) {
  int length = 0;
  while (a[length] && a[length] == b[length])
    length++;
  return length;
}

/* 1 if two entries share a key, -1 if they have different keys of one type, and else 0. */
static int compare_keys(const struct texts *a, const struct texts *b) {
  int verdict = 0;
  for (size_t i = 0; i < a->count; i++)
    for (size_t k = 0; k < b->count; k++) {
      if (!strcmp(a->items[i], b->items[k]))
        return 1;
      if (!strcmp(text_before(a->items[i], ' '), text_before(b->items[k], ' ')))
        verdict = -1;
    }
  return verdict;
}

static candidate_list list_candidates(const struct login_set *set, const struct login *refused,
                                      const struct texts *named) {
  struct texts names = {0};
  texts_add_all(&names, named->items);
  texts_add_all(&names, host_blocks_names().items);
  candidate_list list = {0};
  for (size_t i = 0; i < names.count; i++) {
    const char *name = names.items[i];
    if (member_called(set, name))
      continue;
    struct texts own_keys = known_hosts_keys(name, known_hosts_entry(name));
    struct texts seen = known_hosts_keys(name, known_hosts_entry_at(name, refused->address));
    int sameness = compare_keys(&own_keys, &seen);
    int merit = (sameness > 0 ? HAS_SAME_KEY : 0) + (i < named->count ? IS_NAMED : 0) +
                common_length(name, login_name(set->here));
    if (sameness >= 0)
      LASTING_PUSH(&list, (struct candidate){name, own_keys.count > 0, merit, (int)i});
  }
  if (list.count > 0)
    qsort(list.items, list.count, sizeof *list.items, by_merit);
  return list;
}

/* Two attempts that agree in this would end alike. */
static const char *describe_attempt(const struct login *l) {
  static const char *const keywords[] = {"User", "Port", "IdentityFile", "CertificateFile",
                                         "IdentityAgent"};
  const char *text = l->known_as ? l->known_as : known_hosts_entry(l->host);
  for (size_t i = 0; i < COUNT_OF(keywords); i++) {
    struct texts values = settings_values(ssh_settings(l->host), keywords[i]);
    text = text_format("%s\n%s", text, texts_join(&values, " "));
  }
  return strstr(text, "%h") ? l->host : text;
}

/* A name's own entry must not get the key of a machine that is only guessed to have that name. */
static bool is_worth_trying(const struct login *guess, const struct login *refused,
                            const struct candidate *c) {
  if (guess->tests_key)
    return c->has_known_key;
  return !login_met_unknown_key(refused);
}

static const char *name_learnt_from(const struct login *guess, const candidate_list *all,
                                    const struct texts *named) {
  const char *name = guess->stated_name ? login_settings_name(guess, named) : guess->host;
  if (name != guess->host || (guess->tests_key && (guess->stated_name || login_was_denied(guess))))
    return name;
  for (size_t i = 0; guess->stated_name && i < all->count; i++)
    if (machine_is_called(guess, all->items[i].name))
      return all->items[i].name;
  return NULL;
}

const char *identify_machine(struct login_set *set, const struct login *refused,
                             const struct texts *named) {
  candidate_list all = list_candidates(set, refused, named);
  struct texts tried = {0};
  texts_add(&tried, describe_attempt(refused));
  for (size_t i = 0; i < all.count && tried.count <= MOST_GUESSES; i++) {
    const struct candidate *c = &all.items[i];
    struct login *guess = login_prepare_by_cable(set, refused->via, refused->address, c->name);
    guess->is_guess = guess->is_spare = true;
    guess->tests_key = !strcmp(guess->known_as, known_hosts_entry(c->name));
    if (texts_has(&tried, describe_attempt(guess)) || !is_worth_trying(guess, refused, c))
      continue;
    if (c->merit >= HAS_SAME_KEY)
      return c->name;
    texts_add(&tried, describe_attempt(guess));
    login_set_try(set, &guess, 1);
    channel_close_output(&guess->channel);
    const char *name = name_learnt_from(guess, &all, named);
    if (name)
      return name;
    /* The USER@ of `rondo ssh` is good for the machines on the way too. */
    const char *host = destination_host(c->name);
    if (c->name == set->destination && host != c->name && text_is_plain(guess->stated_name))
      return text_format("%.*s%s", (int)(host - c->name), c->name, guess->stated_name);
  }
  return NULL;
}
