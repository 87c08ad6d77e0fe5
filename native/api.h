/* All that Python sees of the C code. cffi reads this file, so it has no guards and no includes.
 *
 * Python settles every shape, stride and offset, and checks them against their buffers. The only
 * things left for C to check are those that depend on values: indices and integer divisors.
 * Strides and table entries count elements, unless they are named as bytes. */

#define GC_MAX_RANK 32
#define GC_MAX_SLOTS 32
#define GC_ORDER_WORDS 3
#define GC_WINDOW_CHANNELS 1024
#define GC_ATTENTION_SCORES 40960
#define GC_ROW_BLOCK 512
#define GC_ATTENTION_ROWS 48
#define GC_SLIDING_TAPS 7

typedef enum { GC_ISA_GENERIC, GC_ISA_AVX2, GC_ISA_AVX512 } gc_isa;

typedef enum {
    GC_FLOAT32, GC_FLOAT16, GC_BFLOAT16,
    GC_INT64, GC_BOOL, GC_INT8, GC_UINT8, GC_INT16, GC_UINT16, GC_INT32, GC_UINT32,
} gc_type;

/* The address `bases[base] + offset`. A run supplies the bases: the arena, its inputs and its outputs.
 * Base 0 is null, so it serves for weights, whose addresses are fixed, and for "none". */
typedef struct {
    int64_t base, offset;
} gc_ref;

typedef enum {
    GC_OP_NONE,
    GC_OP_CONVERT, /* to or from float32 or int64 */
    GC_OP_SELECT,
    GC_OP_EQUAL, GC_OP_NOT_EQUAL, GC_OP_LESS, GC_OP_LESS_EQUAL,
    GC_OP_ADD, GC_OP_SUB, GC_OP_MUL, GC_OP_DIV, GC_OP_FLOOR_DIV, GC_OP_FMOD, GC_OP_MODULO, GC_OP_POW,
    GC_OP_MAX, GC_OP_MIN, GC_OP_PRELU, GC_OP_AND, GC_OP_OR, GC_OP_XOR, GC_OP_NOT,
    GC_OP_NEG, GC_OP_ABS, GC_OP_SIGN, GC_OP_FLOOR, GC_OP_CEIL, GC_OP_ROUND, GC_OP_SQRT, GC_OP_RECIPROCAL,
    GC_OP_EXP, GC_OP_LOG, GC_OP_SIN, GC_OP_COS, GC_OP_ATAN, GC_OP_ERF, GC_OP_TANH, GC_OP_SIGMOID,
    GC_OP_SOFT_PLUS, GC_OP_CLIP, GC_OP_LEAKY_RELU, GC_OP_SWISH, GC_OP_HARD_SWISH, GC_OP_GELU, GC_OP_GELU_TANH,
    GC_OP_ROUND_FLOAT16, GC_OP_ROUND_BFLOAT16, /* the nearest value of that type, still as a float32 */
    GC_OP_QUANTIZE, GC_OP_DEQUANTIZE,          /* to and from whole steps, still as a float32 */
    GC_OP_FLIP_SIGN,                           /* between signed and unsigned bytes, 128 apart */
} gc_op;

/* One element-wise operation. `type` is that of the operands; those of a selection follow its condition. */
typedef struct {
    gc_op op;
    gc_type type, result;
    int operands[3];     /* slots */
    double arguments[2]; /* the bounds of a clip, the slope of a leaky ReLU, or a scale and an offset */
} gc_instruction;

/* A tensor of at least one axis, walked in row-major order. */
typedef struct {
    gc_ref data;
    int64_t element_bytes, rank;
    const int64_t *dims, *strides;
} gc_view;

/* Runs a program on each element. The inputs fill the first slots, each instruction fills the next,
 * and the last slot is the output; so with no instructions this is a copy. A unit is one element. */
typedef struct {
    const gc_view *inputs;
    const gc_instruction *program;
    int input_count, program_length;
    gc_view output;
} gc_map;

/* Copies words from matrices whose columns are contiguous to matrices whose rows are.
 * A unit is a vector's worth of one matrix's rows. */
typedef struct {
    gc_ref source, target;
    int64_t rows, columns, column_stride, row_stride; /* of the source, and of the target */
    const int64_t *source_batches, *target_batches;
} gc_transpose;

/* Lays out each [k, n] matrix as `gc_gemm` reads it: in panels of `gc_tile.columns`, with the last
 * padded to whole vectors. A unit is one panel.
 * A short layout keeps only the upper 16 bits of each word. Every two vectors then become one, with the first
 * in the lower halves of its lanes. So a row must have an even number of vectors. The source's rows or
 * its columns must be adjacent. */
typedef struct {
    gc_ref source, packed;
    int64_t k, n, column_stride;
    const int64_t *batches, *rows; /* no rows means that they are adjacent */
    bool is_short;
} gc_pack;

/* For each batch: c = activation(a * b + bias + residual).
 *
 * Row `i` of `a` is `taps` runs of `depth` values, at `a_batches[batch] + a_rows[i] + a_taps[tap]`,
 * which makes a convolution a product with no unfolded copy of the image.
 * A unit is one block of rows by columns.
 *
 * The factors are made of 32-bit words. Each is one float32 here, and in the variants below a pair of
 * bfloat16 or four bytes that are consecutive along the depth. */
typedef struct {
    gc_ref a, b, bias, residual, c; /* the residual is laid out like c */
    int64_t m, n, taps, depth;
    const int64_t *a_batches, *a_rows, *a_taps, *c_batches, *c_rows;
    int64_t block_rows, block_columns, block_depth;
    bool columns_first; /* consecutive units share their columns, instead of their rows */
    gc_instruction activation;
} gc_gemm;

/* `b` has the short layout. The results are those of `gc_gemm`, bit for bit. */
typedef gc_gemm gc_short_gemm;

typedef gc_gemm gc_bf16_gemm;

/* Reads packed signed bytes, and writes the int32 sum of each column. The optional `orders` get what
 * `gc_integer_gemm` must know of each panel: GC_ORDER_WORDS int32, and as many for each word of its depth.
 * A unit is one panel. */
typedef struct {
    gc_ref packed, sums, orders;
    int64_t n;
    int32_t taps, depth;
} gc_survey;

/* Unsigned bytes times signed bytes, exactly, in one block of the depth:
 * sum = a * b - a_offset * b_sums[column] - b_offsets[column] * (a_sums[row] - terms * a_offset).
 * `a_offset` is a byte and the rest are int32. Each pair of an offset and its sums is optional.
 * Without scales, c holds the sums. With them it holds bytes: round(clip(sum * scales + bias)) + c_offset.
 * If it `is_real`, it holds float32: activation(sum * scales + bias + residual). */
typedef struct {
    gc_gemm gemm;
    gc_ref orders, a_offset, b_sums, b_offsets, a_sums, scales;
    int32_t terms, c_offset;
    bool is_real;
} gc_integer_gemm;

typedef gc_integer_gemm gc_vnni_gemm; /* which needs no `orders` */

/* Writes the least and the greatest of each part of `size` floats, and of 0. A unit is one part. */
typedef struct {
    gc_ref input, ranges;
    int64_t size, part_size;
} gc_find_range;

/* Then makes bytes of those floats, with the float `scale` and the byte `zero` that span all the ranges.
 * A unit is one part. */
typedef struct {
    gc_find_range range;
    gc_ref output, scale, zero;
} gc_quantize;

typedef enum { GC_ONE_OFFSET, GC_BYTE_OFFSETS, GC_FLOAT_OFFSETS } gc_offset_form;

/* Floats times weights in `blocks` along the depth, where a step of 4 or 8 `bits` is scale * (step - offset).
 * There is one batch and one tap. The words of steps, the scales and the offsets are each packed in panels:
 * the offsets as floats, or as bytes with four blocks to a word, unless one float serves for all. */
typedef struct {
    gc_gemm gemm;
    gc_ref scales, offsets;
    gc_offset_form offset_form;
    int64_t bits, blocks, block_size, group_size;
} gc_block_gemm;

/* Parted inputs have first those that meet a word's even steps, and then those that meet its odd ones. */
typedef enum { GC_PLAIN_BYTES, GC_PARTED_BYTES, GC_PARTED_SHORTS } gc_input_form;

/* Rounds each block of floats to int8, in steps of its peak over 127. Each 16 or 32 of them form a group:
 * the step and their sum as floats, and then the integers. A unit is one block. */
typedef struct {
    gc_ref input, output;
    gc_input_form form;
    int64_t block_size, group_size, block_words;
} gc_round_blocks;

/* In these two, each row of `a` is such groups. For 4 bits they hold parted bytes. For 8 bits, the first
 * takes parted shorts and the second plain bytes. */
typedef gc_block_gemm gc_rounded_block_gemm;
typedef gc_block_gemm gc_vnni_block_gemm;

/* softmax(queries * keys * scale + mask) * values, with an optional mask whose lines are contiguous.
 * The kernel holds the scores of `rows` queries itself: the result of the first product and the left factor
 * of the second. A unit is one such block of one batch. Each product must be one unit for each batch.
 * Where more than GC_ATTENTION_SCORES are needed, each `grain` of units has `spilled_scores` in `spill`.
 * With `zeroes_nans`, weights that would be NaN are 0. */
typedef struct {
    gc_gemm scoring, mixing;
    gc_ref mask, spill;
    const int64_t *mask_batches, *mask_rows;
    int64_t rows, grain, spilled_scores;
    float scale;
    bool zeroes_nans;
} gc_attention;

/* The same for one query in each batch, as when a decoder makes a token. The keys and values are read where
 * they lie: each is a contiguous line, of `depth` or `width` values. The output is dense. A unit is one batch. */
typedef struct {
    gc_ref queries, keys, values, mask, output;
    const int64_t *query_batches, *key_batches, *value_batches, *mask_batches;
    int64_t key_count, depth, width, key_stride, value_stride;
    float scale;
    bool zeroes_nans;
} gc_single_attention;

/* activation(row * matrix + bias + residual) for each batch, with the matrix read where it lies: its rows, or
 * if it `is_turned` its columns, are contiguous lines `stride` apart. The output and the residual are dense.
 * A unit is GC_ROW_BLOCK columns of one batch. */
typedef struct {
    gc_ref row, matrix, bias, residual, output;
    const int64_t *row_batches, *matrix_batches;
    int64_t k, n, stride;
    bool is_turned;
    gc_instruction activation;
} gc_row_product;

/* Pools, depthwise convolutions and reductions over outer axes. A row folds `input[rows[row] + taps[t] + c]`
 * over the taps `t` of its set, which starts at `set_starts[sets[row]]` and ends where the next set starts.
 * Either each term is multiplied by `weights[weight_taps[t] + c]` and `bias[c]` is added, or a sum is
 * divided by the optional `divisors[row]`. A unit is one row of a block of GC_WINDOW_CHANNELS channels. */
typedef struct {
    gc_ref input, weights, bias, output;
    gc_op fold; /* add, multiply, maximum or minimum */
    int64_t channels, row_count;
    int64_t output_stride; /* from one row to the next */
    const int64_t *rows, *sets, *set_starts, *taps, *weight_taps, *divisors;
    gc_instruction activation;
} gc_window;

/* What a tensor holds: float32, or bytes that stand for `scale * (byte - offset)`. */
typedef struct {
    gc_type type;
    float scale, offset;
} gc_encoding;

/* How a window moves along one axis of an image, from `before` ahead of its start. */
typedef struct {
    int64_t inputs, outputs, taps, step, before;
} gc_slide;

/* A depthwise convolution of up to GC_SLIDING_TAPS down, and of 3, 5 or 7 across in steps of 1 or 2.
 * The weights are [taps, channels]. If there is no `input`, the kernel makes it as it goes:
 * it is the result of `expansion`, which has one batch and a row for each pixel.
 * A unit is `gc_tile.columns` channels of `band_rows` rows of one image. */
typedef struct {
    gc_gemm expansion;
    gc_ref input, weights, bias, output;
    gc_encoding input_encoding, output_encoding;
    gc_slide down, across;
    int64_t channels, band_rows;
    int64_t image_stride, row_stride, pixel_stride; /* of the input */
    int64_t output_stride;                          /* from one pixel to the next */
    gc_instruction activation;
} gc_sliding;

/* A dense image, whose channels are last and a multiple of 16. */
typedef struct {
    gc_ref data;
    int64_t height, width, channels;
} gc_image;

/* Transforms squares of the input into points, or points into squares of the convolution's output.
 * Squares are `size` apart, and the first starts `top` and `left` before the input. A unit is one square.
 * One that the transforms would spoil is computed directly, from the dense [outputs, 3, 3, inputs] filter. */
typedef struct {
    gc_image input, output;
    gc_ref points, filter, bias, residual;
    int size; /* 2 or 4 */
    bool is_output;
    int64_t top, left, squares_down, squares_across, first_square;
    int64_t square_stride, point_stride;
    gc_instruction activation;
} gc_winograd;

/* The kernels below work on contiguous lines of `length` elements, and a unit is one line. */

typedef struct {
    gc_ref input, output;
    gc_type type; /* float32 or int64 */
    gc_op fold;
    int64_t length, divisor;
} gc_reduce;

typedef struct {
    gc_ref input, output;
    gc_type type; /* float32 or int64 */
    int64_t length;
} gc_cumulative_sum;

typedef struct {
    gc_ref input, output;
    int64_t length;
    bool logarithm;
} gc_softmax;

typedef struct {
    gc_ref input, scale, bias, output;
    int64_t length;
    float epsilon;
} gc_layer_norm;

typedef struct {
    gc_ref input, values, positions;
    gc_type type; /* float32 or int64 */
    int64_t length, k;
    bool largest, nan_first;
} gc_top_k;

/* `count` tuples of `depth` int64 coordinates, each of which picks a slice from axes of the given sizes. */
typedef struct {
    gc_ref indices;
    int64_t count, depth, slice_bytes;
    const int64_t *sizes;
} gc_lookup;

/* The lookup is repeated on each consecutive block of the data. A unit is one slice of the output.
 * Data of one block may lie in two places: unless `first_bytes` is 0, what comes after those is at `rest`. */
typedef struct {
    gc_ref data, rest, output;
    int64_t first_bytes;
    gc_lookup lookup;
} gc_gather;

/* Updates `data` in place. Order matters, so there is one unit. */
typedef struct {
    gc_ref data, slices;
    gc_lookup lookup;
    gc_op fold;   /* none replaces, and works on any type */
    gc_type type; /* float32 or int64 */
} gc_scatter;

/* Copies int64 values, and fails at one that is below 0 or not below `limit`. A unit is one value. */
typedef struct {
    gc_ref input, output;
    int64_t limit;
} gc_range_check;

/* Makes float32 numbers from an int64 key, as the node Random defines them. A unit is one number. */
typedef struct {
    gc_ref key, output;
    int64_t key_length, stream;
    bool normal;
} gc_random;

/* Checks `count` int64 lengths or offsets of bags, and writes the `count + 1` edges between the bags.
 * After the last offset comes `index_count`. There is one unit. */
typedef struct {
    gc_ref bounds, edges;
    int64_t count, index_count;
    bool are_lengths;
} gc_bag_edges;

/* Sums the rows that each bag's indices name, times their optional weights, in float32. A unit is one bag.
 * Values of 32 or 16 bits are floats. Those of 8, 4 or 2 stand for `scale * value + offset`, with a scale
 * and an offset for each row, which lie `parameter_bytes` apart and need not be aligned. */
typedef struct {
    gc_ref table, scales, offsets, indices, edges, weights, output;
    int64_t rows, row_bytes, parameter_bytes, width, index_count, output_stride;
    int bits;
    bool half_parameters, half_sums, mean;
} gc_bags;

typedef enum {
    GC_MAP, GC_PACK, GC_GEMM, GC_INTEGER_GEMM, GC_WINDOW, GC_REDUCE, GC_CUMULATIVE_SUM, GC_SOFTMAX,
    GC_LAYER_NORM, GC_TOP_K, GC_GATHER, GC_SCATTER, GC_BAG_EDGES, GC_BAGS, GC_RANGE_CHECK, GC_RANDOM,
    GC_SLIDING, GC_WINOGRAD, GC_ATTENTION, GC_SINGLE_ATTENTION, GC_ROW_PRODUCT, GC_TRANSPOSE,
    GC_SURVEY, GC_FIND_RANGE, GC_QUANTIZE,
    GC_SHORT_GEMM, GC_BLOCK_GEMM, GC_ROUND_BLOCKS, GC_ROUNDED_BLOCK_GEMM,
    GC_VNNI_GEMM, GC_VNNI_BLOCK_GEMM, GC_BF16_GEMM, /* these need extensions of AVX-512 */
    GC_KERNEL_COUNT
} gc_kernel;

/* One kernel call. Threads share out its units, `grain` at a time. */
typedef struct {
    gc_kernel kernel;
    const void *arguments;
    int64_t units, grain;
} gc_step;

typedef enum {
    GC_OK, GC_INDEX_OUT_OF_RANGE, GC_OFFSET_OUT_OF_RANGE, GC_LENGTH_OUT_OF_RANGE, GC_DIVISION_BY_ZERO,
} gc_status;

typedef struct {
    int64_t step, value, lowest, highest;
} gc_fault;

/* The register tile of an instruction set's matrix product. */
typedef struct {
    int lanes, rows, columns;
} gc_tile;

/* For each image and class, takes up to `most` boxes whose score is above the threshold, best first, and
 * passes over any that overlaps one already taken by more than `overlap`. */
typedef struct {
    const float *lows, *highs; /* the corners, as [images, boxes, 2] */
    const float *scores;       /* [images, classes, boxes] */
    int64_t images, classes, boxes, most;
    float overlap, threshold;
    int64_t *ranking; /* room for a number for each box */
    int64_t *chosen;  /* room for [images * classes * most, 3]: the image, the class and the box */
} gc_suppression;

/* Gives how many boxes it chose. */
int64_t gc_suppress(const gc_suppression *job);

/* Writes where the flags are set, as [rank, count]. Exactly `count` must be, and the rank is at least 1. */
void gc_find(const bool *flags, const int64_t *dims, int64_t rank, int64_t count, int64_t *coordinates);

/* Numbers the distinct keys in the order in which they first appear. */
typedef struct {
    const uint64_t *keys;
    int64_t count, table_bits;
    int64_t *table;           /* zeros: 2 to the power of `table_bits`, which is more than `count` */
    int64_t *firsts, *groups; /* room for `count` each: where each group first appears, and each key's group */
} gc_grouping;

/* Gives how many groups there are. */
int64_t gc_group(const gc_grouping *job);

/* A hash of the bytes, to notice that they have changed. */
uint64_t gc_fingerprint(const char *data, int64_t bytes);

typedef struct gc_pool gc_pool;

bool gc_isa_supported(gc_isa isa);
bool gc_kernel_supported(gc_isa isa, gc_kernel kernel);
gc_tile gc_isa_tile(gc_isa isa);

/* `threads` counts the caller. A step that finds the pool busy with another run is done by its caller alone.
 * Returns null if memory runs out. */
gc_pool *gc_pool_create(int threads);
void gc_pool_destroy(gc_pool *pool);

/* Runs the steps in order. It stops after one that fails, and describes that in `fault`. */
gc_status gc_run(gc_isa isa, gc_pool *pool, const gc_step *steps, int64_t count, char *const *bases,
                 gc_fault *fault);
