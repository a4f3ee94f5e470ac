#include "transfer.h"

static const struct manifest *manifest_of(const struct copy_transfer *t) {
  return t->writer->destination.manifest;
}

static uint64_t bytes_to_hash(const struct copy_transfer *t, struct bitmap compared) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < compared.count && t->source; i++) {
    int readings = (bitmap_has(compared, i) && !source_knows(t->source, i)) +
                   basis_exists(&t->writer->basis, i);
    bytes += readings * manifest_entry(manifest_of(t), i)->bytes;
  }
  return bytes;
}

static problem hash_files(struct copy_transfer *t) {
  struct basis *basis = &t->writer->basis;
  struct bitmap compared = bitmap_new(manifest_count(manifest_of(t)));
  for (size_t i = 0; i < compared.count; i++)
    if (basis_exists(basis, i))
      bitmap_add(compared, i);
  problem why = exchange_unite(t->exchange, compared);
  progress_begin(t->style, "compared", bytes_to_hash(t, compared));
  for (size_t i = 0; i < compared.count && !why; i++) {
    why = t->source && bitmap_has(compared, i) ? source_hash(t->source, i) : NULL;
    why = why || !basis_exists(basis, i) ? why : basis_hash(basis, i);
  }
  progress_end();
  return why;
}

problem transfer_compare(struct copy_transfer *t) {
  struct basis *basis = &t->writer->basis;
  problem why = hash_files(t);
  why = why ? why : basis_compare(basis, t->exchange, t->source ? t->source->hashes : NULL);
  why = why ? why : writer_check_room(t->writer);
  t->sent = bitmap_new(basis->needed.count);
  for (size_t block = 0; block < t->sent.count; block++)
    if (bitmap_has(basis->needed, block))
      bitmap_add(t->sent, block);
  return why ? why : exchange_unite(t->exchange, t->sent);
}

static void count_block(struct copy_transfer *t, size_t length) { t->sent_bytes += length; }
static void plan_block(struct copy_transfer *t, size_t length) { stream_plan(&t->stream, length); }

static void for_each_sent_block(struct copy_transfer *t,
                                void (*note)(struct copy_transfer *, size_t length)) {
  for (size_t i = 0; i < manifest_count(manifest_of(t)); i++) {
    const struct entry *e = manifest_entry(manifest_of(t), i);
    for (size_t block = 0; block < block_count(e->bytes); block++)
      if (bitmap_has(t->sent, e->first_block + block))
        note(t, block_length(e->bytes, block));
  }
}

static problem open_stream(struct copy_transfer *t) {
  for_each_sent_block(t, count_block);
  stream_init(&t->stream, t->exchange->comm, t->exchange->root, t->sent_bytes);
  for_each_sent_block(t, plan_block);
  return call_problem(stream_open(&t->stream));
}

static problem move_block(struct copy_transfer *t, size_t index, size_t block) {
  const struct entry *e = manifest_entry(manifest_of(t), index);
  size_t length = block_length(e->bytes, block), number = e->first_block + block;
  uint64_t gone = t->stream.gone;
  char *bytes;
  problem why = call_problem(stream_next(&t->stream, length, &bytes));
  why = why || !t->source ? why : source_read(t->source, index, block, bytes);
  if (why)
    return why;
  struct hash hash = t->source ? t->source->hashes[number] : hash_bytes(bytes, length);
  const struct hash chain[] = {t->checksum, hash, {.low = number}};
  t->checksum = hash_bytes(chain, sizeof chain);
  why = writer_write(t->writer, block, bytes, hash);
  return why ? why : progress_add(t->stream.gone - gone);
}

/* The root also hashes a file that no machine wants, for the checksum of the whole. */
static problem move_entry(struct copy_transfer *t, size_t index) {
  const struct entry *e = manifest_entry(manifest_of(t), index);
  problem why = writer_begin(t->writer, index);
  for (size_t block = 0; block < block_count(e->bytes) && !why; block++)
    why = bitmap_has(t->sent, e->first_block + block) ? move_block(t, index, block)
                                                      : writer_reuse(t->writer, block);
  why = why || !t->source ? why : source_hash(t->source, index);
  why = why ? why : writer_end(t->writer);
  return why ? why : progress_check();
}

problem transfer_blocks(struct copy_transfer *t) {
  problem why = open_stream(t);
  progress_begin(t->style, "sent", t->sent_bytes);
  for (size_t i = 0; i < manifest_count(manifest_of(t)) && !why; i++)
    why = move_entry(t, i);
  why = why ? why : call_problem(stream_finish(&t->stream));
  progress_end();
  return why ? why : exchange_check(t->exchange, t->checksum);
}
