//! Pairs that measure a model without labels, and what their answers say of it.
