//! Extra rows that steer a k-means which cannot be changed.
