//! The output formats of iocause.
