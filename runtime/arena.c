#include "runtime/arena.h"

#include "runtime/system.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SMALL_PAGE = 4096, HUGE_PAGE = 2 << 20, WORTH_A_HUGE_PAGE = 512 << 10 };
/* A model has dozens of caches, and each would waste half a huge page. */
enum { WORTH_GROWING_ON_HUGE_PAGES = 16 << 20 };

static void free_block(qnn_block *block) {
  if (block->mapping)
    munmap(block->mapping, (size_t)block->mapped);
  *block = (qnn_block){0};
}

/* Growing by half at least keeps a decoder, whose sizes rise with each call, from faulting all its
   pages in again every time. Pages that are never touched cost nothing. */
static int64_t roomy(const qnn_block *block, int64_t bytes) {
  return qnn_max(bytes, block->capacity + block->capacity / 2);
}

static bool map_block(qnn_block *block, int64_t bytes, bool huge) {
  int64_t alignment = huge ? HUGE_PAGE : SMALL_PAGE;
  int64_t capacity = qnn_round_up(bytes, alignment), mapped = capacity + alignment;
  char *mapping =
      mmap(NULL, (size_t)mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return false;
  /* Advice on a part would split the mapping, which mremap then refuses. */
  if (huge)
    madvise(mapping, (size_t)mapped, MADV_HUGEPAGE);
  int64_t padding = qnn_round_up((intptr_t)mapping, alignment) - (intptr_t)mapping;
  *block = (qnn_block){mapping + padding, capacity, 0, mapping, mapped};
  return true;
}

static bool remap_block(qnn_block *block, int64_t bytes) {
  int64_t more = qnn_round_up(bytes, SMALL_PAGE) - block->capacity;
  int64_t padding = block->memory - block->mapping, mapped = block->mapped + more;
  char *mapping = mremap(block->mapping, (size_t)block->mapped, (size_t)mapped, MREMAP_MAYMOVE);
  if (mapping == MAP_FAILED)
    return false;
  if (bytes >= WORTH_GROWING_ON_HUGE_PAGES)
    madvise(mapping, (size_t)mapped, MADV_HUGEPAGE);
  *block = (qnn_block){mapping + padding, block->capacity + more, block->used, mapping, mapped};
  return true;
}

bool qnn_reserve_block(qnn_block *block, int64_t bytes) {
  if (!block->mapping || block->capacity < bytes) {
    int64_t wanted = roomy(block, bytes);
    bool huge = wanted >= WORTH_A_HUGE_PAGE;
    free_block(block);
    if (!map_block(block, wanted, huge) && !map_block(block, bytes, huge))
      return false;
  }
  block->used = qnn_max(block->used, bytes);
  return true;
}

bool qnn_grow_block(qnn_block *block, int64_t bytes) {
  if (!block->mapping) {
    if (!map_block(block, bytes, bytes >= WORTH_GROWING_ON_HUGE_PAGES))
      return false;
  } else if (block->capacity < bytes) {
    if (!remap_block(block, roomy(block, bytes)) && !remap_block(block, bytes))
      return false;
  }
  block->used = qnn_max(block->used, bytes);
  return true;
}

qnn_cache *qnn_create_cache(int64_t kept_blocks) {
  qnn_cache *cache = calloc(1, sizeof *cache + (size_t)kept_blocks * sizeof(qnn_block));
  if (cache)
    cache->count = kept_blocks;
  return cache;
}

qnn_cache *qnn_copy_cache(const qnn_cache *original) {
  qnn_cache *copy = qnn_create_cache(original->count);
  for (int64_t index = 0; copy && index < original->count; ++index) {
    const qnn_block *block = &original->blocks[index];
    if (!qnn_grow_block(&copy->blocks[index], block->used)) {
      qnn_destroy_cache(copy);
      return NULL;
    }
    if (block->used)
      memcpy(copy->blocks[index].memory, block->memory, (size_t)block->used);
  }
  return copy;
}

void qnn_destroy_cache(qnn_cache *cache) {
  for (int64_t index = 0; cache && index < cache->count; ++index)
    free_block(&cache->blocks[index]);
  free(cache);
}

static qnn_arena *claim_arena(_Atomic(qnn_arena *) *list) {
  qnn_arena *first = atomic_load_explicit(list, memory_order_acquire);
  for (qnn_arena *arena = first; arena; arena = arena->next) {
    bool busy = false;
    if (atomic_compare_exchange_strong_explicit(&arena->busy, &busy, true, memory_order_acquire,
                                                memory_order_relaxed))
      return arena;
  }
  qnn_arena *arena = calloc(1, sizeof *arena);
  if (!arena)
    return NULL;
  atomic_init(&arena->busy, true);
  do
    arena->next = first;
  while (!atomic_compare_exchange_weak_explicit(list, &first, arena, memory_order_acq_rel,
                                                memory_order_acquire));
  return arena;
}

qnn_arena *qnn_acquire_arena(_Atomic(qnn_arena *) *list, int64_t blocks) {
  qnn_arena *arena = claim_arena(list);
  if (!arena || arena->block_count >= blocks)
    return arena;
  qnn_block *more = realloc(arena->blocks, (size_t)blocks * sizeof *more);
  if (!more) {
    qnn_release_arena(arena);
    return NULL;
  }
  arena->blocks = more;
  while (arena->block_count < blocks)
    more[arena->block_count++] = (qnn_block){0};
  return arena;
}

void qnn_release_arena(qnn_arena *arena) {
  atomic_store_explicit(&arena->busy, false, memory_order_release);
}

void qnn_free_arenas(qnn_arena *first) {
  for (qnn_arena *arena = first, *next; arena; arena = next) {
    next = arena->next;
    /* One that is busy was in use during a fork, and may be half way through a change. */
    if (!atomic_load_explicit(&arena->busy, memory_order_acquire)) {
      free_block(&arena->planned);
      free_block(&arena->scratch);
      for (int64_t index = 0; index < arena->block_count; ++index)
        free_block(&arena->blocks[index]);
      free(arena->blocks);
    }
    free(arena);
  }
}
