use std::hash::{Hash, Hasher};

/// Who is calling: a user, with an optional client and tenant. Handles and sessions are bound to those
/// three, and two principals are equal if those are. Scopes and groups say what the caller may do now,
/// and can differ from one request to the next.
///
/// A token verifier returns one, or your own authentication layer puts one in the HTTP request's
/// extensions. mrtr never takes it from a header.
///
/// ```
/// # use mrtr::Principal;
/// let ada = Principal::new("ada").with_client("desktop").with_tenant("acme");
/// assert_eq!((ada.user(), ada.tenant()), ("ada", Some("acme")));
///
/// let as_admin = ada.clone().with_scopes(["orders:read", "admin"]);
/// assert!(as_admin.has_scope("admin") && as_admin == ada);
/// ```
#[derive(Clone, Debug)]
pub struct Principal {
    pub(crate) user: String,
    pub(crate) client: Option<String>,
    pub(crate) tenant: Option<String>,
    scopes: Vec<String>,
    groups: Vec<String>,
}

impl PartialEq for Principal {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Principal {}

impl Hash for Principal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Principal {
    /// A user, by an id that never passes to someone else.
    pub fn new(user: impl Into<String>) -> Self {
        Self::of(user.into(), None, None)
    }

    pub(crate) fn of(user: String, client: Option<String>, tenant: Option<String>) -> Self {
        Self { user, client, tenant, scopes: Vec::new(), groups: Vec::new() }
    }

    /// What a principal is compared by. Keys in the store are digests of it, so its shape is part of the format.
    pub(crate) fn identity(&self) -> (&str, Option<&str>, Option<&str>) {
        (self.user(), self.client(), self.tenant())
    }

    /// Whether this is that user, for the rules that nobody reviews their own call or votes twice. Two applications can
    /// give one person's address in different cases.
    #[doc(hidden)]
    pub fn is_person(&self, user: &str) -> bool {
        self.user == user || (user.contains('@') && self.user.to_lowercase() == user.to_lowercase())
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

    /// Adds scopes that the request's token grants.
    #[must_use]
    pub fn with_scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Adds groups that the user is in.
    #[must_use]
    pub fn with_groups(mut self, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.groups.extend(groups.into_iter().map(Into::into));
        self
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

    /// The scopes that the request's token grants.
    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        self.scopes.iter().map(String::as_str)
    }

    /// Whether the request's token grants this scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scopes().any(|granted| granted == scope)
    }

    /// The groups that the user is in.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().map(String::as_str)
    }

    /// Whether the user is in this group.
    pub fn is_in_group(&self, group: &str) -> bool {
        self.groups().any(|own| own == group)
    }
}
