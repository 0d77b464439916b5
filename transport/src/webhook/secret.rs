//! The symmetric signatures of Standard Webhooks.

use aws_lc_rs::hmac;
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};

/// The specification's minimum. Its maximum, 64, is not enforced, since a longer secret does no harm.
const FEWEST_BYTES: usize = 24;

#[derive(Clone)]
pub struct Secret(hmac::Key);

impl Secret {
    /// The error completes a sentence whose subject is the secret, and quotes none of it.
    pub fn parse(pasted: &str) -> Result<Self, String> {
        // Whitespace can be inside too, since `openssl` and `base64` wrap long lines.
        let text: String = pasted.split_whitespace().collect();
        let encoded = text.strip_prefix("whsec_").unwrap_or(&text).trim_end_matches('=');
        let bytes =
            STANDARD_NO_PAD.decode(encoded).map_err(|_| "must be base64, with or without `whsec_` before it")?;
        match bytes.len() {
            0 => Err("is empty".into()),
            1..FEWEST_BYTES => Err(format!("must be the base64 of at least {FEWEST_BYTES} bytes")),
            _ => Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes))),
        }
    }

    /// One entry of `webhook-signature`.
    pub fn sign(&self, id: &str, sent_at: i64, body: &str) -> String {
        let tag = hmac::sign(&self.0, format!("{id}.{sent_at}.{body}").as_bytes());
        format!("v1,{}", STANDARD.encode(tag))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are those with which the libraries of Standard Webhooks test themselves.
    #[test]
    fn the_signature_is_that_of_the_reference_libraries() {
        let secret = Secret::parse("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let signature = secret.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, r#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
