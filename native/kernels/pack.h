/* Lays out the right factor of a product, and transposes. These only move words, of any type. */
#pragma once

#include "tiles.h"

/* A square, of which `lines` lines of `length` words remain, and the rest is zeros.
 * Each round moves one bit of the line's number into the lane's, so log2(LANES) of them transpose it. */
INLINE void load_transposed(vec x[LANES], const float *source, int64_t stride, int64_t lines,
                            int64_t length) {
    unrolled_for (int i = 0; i < LANES; i++)
        x[i] = i < lines ? load_up_to(source + i * stride, length) : splat(0);
    unrolled_for (int round = 1; round < LANES; round *= 2) {
        vec mixed[LANES];
        unrolled_for (int i = 0; i < LANES; i++) mixed[i] = interleave(x[i / 2], x[i / 2 + LANES / 2], i % 2);
        unrolled_for (int i = 0; i < LANES; i++) x[i] = mixed[i];
    }
}

static void transpose_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_transpose job = *(const gc_transpose *)arguments;
    for (int64_t unit = begin, blocks = divide_up(job.rows, LANES); unit < end; unit++) {
        int64_t batch = unit / blocks, row = unit % blocks * LANES;
        const float *source = (float *)resolve(run, job.source) + job.source_batches[batch] + row;
        float *target = (float *)resolve(run, job.target) + job.target_batches[batch] + row * job.row_stride;
        for (int64_t column = 0; column < job.columns; column += LANES) {
            vec x[LANES];
            load_transposed(x, source + column * job.column_stride, job.column_stride, job.columns - column,
                            job.rows - row);
            unrolled_for (int i = 0; i < LANES; i++)
                if (row + i < job.rows)
                    store_up_to(target + i * job.row_stride + column, x[i], job.columns - column);
        }
    }
}

/* Stores the vector that starts at word `at` of the full layout. Of a short pair, the first must come first. */
INLINE void store_packed(bool is_short, float *packed, int64_t at, vec x) {
    float *pair = packed + at / (2 * LANES) * LANES;
    if (!is_short) store(packed + at, x);
    else if (at / LANES % 2) store(pair, (vec)((uvec)load(pair) | ((uvec)x & 0xffff0000)));
    else store(pair, (vec)((uvec)x >> 16));
}

/* A vector's worth of columns, each of which is contiguous. */
INLINE void pack_columns(bool is_short, const gc_pack *pack, float *packed, int64_t first, int64_t width,
                         const float *source, int64_t used) {
    for (int64_t k = 0; k < pack->k; k += LANES) {
        vec x[LANES];
        load_transposed(x, source + k, pack->column_stride, used, pack->k - k);
        unrolled_for (int i = 0; i < LANES; i++)
            if (k + i < pack->k) store_packed(is_short, packed, (k + i) * width + first, x[i]);
    }
}

INLINE void pack_rows(bool is_short, const gc_pack *pack, float *packed, int64_t width, const float *source,
                      int64_t used) {
    for (int64_t k = 0, stride = pack->column_stride; k < pack->k; k++) {
        const float *row = source + pack->rows[k];
        if (stride == 1) {
            for (int64_t j = 0; j < used; j += LANES)
                store_packed(is_short, packed, k * width + j, load_up_to(row + j, used - j));
        } else { /* never short */
            store(packed + (k + 1) * width - LANES, splat(0));
            for (int64_t j = 0; j < used; j++) packed[k * width + j] = row[j * stride];
        }
    }
}

INLINE void pack_panels(bool is_short, const gc_pack *pack, run_state *run, int64_t begin, int64_t end) {
    int64_t panels = divide_up(pack->n, TILE_COLUMNS), stride = pack->column_stride;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / panels, column = unit % panels * TILE_COLUMNS;
        int64_t width = panel_width(pack->n, column), used = smaller(width, pack->n - column);
        const float *source = (float *)resolve(run, pack->source) + pack->batches[batch] + column * stride;
        float *packed = resolve(run, pack->packed);
        packed += panel_start(pack->k, pack->n, batch, column) >> is_short;
        claim_lines(packed, smaller(pack->k * width * sizeof(float) >> is_short, 64 * CACHE_LINE));
        if (pack->rows) pack_rows(is_short, pack, packed, width, source, used);
        else
            for (int64_t j = 0; j < used; j += LANES)
                pack_columns(is_short, pack, packed, j, width, source + j * stride, used - j);
    }
}

static void pack_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_pack *pack = arguments;
    if (pack->is_short) pack_panels(true, pack, run, begin, end);
    else pack_panels(false, pack, run, begin, end);
}
