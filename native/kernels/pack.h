/* Lays out the right factor of a product. It only moves words, so it serves each type of product. */
#pragma once

#include "tiles.h"

static void pack_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_pack *pack = arguments;
    int64_t panels = divide_up(pack->n, TILE_COLUMNS), stride = pack->column_stride;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / panels, column = unit % panels * TILE_COLUMNS;
        int64_t width = panel_width(pack->n, column), used = smaller(width, pack->n - column);
        const float *source = (float *)resolve(run, pack->source) + pack->batches[batch] + column * stride;
        float *packed = (float *)resolve(run, pack->packed) + panel_start(pack->k, pack->n, batch, column);
        for (int64_t k = 0; k < pack->k; k++, packed += width) {
            const float *row = source + pack->rows[k];
            if (stride == 1) {
                for (int64_t j = 0; j < used; j += LANES) store(packed + j, load_up_to(row + j, used - j));
            } else {
                store(packed + width - LANES, splat(0));
                for (int64_t j = 0; j < used; j++) packed[j] = row[j * stride];
            }
        }
    }
}
