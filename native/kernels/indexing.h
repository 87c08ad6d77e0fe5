/* Gathers, scatters and selection. Each index is checked here, on every run. */
#pragma once

#include "functions.h"

#define ROWS_AHEAD 16   /* rows that are on their way from memory while one is used */
#define BYTES_AHEAD 512 /* of each; the processor follows a longer row by itself */

/* A prefetch never faults, so the index need not have been checked. */
INLINE void prefetch_row(const char *table, int64_t index, int64_t row_bytes) {
    uintptr_t start = (uintptr_t)table + (uintptr_t)(index * row_bytes);
    uintptr_t lines = (start % CACHE_LINE + smaller(row_bytes, BYTES_AHEAD) + CACHE_LINE - 1) / CACHE_LINE;
    unrolled_for (uintptr_t line = 0; line <= BYTES_AHEAD / CACHE_LINE; line++) {
        if (line == lines) break;
        /* The second level can await more lines at once. */
        __builtin_prefetch((const void *)(start + line * CACHE_LINE), 0, 2);
    }
}

/* The position that an index names, or -1 after reporting a bad one. */
INLINE int64_t checked_index(run_state *run, int64_t index, int64_t size) {
    if (__builtin_expect((uint64_t)index < (uint64_t)size, 1)) return index;
    if (index < 0 && index >= -size) return index + size;
    fail(run, GC_INDEX_OUT_OF_RANGE, index, -size, size - 1);
    return -1;
}

/* The byte offset of the slice at the coordinates of `entry`, or -1 after reporting a bad one. */
INLINE int64_t locate(const gc_lookup *lookup, const int64_t *indices, int64_t entry, run_state *run) {
    int64_t slice = 0;
    for (int64_t axis = 0; axis < lookup->depth; axis++) {
        int64_t position = checked_index(run, indices[entry * lookup->depth + axis], lookup->sizes[axis]);
        if (position < 0) return -1;
        slice = slice * lookup->sizes[axis] + position;
    }
    return slice * lookup->slice_bytes;
}

/* Single words from one axis, for which the general loop would do several times the work. */
static void gather_words(const gc_gather *gather, run_state *run, int64_t unit, int64_t end) {
    const int64_t *indices = resolve(run, gather->lookup.indices);
    int64_t count = gather->lookup.count, size = gather->lookup.sizes[0];
    char *output = resolve(run, gather->output);
    while (unit < end) {
        const char *block = (const char *)resolve(run, gather->data) + unit / count * size * sizeof(uint32_t);
        for (int64_t entry = unit % count; entry < count && unit < end; entry++, unit++) {
            int64_t position = checked_index(run, indices[entry], size);
            if (position < 0) return;
            memcpy(output + unit * sizeof(uint32_t), block + position * sizeof(uint32_t), sizeof(uint32_t));
        }
    }
}

static void gather_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_gather *gather = arguments;
    const gc_lookup *lookup = &gather->lookup;
    if (lookup->depth == 1 && lookup->slice_bytes == sizeof(uint32_t) && !gather->first_bytes) {
        gather_words(gather, run, begin, end);
        return;
    }
    const int64_t *indices = resolve(run, lookup->indices);
    int64_t bytes = lookup->slice_bytes, block_bytes = bytes, entry = begin % lookup->count;
    for (int64_t axis = 0; axis < lookup->depth; axis++) block_bytes *= lookup->sizes[axis];
    const char *block = (const char *)resolve(run, gather->data) + begin / lookup->count * block_bytes;
    const char *rest = resolve(run, gather->rest);
    int64_t first_bytes = gather->first_bytes;
    char *output = resolve(run, gather->output);
    for (int64_t unit = begin; unit < end; unit++) {
        if (lookup->depth == 1 && bytes >= 64 && entry + ROWS_AHEAD < lookup->count)
            prefetch_row(block, indices[entry + ROWS_AHEAD], bytes);
        int64_t offset = locate(lookup, indices, entry, run);
        if (offset < 0) return;
        const char *slice = first_bytes && offset >= first_bytes ? rest + (offset - first_bytes) : block + offset;
        if (bytes == sizeof(float)) memcpy(output + unit * bytes, slice, sizeof(float));
        else memcpy(output + unit * bytes, slice, bytes);
        if (++entry == lookup->count) entry = 0, block += block_bytes;
    }
}

static void range_check_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_range_check *check = arguments;
    const int64_t *input = resolve(run, check->input);
    int64_t *output = resolve(run, check->output);
    for (int64_t at = begin; at < end; at++) {
        if (input[at] < 0 || input[at] >= check->limit) {
            fail(run, GC_INDEX_OUT_OF_RANGE, input[at], 0, check->limit - 1);
            return;
        }
        output[at] = input[at];
    }
}

static void fold_floats_into(gc_op fold, float *target, const float *slice, int64_t n) {
    for (int64_t at = 0, left = n; left > 0; at += LANES, left -= LANES)
        store_up_to(target + at, combine(fold, load_up_to(target + at, left), load_up_to(slice + at, left)),
                    left);
}

static void fold_integers_into(gc_op fold, int64_t *target, const int64_t *slice, int64_t n) {
    for (int64_t at = 0; at < n; at++) target[at] = combine_integers(fold, target[at], slice[at]);
}

static void scatter_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    const gc_scatter *scatter = arguments;
    const gc_lookup *lookup = &scatter->lookup;
    for (int64_t entry = 0, bytes = lookup->slice_bytes; entry < lookup->count; entry++) {
        int64_t offset = locate(lookup, resolve(run, lookup->indices), entry, run);
        if (offset < 0) return;
        void *target = (char *)resolve(run, scatter->data) + offset;
        const void *slice = (const char *)resolve(run, scatter->slices) + entry * bytes;
        if (scatter->fold == GC_OP_NONE) memcpy(target, slice, bytes);
        else if (scatter->type == GC_FLOAT32)
            fold_floats_into(scatter->fold, target, slice, bytes / sizeof(float));
        else fold_integers_into(scatter->fold, target, slice, bytes / sizeof(int64_t));
    }
}

/* Whether the element at position `i` of a line is picked before the one at `j`. */
INLINE bool precedes(const gc_top_k *top, const void *line, int64_t i, int64_t j) {
    if (top->type == GC_INT64) {
        int64_t a = ((const int64_t *)line)[i], b = ((const int64_t *)line)[j];
        return a == b ? i < j : (a > b) == top->largest;
    }
    float a = ((const float *)line)[i], b = ((const float *)line)[j];
    if (!isnan(a) != !isnan(b)) return isnan(a) ? top->nan_first : !top->nan_first;
    return a == b || isnan(a) ? i < j : (a > b) == top->largest;
}

/* Puts `position` at `slot` of a heap whose root is picked last, and lets it sink to its place. */
static void sink(const gc_top_k *top, const void *line, int64_t *heap, int64_t size, int64_t slot,
                 int64_t position) {
    for (int64_t child; (child = 2 * slot + 1) < size; slot = child) {
        child += child + 1 < size && precedes(top, line, heap[child], heap[child + 1]);
        if (!precedes(top, line, position, heap[child])) break;
        heap[slot] = heap[child];
    }
    heap[slot] = position;
}

static void top_k_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_top_k *top = arguments;
    int64_t k = top->k, bytes = top->type == GC_INT64 ? sizeof(int64_t) : sizeof(float);
    for (int64_t unit = begin; unit < end; unit++) {
        const char *line = (const char *)resolve(run, top->input) + unit * top->length * bytes;
        char *values = (char *)resolve(run, top->values) + unit * k * bytes;
        int64_t *heap = (int64_t *)resolve(run, top->positions) + unit * k;
        for (int64_t i = k - 1; i >= 0; i--) sink(top, line, heap, k, i, i);
        for (int64_t i = k; i < top->length; i++)
            if (precedes(top, line, i, heap[0])) sink(top, line, heap, k, 0, i);
        for (int64_t size = k - 1; size >= 0; size--) {
            int64_t last_picked = heap[0];
            sink(top, line, heap, size, 0, heap[size]);
            heap[size] = last_picked;
            memcpy(values + size * bytes, line + last_picked * bytes, bytes);
        }
    }
}
