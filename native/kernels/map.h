/* Element-wise programs and strided copies. A program runs on one chunk at a time, so the values
 * between its instructions never leave the first-level cache. */
#pragma once

#include "instructions.h"

#define CHUNK 512
#define LONG_LINE 128 /* from this length, reading a line in place gains more than a shorter chunk costs */

#define COPY_LINE(type)                                                                                      \
    if (from_stride == 0 && to_stride == 1) {                                                                \
        type value = *(const type *)from;                                                                    \
        for (int64_t i = 0; i < n; i++) ((type *)to)[i] = value;                                             \
    } else {                                                                                                 \
        for (int64_t i = 0; i < n; i++) ((type *)to)[i * to_stride] = ((const type *)from)[i * from_stride]; \
    }                                                                                                        \
    return

SHARED void copy_line(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t n,
                      int64_t element_bytes) {
    if (to_stride == 1 && from_stride == 1) {
        memcpy(to, from, n * element_bytes);
        return;
    }
    switch (element_bytes) {
    case 1: COPY_LINE(uint8_t);
    case 2: COPY_LINE(uint16_t);
    case 4: COPY_LINE(uint32_t);
    default: COPY_LINE(uint64_t);
    }
}

/* A place in a view. */
typedef struct {
    const gc_view *view;
    char *address;
    int64_t index[GC_MAX_RANK];
} cursor;

INLINE void seek(cursor *at, const gc_view *view, const run_state *run, int64_t position) {
    at->view = view;
    at->address = resolve(run, view->data);
    for (int64_t axis = view->rank - 1; axis >= 0; position /= view->dims[axis--]) {
        at->index[axis] = position % view->dims[axis];
        at->address += at->index[axis] * view->strides[axis] * view->element_bytes;
    }
}

INLINE int64_t line_stride(const cursor *at) { return at->view->strides[at->view->rank - 1]; }

INLINE int64_t left_in_line(const cursor *at) {
    return at->view->dims[at->view->rank - 1] - at->index[at->view->rank - 1];
}

/* Moves on by `n` elements, which must not pass the end of the line. */
INLINE void advance(cursor *at, int64_t n) {
    const gc_view *view = at->view;
    int64_t axis = view->rank - 1, moved = n * view->strides[axis];
    for (at->index[axis] += n; axis > 0 && at->index[axis] == view->dims[axis]; at->index[--axis]++) {
        moved += view->strides[axis - 1] - view->dims[axis] * view->strides[axis];
        at->index[axis] = 0;
    }
    at->address += moved * view->element_bytes;
}

/* The next `n` elements where they lie, if they are contiguous; otherwise null, and the cursor stays. */
INLINE void *take_in_place(cursor *at, int64_t n) {
    if (line_stride(at) != 1 || left_in_line(at) < n) return NULL;
    void *elements = at->address;
    advance(at, n);
    return elements;
}

SHARED void transfer(cursor *at, char *buffer, int64_t n, bool writing) {
    int64_t bytes = at->view->element_bytes;
    for (int64_t length; n > 0; n -= length, buffer += length * bytes) {
        length = smaller(n, left_in_line(at));
        if (writing) copy_line(at->address, line_stride(at), buffer, 1, length, bytes);
        else copy_line(buffer, 1, at->address, line_stride(at), length, bytes);
        advance(at, length);
    }
}

static void copy(cursor *to, cursor *from, int64_t n) {
    for (int64_t length; n > 0; n -= length) {
        length = smaller(n, smaller(left_in_line(to), left_in_line(from)));
        copy_line(to->address, line_stride(to), from->address, line_stride(from), length,
                  to->view->element_bytes);
        advance(to, length);
        advance(from, length);
    }
}

/* Ends the chunk with a long line, so that the line need not be copied. */
INLINE int64_t within_long_line(const cursor *at, int64_t n) {
    bool is_long = line_stride(at) == 1 && at->view->dims[at->view->rank - 1] >= LONG_LINE;
    return is_long ? smaller(n, left_in_line(at)) : n;
}

static void map_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_map *map = arguments;
    cursor inputs[GC_MAX_SLOTS], output;
    for (int i = 0; i < map->input_count; i++) seek(&inputs[i], &map->inputs[i], run, begin);
    seek(&output, &map->output, run, begin);
    if (map->program_length == 0) {
        copy(&output, &inputs[0], end - begin);
        return;
    }

    /* The extra line keeps the buffers from all falling into the same cache sets. */
    _Alignas(64) char buffers[GC_MAX_SLOTS][CHUNK * sizeof(int64_t) + 64];
    const void *slots[GC_MAX_SLOTS];
    int last = map->input_count + map->program_length - 1;
    for (int64_t start = begin, n; start < end; start += n) {
        int64_t most = smaller(CHUNK, end - start);
        n = within_long_line(&output, most);
        for (int i = 0; i < map->input_count; i++) n = within_long_line(&inputs[i], n);
        for (int i = 0; i < map->input_count; i++) {
            bool is_uniform = map->inputs[i].rank == 1 && line_stride(&inputs[i]) == 0;
            if (is_uniform && start > begin) continue;
            if ((slots[i] = take_in_place(&inputs[i], n))) continue;
            transfer(&inputs[i], buffers[i], is_uniform ? most : n, false);
            slots[i] = buffers[i];
        }
        void *in_place = take_in_place(&output, n);
        for (int slot = map->input_count; slot <= last; slot++) {
            void *result = slot == last && in_place ? in_place : buffers[slot];
            execute(&map->program[slot - map->input_count], result, slots, n, run);
            slots[slot] = result;
        }
        if (!in_place) transfer(&output, buffers[last], n, true);
    }
}
