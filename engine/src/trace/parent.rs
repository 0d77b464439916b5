//! The value of `traceparent`.

#[derive(Debug, PartialEq)]
pub struct Parent {
    pub trace_id: u128,
    pub span_id: u64,
    pub flags: u8,
}

/// "Sampled" and "random trace id". The others are reserved, and may not be passed on.
const KNOWN_FLAGS: u8 = 0b11;

impl Parent {
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.trim_matches([' ', '\t']).split('-');
        // `from_str_radix` alone would take a sign and upper case, which the format forbids.
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let mut hex = |digits: usize| {
            let field = fields.next().filter(|field| field.len() == digits && field.bytes().all(is_digit))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, trace_id, span_id, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, hex(2)? as u8);
        let fits_version = match version {
            0 => fields.next().is_none(),
            0xff => false,
            // A later version starts in the same way, and may add fields.
            _ => true,
        };
        let is_valid = fits_version && trace_id != 0 && span_id != 0;
        is_valid.then_some(Self { trace_id, span_id, flags: flags & KNOWN_FLAGS })
    }
}
