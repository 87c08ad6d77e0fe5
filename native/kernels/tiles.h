/* What all matrix products and convolutions share.
 *
 * The right factor is packed into panels that are read straight through. The left one is read where it
 * lies, one word at a time. A tile of the result stays in registers for a whole block of the depth. */
#pragma once

#include "vector.h"

/* Where a batch's panel starts in the packed factor, and how many words each of its rows has. */
INLINE int64_t panel_start(int64_t k, int64_t n, int64_t batch, int64_t column) {
    return (batch * divide_up(n, LANES) * LANES + column) * k;
}

INLINE int64_t panel_width(int64_t n, int64_t column) {
    return smaller(TILE_COLUMNS, divide_up(n - column, LANES) * LANES);
}

/* The first or the second of the two vectors that the short layout keeps in one. */
INLINE vec from_short(vec pair, bool is_second) {
    return (vec)(is_second ? (uvec)pair & 0xffff0000 : (uvec)pair << 16);
}

/* Walks through the next block of b, which may still be in main memory. A core gets more bytes a second
 * from several places at once than from one, but only a wide tile has the time to keep up four. */
#define STREAMS TILE_VECTORS
typedef struct {
    uintptr_t places[STREAMS];
    int64_t step;
} lookahead;

INLINE void fetch_next(lookahead *ahead) {
    uintptr_t place = ahead->places[0];
    __builtin_prefetch((const void *)place, 0, 1);
    unrolled_for (int i = 1; i < STREAMS; i++) ahead->places[i - 1] = ahead->places[i];
    ahead->places[STREAMS - 1] = place + ahead->step;
}

/* For each row of b that a tile reads. A product with few rows has thin tiles, and few of them to do it. */
INLINE int prefetches(int rows, int vectors) {
    return rows < TILE_ROWS ? divide_up(vectors * sizeof(vec), 2 * CACHE_LINE) : 1;
}

/* One block of the depth in one panel: what the tiles that go down its rows have in common. */
typedef struct {
    const gc_gemm *gemm;
    const run_state *run;
    const float *a, *b;
    const int64_t *a_rows, *c_rows;
    int64_t batch, column, columns, depth;
    int64_t first_tap, first_word, first_length; /* the block's first run, in each row of a */
    bool is_first;
    lookahead ahead;

    /* These start at the panel's first column. The bias is only set in the first block of the depth,
     * and the residual and the activation in the last. */
    int64_t corner, channel;
    float *c;
    const float *bias, *residual;
    gc_op activation;
    float low, high;
} sweep;

/* The last two tiles share their rows evenly, since a thin tile is slow. */
INLINE int next_tile_rows(int64_t left, int most) {
    return left <= most ? left : smaller(most, divide_up(left, 2));
}

/* Visits a tile's sums. The loops unroll even where `rows` and `vectors` are not constants. */
#define each_sum(i, j)                                  \
    unrolled_for (int i = 0; i < TILE_ROWS; i++)        \
        unrolled_for (int j = 0; j < TILE_VECTORS; j++) \
            if (i < rows && j < vectors)

typedef vec word_product(vec a, vec b, vec sum);
typedef void tile_function(sweep *s, int64_t row, int64_t end); /* for all the tiles of one size */

/* The first four arguments are constants at each call, so that the loops unroll and `sums` is registers. */
INLINE void accumulate_from(bool widens, word_product *add_product, int rows, int vectors, sweep *s, int64_t row,
                            vec sums[TILE_ROWS][TILE_VECTORS]) {
    const float *a[TILE_ROWS], *b = s->b;
    unrolled_for (int i = 0; i < rows; i++) a[i] = s->a + s->a_rows[row + i];
    lookahead ahead = s->ahead;
    int64_t tap = s->first_tap, k = s->first_word, length = s->first_length, left = s->depth;
    for (;;) {
        int64_t end = k + length;
        UNROLL(4) for (; k != end; k++, b += vectors * LANES >> widens) {
            unrolled_for (int line = 0; line < prefetches(rows, vectors); line++) fetch_next(&ahead);
            vec weights[TILE_VECTORS];
            unrolled_for (int j = 0; j < vectors; j++)
                weights[j] = widens ? from_short(load(b + j / 2 * LANES), j % 2) : load(b + j * LANES);
            unrolled_for (int i = 0; i < rows; i++) {
                vec word = repeat_word(a[i] + k);
                unrolled_for (int j = 0; j < vectors; j++)
                    sums[i][j] = add_product(word, weights[j], sums[i][j]);
            }
        }
        if ((left -= length) == 0) break;
        k = s->gemm->a_taps[++tap];
        length = smaller(left, s->gemm->depth);
    }
    s->ahead = ahead;
}

INLINE void accumulate(word_product *add_product, int rows, int vectors, sweep *s, int64_t row,
                       vec sums[TILE_ROWS][TILE_VECTORS]) {
    accumulate_from(false, add_product, rows, vectors, s, row, sums);
}

INLINE void begin_block(sweep *s, int64_t done) {
    const gc_gemm *gemm = s->gemm;
    int64_t left = gemm->taps * gemm->depth - done, offset = done % gemm->depth;
    s->depth = smaller(gemm->block_depth, left);
    s->first_tap = done / gemm->depth;
    s->first_word = gemm->a_taps[s->first_tap] + offset;
    s->first_length = smaller(s->depth, gemm->depth - offset);
    s->is_first = done == 0;
    bool is_last = s->depth == left;
    const float *bias = resolve(s->run, gemm->bias), *residual = resolve(s->run, gemm->residual);
    s->bias = bias && s->is_first ? bias + s->channel : NULL;
    s->residual = residual && is_last ? residual + s->corner : NULL;
    s->activation = is_last ? gemm->activation.op : GC_OP_NONE;
}

INLINE void multiply_panel(tile_function *const tiles[6][4], int most_rows, bool is_short, sweep *s,
                           int64_t row_begin, int64_t row_end) {
    const gc_gemm *gemm = s->gemm;
    int64_t k = gemm->taps * gemm->depth, width = panel_width(gemm->n, s->column);
    int64_t tile_count = divide_up(row_end - row_begin, most_rows);
    int64_t row_words = width >> is_short;
    s->b = (const float *)resolve(s->run, gemm->b) + (panel_start(k, gemm->n, s->batch, s->column) >> is_short);
    s->columns = smaller(width, gemm->n - s->column);
    s->corner = gemm->c_batches[s->batch] + s->column;
    s->channel = s->batch * gemm->n + s->column;
    s->c = (float *)resolve(s->run, gemm->c) + s->corner;
    s->ahead.step = smaller(CACHE_LINE, divide_up(row_words * (int64_t)sizeof(float), tile_count));
    for (int64_t done = 0; done < k; done += s->depth, s->b += s->depth * row_words) {
        begin_block(s, done);
        int64_t bytes = s->depth * row_words * (int64_t)sizeof(float);
        for (int i = 0; i < STREAMS; i++) s->ahead.places[i] = (uintptr_t)s->b + bytes + bytes / STREAMS * i;
        for (int64_t row = row_begin, end; row < row_end; row = end) {
            int64_t left = row_end - row, rows = next_tile_rows(left, most_rows);
            end = row + (left > 2 * most_rows ? (left / most_rows - 1) * most_rows : rows);
            tiles[rows - 1][width / LANES - 1](s, row, end);
        }
    }
}

INLINE void multiply_blocks(tile_function *const tiles[6][4], int most_rows, bool is_short,
                            const gc_gemm *gemm, const run_state *run, int64_t begin, int64_t end) {
    int64_t down = divide_up(gemm->m, gemm->block_rows), across = divide_up(gemm->n, gemm->block_columns);
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / (down * across), block = unit % (down * across);
        int64_t row = (gemm->columns_first ? block % down : block / across) * gemm->block_rows;
        int64_t column = (gemm->columns_first ? block / down : block % across) * gemm->block_columns;
        sweep s = {.gemm = gemm, .run = run, .batch = batch, .a_rows = gemm->a_rows, .c_rows = gemm->c_rows};
        s.low = gemm->activation.arguments[0];
        s.high = gemm->activation.arguments[1];
        s.a = (const float *)resolve(run, gemm->a) + gemm->a_batches[batch];
        for (s.column = column; s.column < smaller(column + gemm->block_columns, gemm->n);
             s.column += TILE_COLUMNS)
            multiply_panel(tiles, most_rows, is_short, &s, row, smaller(row + gemm->block_rows, gemm->m));
    }
}

/* Defines the table `name`, with a function for each size of tile up to 6 rows by 4 vectors.
 * Sizes beyond `most_rows` or the instruction set's width are empty, and never called. */
#define TILE_TABLE(name, most_rows, tile, product)                     \
    TILES(name, most_rows, tile, product, 1)                           \
    TILES(name, most_rows, tile, product, 2)                           \
    TILES(name, most_rows, tile, product, 3)                           \
    TILES(name, most_rows, tile, product, 4)                           \
    TILES(name, most_rows, tile, product, 5)                           \
    TILES(name, most_rows, tile, product, 6)                           \
    static tile_function *const name[6][4] = {                         \
        TILE_NAMES(name, 1), TILE_NAMES(name, 2), TILE_NAMES(name, 3), \
        TILE_NAMES(name, 4), TILE_NAMES(name, 5), TILE_NAMES(name, 6), \
    };
#define PRODUCT_KERNEL(name, most_rows, tile, product)                                    \
    TILE_TABLE(name##_tiles, most_rows, tile, product)                                    \
    static void name(const void *arguments, run_state *run, int64_t begin, int64_t end) { \
        multiply_blocks(name##_tiles, most_rows, false, arguments, run, begin, end);      \
    }
#define TILE_NAMES(name, rows) {name##_##rows##_1, name##_##rows##_2, name##_##rows##_3, name##_##rows##_4}
#define TILES(...) TILE(__VA_ARGS__, 1) TILE(__VA_ARGS__, 2) TILE(__VA_ARGS__, 3) TILE(__VA_ARGS__, 4)
#define TILE(name, most_rows, tile, product, rows, vectors)                     \
    static void name##_##rows##_##vectors(sweep *s, int64_t row, int64_t end) { \
        if (rows > most_rows || vectors > TILE_VECTORS) return;                 \
        for (; row < end; row += rows) tile(product, rows, vectors, s, row);    \
    }
