/* Products with weights in blocks of 4 or 8 bits: their panels, and the tiles that multiply them as integers.
 *
 * Each lane of a vector is a column, and holds a word of that column's consecutive steps. So nothing is
 * ever summed across lanes, and the same layout serves one row and many. */
#pragma once

#include "gemm.h"

#define BLOCK_ROWS 4
#define GROUP_HEADER 2         /* words before a rounded group's bytes: its step, and their sum */
#define PREFETCH_DISTANCE 4096 /* bytes */

/* Some of one panel's columns. Each pointer is at the first of them, in rows of `width` words. */
typedef struct {
    const gc_block_gemm *product;
    const run_state *run;
    const float *steps, *scales, *offsets;
    int64_t column, columns, width;
} block_panel;

typedef void panel_function(const block_panel *panel, int64_t row_begin, int64_t row_end);

INLINE block_panel panel_at(const gc_block_gemm *product, const run_state *run, int64_t column) {
    int64_t n = product->gemm.n, blocks = product->blocks;
    int64_t words = blocks * product->block_size * product->bits / 32, offset_words = 0;
    if (product->offset_form == GC_FLOAT_OFFSETS) offset_words = blocks;
    if (product->offset_form == GC_BYTE_OFFSETS) offset_words = divide_up(blocks, 4);
    return (block_panel){
        .product = product,
        .run = run,
        .steps = (const float *)resolve(run, product->gemm.b) + panel_start(words, n, 0, column),
        .scales = (const float *)resolve(run, product->scales) + panel_start(blocks, n, 0, column),
        .offsets = (const float *)resolve(run, product->offsets) + panel_start(offset_words, n, 0, column),
        .column = column,
        .columns = smaller(TILE_COLUMNS, n - column),
        .width = panel_width(n, column),
    };
}

/* One vector of a panel. The last panel, if it is narrow, is taken a vector at a time. */
INLINE block_panel vector_of(block_panel panel, int64_t at) {
    panel.steps += at;
    panel.scales += at;
    if (panel.product->offset_form != GC_ONE_OFFSET) panel.offsets += at;
    panel.column += at;
    panel.columns = smaller(LANES, panel.columns - at);
    return panel;
}

INLINE vec block_scales(const block_panel *panel, int64_t block, int vector) {
    return load(panel->scales + block * panel->width + vector * LANES);
}

INLINE vec block_offsets(const block_panel *panel, int64_t block, int vector) {
    gc_offset_form form = panel->product->offset_form;
    if (form == GC_ONE_OFFSET) return splat(*panel->offsets);
    if (form == GC_FLOAT_OFFSETS) return load(panel->offsets + block * panel->width + vector * LANES);
    uvec four = (uvec)load(panel->offsets + (block >> 2) * panel->width + vector * LANES);
    return to_floats((ivec)(four >> (block & 3) * 8 & 0xff));
}

/* The weights of one row come from main memory, and the processor's own prefetching stops at each page. */
INLINE void fetch_ahead(const float *from, int64_t words) {
    for (int64_t at = 0; at < words * (int64_t)sizeof(float); at += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)from + PREFETCH_DISTANCE + at));
}

/* Adds the bias and the residual to a tile's sums, which are rows of TILE_COLUMNS, and stores them. */
SHARED void finish_block_tile(const block_panel *panel, int64_t row, int rows, float *sums) {
    const gc_gemm *gemm = &panel->product->gemm;
    const float *bias = resolve(panel->run, gemm->bias), *residual = resolve(panel->run, gemm->residual);
    const int64_t *c_rows = gemm->c_rows + row, columns = panel->columns;
    float *c = (float *)resolve(panel->run, gemm->c) + panel->column, staged[BLOCK_ROWS * TILE_COLUMNS];
    bool is_staged = gemm->activation.op != GC_OP_NONE;
    for (int i = 0; i < rows; i++) {
        for (int64_t at = 0, left = columns; left > 0; at += LANES, left -= LANES) {
            vec sum = load(sums + i * TILE_COLUMNS + at);
            if (bias) sum += load_up_to(bias + panel->column + at, left);
            if (residual) sum += load_up_to(residual + c_rows[i] + panel->column + at, left);
            store_up_to(is_staged ? staged + i * columns + at : c + c_rows[i] + at, sum, left);
        }
    }
    if (is_staged) activate_and_store(&gemm->activation, staged, rows, columns, c, c_rows);
}

/* How an instruction set multiplies a word of steps by rounded inputs. */
typedef struct {
    word_product *add_products;
    int bits;
    bool is_split;  /* its even steps meet one word of inputs, and its odd steps the next */
    bool in_shorts; /* the sums are pairs of int16, which hold a group's products of 4 bits */
} multiplier;

INLINE int64_t input_words(multiplier how, int64_t count) {
    return count * how.bits / 32 * (1 + how.is_split);
}

/* The exact products of one group of each row with the steps at `b`. A group is one or two runs of 16. */
INLINE void sum_group(multiplier how, int rows, int vectors, const float *const *a, int64_t at,
                      const float *b, int64_t width, bool is_long, vec sums[BLOCK_ROWS][TILE_VECTORS]) {
    int words = input_words(how, 32);
    unrolled_for (int word = 0; word < words; word++) {
        if (word == words / 2 && !is_long) break;
        uvec steps[TILE_VECTORS];
        unrolled_for (int j = 0; j < vectors; j++) {
            steps[j] = (uvec)load(b + (how.is_split ? word / 2 : word) * width + j * LANES);
            if (how.is_split)
                steps[j] = steps[j] >> word % 2 * how.bits & (how.bits == 4 ? 0x0f0f0f0f : 0x00ff00ff);
        }
        unrolled_for (int i = 0; i < rows; i++) {
            vec inputs = repeat_word(a[i] + at + word);
            unrolled_for (int j = 0; j < vectors; j++)
                sums[i][j] = how.add_products((vec)steps[j], inputs, sums[i][j]);
        }
    }
}

INLINE vec total_of(multiplier how, vec sum) {
    return to_floats(how.in_shorts ? multiply_pairs((ivec)sum, (ivec)((svec){0} + 1)) : (ivec)sum);
}

/* A tile of `rows`, of which the first `used` exist and the others repeat the last. Groups are of `size`. */
INLINE void rounded_tile(multiplier how, int rows, int vectors, int64_t size, const block_panel *panel,
                         int64_t row, int used) {
    const gc_block_gemm *product = panel->product;
    const float *a[BLOCK_ROWS], *b = panel->steps, *inputs = resolve(panel->run, product->gemm.a);
    unrolled_for (int i = 0; i < rows; i++) a[i] = inputs + product->gemm.a_rows[row + smaller(i, used - 1)];
    int64_t width = vectors == TILE_VECTORS ? TILE_COLUMNS : panel->width;

    vec results[BLOCK_ROWS][TILE_VECTORS] = {0};
    for (int64_t block = 0, done = 0, at = 0; block < product->blocks;) {
        if (rows == 1) {
            fetch_ahead(b, how.bits * vectors * LANES);
            fetch_ahead(panel->scales + block * width, vectors * LANES);
        }
        vec sums[BLOCK_ROWS][TILE_VECTORS] = {0};
        sum_group(how, rows, vectors, a, at + GROUP_HEADER, b, width, size == 32, sums);
        unrolled_for (int j = 0; j < vectors; j++) {
            vec scale = block_scales(panel, block, j), offset = block_offsets(panel, block, j);
            unrolled_for (int i = 0; i < rows; i++) {
                vec centred = multiply_add(-offset, splat(a[i][at + 1]), total_of(how, sums[i][j]));
                results[i][j] = multiply_add(centred, scale * a[i][at], results[i][j]);
            }
        }
        at += GROUP_HEADER + input_words(how, size);
        b += size * how.bits / 32 * width;
        done += size;
        if (done == product->block_size) {
            block++;
            done = 0;
        }
    }
    finish_block_tile(panel, row, used, (float *)results);
}

INLINE void rounded_rows(multiplier how, int vectors, int64_t size, const block_panel *panel, int64_t row,
                         int64_t end) {
    for (; end - row > 2; row += BLOCK_ROWS)
        rounded_tile(how, BLOCK_ROWS, vectors, size, panel, row, smaller(BLOCK_ROWS, end - row));
    for (; row < end; row++) rounded_tile(how, 1, vectors, size, panel, row, 1);
}

/* A whole panel's tiles are compiled for each size of group, which makes them a tenth faster. */
INLINE void rounded_panel(multiplier how, const block_panel *panel, int64_t begin, int64_t end) {
    int64_t size = panel->product->group_size;
    if (panel->width < TILE_COLUMNS) {
        for (int64_t at = 0; at < panel->width; at += LANES) {
            block_panel narrow = vector_of(*panel, at);
            rounded_rows(how, 1, size, &narrow, begin, end);
        }
    } else if (size == 32) {
        rounded_rows(how, TILE_VECTORS, 32, panel, begin, end);
    } else {
        rounded_rows(how, TILE_VECTORS, 16, panel, begin, end);
    }
}

/* Does the units of a product, with a function for a panel of 4 bits and one for a panel of 8. */
INLINE void multiply_panels(panel_function *four, panel_function *eight, const gc_block_gemm *product,
                            const run_state *run, int64_t begin, int64_t end) {
    const gc_gemm *gemm = &product->gemm;
    int64_t down = divide_up(gemm->m, gemm->block_rows), across = divide_up(gemm->n, gemm->block_columns);
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t row = (gemm->columns_first ? unit % down : unit / across) * gemm->block_rows;
        int64_t first = (gemm->columns_first ? unit / down : unit % across) * gemm->block_columns;
        int64_t row_end = smaller(row + gemm->block_rows, gemm->m);
        for (int64_t at = first; at < smaller(first + gemm->block_columns, gemm->n); at += TILE_COLUMNS) {
            block_panel panel = panel_at(product, run, at);
            (product->bits == 4 ? four : eight)(&panel, row, row_end);
        }
    }
}

/* Defines the kernel `name`, from a multiplier for 4 bits and one for 8. */
#define ROUNDED_KERNEL(name, four, eight)                                                 \
    static void name##_4(const block_panel *panel, int64_t begin, int64_t end) {          \
        rounded_panel(four, panel, begin, end);                                           \
    }                                                                                     \
    static void name##_8(const block_panel *panel, int64_t begin, int64_t end) {          \
        rounded_panel(eight, panel, begin, end);                                          \
    }                                                                                     \
    static void name(const void *arguments, run_state *run, int64_t begin, int64_t end) { \
        multiply_panels(name##_4, name##_8, arguments, run, begin, end);                  \
    }
