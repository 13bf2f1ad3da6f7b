use tch::{Device, Kind};

use super::super::testing::noise;
use super::*;

const HEADS: i64 = 3;
const FLOAT: (Kind, Device) = (Kind::Float, Device::Cpu);

#[test]
fn both_passes_match_libtorch_on_each_text_alone() {
    let cu_seqlens = [0, 1, 4, 20, 37, 101];
    for columns in [4, 20, 32] {
        let attention = CpuAttention {
            bias: None,
            cu_seqlens: &cu_seqlens,
            heads: HEADS as usize,
            dropout: 0.0,
            dropout_seed: 0,
        };
        let input = (noise(101, 3 * HEADS * columns) * 2.0).set_requires_grad(true);
        let grad = noise(101, HEADS * columns);
        let alone = cu_seqlens.windows(2).map(|text| {
            let parts = input
                .slice(0, text[0] as i64, text[1] as i64, 1)
                .view([-1, 3, HEADS, columns])
                .permute([1, 2, 0, 3]);
            let scores =
                parts.get(0).matmul(&parts.get(1).transpose(1, 2)) / (columns as f64).sqrt();
            scores
                .softmax(-1, None)
                .matmul(&parts.get(2))
                .transpose(0, 1)
                .flatten(1, 2)
        });
        let expected = Tensor::cat(&alone.collect::<Vec<_>>(), 0);
        (&expected * &grad).sum(None).backward();
        assert!(
            attention
                .forward(&input)
                .allclose(&expected, 1e-5, 1e-5, false)
        );
        assert!(attention.backward(&input, &grad, false).0.allclose(
            &input.grad(),
            1e-4,
            1e-5,
            false
        ));
    }
}

#[test]
fn dropout_drops_its_share() {
    // Equal scores and one-hot values make the result the mask itself.
    let attention = CpuAttention {
        bias: None,
        cu_seqlens: &[0, 200],
        heads: 1,
        dropout: 0.1,
        dropout_seed: 7,
    };
    let mask = attention.forward(&Tensor::cat(
        &[Tensor::zeros([200, 400], FLOAT), Tensor::eye(200, FLOAT)],
        1,
    ));
    assert!((mask.eq(0).mean(Kind::Float).double_value(&[]) - 0.1).abs() < 0.005);
    assert!((mask.sum(None).double_value(&[]) / 200.0 - 1.0).abs() < 0.01);
}

#[test]
fn the_backward_pass_uses_the_forward_mask() {
    let attention = CpuAttention {
        bias: None,
        cu_seqlens: &[0, 5, 23],
        heads: HEADS as usize,
        dropout: 0.3,
        dropout_seed: 7,
    };
    let (input, grad) = (noise(23, 3 * HEADS * 8), noise(23, HEADS * 8));
    let slope = attention.backward(&input, &grad, false).0;
    let value = |step: f64| {
        (attention.forward(&(&input + &slope * step)) * &grad)
            .sum(Kind::Double)
            .double_value(&[])
    };
    let measured = (value(1e-3) - value(-1e-3)) / 2e-3;
    assert!((measured / slope.square().sum(None).double_value(&[]) - 1.0).abs() < 1e-3);
}
