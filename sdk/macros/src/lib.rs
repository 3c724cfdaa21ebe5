//! The macros of the SDK.
