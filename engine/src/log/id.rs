/// A call's identity, which is the same on every replica. Neither `id` nor `seed` gives access to the call as a handle
/// does.
#[derive(Clone, Copy)]
pub struct CallId {
    pub id: [u8; 16],
    /// The secret behind the ids of URL questions.
    pub seed: [u8; 16],
    text: [u8; 32],
}

impl CallId {
    fn new(id: [u8; 16], seed: [u8; 16]) -> Self {
        let mut text = [0; 32];
        uuid::Uuid::from_bytes(id).simple().encode_lower(&mut text);
        Self { id, seed, text }
    }

    /// A new call takes as its id the address where its log will first be created, so that an operator can find the log
    /// from the id.
    pub fn at(address: super::Address) -> Self {
        Self::new(address.0, super::random())
    }

    /// A random id, for work that has no log.
    pub fn fresh() -> Self {
        Self::new(super::random(), super::random())
    }

    pub fn of(header: &super::format::Header) -> Self {
        Self::new(header.id, header.seed)
    }

    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.text).expect("hexadecimal digits are text")
    }
}
