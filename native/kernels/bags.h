/* Embedding bags: sums of the table rows that indices name. */
#pragma once

#include "indexing.h"

/* Summed in one pass. Rows are fetched ahead only in the first, so memory would idle during any other. */
#define BAG_COLUMNS 64
#define BAG_VECTORS (BAG_COLUMNS / LANES)

static void bag_edges_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    const gc_bag_edges *job = arguments;
    const int64_t *bounds = resolve(run, job->bounds);
    int64_t *edges = resolve(run, job->edges), previous = 0;
    if (job->are_lengths) *edges++ = 0;
    else edges[job->count] = job->index_count;
    for (int64_t i = 0; i < job->count; i++) {
        int64_t bound = bounds[i], lowest = job->are_lengths ? 0 : previous;
        int64_t highest = job->index_count - (job->are_lengths ? previous : 0);
        if (bound < lowest || bound > highest) {
            fail(run, job->are_lengths ? GC_LENGTH_OUT_OF_RANGE : GC_OFFSET_OUT_OF_RANGE, bound, lowest,
                 highest);
            return;
        }
        edges[i] = previous = job->are_lengths ? previous + bound : bound;
    }
}

/* A vector of a row's values, from `column` on. Those of under 8 bits fill each byte from its low end. */
INLINE vec row_values(int bits, const char *row, int64_t column, int64_t left) {
    const char *from = row + column * bits / 8;
    if (bits == 32) return load_up_to((const float *)from, left);
    if (bits == 16) return from_float16(load_halves(from, left));
    ivec bytes = widen_bytes(load_bytes(from, smaller(left, LANES) * bits / 8)), spread = bytes;
    unrolled_for (int lane = 0; lane < LANES; lane++) spread[lane] = bytes[lane * bits / 8];
    return to_floats(spread >> (lane_numbers() * bits & 7) & ((1 << bits) - 1));
}

INLINE vec row_parameter(const gc_bags *bags, const char *first, int64_t row) {
    if (!bags->half_parameters) return repeat_word(first + row * bags->parameter_bytes);
    uint16_t half;
    memcpy(&half, first + row * bags->parameter_bytes, sizeof half);
    return from_float16(half + (hvec){0});
}

/* A processor awaits only the rows whose instructions it holds at once, so this loop is kept short.
 * `bits`, `weighted` and, for a whole block, `count` are constants at each call. */
INLINE void sum_columns(int bits, bool weighted, int64_t count, const gc_bags *bags, run_state *run,
                        int64_t bag, int64_t column) {
    const int64_t *indices = resolve(run, bags->indices), *edges = resolve(run, bags->edges);
    const char *table = resolve(run, bags->table);
    const char *scales = resolve(run, bags->scales), *offsets = resolve(run, bags->offsets);
    const float *weights = resolve(run, bags->weights);
    int64_t fetch_end = column == 0 ? bags->index_count - ROWS_AHEAD : 0;
    vec sums[BAG_VECTORS] = {0};
    for (int64_t at = edges[bag]; at < edges[bag + 1]; at++) {
        if (at < fetch_end) prefetch_row(table, indices[at + ROWS_AHEAD], bags->row_bytes);
        int64_t row = checked_index(run, indices[at], bags->rows);
        if (row < 0) return;
        vec weight = splat(weighted && weights ? weights[at] : 1), scale = {0}, offset = {0};
        if (bits <= 8) scale = row_parameter(bags, scales, row), offset = row_parameter(bags, offsets, row);
        unrolled_for (int j = 0; j < BAG_VECTORS; j++) {
            if (count <= j * LANES) break;
            vec x = row_values(bits, table + row * bags->row_bytes, column + j * LANES, count - j * LANES);
            if (bits <= 8) x = x * scale + offset;
            sums[j] += weighted ? x * weight : x;
            if (bits <= 8 && bags->half_sums) sums[j] = from_float16(to_float16(sums[j]));
        }
    }
    int64_t length = edges[bag + 1] - edges[bag];
    float *output = (float *)resolve(run, bags->output) + bag * bags->output_stride + column;
    unrolled_for (int j = 0; j < BAG_VECTORS; j++) {
        if (count <= j * LANES) break;
        store_up_to(output + j * LANES, bags->mean && length ? sums[j] / (float)length : sums[j],
                    count - j * LANES);
    }
}

INLINE void sum_bags(int bits, bool weighted, const gc_bags *bags, run_state *run, int64_t begin,
                     int64_t end) {
    for (int64_t bag = begin; bag < end; bag++) {
        int64_t column = 0;
        for (; column + BAG_COLUMNS <= bags->width; column += BAG_COLUMNS)
            sum_columns(bits, weighted, BAG_COLUMNS, bags, run, bag, column);
        if (column < bags->width) sum_columns(bits, weighted, bags->width - column, bags, run, bag, column);
    }
}

static void bags_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_bags *bags = arguments;
    const int64_t *indices = resolve(run, bags->indices), *edges = resolve(run, bags->edges);
    for (int64_t at = edges[begin]; at < smaller(edges[begin] + ROWS_AHEAD, edges[end]); at++)
        prefetch_row(resolve(run, bags->table), indices[at], bags->row_bytes);
    if (bags->bits == 32 && !resolve(run, bags->weights)) return sum_bags(32, false, bags, run, begin, end);
    switch (bags->bits) {
    case 32: return sum_bags(32, true, bags, run, begin, end);
    case 16: return sum_bags(16, true, bags, run, begin, end);
    case 8: return sum_bags(8, true, bags, run, begin, end);
    case 4: return sum_bags(4, true, bags, run, begin, end);
    default: return sum_bags(2, true, bags, run, begin, end);
    }
}
