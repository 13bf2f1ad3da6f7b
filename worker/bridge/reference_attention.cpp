// Plain CPU kernels for the attention operators that libtorch has only on a GPU, with the same layouts.
// Only tests refer to this file, so no program links it.
#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <torch/library.h>

#include "guard.h"

using at::Tensor;
using c10::SymInt;
using Optional = const std::optional<Tensor>&;

namespace {

// Inputs are [batches, tokens, heads, head width]. With `cu_seqlens`, the one batch holds several texts.
struct Attention {
  Tensor query, key, value, weights, kept, grad_bias;
  double scale;

  Attention(const Tensor& q, const Tensor& k, const Tensor& v, Optional bias, Optional cu_seqlens, SymInt max_seqlen,
            double dropout, const Tensor& seed, std::optional<double> given_scale)
      : query(by_head(q)), key(by_head(k)), value(by_head(v)), scale(given_scale.value_or(1 / sqrt(q.size(3)))) {
    TORCH_CHECK(q.size(3) % 8 == 0 && q.stride(1) % 8 == 0 && q.stride(3) == 1, "heads are not aligned");
    Tensor scores = query.matmul(key.mT()) * scale;
    if (bias && bias->defined()) {
      TORCH_CHECK(bias->sizes() == scores.sizes() && bias->dtype() == q.dtype() && bias->stride(0) % 8 == 0);
      scores += *bias;
    }
    if (cu_seqlens && cu_seqlens->defined()) {
      Tensor lengths = cu_seqlens->diff();
      TORCH_CHECK(cu_seqlens->dtype() == at::kInt && lengths.max().item<int64_t>() <= max_seqlen.expect_int());
      Tensor segment_ids = at::repeat_interleave(lengths);
      scores.masked_fill_(segment_ids.unsqueeze(1) != segment_ids, -INFINITY);
    }
    weights = scores.softmax(-1);
    auto generator = at::detail::createCPUGenerator(seed.item<int64_t>());
    kept = (at::rand(weights.sizes(), generator) >= dropout) / (1 - dropout);
  }

  static Tensor by_head(const Tensor& x) { return x.to(at::kFloat).transpose(1, 2); }
  static Tensor like(const Tensor& x, const Tensor& other) { return x.transpose(1, 2).to(other.dtype()).contiguous(); }

  Tensor forward(const Tensor& q) { return like((weights * kept).matmul(value), q); }

  // Stacked as [batches, tokens, 3, heads, head width]. Like the GPU's kernels, it relies on `out`.
  Tensor backward(const Tensor& gradient, const Tensor& out) {
    Tensor grad_out = by_head(gradient), offset = (grad_out * by_head(out)).sum(-1, true);
    grad_bias = weights * (grad_out.matmul(value.mT()) * kept - offset);
    Tensor grad_scores = grad_bias * scale;
    Tensor grad_value = (weights * kept).mT().matmul(grad_out);
    return at::stack({like(grad_scores.matmul(key), out), like(grad_scores.mT().matmul(query), out), like(grad_value, out)}, 2);
  }
};

Tensor draw_seed(double dropout) { return dropout > 0 ? at::randint(1 << 30, {}, at::kLong) : at::zeros({}, at::kLong); }

auto flash_forward(const Tensor& q, const Tensor& k, const Tensor& v, Optional cu_seqlens, Optional, SymInt max_seqlen, SymInt,
                   double dropout, bool, bool, std::optional<double> scale, std::optional<SymInt>,
                   std::optional<SymInt>, Optional, Optional) {
  TORCH_CHECK(q.element_size() == 2, "flash attention takes 16-bit numbers");
  Tensor seed = draw_seed(dropout), none = at::empty({0});
  Attention attention(q.unsqueeze(0), k.unsqueeze(0), v.unsqueeze(0), {}, cu_seqlens, max_seqlen, dropout, seed, scale);
  return std::make_tuple(attention.forward(q)[0], none, seed, none, none);
}

auto flash_backward(const Tensor& gradient, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                    const Tensor&, const Tensor& cu_seqlens, const Tensor&, SymInt max_seqlen, SymInt, double dropout, bool,
                    const Tensor& seed, const Tensor&, std::optional<double> scale, std::optional<SymInt>,
                    std::optional<SymInt>) {
  Attention attention(q.unsqueeze(0), k.unsqueeze(0), v.unsqueeze(0), {}, cu_seqlens, max_seqlen, dropout, seed, scale);
  auto parts = attention.backward(gradient.unsqueeze(0), out.unsqueeze(0))[0].unbind(1);
  return std::make_tuple(parts[0].contiguous(), parts[1].contiguous(), parts[2].contiguous());
}

auto efficient_forward(const Tensor& q, const Tensor& k, const Tensor& v, Optional bias, Optional cu_seqlens, Optional,
                       std::optional<SymInt> max_seqlen, std::optional<SymInt>, double dropout, int64_t, bool,
                       std::optional<double> scale, Optional, std::optional<int64_t>) {
  TORCH_CHECK(dropout == 0 || !cu_seqlens, "with offsets, the GPU's two passes drop different weights");
  Tensor seed = draw_seed(dropout), none = at::empty({0});
  Attention attention(q, k, v, bias, cu_seqlens, *max_seqlen, dropout, seed, scale);
  return std::make_tuple(attention.forward(q), none, seed, none, *max_seqlen, *max_seqlen);
}

auto efficient_backward(const Tensor& gradient, const Tensor& q, const Tensor& k, const Tensor& v, Optional bias,
                        const Tensor& out, Optional cu_seqlens, Optional, SymInt max_seqlen, SymInt, const Tensor&,
                        double dropout, const Tensor& seed, const Tensor&, int64_t, bool of_bias,
                        std::optional<double> scale, std::optional<int64_t>, std::optional<int64_t>, bool shares_storage) {
  TORCH_CHECK(shares_storage && q.is_alias_of(k) && q.is_alias_of(v));
  Attention attention(q, k, v, bias, cu_seqlens, max_seqlen, dropout, seed, scale);
  auto parts = attention.backward(gradient, out).unbind(2);
  return std::make_tuple(parts[0], parts[1], parts[2], of_bias ? attention.grad_bias.to(q.dtype()) : Tensor());
}

}  // namespace

extern "C" char* cctop_register_reference_attention() {
  return guard([] {
    static auto library = [] {
      torch::Library aten(torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__, __LINE__);
      aten.impl("_flash_attention_forward", flash_forward);
      aten.impl("_flash_attention_backward", flash_backward);
      aten.impl("_efficient_attention_forward", efficient_forward);
      aten.impl("_efficient_attention_backward", efficient_backward);
      return aten;
    }();
  });
}
