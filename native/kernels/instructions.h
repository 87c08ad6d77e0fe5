/* One element-wise instruction, on `n` contiguous values. The result may be written over an operand.
 * Integers wrap on overflow, as the build passes -fwrapv. */
#pragma once

#include "functions.h"

#define EACH_VECTOR(expression)                                             \
    for (int64_t i = 0; i < n; i += LANES) {                                \
        vec a = load_up_to(lhs + i, n - i), b = load_up_to(rhs + i, n - i); \
        (void)b;                                                            \
        store_up_to(out + i, (expression), n - i);                          \
    }                                                                       \
    return

#define EACH_BUNDLE(curve)                                                                     \
    for (; n >= BUNDLE_VALUES; n -= BUNDLE_VALUES, lhs += BUNDLE_VALUES, out += BUNDLE_VALUES) \
        store_bundle(out, curve(load_bundle(lhs, BUNDLE_VALUES)), BUNDLE_VALUES);              \
    if (n) store_bundle(out, curve(load_bundle(lhs, n)), n);                                   \
    return

#define EACH(result_type, expression)                        \
    for (int64_t i = 0; i < n; i++) {                        \
        __auto_type a = lhs[i];                              \
        __auto_type b = rhs[i];                              \
        (void)b;                                             \
        ((result_type *)out)[i] = (result_type)(expression); \
    }                                                        \
    return

#define COMPARISONS                              \
    case GC_OP_EQUAL: EACH(uint8_t, a == b);     \
    case GC_OP_NOT_EQUAL: EACH(uint8_t, a != b); \
    case GC_OP_LESS: EACH(uint8_t, a < b);       \
    case GC_OP_LESS_EQUAL: EACH(uint8_t, a <= b)

static float float_modulo(float a, float b) {
    float remainder = fmodf(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

SHARED void float_instruction(const gc_instruction *instruction, float *out, const float *lhs,
                              const float *rhs, int64_t n) {
    float first = instruction->arguments[0], second = instruction->arguments[1];
    switch (instruction->op) {
        COMPARISONS;
    case GC_OP_ADD: EACH_VECTOR(a + b);
    case GC_OP_SUB: EACH_VECTOR(a - b);
    case GC_OP_MUL: EACH_VECTOR(a * b);
    case GC_OP_DIV: EACH_VECTOR(a / b);
    case GC_OP_FLOOR_DIV: EACH_VECTOR(round_down(a / b));
    case GC_OP_MAX: EACH_VECTOR(maximum(a, b));
    case GC_OP_MIN: EACH_VECTOR(minimum(a, b));
    case GC_OP_PRELU: EACH_VECTOR(leaky_relu(a, b));
    case GC_OP_NEG: EACH_VECTOR(-a);
    case GC_OP_ABS: EACH_VECTOR(absolute(a));
    case GC_OP_SIGN: EACH_VECTOR(sign(a));
    case GC_OP_FLOOR: EACH_VECTOR(round_down(a));
    case GC_OP_CEIL: EACH_VECTOR(-round_down(-a));
    case GC_OP_ROUND: EACH_VECTOR(round_even(a));
    case GC_OP_SQRT: EACH_VECTOR(square_root(a));
    case GC_OP_RECIPROCAL: EACH_VECTOR(1 / a);
    case GC_OP_EXP: EACH_BUNDLE(exponentials);
    case GC_OP_ERF: EACH_BUNDLE(error_functions);
    case GC_OP_TANH: EACH_BUNDLE(hyperbolic_tangents);
    case GC_OP_SIGMOID: EACH_BUNDLE(sigmoids);
    case GC_OP_CLIP: EACH_VECTOR(clip(a, first, second));
    case GC_OP_LEAKY_RELU: EACH_VECTOR(leaky_relu(a, splat(first)));
    case GC_OP_SWISH: EACH_BUNDLE(swishes);
    case GC_OP_HARD_SWISH: EACH_VECTOR(hard_swish(a));
    case GC_OP_GELU: EACH_BUNDLE(gelus);
    case GC_OP_GELU_TANH: EACH_BUNDLE(tanh_gelus);
    case GC_OP_ROUND_FLOAT16: EACH_VECTOR(from_float16(to_float16(a)));
    case GC_OP_ROUND_BFLOAT16: EACH_VECTOR(round_bfloat16(a));
    case GC_OP_QUANTIZE: EACH_VECTOR(quantize(a, first, second));
    case GC_OP_DEQUANTIZE: EACH_VECTOR((a - second) * first);
    case GC_OP_FMOD: EACH(float, fmodf(a, b));
    case GC_OP_MODULO: EACH(float, float_modulo(a, b));
    case GC_OP_POW: EACH(float, powf(a, b));
    case GC_OP_LOG: EACH(float, logf(a));
    case GC_OP_SIN: EACH(float, sinf(a));
    case GC_OP_COS: EACH(float, cosf(a));
    case GC_OP_ATAN: EACH(float, atanf(a));
    case GC_OP_SOFT_PLUS: EACH(float, (a > 0 ? a : 0) + log1pf(expf(-fabsf(a))));
    default: return;
    }
}

/* An activation, in place. */
INLINE void activate(const gc_instruction *activation, float *values, int64_t n) {
    if (activation->op != GC_OP_NONE) float_instruction(activation, values, values, values, n);
}

/* The processor traps on a divisor of 0, and on the lowest integer over -1. */
static int64_t integer_division(gc_op op, int64_t a, int64_t b, run_state *run) {
    if (b == 0) {
        fail(run, GC_DIVISION_BY_ZERO, 0, 0, 0);
        return 0;
    }
    int64_t quotient = b == -1 ? -a : a / b, remainder = a - quotient * b;
    bool floors = op == GC_OP_FLOOR_DIV || op == GC_OP_MODULO;
    bool step_down = floors && remainder != 0 && (remainder < 0) != (b < 0);
    return op == GC_OP_DIV || op == GC_OP_FLOOR_DIV ? quotient - step_down : remainder + step_down * b;
}

static int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    int64_t power = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base *= base)
        if (bits & 1) power *= base;
    return power;
}

static int64_t integer_bound(double bound) {
    return bound >= 0x1p63 ? INT64_MAX : bound >= -0x1p63 ? (int64_t)bound : INT64_MIN;
}

static void integer_instruction(const gc_instruction *instruction, void *out, const int64_t *lhs,
                                const int64_t *rhs, int64_t n, run_state *run) {
    gc_op op = instruction->op;
    int64_t low = integer_bound(instruction->arguments[0]), high = integer_bound(instruction->arguments[1]);
    switch (op) {
        COMPARISONS;
    case GC_OP_ADD: EACH(int64_t, a + b);
    case GC_OP_SUB: EACH(int64_t, a - b);
    case GC_OP_MUL: EACH(int64_t, a *b);
    case GC_OP_DIV:
    case GC_OP_FLOOR_DIV:
    case GC_OP_FMOD:
    case GC_OP_MODULO: EACH(int64_t, integer_division(op, a, b, run));
    case GC_OP_POW: EACH(int64_t, integer_power(a, b));
    case GC_OP_MAX: EACH(int64_t, a > b ? a : b);
    case GC_OP_MIN: EACH(int64_t, a < b ? a : b);
    case GC_OP_CLIP: EACH(int64_t, smaller(a < low ? low : a, high));
    case GC_OP_AND: EACH(int64_t, a &b);
    case GC_OP_OR: EACH(int64_t, a | b);
    case GC_OP_XOR: EACH(int64_t, a ^ b);
    case GC_OP_NOT: EACH(int64_t, ~a);
    case GC_OP_NEG: EACH(int64_t, -a);
    case GC_OP_ABS: EACH(int64_t, a < 0 ? -a : a);
    case GC_OP_SIGN: EACH(int64_t, (a > 0) - (a < 0));
    default: return;
    }
}

static void byte_instruction(gc_op op, void *out, const uint8_t *lhs, const uint8_t *rhs, int64_t n) {
    switch (op) {
    case GC_OP_AND: EACH(uint8_t, (a != 0) & (b != 0));
    case GC_OP_OR: EACH(uint8_t, (a != 0) | (b != 0));
    case GC_OP_XOR: EACH(uint8_t, (a != 0) ^ (b != 0));
    case GC_OP_NOT: EACH(uint8_t, a == 0);
    case GC_OP_FLIP_SIGN: EACH(uint8_t, a ^ 0x80);
    default: return;
    }
}

#define CONVERT(from_type, to_type, expression)      \
    for (int64_t i = 0; i < n; i++) {                \
        from_type a = ((const from_type *)in)[i];    \
        ((to_type *)out)[i] = (to_type)(expression); \
    }                                                \
    return

#define WIDEN_TO(to_type)                            \
    switch (from) {                                  \
    case GC_BOOL: CONVERT(uint8_t, to_type, a != 0); \
    case GC_INT8: CONVERT(int8_t, to_type, a);       \
    case GC_UINT8: CONVERT(uint8_t, to_type, a);     \
    case GC_INT16: CONVERT(int16_t, to_type, a);     \
    case GC_UINT16: CONVERT(uint16_t, to_type, a);   \
    case GC_INT32: CONVERT(int32_t, to_type, a);     \
    case GC_UINT32: CONVERT(uint32_t, to_type, a);   \
    default: CONVERT(int64_t, to_type, a);           \
    }

static void widen_halves(gc_type from, float *out, const uint16_t *in, int64_t n) {
    for (int64_t i = 0; i < n; i += LANES) {
        hvec x = load_halves(in + i, n - i);
        store_up_to(out + i, from == GC_FLOAT16 ? from_float16(x) : from_bfloat16(x), n - i);
    }
}

/* C leaves a float that does not fit an integer undefined. We take its low bits, as if through int64. */
static void convert_floats(gc_type to, void *out, const float *in, int64_t n) {
    if (to == GC_BOOL) {
        CONVERT(float, uint8_t, a != 0);
    }
    if (to == GC_INT64) {
        CONVERT(float, int64_t, fabsf(a) < 0x1p63f ? (int64_t)a : INT64_MIN);
    }
    for (int64_t i = 0; i < n; i += LANES) {
        vec x = load_up_to(in + i, n - i);
        if (to == GC_FLOAT16 || to == GC_BFLOAT16) {
            store_halves((uint16_t *)out + i, to == GC_FLOAT16 ? to_float16(x) : to_bfloat16(x), n - i);
        } else {
            ivec whole = __builtin_convertvector(choose(absolute(x) < 0x1p31f, x, splat(0)), ivec);
            store_bytes((uint8_t *)out + i, low_bytes(whole), n - i);
        }
    }
}

static void convert_integers(gc_type from, gc_type to, void *out, const void *in, int64_t n) {
    switch (to) {
    case GC_FLOAT32: WIDEN_TO(float);
    case GC_INT64: WIDEN_TO(int64_t);
    case GC_BOOL: CONVERT(int64_t, uint8_t, a != 0);
    case GC_INT8:
    case GC_UINT8: CONVERT(int64_t, uint8_t, a);
    case GC_INT16:
    case GC_UINT16: CONVERT(int64_t, uint16_t, a);
    default: CONVERT(int64_t, uint32_t, a);
    }
}

/* Floats become halves, bytes, booleans or int64. Integers become float32 or int64, and int64 any integer. */
static void convert(gc_type from, gc_type to, void *out, const void *in, int64_t n) {
    if (from == GC_FLOAT32) convert_floats(to, out, in, n);
    else if (from == GC_FLOAT16 || from == GC_BFLOAT16) widen_halves(from, out, in, n);
    else convert_integers(from, to, out, in, n);
}

static void select_floats(void *out, const uint8_t *condition, const float *lhs, const float *rhs,
                          int64_t n) {
    EACH(float, condition[i] ? a : b);
}

static void select_integers(void *out, const uint8_t *condition, const int64_t *lhs, const int64_t *rhs,
                            int64_t n) {
    EACH(int64_t, condition[i] ? a : b);
}

SHARED void execute(const gc_instruction *instruction, void *out, const void *const *slots, int64_t n,
                    run_state *run) {
    const void *first = slots[instruction->operands[0]], *second = slots[instruction->operands[1]];
    const void *third = slots[instruction->operands[2]];
    gc_op op = instruction->op;
    gc_type type = instruction->type;
    if (op == GC_OP_CONVERT) convert(type, instruction->result, out, first, n);
    else if (op == GC_OP_SELECT && type == GC_FLOAT32) select_floats(out, first, second, third, n);
    else if (op == GC_OP_SELECT) select_integers(out, first, second, third, n);
    else if (type == GC_FLOAT32) float_instruction(instruction, out, first, second, n);
    else if (type == GC_INT64) integer_instruction(instruction, out, first, second, n, run);
    else byte_instruction(op, out, first, second, n);
}
