use super::{Address, format::Header};

/// A call's identity, which is the same on every replica. None of it gives access to the call as a handle does.
#[derive(Clone, Copy)]
pub struct CallId {
    /// What the keys of its steps, and the ids of its audit records, are derived from.
    pub id: [u8; 16],
    /// The secret behind the ids of URL questions.
    pub seed: [u8; 16],
    /// Its address, which is the id that people see.
    text: [u8; 32],
}

impl CallId {
    fn new(address: Address, id: [u8; 16], seed: [u8; 16]) -> Self {
        let mut text = [0; 32];
        uuid::Uuid::from_bytes(address.0).simple().encode_lower(&mut text);
        Self { id, seed, text }
    }

    /// The id of a new call.
    pub fn at(address: Address) -> Self {
        Self::new(address, address.0, super::random())
    }

    /// A random id, for work that has no log.
    pub fn fresh() -> Self {
        Self::at(Address(super::random()))
    }

    /// The id of a stored call. Without its header, it is good only for showing.
    pub fn of(address: Address, header: Option<&Header>) -> Self {
        let (id, seed) = header.map_or((address.0, [0; 16]), |header| (header.id, header.seed));
        Self::new(address, id, seed)
    }

    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.text).expect("hexadecimal digits are text")
    }
}
