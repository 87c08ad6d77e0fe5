/* Custom IA kernels for glowcfg's emulated NNPI device, version 1. Copy this file into your project. */
#ifndef GLOWCFG_IA_H
#define GLOWCFG_IA_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    GLOWCFG_IA_FLOAT32,
    GLOWCFG_IA_FLOAT16,
    GLOWCFG_IA_INT8,
    GLOWCFG_IA_UINT8,
    GLOWCFG_IA_INT32,   /* the model's int64 tensors too */
    GLOWCFG_IA_BOOLEAN  /* one byte, 0 or 1 */
};

typedef struct {
    void *data;         /* row-major, and valid only during the call */
    int64_t count;      /* of elements */
    int64_t dims[6];
    int32_t rank;
    int32_t precision;
    float scale;        /* a quantized element q stands for scale * (q - offset); otherwise 1 and 0 */
    int32_t offset;
} glowcfg_ia_tensor;

typedef struct {
    const char *kind;   /* of node, as the report names it: "Relu" */
    int32_t precision;  /* of the node's first input */

    /* Fills output->data and returns 0. Any other status fails the request.
       `attributes` is a JSON object: {"alpha": 0.1} for a LeakyRelu.
       Several devices may call it at once. */
    int (*run)(const glowcfg_ia_tensor *inputs, int32_t input_count, const glowcfg_ia_tensor *output,
               const char *attributes);
} glowcfg_ia_kernel;

/* The one function that a library exports. Its list ends with an entry whose kind is NULL. */
const glowcfg_ia_kernel *glowcfg_ia_kernels_v1(void);

#ifdef __cplusplus
}
#endif

#endif
