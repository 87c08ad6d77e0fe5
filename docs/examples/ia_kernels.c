/* Gives the NNPI device a sine, which it lacks.
   Build: cc -shared -fPIC -O2 ia_kernels.c -lm -o ia_kernels.so */
#include <math.h>
#include <stddef.h>

#include "glowcfg_ia.h"

static int sine(const glowcfg_ia_tensor *inputs, int32_t input_count, const glowcfg_ia_tensor *output,
                const char *attributes) {
    (void)input_count, (void)attributes;
    const float *x = inputs[0].data;
    float *y = output->data;
    for (int64_t i = 0; i < output->count; i++) y[i] = sinf(x[i]);
    return 0;
}

const glowcfg_ia_kernel *glowcfg_ia_kernels_v1(void) {
    static const glowcfg_ia_kernel kernels[] = {
        {"Sin", GLOWCFG_IA_FLOAT32, sine},
        {NULL, 0, NULL},
    };
    return kernels;
}
