/* Exact products of bytes, on processors that have no instruction for them.
 *
 * The quick instruction adds two products in 16 bits, which large weights would overflow. But most weights
 * are small. So a survey finds the quickest way that is safe for each word of a panel's depth, whatever bytes
 * it may meet. Integers can be added in any order, so a tile then takes the words of each way together. */
#pragma once

#include "integer_gemm.h"

#define BYTE_TILE_ROWS 4 /* which leaves registers for two words of the weights */
#define MOST_WEIGHT 128  /* 255 times this fits 16 bits */

typedef enum {
    TWO_WORDS, /* a word and the next share their 16-bit sums */
    ONE_WORD,
    WIDENED, /* the bytes are first widened to 16 bits */
    WAYS
} way;

/* A panel's order is the count of words for each way, and then those words. */
typedef struct {
    int32_t number, tap, offset; /* the last two find it in a row of the left factor */
} word_place;

INLINE int32_t *order_of(const run_state *run, gc_ref orders, int64_t k, int64_t panel) {
    return (int32_t *)resolve(run, orders) + panel * (1 + k) * GC_ORDER_WORDS;
}

INLINE svec even_weights(vec word) { return (svec)((uvec)word << 8) >> 8; }
INLINE svec odd_weights(vec word) { return (svec)word >> 8; }
INLINE ivec add_halves(svec x) { return multiply_pairs((ivec)x, (ivec)((svec){0} + 1)); }

/* Whether some rows of a panel can share their 16-bit sums. The worst bytes are 255 for the weights of one
 * sign, and 0 for the others. */
INLINE bool can_share(const float *words, int rows, int64_t width) {
    svec too_large = {0};
    for (int64_t at = 0; at < width; at += LANES) {
        svec positive = {0}, all = {0};
        for (int i = 0; i < rows; i++) {
            vec word = load(words + i * width + at);
            svec even = even_weights(word), odd = odd_weights(word);
            positive += (even & (even > 0)) + (odd & (odd > 0));
            all += even + odd;
        }
        too_large |= (positive > MOST_WEIGHT) | (positive - all > MOST_WEIGHT);
    }
    svec none = {0};
    return memcmp(&too_large, &none, sizeof none) == 0;
}

/* Lists the words that go the `wanted` way, and gives their count. */
static int32_t list_words(word_place *list, way wanted, const gc_survey *survey, const float *panel,
                          int64_t width) {
    int32_t count = 0;
    for (int32_t tap = 0; tap < survey->taps; tap++) {
        for (int32_t offset = 0; offset < survey->depth;) {
            int32_t number = tap * survey->depth + offset;
            const float *words = panel + number * width;
            bool has_next = offset + 1 < survey->depth;
            way best = has_next && can_share(words, 2, width) ? TWO_WORDS
                       : can_share(words, 1, width)           ? ONE_WORD
                                                              : WIDENED;
            if (best == wanted) list[count++] = (word_place){number, tap, offset};
            offset += best == TWO_WORDS ? 2 : 1;
        }
    }
    return count;
}

static void survey_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_survey *survey = arguments;
    int64_t k = survey->taps * survey->depth, n = survey->n, panels = divide_up(n, TILE_COLUMNS);
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t batch = unit / panels, column = unit % panels * TILE_COLUMNS, width = panel_width(n, column);
        const float *panel = (const float *)resolve(run, survey->packed) + panel_start(k, n, batch, column);
        float *sums = (float *)resolve(run, survey->sums) + batch * n + column;
        for (int64_t at = 0; at < width; at += LANES) {
            ivec total = {0};
            for (int64_t i = 0; i < k; i++) {
                vec word = load(panel + i * width + at);
                total += add_halves(even_weights(word) + odd_weights(word));
            }
            store_up_to(sums + at, (vec)total, n - column - at);
        }
        if (!resolve(run, survey->orders)) continue;
        int32_t *counts = order_of(run, survey->orders, k, unit);
        word_place *list = (word_place *)(counts + WAYS);
        for (way each = 0; each < WAYS; list += counts[each++])
            counts[each] = list_words(list, each, survey, panel, width);
    }
}

/* Each of these multiplies the word at `a` by the vector of words at `b`, in a panel of the given width. */
typedef ivec word_multiplier(const float *a, const float *b, int64_t width);

INLINE svec pair_sums(const float *a, const float *b) {
    return (svec)multiply_byte_pairs((ivec)repeat_word(a), (ivec)load(b));
}

INLINE ivec two_words(const float *a, const float *b, int64_t width) {
    return add_halves(pair_sums(a, b) + pair_sums(a + 1, b + width));
}

INLINE ivec one_word(const float *a, const float *b, int64_t width) {
    (void)width;
    return add_halves(pair_sums(a, b));
}

INLINE ivec widened_word(const float *a, const float *b, int64_t width) {
    (void)width;
    typedef uint16_t unsigned_shorts __attribute__((vector_size(sizeof(vec))));
    unsigned_shorts bytes = (unsigned_shorts)repeat_word(a);
    return multiply_pairs((ivec)(bytes & 0xff), (ivec)even_weights(load(b))) +
           multiply_pairs((ivec)(bytes >> 8), (ivec)odd_weights(load(b)));
}

/* Left to itself, GCC starts all of a tile's products before it adds any, and runs out of registers. */
INLINE ivec finished(ivec sum) {
#ifdef __x86_64__
    __asm__("" : "+v"(sum));
#endif
    return sum;
}

INLINE void add_word(word_multiplier *multiply, int rows, int vectors, const float *a[TILE_ROWS], size_t k,
                     const float *panel, size_t number, ivec sums[TILE_ROWS][TILE_VECTORS]) {
    const float *b = panel + number * vectors * LANES;
    each_sum (i, j) sums[i][j] = finished(sums[i][j] + multiply(a[i] + k, b + j * LANES, vectors * LANES));
}

/* The loop is as long as the processor can decode in time, so a product without taps looks none up. */
INLINE void sum_words(word_multiplier *multiply, int rows, int vectors, const sweep *s,
                      const float *a[TILE_ROWS], const word_place *word, const word_place *end,
                      ivec sums[TILE_ROWS][TILE_VECTORS]) {
    const int64_t *a_taps = s->gemm->a_taps;
    if (s->gemm->taps == 1 && a_taps[0] == 0) {
        for (; word != end; word++)
            add_word(multiply, rows, vectors, a, word->number, s->b, word->number, sums);
    } else {
        for (; word != end; word++)
            add_word(multiply, rows, vectors, a, a_taps[word->tap] + word->offset, s->b, word->number, sums);
    }
}

/* A tile's share of the next panel, all at once, as the loops have no time to spare. */
INLINE void fetch_share(sweep *s) {
    int64_t bytes = divide_up(s->depth * s->ahead.step, STREAMS);
    unrolled_for (int i = 0; i < STREAMS; i++) {
        uintptr_t place = s->ahead.places[i], end = place + bytes;
        for (; place < end; place += CACHE_LINE) __builtin_prefetch((const void *)place, 0, 1);
        s->ahead.places[i] = end;
    }
}

INLINE void sum_in_order(int rows, int vectors, sweep *s, int64_t row, vec sums[TILE_ROWS][TILE_VECTORS]) {
    const gc_integer_gemm *product = (const gc_integer_gemm *)s->gemm;
    int64_t panel = s->batch * divide_up(s->gemm->n, TILE_COLUMNS) + s->column / TILE_COLUMNS;
    const int32_t *counts = order_of(s->run, product->orders, s->depth, panel);
    const word_place *doubles = (const word_place *)(counts + WAYS), *singles = doubles + counts[TWO_WORDS];
    const word_place *large = singles + counts[ONE_WORD], *end = large + counts[WIDENED];
    const float *a[TILE_ROWS];
    unrolled_for (int i = 0; i < rows; i++) a[i] = s->a + s->a_rows[row + i];
    fetch_share(s);
    ivec totals[TILE_ROWS][TILE_VECTORS] = {0};
    sum_words(two_words, rows, vectors, s, a, doubles, singles, totals);
    sum_words(one_word, rows, vectors, s, a, singles, large, totals);
    sum_words(widened_word, rows, vectors, s, a, large, end, totals);
    each_sum (i, j) sums[i][j] = (vec)totals[i][j];
}

PRODUCT_KERNEL(integer_gemm_kernel, BYTE_TILE_ROWS, integer_tile, sum_in_order)
