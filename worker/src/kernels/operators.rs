//! The operators of a transformer layer, forward and backward: libtorch's, or our own CPU kernels.

use std::cell::OnceCell;
use std::time::Instant;

use tch::{Kind, Tensor};

use super::cpu::gemm::Gemm;
use super::cpu::int8::{Int8Kernel, Int8Linear};
use super::cpu::rowwise;
use super::precision::PrecisionPolicy;
use crate::ffi::operators::layer_norm_backward;

/// The parameters of a linear layer, or their gradients.
pub struct Linear {
    pub weight: Tensor,
    pub bias: Option<Tensor>,
    /// The copy that predicts in int8. It is made on first use, so the weights must not change afterwards.
    int8: OnceCell<Option<Int8Linear>>,
}

impl Linear {
    pub fn new(weight: Tensor, bias: Option<Tensor>) -> Self {
        Self {
            weight,
            bias,
            int8: OnceCell::new(),
        }
    }
}

/// The parameters of a LayerNorm, or their gradients.
pub struct Affine {
    pub weight: Tensor,
    pub bias: Tensor,
}

/// Hidden states, or their gradient, in the two number types that a layer needs them in.
pub struct Hidden {
    /// The copy that goes on along the residual stream.
    pub residual: Tensor,
    /// The copy for the attention or feed-forward branch, in the type of matrix products.
    pub branch: Tensor,
}

/// The gradient of hidden states in two parts, which the next LayerNorm adds: a branch's and the residual stream's.
pub type HiddenGrad = (Option<Tensor>, Tensor);

/// What LayerNorm keeps for its backward pass.
pub enum SavedNorm {
    /// The tensors are the input, and each token's mean and inverse standard deviation.
    Libtorch([Tensor; 3], Dropout),
    /// The tensors are those that [`rowwise::add_and_norm`] returns.
    Cpu([Tensor; 2], Dropout),
}

/// What GELU keeps for its backward pass.
pub enum SavedGelu {
    Input(Tensor),
    Derivatives(Tensor),
}

/// What dropout keeps for its backward pass: the mask and the scale, if anything was dropped.
pub struct Dropout(Option<(Tensor, f64)>);

/// The methods that take a tensor by value may overwrite it.
impl PrecisionPolicy {
    fn gemm(self, layer: &Linear) -> Option<Gemm> {
        let kind = match self.quantized_kind {
            Some(Kind::Int16) => Kind::Int16,
            _ => self.matmul_kind,
        };
        (self.custom_kernels).then(|| Gemm::select(&layer.weight, kind))?
    }

    fn int8(self, layer: &Linear) -> Option<&Int8Linear> {
        let quantize = || {
            Int8Linear::new(
                Int8Kernel::available().next()?,
                &layer.weight,
                layer.bias.as_ref(),
            )
        };
        (self.quantized_kind == Some(Kind::Int8))
            .then(|| layer.int8.get_or_init(quantize).as_ref())?
    }

    pub fn linear(self, layer: &Linear, input: &Tensor) -> Tensor {
        if let Some(int8) = self.int8(layer) {
            return int8.apply(input);
        }
        let Linear { weight, bias, .. } = layer;
        match (self.gemm(layer), bias) {
            (Some(gemm), Some(bias)) => gemm.linear(input, weight, bias),
            (Some(gemm), None) => gemm.linear(input, weight, &weight.select(1, 0).zeros_like()),
            (None, _) => input.linear(weight, bias.as_ref()),
        }
    }

    /// Computes `down(gelu(up(input)))`, and keeps nothing for a backward pass.
    pub fn feed_forward(self, up: &Linear, down: &Linear, input: &Tensor) -> Tensor {
        match (self.int8(up), self.int8(down)) {
            (Some(up), Some(down)) => up.feed_forward(down, input),
            _ => self.linear(down, &self.gelu(self.linear(up, input))),
        }
    }

    /// Adds to `grad_weight`, and returns the input's gradient. The bias's is left to whatever made `grad`.
    pub fn linear_backward(
        self,
        layer: &Linear,
        input: &Tensor,
        grad: &Tensor,
        grad_weight: &mut Tensor,
    ) -> Tensor {
        if let Some(gemm) = self.gemm(layer) {
            gemm.add_grad_weight(grad, input, grad_weight);
            return gemm.grad_input(grad, &layer.weight);
        }
        if grad.kind() == Kind::Float {
            let _ = grad_weight.addmm_(&grad.tr(), input);
        } else if self.device.is_cuda() {
            let _ = grad_weight.addmm_dtype_out(grad_weight, &grad.tr(), input, Kind::Float);
        } else {
            *grad_weight += grad.tr().mm(input);
        }
        grad.mm(&layer.weight)
    }

    /// Adds to the gradient of a linear layer's bias, given that of the layer's output.
    pub fn add_grad_bias(self, grad: &Tensor, grad_bias: Option<&mut Tensor>) {
        let Some(grad_bias) = grad_bias else { return };
        if self.custom_kernels {
            *grad_bias += rowwise::column_sums(grad);
        } else {
            *grad_bias += grad.sum_dim_intlist(0, false, Kind::Float);
        }
    }

    /// Measures the best rate of a few matrix products that are just large enough to reach a CPU's full speed.
    pub fn matmul_flops(self) -> f64 {
        const SIDE: i64 = 576;
        let ones = |shape: &[i64]| Tensor::ones(shape, (self.matmul_kind, self.device));
        let layer = Linear::new(ones(&[SIDE, SIDE]), Some(ones(&[SIDE])));
        let once = |_| {
            let start = Instant::now();
            drop(self.linear(&layer, &layer.weight));
            (2 * SIDE.pow(3)) as f64 / start.elapsed().as_secs_f64()
        };
        (0..4).map(once).fold(0.0, f64::max)
    }

    /// Computes LayerNorm of `dropout(branch) + residual`.
    pub fn add_and_norm(
        self,
        norm: &Affine,
        branch: Option<Tensor>,
        residual: Tensor,
        epsilon: f64,
        dropout: f64,
    ) -> (Hidden, SavedNorm) {
        let drop = |branch| Dropout::apply(branch, dropout);
        let (branch, dropout) = branch.map(drop).unzip();
        let dropout = dropout.unwrap_or(Dropout(None));
        if self.custom_kernels {
            let mut x = self.with_branch_or_zeros(branch, residual);
            let affine = [&norm.weight, &norm.bias];
            let saved = rowwise::add_and_norm(&mut x.branch, &mut x.residual, affine, epsilon);
            return (x, SavedNorm::Cpu(saved, dropout));
        }
        let input = self.residual_sum(branch, residual);
        let (output, mean, rstd) = input.native_layer_norm(
            norm.weight.size(),
            Some(&norm.weight),
            Some(&norm.bias),
            epsilon,
        );
        let saved = SavedNorm::Libtorch([input, mean, rstd], dropout);
        (self.hidden_of(output), saved)
    }

    /// Adds to the LayerNorm's `grads`, and returns the gradients of the two inputs of [`Self::add_and_norm`].
    /// `grad_branch_bias` is the gradient of the bias that the branch ended with, and is added to as well.
    pub fn add_and_norm_backward(
        self,
        norm: &Affine,
        saved: &SavedNorm,
        (branch, residual): HiddenGrad,
        grads: &mut Affine,
        grad_branch_bias: Option<&mut Tensor>,
    ) -> Hidden {
        let (Hidden { residual, branch }, [grad_weight, grad_bias], dropout) = match saved {
            SavedNorm::Cpu(saved, dropout) => {
                let mut grad = self.with_branch_or_zeros(branch, residual);
                let Hidden { residual, branch } = &mut grad;
                let grad_affine = rowwise::add_and_norm_backward(
                    branch,
                    residual,
                    saved.each_ref(),
                    &norm.weight,
                );
                (grad, grad_affine, dropout)
            }
            SavedNorm::Libtorch(saved, dropout) => {
                let grad = self.residual_sum(branch, residual);
                let [grad_input, grad_weight, grad_bias] =
                    self.layer_norm_backward(&grad, saved, &norm.weight, &norm.bias);
                let grad_input = self.hidden_of(grad_input);
                (grad_input, [grad_weight, grad_bias], dropout)
            }
        };
        grads.weight += grad_weight;
        grads.bias += grad_bias;
        let branch = dropout.backward(branch);
        self.add_grad_bias(&branch, grad_branch_bias);
        Hidden { residual, branch }
    }

    /// Returns the gradients of the input, the weight and the bias of libtorch's LayerNorm.
    pub fn layer_norm_backward(
        self,
        grad: &Tensor,
        [input, mean, rstd]: &[Tensor; 3],
        weight: &Tensor,
        bias: &Tensor,
    ) -> [Tensor; 3] {
        // A GPU sums over the tokens in float32, and a CPU in the type that it is given.
        let [grad, input, mean, rstd, weight, bias] = [
            &grad.to_kind(self.residual_kind),
            input,
            mean,
            rstd,
            weight,
            bias,
        ]
        .map(|x| match self.device.is_cuda() {
            true => x.shallow_clone(),
            false => x.to_kind(Kind::Float),
        });
        let [grad_input, grad_weight, grad_bias] =
            layer_norm_backward(&grad, [&input, &mean, &rstd], &weight, &bias);
        [
            grad_input.to_kind(self.residual_kind),
            grad_weight,
            grad_bias,
        ]
    }

    fn gelu(self, mut x: Tensor) -> Tensor {
        if self.custom_kernels {
            rowwise::gelu(&mut x);
        } else {
            let _ = x.gelu_("none");
        }
        x
    }

    pub fn gelu_for_training(self, mut x: Tensor) -> (Tensor, SavedGelu) {
        if self.custom_kernels {
            let derivatives = rowwise::gelu_with_derivatives(&mut x);
            return (x, SavedGelu::Derivatives(derivatives));
        }
        (x.gelu("none"), SavedGelu::Input(x))
    }

    /// Returns the gradient of GELU's input, and adds to that of the bias which came before GELU.
    pub fn gelu_backward(
        self,
        saved: &SavedGelu,
        mut grad: Tensor,
        grad_bias: Option<&mut Tensor>,
    ) -> Tensor {
        let grad = match saved {
            SavedGelu::Input(input) => input.gelu_backward(&grad, "none"),
            SavedGelu::Derivatives(derivatives) => grad.g_mul_(derivatives),
        };
        self.add_grad_bias(&grad, grad_bias);
        grad
    }

    /// Pairs the residual stream with its copy for the next branch.
    pub fn hidden_of(self, residual: Tensor) -> Hidden {
        // Our kernels overwrite the residual stream while the backward pass still needs the branch's input.
        let branch = residual.to_dtype(self.matmul_kind, false, self.custom_kernels);
        Hidden { residual, branch }
    }

    /// Adds a branch, if there is one, to the residual stream.
    pub fn residual_sum(self, branch: Option<Tensor>, residual: Tensor) -> Tensor {
        match branch {
            Some(branch) => branch.to_kind(self.residual_kind).g_add_(&residual),
            None => residual,
        }
    }

    fn with_branch_or_zeros(self, branch: Option<Tensor>, residual: Tensor) -> Hidden {
        let zeros = || Tensor::zeros(residual.size(), (self.matmul_kind, self.device));
        let branch = branch.unwrap_or_else(zeros);
        Hidden { residual, branch }
    }
}

impl Dropout {
    /// Zeroes each element with the given probability, and scales the others up.
    pub fn apply(x: Tensor, probability: f64) -> (Tensor, Self) {
        if probability == 0.0 {
            return (x, Self(None));
        }
        let (x, mask) = x.native_dropout(probability, true);
        (x, Self(Some((mask, 1.0 / (1.0 - probability)))))
    }

    pub fn dropped_any(&self) -> bool {
        self.0.is_some()
    }

    pub fn backward(&self, grad: Tensor) -> Tensor {
        match &self.0 {
            Some((mask, scale)) => Tensor::native_dropout_backward(&grad, mask, *scale),
            None => grad,
        }
    }
}
