//! A mock issuer on loopback, and the keys that it signs with.

use super::*;

pub struct Key {
    pub private: EncodingKey,
    /// The header of its tokens.
    pub header: Value,
    pub jwk: Value,
}

impl Key {
    pub fn new(id: &str) -> Self {
        Self::of(Algorithm::ES256, id)
    }

    pub fn of(algorithm: Algorithm, id: &str) -> Self {
        let generate = |kind| rcgen::KeyPair::generate_for(kind).unwrap();
        let with_jwk = |private| (json!(Jwk::from_encoding_key(&private, algorithm).unwrap()), private);
        let (jwk, private) = match algorithm {
            Algorithm::HS256 => with_jwk(EncodingKey::from_secret(&[7; 32]).unwrap()),
            Algorithm::ES256 => {
                with_jwk(EncodingKey::from_ec_der(generate(&rcgen::PKCS_ECDSA_P256_SHA256).serialized_der()))
            }
            Algorithm::ES384 => {
                with_jwk(EncodingKey::from_ec_der(generate(&rcgen::PKCS_ECDSA_P384_SHA384).serialized_der()))
            }
            Algorithm::EdDSA => {
                let pair = generate(&rcgen::PKCS_ED25519);
                let jwk = json!({"kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(pair.public_key_raw())});
                (jwk, EncodingKey::from_ed_der(pair.serialized_der()))
            }
            // jsonwebtoken wants the PKCS #1 key, which follows 26 bytes of PKCS #8.
            _ => with_jwk(EncodingKey::from_rsa_der(&generate(&rcgen::PKCS_RSA_SHA256).serialized_der()[26..])),
        };
        let header = json!({"typ": "at+jwt", "alg": algorithm, "kid": id});
        Self { private, header, jwk: changed(&jwk, json!({"kid": id})) }
    }

    pub fn sign(&self, claims: &Value) -> String {
        self.sign_with(json!({}), claims)
    }

    pub fn sign_with(&self, header_changes: Value, claims: &Value) -> String {
        let header = changed(&self.header, header_changes);
        let message = format!("{}.{}", encoded(&header), encoded(claims));
        let algorithm = header["alg"].as_str().unwrap().parse().unwrap();
        format!("{message}.{}", jsonwebtoken::crypto::sign(message.as_bytes(), &self.private, algorithm).unwrap())
    }
}

pub fn encoded(part: &Value) -> String {
    BASE64.encode(part.to_string())
}

/// An object with some members replaced. A null removes one.
pub fn changed(object: &Value, changes: Value) -> Value {
    let mut members = object.as_object().unwrap().clone();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    members.into()
}

pub struct Issuer {
    pub url: String,
    documents: Mutex<HashMap<String, Value>>,
    requests: Mutex<Vec<String>>,
    /// No request is answered while a test holds this for writing.
    pub stall: RwLock<()>,
}

impl Issuer {
    pub async fn with(keys: &[&Key]) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let issuer =
            Arc::new(Self { url, documents: Mutex::default(), requests: Mutex::default(), stall: RwLock::default() });
        issuer.serve(METADATA, issuer.metadata(&issuer.url));
        issuer.publish(keys);
        let serving = issuer.clone();
        let answer = move |uri: Uri| async move {
            serving.requests.lock().push(uri.path().to_owned());
            drop(serving.stall.read().await);
            match serving.documents.lock().get(uri.path()) {
                Some(document) => document.to_string().into_response(),
                None if uri.path() == "/moved" => Redirect::temporary("/keys").into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            }
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        issuer
    }

    pub fn metadata(&self, name: &str) -> Value {
        json!({"issuer": name, "jwks_uri": format!("{}/keys", self.url)})
    }

    pub fn serve(&self, path: &str, document: Value) {
        self.documents.lock().insert(path.to_owned(), document);
    }

    pub fn stop_serving(&self, path: &str) {
        self.documents.lock().remove(path);
    }

    pub fn publish(&self, keys: &[&Key]) {
        self.serve("/keys", json!({"keys": keys.iter().map(|key| &key.jwk).collect::<Vec<_>>()}));
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }

    pub fn fetches(&self) -> usize {
        self.requests().iter().filter(|path| *path == "/keys").count()
    }

    pub async fn has_had_requests(&self, count: usize) {
        until(async || self.requests().len() >= count).await;
    }

    pub fn verifier(&self) -> Jwt {
        Jwt::new(&self.url, RESOURCE).unwrap()
    }

    pub fn claims(&self) -> Value {
        json!({"iss": self.url, "aud": RESOURCE, "sub": "ada", "exp": now() + 600})
    }

    pub fn claims_with(&self, changes: Value) -> Value {
        changed(&self.claims(), changes)
    }
}
