//! Write plugins for Aalis.
