/* The kernels for weights in blocks: rounding an input, and the products of rounded and of exact inputs. */
#pragma once

#include "block_tiles.h"

#define SLAB_DEPTH 256 /* of a panel, as floats, which then stays in the first-level cache */
#define FEW_ROWS 2     /* that are quicker with the steps converted anew for each */

static void gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end);

/* The largest magnitude. It is found among the floats' bits, where a NaN is above all else. */
INLINE float peak_of(const float *values, int64_t count) {
    ivec peaks = {0};
    for (int64_t at = 0; at < count; at += LANES) {
        ivec sizes = (ivec)absolute(load(values + at));
        peaks = (ivec)choose(sizes > peaks, (vec)sizes, (vec)peaks);
    }
    unrolled_for (int round = 1; round < LANES; round *= 2) {
        ivec lower = (ivec)interleave((vec)peaks, (vec)peaks, false);
        ivec upper = (ivec)interleave((vec)peaks, (vec)peaks, true);
        peaks = (ivec)choose(lower > upper, (vec)lower, (vec)upper);
    }
    return ((vec)peaks)[0];
}

typedef int8_t run_of_bytes __attribute__((vector_size(16)));
typedef int16_t run_of_shorts __attribute__((vector_size(32)));

/* Of each eight bytes, or each four, the even ones and then the odd ones. */
INLINE run_of_bytes parted_by_eights(run_of_bytes x) {
    return (run_of_bytes){x[0], x[2],  x[4],  x[6],  x[1], x[3],  x[5],  x[7],
                          x[8], x[10], x[12], x[14], x[9], x[11], x[13], x[15]};
}

INLINE run_of_bytes parted_by_fours(run_of_bytes x) {
    return (run_of_bytes){x[0], x[2],  x[1], x[3],  x[4],  x[6],  x[5],  x[7],
                          x[8], x[10], x[9], x[11], x[12], x[14], x[13], x[15]};
}

/* Stores 16 rounded inputs, and gives the place for the next. */
INLINE float *store_run(gc_input_form form, run_of_bytes bytes, float *to) {
    if (form == GC_PARTED_SHORTS) {
        run_of_shorts shorts = __builtin_convertvector(parted_by_fours(bytes), run_of_shorts);
        memcpy(to, &shorts, sizeof shorts);
        return to + sizeof shorts / sizeof *to;
    }
    if (form == GC_PARTED_BYTES) bytes = parted_by_eights(bytes);
    memcpy(to, &bytes, sizeof bytes);
    return to + sizeof bytes / sizeof *to;
}

/* Writes a group, and gives the place for the next. */
INLINE float *round_group(const float *values, int64_t count, float step, gc_input_form form, float *group) {
    vec sum = splat(0), divisor = splat(step == 0 ? 1 : step);
    float *next = group + GROUP_HEADER;
    for (const float *end = values + count; values < end; values += 16) {
        run_of_bytes bytes;
        unrolled_for (int at = 0; at < 16; at += LANES) {
            vec steps = clip(round_even(load(values + at) / divisor), -127, 127);
            steps = choose(steps == steps, steps, splat(0)); /* the group's step carries a NaN on */
            store_bytes((int8_t *)&bytes + at, low_bytes(__builtin_convertvector(steps, ivec)), LANES);
            sum += steps;
        }
        next = store_run(form, bytes, next);
    }
    group[0] = step;
    group[1] = combine_lanes(GC_OP_ADD, sum);
    return next;
}

static void round_blocks_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    const gc_round_blocks job = *(const gc_round_blocks *)arguments;
    float *group = (float *)resolve(run, job.output) + begin * job.block_words;
    for (int64_t block = begin; block < end; block++) {
        const float *values = (const float *)resolve(run, job.input) + block * job.block_size;
        float step = peak_of(values, job.block_size) / 127;
        for (int64_t at = 0; at < job.block_size; at += job.group_size)
            group = round_group(values + at, job.group_size, step, job.form, group);
    }
}

/* Without this, GCC puts all of a group's additions last, and spills every product. */
INLINE vec added_now(vec sum) {
#ifdef __x86_64__
    __asm__("" : "+v"(sum));
#endif
    return sum;
}

INLINE vec add_nibble_products(vec steps, vec inputs, vec sum) {
    return added_now((vec)((svec)sum + (svec)multiply_byte_pairs((ivec)steps, (ivec)inputs)));
}

/* The instruction that multiplies bytes would saturate on steps of 8 bits. */
INLINE vec add_short_products(vec steps, vec inputs, vec sum) {
    return added_now((vec)((ivec)sum + multiply_pairs((ivec)steps, (ivec)inputs)));
}

static const multiplier by_nibbles = {add_nibble_products, .bits = 4, .is_split = true, .in_shorts = true};
static const multiplier by_shorts = {add_short_products, .bits = 8, .is_split = true};
ROUNDED_KERNEL(rounded_block_gemm_kernel, by_nibbles, by_shorts)

/* The step at `place` in each lane's word. */
INLINE vec step_in(int bits, vec word, int place) {
    return to_floats((ivec)((uvec)word >> place * bits & ((1 << bits) - 1)));
}

/* One row of floats, with each step converted in a register. */
INLINE void exact_row(int bits, int vectors, const block_panel *panel, int64_t row) {
    const gc_block_gemm *product = panel->product;
    const float *a = (const float *)resolve(panel->run, product->gemm.a) + product->gemm.a_rows[row];
    const float *b = panel->steps;
    vec results[TILE_VECTORS] = {0};
    for (int64_t block = 0; block < product->blocks; block++) {
        vec offsets[TILE_VECTORS], sums[TILE_VECTORS][2] = {0};
        unrolled_for (int j = 0; j < vectors; j++) offsets[j] = block_offsets(panel, block, j);
        fetch_ahead(panel->scales + block * panel->width, vectors * LANES);
        for (const float *end = a + product->block_size; a < end; a += 32 / bits, b += panel->width) {
            fetch_ahead(b, vectors * LANES);
            unrolled_for (int place = 0; place < 32 / bits; place++) {
                unrolled_for (int j = 0; j < vectors; j++) {
                    vec centred = step_in(bits, load(b + j * LANES), place) - offsets[j];
                    sums[j][place % 2] = multiply_add(centred, splat(a[place]), sums[j][place % 2]);
                }
            }
        }
        unrolled_for (int j = 0; j < vectors; j++)
            results[j] = multiply_add(sums[j][0] + sums[j][1], block_scales(panel, block, j), results[j]);
    }
    finish_block_tile(panel, row, 1, (float *)results);
}

/* Writes `depth` rows of a panel's weights as floats, from row `first` on. Both are multiples of 16. */
INLINE void convert_slab(int bits, const block_panel *panel, int64_t first, int64_t depth, float *slab) {
    int64_t width = panel->width, per_word = 32 / bits;
    for (int64_t k = 0; k < depth; k += 16) {
        int64_t block = (first + k) / panel->product->block_size;
        for (int j = 0; j < width / LANES; j++) {
            vec scale = block_scales(panel, block, j), offset = block_offsets(panel, block, j);
            const float *words = panel->steps + (first + k) / per_word * width + j * LANES;
            unrolled_for (int i = 0; i < 16; i++) {
                vec step = step_in(bits, load(words + i / per_word * width), i % per_word);
                store(slab + (k + i) * width + j * LANES, (step - offset) * scale);
            }
        }
    }
}

INLINE gc_ref advanced(gc_ref floats, int64_t count) {
    if (floats.base || floats.offset) floats.offset += count * (int64_t)sizeof(float);
    return floats;
}

/* Many rows of floats. The float32 kernel multiplies them by one slab after another. */
INLINE void exact_rows(int bits, const block_panel *panel, int64_t begin, int64_t end) {
    const gc_gemm *gemm = &panel->product->gemm;
    _Alignas(CACHE_LINE) float slab[SLAB_DEPTH * TILE_COLUMNS];
    gc_gemm part = *gemm;
    part.b = (gc_ref){.offset = (int64_t)(uintptr_t)slab};
    part.c = advanced(gemm->c, panel->column);
    part.bias = advanced(gemm->bias, panel->column);
    part.residual = advanced(gemm->residual, panel->column);
    part.a_rows += begin;
    part.c_rows += begin;
    part.m = part.block_rows = end - begin;
    part.n = part.block_columns = panel->columns;
    for (int64_t done = 0; done < gemm->depth; done += SLAB_DEPTH) {
        part.a = advanced(gemm->a, done);
        part.depth = part.block_depth = smaller(SLAB_DEPTH, gemm->depth - done);
        part.activation.op = done + part.depth == gemm->depth ? gemm->activation.op : GC_OP_NONE;
        convert_slab(bits, panel, done, part.depth, slab);
        gemm_kernel(&part, (run_state *)panel->run, 0, 1);
        part.bias = (gc_ref){0};
        part.residual = part.c;
    }
}

INLINE void exact_panel(int bits, const block_panel *panel, int64_t begin, int64_t end) {
    if (end - begin > FEW_ROWS || panel->width < TILE_COLUMNS) return exact_rows(bits, panel, begin, end);
    for (int64_t row = begin; row < end; row++) exact_row(bits, TILE_VECTORS, panel, row);
}

static void exact_panel_4(const block_panel *panel, int64_t begin, int64_t end) {
    exact_panel(4, panel, begin, end);
}

static void exact_panel_8(const block_panel *panel, int64_t begin, int64_t end) {
    exact_panel(8, panel, begin, end);
}

static void block_gemm_kernel(const void *arguments, run_state *run, int64_t begin, int64_t end) {
    multiply_panels(exact_panel_4, exact_panel_8, arguments, run, begin, end);
}
