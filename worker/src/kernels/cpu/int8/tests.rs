use super::*;
use crate::kernels::cpu::testing::noise;

fn error(found: &Tensor, expected: &Tensor) -> f64 {
    ((found - expected).norm() / expected.norm()).double_value(&[])
}

fn layer(kernel: Int8Kernel, weight: &Tensor, bias: Option<&Tensor>) -> Int8Linear {
    Int8Linear::new(kernel, weight, bias).unwrap()
}

#[test]
fn products_match_libtorch_whatever_the_shape_and_the_outliers() {
    for kernel in Int8Kernel::available() {
        for (rows, inputs, outputs) in [(1, 128, 64), (7, 130, 1), (61, 384, 200), (200, 1000, 65)]
        {
            let (weight, bias) = (
                noise(outputs + 9, inputs).slice(0, 9, None, 1),
                noise(1, outputs as i64).get(0),
            );
            let input = noise(rows, inputs).flip(1);
            let _ = input.select(1, 5).fill_(40.0);
            let found = layer(kernel, &weight, Some(&bias)).apply(&input);
            let typical = input.norm() * weight.norm() / (inputs as f64).sqrt();
            let error =
                ((found - input.linear(&weight, Some(&bias))).norm() / typical).double_value(&[]);
            assert!(
                error < 0.025,
                "{kernel:?} {rows} {inputs} {outputs}: {error}"
            );
        }
    }
}

/// A vector times itself makes the largest sums. One entry alone is rotated into entries that are all at the limit.
#[test]
fn no_sum_overflows() {
    let one_hot = Tensor::eye(256, (Kind::Float, tch::Device::Cpu));
    for kernel in Int8Kernel::available() {
        for weight in [
            &one_hot,
            &(&one_hot + one_hot.roll(1, 1)),
            &(noise(256, 256) * 1e6),
        ] {
            for input in [weight.copy(), -weight] {
                let found = layer(kernel, weight, None).apply(&input).diag(0);
                let ratios = found / input.mm(&weight.tr()).diag(0);
                assert!(
                    (ratios - 1.0).abs().max().double_value(&[]) < 0.03,
                    "{kernel:?}"
                );
            }
        }
    }
}

#[test]
fn a_row_does_not_depend_on_its_batch() {
    let (weight, input) = (noise(70, 256), noise(150, 256).flip(1));
    for kernel in Int8Kernel::available() {
        let layer = layer(kernel, &weight, None);
        assert!(
            layer
                .apply(&input)
                .narrow(0, 77, 1)
                .equal(&layer.apply(&input.narrow(0, 77, 1)))
        );
    }
}

#[test]
fn zeros_give_the_bias_and_nan_is_not_hidden() {
    let (weight, bias) = (noise(3, 128), noise(1, 3));
    let input = noise(2, 128) * 0.0;
    let _ = input.get(1).get(7).fill_(f64::NAN);
    for kernel in Int8Kernel::available() {
        let found = layer(kernel, &weight, Some(&bias.get(0))).apply(&input);
        assert!(found.get(0).equal(&bias.get(0)));
        assert_eq!(found.get(1).isnan().all().int64_value(&[]), 1);
    }
}

#[test]
fn the_feed_forward_pass_matches_libtorch() {
    let (up, down, input) = (
        noise(300, 128) * 0.2,
        noise(128, 300).flip(0),
        noise(70, 128).flip(1),
    );
    let expected = input.mm(&up.tr()).gelu("none").mm(&down.tr());
    for kernel in Int8Kernel::available() {
        let found = layer(kernel, &up, None).feed_forward(&layer(kernel, &down, None), &input);
        assert!(error(&found, &expected) < 0.03, "{kernel:?}");
    }
}

#[test]
fn the_rough_gelu_is_within_its_bound() {
    let inputs = Vec::from_iter((-20_000..20_000).map(|step| step as f32 / 1000.0));
    let exact = to_vec(&Tensor::from_slice(&inputs).gelu("none"));
    for (x, exact) in inputs.into_iter().zip(exact) {
        assert!((rough_gelu(x) - exact).abs() < 4e-4, "{x}");
    }
}
