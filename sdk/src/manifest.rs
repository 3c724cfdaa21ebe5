//! Writes a manifest's JSON at compile time, so that it can lie in the library's file.

use aalis_abi::ABI_VERSION;

use crate::Service;

/// JSON of at most `N` bytes. With too little room, it only counts how much it needs.
pub struct Json<const N: usize> {
    /// The text.
    pub bytes: [u8; N],
    /// The room that the text needs.
    pub len: usize,
}

impl<const N: usize> Json<N> {
    /// Opens a manifest.
    pub const fn manifest(name: &str, version: &str) -> Self {
        const { assert!(ABI_VERSION < 10) };
        let json = Self { bytes: [0; N], len: 0 }.raw("{\"abi\":").byte(b'0' + ABI_VERSION as u8);
        json.raw(",").name_and_version(name, version)
    }

    /// Adds a service's contract to an open list.
    pub const fn contract<C>(self, service: Service<C>) -> Self {
        self.raw("{").name_and_version(service.name(), service.version()).raw("}")
    }

    /// Adds text that is JSON already.
    pub const fn raw(mut self, text: &str) -> Self {
        let mut rest = text.as_bytes();
        while let [byte, tail @ ..] = rest {
            (self, rest) = (self.byte(*byte), tail);
        }
        self
    }

    const fn name_and_version(self, name: &str, version: &str) -> Self {
        self.raw("\"name\":").string(name).raw(",\"version\":").string(version)
    }

    const fn string(self, text: &str) -> Self {
        let mut rest = text.as_bytes();
        while let [byte, tail @ ..] = rest {
            assert!(
                *byte > b' ' && *byte != b'"' && *byte != b'\\',
                "a name has no spaces, quotes or backslashes"
            );
            rest = tail;
        }
        self.raw("\"").raw(text).raw("\"")
    }

    const fn byte(mut self, byte: u8) -> Self {
        if self.len < N {
            self.bytes[self.len] = byte;
        }
        self.len += 1;
        self
    }
}
