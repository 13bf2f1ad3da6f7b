pub mod ask;
pub mod bench;
pub mod embed;
pub mod eval;
pub mod predict;
pub mod sample_pairs;
pub mod topics;
pub mod train;
