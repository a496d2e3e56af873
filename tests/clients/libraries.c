/* Uses CLBlast or clFFT, as its argument says, and prints one of the results. */
#include "scene.h"
#include <clFFT.h>
#include <clblast_c.h>

enum { SIDE = 64 };

static float numbers[COUNT];

static cl_mem buffer(int seed) {
    for (int i = 0; i < COUNT; i++)
        numbers[i] = (float)(i * seed % 1009) / 1009 - 0.5f;
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, numbers, &status);
}

static void blas(cl_mem a, cl_mem b, cl_mem c) {
    const CLBlastLayout rows = CLBlastLayoutRowMajor;
    const CLBlastTranspose as_is = CLBlastTransposeNo;
    CHECK(CLBlastSaxpy(COUNT, 0.3f, a, 0, 1, b, 0, 1, &queue, NULL));
    CHECK(CLBlastSgemm(rows, as_is, as_is, SIDE, SIDE, SIDE, 1, a, 0, SIDE, b, 0, SIDE, 0.5f, c, 0, SIDE, &queue, NULL));
    CHECK(CLBlastSdot(COUNT, a, 0, b, 0, 1, c, 0, 1, &queue, NULL));
}

static void fft(cl_mem data) {
    const size_t lengths[] = {SIDE, SIDE};
    const clfftSetupData setup = {clfftVersionMajor, clfftVersionMinor, clfftVersionPatch, 0};
    clfftPlanHandle plan;
    CHECK(clfftSetup(&setup));
    CHECK(clfftCreateDefaultPlan(&plan, context, CLFFT_2D, lengths));
    CHECK(clfftEnqueueTransform(plan, CLFFT_FORWARD, 1, &queue, 0, NULL, NULL, &data, NULL, NULL));
    CHECK(clfftEnqueueTransform(plan, CLFFT_BACKWARD, 1, &queue, 0, NULL, NULL, &data, NULL, NULL));
}

int main(int argc, char **argv) {
    open_device();
    cl_mem data = buffer(17);
    if (argc > 1 && strcmp(argv[1], "clfft") == 0)
        fft(data);
    else
        blas(data, buffer(101), buffer(577));
    CHECK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, numbers, 0, NULL, NULL));
    printf("%g\n", numbers[0]);
    return 0;
}
