/* Lays out the right factor of a product. It only moves words, so it serves each type of product. */
#pragma once

#include "tiles.h"

/* Each round moves one bit of the row's number into the lane's, so log2(LANES) of them transpose. */
INLINE void transpose(vec x[LANES]) {
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        vec mixed[LANES];
        UNROLLED for (int i = 0; i < LANES; i++) mixed[i] = interleave(x[i / 2], x[i / 2 + LANES / 2], i % 2);
        UNROLLED for (int i = 0; i < LANES; i++) x[i] = mixed[i];
    }
}

/* A vector's worth of columns, each of which is contiguous. */
INLINE void pack_columns(const gc_pack *pack, float *packed, int64_t width, const float *source, int64_t used) {
    for (int64_t k = 0; k < pack->k; k += LANES) {
        vec x[LANES];
        UNROLLED for (int j = 0; j < LANES; j++)
            x[j] = j < used ? load_up_to(source + j * pack->column_stride + k, pack->k - k) : splat(0);
        transpose(x);
        UNROLLED for (int i = 0; i < LANES; i++)
            if (k + i < pack->k) store(packed + (k + i) * width, x[i]);
    }
}

INLINE void pack_rows(const gc_pack *pack, float *packed, int64_t width, const float *source, int64_t used) {
    for (int64_t k = 0; k < pack->k; k++, packed += width) {
        const float *row = source + pack->rows[k];
        if (pack->column_stride == 1) {
            for (int64_t j = 0; j < used; j += LANES) store(packed + j, load_up_to(row + j, used - j));
        } else {
            store(packed + width - LANES, splat(0));
            for (int64_t j = 0; j < used; j++) packed[j] = row[j * pack->column_stride];
        }
    }
}

static void pack_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_pack *pack = arguments;
    int64_t panels = divide_up(pack->n, TILE_COLUMNS), stride = pack->column_stride;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / panels, column = unit % panels * TILE_COLUMNS;
        int64_t width = panel_width(pack->n, column), used = smaller(width, pack->n - column);
        const float *source = (float *)resolve(run, pack->source) + pack->batches[batch] + column * stride;
        float *packed = (float *)resolve(run, pack->packed) + panel_start(pack->k, pack->n, batch, column);
        if (pack->rows) pack_rows(pack, packed, width, source, used);
        else
            for (int64_t j = 0; j < used; j += LANES)
                pack_columns(pack, packed + j, width, source + j * stride, used - j);
    }
}
