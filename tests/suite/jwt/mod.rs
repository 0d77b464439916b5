//! The JWT verifier, against a mock issuer on loopback.

mod issuer;
mod issuers;
mod keys;
mod tokens;

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Router,
    response::{IntoResponse, Redirect},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use futures::{FutureExt, future::join_all};
use http::{StatusCode, Uri};
use jsonwebtoken::{Algorithm, EncodingKey, get_current_timestamp as now, jwk::Jwk};
use mrtr::{
    Principal,
    auth::{Authorization, Jwt, TokenError, Verifier},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::RwLock};

use self::issuer::*;
use crate::{
    support::{Traces, assert_has, assert_lacks, until},
    tokens::send,
};

const RESOURCE: &str = "https://mcp.example.com/mcp";
const METADATA: &str = "/.well-known/oauth-authorization-server";
const PAUSE: Duration = Duration::from_secs(5);
const MINUTE: Duration = Duration::from_secs(60);

async fn setup() -> (Key, Arc<Issuer>, Jwt) {
    let key = Key::new("first");
    let issuer = Issuer::with(&[&key]).await;
    let jwt = issuer.verifier();
    (key, issuer, jwt)
}

/// Time does not stay paused, or it would jump to a fetch's timeout whenever that waits for its socket.
async fn pass(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[track_caller]
fn assert_ada(outcome: Result<Principal, TokenError>) {
    assert_eq!(outcome.unwrap().user(), "ada");
}

#[track_caller]
fn assert_invalid(outcome: Result<Principal, TokenError>, reason: &str) {
    let error = outcome.unwrap_err();
    assert!(!error.is_unavailable(), "{error}");
    assert_has(error.to_string(), &[reason]);
}

#[track_caller]
fn assert_cannot_tell(outcome: Result<Principal, TokenError>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.is_unavailable(), "{error}");
    assert_has(error.to_string(), &[cause]);
}
