//! The texts as a neighbour graph of micro-clusters, and what is propagated over it.

pub(crate) mod kernel;
pub(crate) mod label_propagation;
pub(crate) mod linkage;
pub(crate) mod micro_clusters;
pub(crate) mod regression;
pub(crate) mod space;
