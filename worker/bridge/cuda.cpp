// Compiled only where libtorch has CUDA. Calling into libtorch_cuda also keeps the linker from
// dropping it, which would leave the program blind to GPUs.
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <c10/cuda/CUDAFunctions.h>

#include "guard.h"

using at::Tensor;

extern "C" {

// `name` lives as long as the process.
char* cctop_use_gpu(int index, const char** name, int* major_version, uint64_t* memory_bytes) {
  return guard([&] {
    c10::cuda::set_device(index);
    const cudaDeviceProp* gpu = at::cuda::getDeviceProperties(index);
    *name = gpu->name;
    *major_version = gpu->major;
    *memory_bytes = gpu->totalGlobalMem;
  });
}

// `out` receives the result and the three tensors that the backward pass needs.
char* cctop_flash_attention(const Tensor* query, const Tensor* key, const Tensor* value, const Tensor* starts,
                            int64_t longest, double dropout, Tensor** out) {
  return guard([&] {
    auto [mixed, log_sums, random_state, unused, debug_mask] = at::_flash_attention_forward(
        *query, *key, *value, *starts, *starts, longest, longest, dropout, /*is_causal=*/false,
        /*return_debug_mask=*/false);
    out[0] = new Tensor(mixed);
    out[1] = new Tensor(log_sums);
    out[2] = new Tensor(random_state);
    out[3] = new Tensor(unused);
  });
}
}
