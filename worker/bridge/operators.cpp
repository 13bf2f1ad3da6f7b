// Operators that libtorch has on every device and tch does not expose.
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/native_layer_norm_backward.h>

#include "guard.h"

using at::Tensor;

extern "C" {

// `out` receives the gradients of the input, the weight and the bias.
char* cctop_layer_norm_backward(const Tensor* gradient, const Tensor* input, const Tensor* mean,
                                const Tensor* inverse_deviation, const Tensor* weight, const Tensor* bias,
                                Tensor** out) {
  return guard([&] {
    auto [of_input, of_weight, of_bias] = at::native_layer_norm_backward(
        *gradient, *input, weight->sizes(), *mean, *inverse_deviation, *weight, *bias, {true, true, true});
    out[0] = new Tensor(of_input);
    out[1] = new Tensor(of_weight);
    out[2] = new Tensor(of_bias);
  });
}

// From pinned memory, so that the host does not wait for the GPU's queue to drain.
char* cctop_upload(const Tensor* tensor, int gpu, Tensor** out) {
  return guard([&] {
    auto options = tensor->options().device(at::kCUDA, gpu);
    out[0] = new Tensor(tensor->pin_memory().to(options, /*non_blocking=*/true));
  });
}

// Divides the gradient by `divisor` on the way.
char* cctop_fused_adamw(const Tensor* weights, const Tensor* gradient, const Tensor* mean, const Tensor* variance,
                        const Tensor* step, const Tensor* divisor, double rate, double weight_decay,
                        double epsilon) {
  return guard([&] {
    at::_fused_adamw_({*weights}, {*gradient}, {*mean}, {*variance}, {}, {*step}, rate, 0.9, 0.999, weight_decay,
                      epsilon, /*amsgrad=*/false, /*maximize=*/false, *divisor);
  });
}
}
