//! The flag that moves the line between known and unknown.

use super::Head;
use crate::InputError;
use crate::options::share;

#[derive(clap::Args)]
#[group(skip)]
pub struct Strictness {
    /// Call a text unknown if it fits worse than all but this share of the training texts [default: 0.01]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    strictness: Option<f64>,
}

impl Strictness {
    pub fn apply(&self, head: &mut Head) -> Result<(), InputError> {
        let Some(share) = self.strictness else {
            return Ok(());
        };
        let calibration = head.calibration.as_ref().ok_or_else(|| {
            InputError::new(
                "the model is too old for --strictness",
                "update it with a new answer, or train it again",
            )
        })?;
        head.unknown_below = match share {
            0.0 => f32::MIN,
            _ => calibration.threshold(share),
        };
        Ok(())
    }
}
