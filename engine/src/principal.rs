/// Who is calling: a user, with an optional client and tenant. Handles and sessions are bound to it.
///
/// Your authentication layer puts one in the HTTP request's extensions. mrtr never takes it from a
/// header.
///
/// ```
/// # use mrtr::Principal;
/// let ada = Principal::new("ada").with_client("desktop").with_tenant("acme");
/// assert_eq!((ada.user(), ada.tenant()), ("ada", Some("acme")));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Principal {
    pub(crate) user: String,
    pub(crate) client: Option<String>,
    pub(crate) tenant: Option<String>,
}

impl Principal {
    /// A user, by an id that never passes to someone else.
    pub fn new(user: impl Into<String>) -> Self {
        Self { user: user.into(), client: None, tenant: None }
    }

    /// Adds the application that acts for the user, such as an OAuth client id.
    #[must_use]
    pub fn with_client(self, client: impl Into<String>) -> Self {
        Self { client: Some(client.into()), ..self }
    }

    /// Adds whatever else decides what a call's arguments mean, such as a project named in the URL.
    #[must_use]
    pub fn with_tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// The user's id.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The application that acts for the user.
    pub fn client(&self) -> Option<&str> {
        self.client.as_deref()
    }

    /// The tenant.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }
}
