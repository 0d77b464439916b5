//! What a visitor who is not signed in is told.

/// The way in. `mrtr proxy` puts one in the extensions of a request that it cannot sign in. No promise.
#[derive(Clone, Debug)]
pub struct SignIn {
    /// Why the token or the session does not count, if there was one.
    pub fault: Option<String>,
    /// How to sign in.
    pub advice: &'static str,
    /// Where a form with the field `token` is posted, if anyone has a token to type.
    pub form: Option<String>,
}

impl SignIn {
    pub(crate) const UNKNOWN: &Self = &Self {
        fault: None,
        advice: "This request does not say who you are. The console has no sign-in of its own: the server that mounts \
                 it must sign you in, and give it your principal.",
        form: None,
    };
}
