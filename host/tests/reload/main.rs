//! Clauses R1 to R9 of the contract, on the real kernel. Each test stops a swap at a chosen step.

mod awaited;
mod held;
mod hubs;
mod limits;
mod order;
mod rollback;
mod script;
mod stage;
mod succession;
