//! What the benchmark and its plugin agree on.

use std::hint::black_box;

use aalis_sdk::prelude::*;

#[derive(Serialize, Deserialize, Direct)]
pub struct Message {
    pub id: u64,
    pub text: String,
}

impl Message {
    pub fn with_text_of(bytes: usize) -> Self {
        Self { id: 1, text: "x".repeat(bytes) }
    }

    /// What every listener does, here and in the peers.
    #[inline]
    pub fn read(&self) {
        black_box(self.id + self.text.len() as u64);
    }
}

/// The same message, without the derive that would let it cross by pointer.
#[derive(Serialize, Deserialize)]
pub struct Encoded(pub Message);

event! {
    pub Inbound: Message = "inbound";
    pub InboundAsJson: Encoded = "inbound-as-json";
}

hook!(pub Phase: u64 = "phase");

#[service("adder")]
pub trait Adder {
    async fn add(&self, a: u64, b: u64) -> Result<u64>;

    /// Differs from one activation to the next.
    async fn birth(&self) -> Result<u128>;
}

pub struct Sum(pub u128);

impl Adder for Sum {
    async fn add(&self, a: u64, b: u64) -> Result<u64> {
        Ok(black_box(a) + b)
    }

    async fn birth(&self) -> Result<u128> {
        Ok(self.0)
    }
}
