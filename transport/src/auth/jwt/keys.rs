//! An issuer's key set (RFC 7517), and the checking of signatures against it.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Header, Validation,
    crypto::{CryptoProvider, aws_lc},
    errors::ErrorKind,
};
use serde::Deserialize;
use serde_json::Value;

use crate::auth::TokenError;

pub(super) fn is_asymmetric(algorithm: Algorithm) -> bool {
    matches!(algorithm.family(), AlgorithmFamily::Rsa | AlgorithmFamily::Ec | AlgorithmFamily::Ed)
}

/// A key set as it is published. Its keys are read one by one, so that an unknown kind spoils no other.
#[derive(Deserialize)]
pub(super) struct Jwks {
    keys: Vec<Value>,
}

/// Those of an issuer's keys that can verify a token.
pub(super) struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    algorithms: Vec<Algorithm>,
    public: DecodingKey,
}

impl KeySet {
    pub fn new(published: &Jwks) -> Self {
        // jsonwebtoken cannot choose a crypto provider, and panics, if another crate in the build enables its second
        // one.
        if CryptoProvider::try_get_default().is_none() {
            aws_lc::DEFAULT_PROVIDER.install_default().ok();
        }
        let read = |jwk: &Value| {
            let key = Key::read(jwk);
            if key.is_none() {
                tracing::debug!(kid = jwk["kid"].as_str(), "one of the issuer's keys cannot verify tokens");
            }
            key
        };
        Self(published.keys.iter().filter_map(read).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, id: Option<&str>) -> bool {
        self.named(id).next().is_some()
    }

    /// A token that names no key can be signed by any.
    fn named(&self, id: Option<&str>) -> impl Iterator<Item = &Key> {
        self.0.iter().filter(move |key| id.is_none() || key.id.as_deref() == id)
    }

    /// The token's claims, as yet unchecked, if a key that fits its header has signed it.
    pub fn signed_claims(&self, token: &str, header: &Header) -> Result<Value, TokenError> {
        let mut signature_only = Validation::new(header.alg);
        signature_only.required_spec_claims.clear();
        signature_only.validate_exp = false;
        signature_only.validate_aud = false;

        let mut fault = "The token's algorithm does not fit its key";
        for key in self.named(header.kid.as_deref()).filter(|key| key.algorithms.contains(&header.alg)) {
            fault = match jsonwebtoken::decode(token, &key.public, &signature_only) {
                Ok(signed) => return Ok(signed.claims),
                Err(error) if !matches!(error.kind(), ErrorKind::InvalidSignature) => "The token is malformed",
                Err(_) if header.nonce.is_some() => {
                    "The token's signature is wrong, and its header has a nonce: Entra gives such a token for \
                     Microsoft Graph, when the client has asked for no scope of this server's"
                }
                Err(_) => "The token's signature is wrong",
            };
        }
        Err(TokenError::invalid(fault))
    }
}

impl Key {
    fn read(jwk: &Value) -> Option<Self> {
        let lets_verify = |operations: &Value| operations.as_array().is_some_and(|all| all.contains(&"verify".into()));
        if !(jwk.get("use").is_none_or(|purpose| purpose == "sig") && jwk.get("key_ops").is_none_or(lets_verify)) {
            return None;
        }
        let text = |name: &str| jwk[name].as_str();
        // Some issuers pad their base64, or put a zero byte before a modulus. The standard allows neither.
        let number = |name: &str| text(name).map(|encoded| encoded.trim_end_matches('='));
        let unsigned = |name: &str| {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(number(name)?).ok()?;
            Some(bytes.into_iter().skip_while(|byte| *byte == 0).collect::<Vec<_>>())
        };
        let point = || DecodingKey::from_ec_components(number("x")?, number("y")?).ok();
        let (fitting, public): (&[Algorithm], _) = match (text("kty")?, text("crv")) {
            ("RSA", _) => (
                AlgorithmFamily::Rsa.algorithms(),
                DecodingKey::from_rsa_raw_components(&unsigned("n")?, &unsigned("e")?),
            ),
            ("EC", Some("P-256")) => (&[Algorithm::ES256], point()?),
            ("EC", Some("P-384")) => (&[Algorithm::ES384], point()?),
            ("OKP", Some("Ed25519")) => (&[Algorithm::EdDSA], DecodingKey::from_ed_components(number("x")?).ok()?),
            _ => return None,
        };
        let algorithms = match jwk.get("alg") {
            Some(only) => vec![Algorithm::deserialize(only).ok().filter(|only| fitting.contains(only))?],
            None => fitting.to_vec(),
        };
        Some(Self { id: text("kid").map(str::to_owned), algorithms, public })
    }
}
