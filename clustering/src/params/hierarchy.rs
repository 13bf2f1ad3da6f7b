//! Groups of topics.

/// The most groups of a first map: few enough to take in at a glance.
pub const FIRST_MAP_GROUPS: usize = 12;
/// The topics whose names make up a proposed group's name.
pub const TOPICS_IN_A_NAME: usize = 3;
