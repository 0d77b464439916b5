//! The tower service, and the checks that every request passes.

use std::{
    convert::Infallible,
    error::Error,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::SystemTime,
};

use http::{Method, Request, Response, request::Parts};
use http_body::Body;
use mrtr_engine::{Principal, Server};
use mrtr_web::{Origin, is_from_own_page};

use crate::{
    SignIn, api,
    input::{self, Fields},
    links::Links,
    pages::{self, Frame},
    problem::Problem,
    response,
    route::{Format, Route, Target},
    visit::{Settings, Visit},
};

/// Pages and a JSON API for reviewers and operators, as a tower service.
///
/// It signs nobody in. The visitor is the [`Principal`] that your own layer has put in the request's
/// extensions, and a request without one gets a 401.
///
/// ```
/// # use mrtr::{Server, auth::Authorization};
/// # use mrtr_console::Console;
/// fn routes(server: Server, sign_in: Authorization) -> axum::Router {
///     let console = Console::new(server).operators("on-call");
///     axum::Router::new().nest_service("/console", console).route_layer(sign_in)
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Console(Arc<Settings>);

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Console").field(&self.0.server).finish()
    }
}

impl Console {
    /// A console at `/console`, in which reviewers vote and nobody operates.
    pub fn new(server: Server) -> Self {
        Self(Arc::new(Settings {
            server,
            others: Vec::new(),
            operators: None,
            links: Links::default(),
            mount: None,
            origin: None,
            sign_out: None,
            is_for_one_person: false,
        }))
    }

    fn configure(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Lets the members of this group see, revoke and settle calls, revoke grants, and block users and tools. An
    /// operator with a tenant sees only that tenant.
    pub fn operators(self, group: impl Into<String>) -> Self {
        self.configure(|settings| settings.operators = Some(group.into()))
    }

    /// The path at which browsers find the console, for its links. The default is `/console`.
    ///
    /// A request can arrive under this path, or with all of its prefix removed, as by axum's `nest_service`.
    pub fn path(self, path: impl AsRef<str>) -> Self {
        self.configure(|settings| settings.links = Links::under(path.as_ref()))
    }

    /// The exact prefix with which requests arrive, if that is another than the [`path`](Self::path) or none. It is
    /// also needed for a prefix such as `/reviews`, which would be taken for a path inside the console.
    pub fn mounted_at(self, prefix: impl AsRef<str>) -> Self {
        self.configure(|settings| settings.mount = Some(Links::under(prefix.as_ref())))
    }

    /// The origin at which browsers find the console, such as `https://ops.example.com`. Forms can be posted
    /// from there and from the request's `Host`, so set it behind a proxy that changes `Host`.
    pub fn origin(self, origin: impl AsRef<str>) -> Self {
        self.configure(|settings| settings.origin = Origin::parse(origin.as_ref().trim_end_matches('/')))
    }

    /// Gives each page a button that posts to this path, where your own code ends the visitor's session.
    pub fn sign_out(self, path: impl Into<String>) -> Self {
        self.configure(|settings| settings.sign_out = Some(path.into()))
    }

    /// Words the pages for a visitor who reviews only their own agent's calls. For `mrtr proxy` on a laptop.
    #[doc(hidden)]
    pub fn for_one_person(self) -> Self {
        self.configure(|settings| settings.is_for_one_person = true)
    }

    /// Also shows these servers, which have the same store. For `mrtr proxy` with several upstreams.
    #[doc(hidden)]
    pub fn beside(self, others: &[Server]) -> Self {
        self.configure(|settings| settings.others = others.into())
    }

    async fn handle(self, request: Request<impl Body<Error: Into<BoxError>>>) -> Response<String> {
        let (head, body) = request.into_parts();
        let (path, public) = (head.uri.path(), self.0.links.prefix());
        let prefix = self.0.mount.as_ref().map_or_else(|| Target::usual_prefix(path, public), Links::prefix);
        let Target { format, route } = Target::find(path, prefix, &head.method);
        let mut frame = Frame::new(&self.0, head.extensions.get(), route.as_ref());
        if format == Format::Html {
            frame.count_what_awaits().await;
        }
        let mut response = match self.serve(&head, body, format, route, &frame).await {
            Ok(response) => response,
            Err(problem) => {
                let mut response = match format {
                    Format::Json => api::refusal(&problem),
                    Format::Html => pages::refusal(&frame, &problem),
                };
                response.headers_mut().extend(problem.header());
                response
            }
        };
        response::protect(&mut response, frame.nonce());
        if head.method == Method::HEAD {
            response::drop_body(&mut response);
        }
        response
    }

    async fn serve(
        &self,
        head: &Parts,
        body: impl Body<Error: Into<BoxError>>,
        format: Format,
        route: Option<Route>,
        frame: &Frame<'_>,
    ) -> Result<Response<String>, Problem> {
        let settings = &*self.0;
        if !head.method.is_safe() && !is_from_own_page(head, settings.origin.as_ref()) {
            return Err(Problem::other_origin());
        }
        let Some(visitor) = head.extensions.get::<Principal>() else {
            let sign_in = head.extensions.get().unwrap_or(SignIn::UNKNOWN);
            let act = route.filter(|route| route.changes_something() && head.method == Method::POST);
            return match (format, act) {
                (Format::Json, _) => Err(Problem::not_signed_in(sign_in)),
                (Format::Html, None) => Ok(pages::sign_in(frame, sign_in, None)),
                (Format::Html, Some(act)) => {
                    let fields = Fields::from_form(&input::read(body).await?);
                    Ok(pages::sign_in(frame, sign_in, Some((&act, &fields))))
                }
            };
        };
        let route = route.ok_or_else(Problem::no_such_path)?;
        let fields = match (route.changes_something(), &head.method) {
            (false, &Method::GET | &Method::HEAD) => Fields::from_query(head.uri.query().unwrap_or_default()),
            (false, _) => return Err(Problem::wrong_method("GET, HEAD")),
            (true, &Method::POST) => {
                let body = input::read(body).await?;
                match format {
                    Format::Json => Fields::from_json(&body)?,
                    Format::Html => Fields::from_form(&body),
                }
            }
            (true, _) => return Err(Problem::wrong_method("POST")),
        };
        let visit = Visit { settings, visitor, fields, now: SystemTime::now() };
        match format {
            Format::Json => api::serve(&visit, route).await,
            Format::Html => pages::serve(frame, &visit, route).await,
        }
    }
}

type BoxError = Box<dyn Error + Send + Sync>;

impl<B> tower_service::Service<Request<B>> for Console
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<String>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let console = self.clone();
        Box::pin(async move { Ok(console.handle(request).await) })
    }
}
