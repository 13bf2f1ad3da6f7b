//! Several phases of learning as one job.
