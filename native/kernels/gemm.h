/* Matrix products and convolutions.
 *
 * The right factor is packed into panels that are read straight through. The left one is read where it
 * lies, one value at a time. A tile of the result stays in registers for a whole block of the depth. */
#pragma once

#include "instructions.h"

/* Where a batch's panel starts in the packed factor, and how many floats each of its rows has. */
INLINE int64_t panel_start(int64_t k, int64_t n, int64_t batch, int64_t column) {
    return (batch * divide_up(n, LANES) * LANES + column) * k;
}

INLINE int64_t panel_width(int64_t n, int64_t column) {
    return smaller(TILE_COLUMNS, divide_up(n - column, LANES) * LANES);
}

static void pack_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_pack *pack = arguments;
    int64_t panels = divide_up(pack->n, TILE_COLUMNS), stride = pack->column_stride;
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / panels, column = unit % panels * TILE_COLUMNS;
        int64_t width = panel_width(pack->n, column), used = smaller(width, pack->n - column);
        const float *source = (const float *)resolve(run, pack->source) + pack->batches[batch] + column * stride;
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

/* One block of the depth in one panel: what the tiles that go down its rows have in common. */
typedef struct {
    const gc_gemm *gemm;
    const float *a, *b, *bias, *residual;
    float *c;
    int64_t columns, depth;
    int64_t first_tap, first_offset; /* where the block starts in each row of a */
    bool is_first, is_last;
    uintptr_t prefetch; /* walks through the next block of b, which may still be in main memory */
    int64_t prefetch_step;
} sweep;

INLINE void accumulate(vec sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors, sweep *s, int64_t row) {
    const gc_gemm *gemm = s->gemm;
    const float *b = s->b;
    uintptr_t prefetch = s->prefetch;
    int64_t tap = s->first_tap, offset = s->first_offset, prefetch_step = s->prefetch_step;
    for (int64_t left = s->depth, length; left > 0; left -= length, tap++, offset = 0) {
        length = smaller(left, gemm->depth - offset);
        const float *a[TILE_ROWS];
        UNROLLED for (int i = 0; i < rows; i++) a[i] = s->a + gemm->a_rows[row + i] + gemm->a_taps[tap] + offset;
        _Pragma("GCC unroll 2") for (int64_t k = 0; k < length; k++, b += vectors * LANES) {
            __builtin_prefetch((const void *)prefetch, 0, 2);
            prefetch += prefetch_step;
            vec weights[TILE_VECTORS];
            UNROLLED for (int j = 0; j < vectors; j++) weights[j] = load(b + j * LANES);
            UNROLLED for (int i = 0; i < rows; i++) {
                vec value = splat(a[i][k]);
                UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = multiply_add(value, weights[j], sums[i][j]);
            }
        }
    }
    s->prefetch = prefetch;
}

/* `rows` and `vectors` are constants at each call, so that the loops unroll and `sums` is registers. */
INLINE void multiply_tile(int rows, int vectors, sweep *s, int64_t row) {
    const int64_t *c_rows = s->gemm->c_rows + row;
    const float *residual = s->is_last ? s->residual : NULL;
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            sums[i][j] = splat(0);
            __builtin_prefetch(s->c + c_rows[i] + j * LANES, 1);
            if (residual) __builtin_prefetch(residual + c_rows[i] + j * LANES);
        }
    }

    accumulate(sums, rows, vectors, s, row);

    const gc_instruction *activation = &s->gemm->activation;
    bool clips = s->is_last && activation->op == GC_OP_CLIP, is_first = s->is_first;
    float low = activation->arguments[0], high = activation->arguments[1], *c = s->c;
    const float *bias = s->bias;
    int64_t columns = s->columns;
    UNROLLED for (int i = 0; i < rows; i++) {
        int64_t start = c_rows[i];
        UNROLLED for (int j = 0; j < vectors; j++) {
            int64_t at = start + j * LANES, left = j + 1 < vectors ? LANES : columns - j * LANES;
            vec sum = sums[i][j];
            if (!is_first) sum += load_up_to(c + at, left);
            else if (bias) sum += load_up_to(bias + j * LANES, left);
            if (residual) sum += load_up_to(residual + at, left);
            store_up_to(c + at, clips ? clip(sum, low, high) : sum, left);
        }
    }
    if (s->is_last && !clips)
        for (int i = 0; i < rows; i++) activate(activation, c + c_rows[i], columns);
}

/* One function for each size of tile, up to 6 rows by 4 vectors. Sizes beyond the ISA's are never called. */
#define TILE(rows, vectors)                                                             \
    static void tile_##rows##_##vectors(sweep *s, int64_t row) {                        \
        if (rows <= TILE_ROWS && vectors <= TILE_VECTORS) multiply_tile(rows, vectors, s, row); \
    }
#define TILES(rows) TILE(rows, 1) TILE(rows, 2) TILE(rows, 3) TILE(rows, 4)
TILES(1) TILES(2) TILES(3) TILES(4) TILES(5) TILES(6)

#define TILE_NAMES(rows) {tile_##rows##_1, tile_##rows##_2, tile_##rows##_3, tile_##rows##_4}
static void (*const tiles[6][4])(sweep *, int64_t) = {TILE_NAMES(1), TILE_NAMES(2), TILE_NAMES(3),
                                                      TILE_NAMES(4), TILE_NAMES(5), TILE_NAMES(6)};

static void multiply_panel(const gc_gemm *gemm, const run_state *run, int64_t batch, int64_t row_begin,
                           int64_t row_end, int64_t column) {
    int64_t k = gemm->taps * gemm->depth, width = panel_width(gemm->n, column);
    int64_t tile_count = divide_up(row_end - row_begin, TILE_ROWS), c_start = gemm->c_batches[batch] + column;
    const float *bias = resolve(run, gemm->bias), *residual = resolve(run, gemm->residual);
    sweep s = {
        .gemm = gemm,
        .a = (const float *)resolve(run, gemm->a) + gemm->a_batches[batch],
        .b = (const float *)resolve(run, gemm->b) + panel_start(k, gemm->n, batch, column),
        .bias = bias ? bias + batch * gemm->n + column : NULL,
        .residual = residual ? residual + c_start : NULL,
        .c = (float *)resolve(run, gemm->c) + c_start,
        .columns = smaller(width, gemm->n - column),
        .prefetch_step = smaller(64, divide_up(width * (int64_t)sizeof(float), tile_count)),
    };
    for (int64_t done = 0; done < k; done += s.depth, s.b += s.depth * width) {
        s.depth = smaller(gemm->block_depth, k - done);
        s.first_tap = done / gemm->depth;
        s.first_offset = done % gemm->depth;
        s.is_first = done == 0;
        s.is_last = done + s.depth == k;
        s.prefetch = (uintptr_t)(s.b + s.depth * width);
        for (int64_t row = row_begin, rows; row < row_end; row += rows) {
            /* The last two tiles share their rows evenly, since a thin tile is slow. */
            int64_t left = row_end - row;
            rows = left <= TILE_ROWS ? left : smaller(TILE_ROWS, divide_up(left, 2));
            tiles[rows - 1][width / LANES - 1](&s, row);
        }
    }
}

static void gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_gemm *gemm = arguments;
    int64_t down = divide_up(gemm->m, gemm->block_rows), across = divide_up(gemm->n, gemm->block_columns);
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / (down * across), block = unit % (down * across);
        int64_t row = (gemm->columns_first ? block % down : block / across) * gemm->block_rows;
        int64_t column = (gemm->columns_first ? block / down : block % across) * gemm->block_columns;
        int64_t column_end = smaller(column + gemm->block_columns, gemm->n);
        for (; column < column_end; column += TILE_COLUMNS)
            multiply_panel(gemm, run, batch, row, smaller(row + gemm->block_rows, gemm->m), column);
    }
}
