//! A file cache that never reads in order to write.
