/// What tells a call from every other, on every replica. Neither part opens its log.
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

    /// A call's id is the address that its log is first tried at, so that an operator can find it by that.
    pub fn at(address: super::Address) -> Self {
        Self::new(address.0, super::random())
    }

    /// For what is never stored.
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
