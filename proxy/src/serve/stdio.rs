//! One host on standard input and output, and the console on loopback for the person at this machine.

use std::{
    collections::VecDeque,
    future::ready,
    io::{self, BufRead},
    net::Ipv4Addr,
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use mrtr::{Console, EventKind, Principal, Server, ServerBuilder, oversight::Notice, store::AnyStore};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{Site, browser, reload::Current};
use crate::{
    Error,
    gateway::Party,
    policy::{AT_THIS_MACHINE, HOST},
    settings::Settings,
    sign_in::{Door, Links, Visitors},
};

/// The name in votes and in the audit of the person at this machine.
const OWNER: &str = "owner";

/// How many reviews the desk remembers having announced. The notices of one review are sent together.
const REMEMBERED_REVIEWS: usize = 1024;

/// A host speaks at once. Someone who tries the command in a terminal still gets its report.
const HOST_SPEAKS_WITHIN: Duration = Duration::from_secs(2);

/// Why the console may be wanted.
enum Occasion {
    Opened(Box<Notice>),
    /// The model has repeated this call or, with `None`, the proxy has started. A waiting review is shown again, since
    /// its page may have been closed.
    Reminder(Option<String>),
}

pub async fn serve(site: &Site) -> Result<(), Error> {
    let (occasions, coming) = mpsc::unbounded_channel();
    let with_desk = |server: ServerBuilder| {
        let (notices, repeats) = (occasions.clone(), occasions.clone());
        let server = server.notify(move |notice| {
            _ = notices.send(Occasion::Opened(Box::new(notice)));
            ready(Ok(()))
        });
        server.observe(move |event| {
            if let (EventKind::Repeated, Some(call)) = (event.kind(), event.call_id()) {
                _ = repeats.send(Occasion::Reminder(Some(call.into())));
            }
        })
    };
    let servers = site.servers(host().await, with_desk).await?;
    _ = occasions.send(Occasion::Reminder(None));
    let _attending = AbortOnDropHandle::new(tokio::spawn(Desk::new(site, servers.clone()).attend(coming)));
    let served = mrtr::serve_stdio_as(servers[0].clone(), Principal::new(HOST)).await;
    join_all(servers[1..].iter().map(Server::shutdown)).await;
    served.map_err(Error::new)
}

/// If the settings name people, only they decide a rule's review. The owner is the person behind the caller, and must
/// not stand in for them.
fn owner(settings: &Settings) -> Principal {
    let named = settings.rules.iter().flat_map(|rule| &rule.action).flat_map(|action| &action.groups);
    Principal::new(OWNER)
        .with_groups(named.filter(|_| settings.people.is_none()).map(String::as_str).chain([AT_THIS_MACHINE]))
}

fn has_other_users(settings: &Settings) -> bool {
    settings.people.as_ref().is_some_and(|people| !people.visitors.is_empty())
}

/// Looks at the host's first message and leaves it unread, so that the upstream is started once, in the host's own era.
async fn host() -> Party {
    let (seen, first) = oneshot::channel();
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        let line = input.fill_buf().unwrap_or_default().split(|byte| *byte == b'\n').next().unwrap_or_default();
        _ = seen.send(Party::of_first(line));
    });
    timeout(HOST_SPEAKS_WITHIN, first).await.ok().and_then(Result::ok).unwrap_or_else(|| Party::of_first(&[]))
}

struct Desk {
    /// The one that is served comes first.
    servers: Vec<Server>,
    current: Current,
    links: Arc<Links>,
    store: AnyStore,
    /// The latest reviews that have been announced, each with whether that was to the owner.
    announced: VecDeque<(String, bool)>,
    /// The console's origin, once it is served. Most hosts never need it, and then no port is opened.
    serving: Option<(String, AbortOnDropHandle<io::Result<()>>)>,
}

impl Desk {
    fn new(site: &Site, servers: Vec<Server>) -> Self {
        let (current, store, links) = (site.current.clone(), site.store.clone(), Arc::new(Links::new()));
        Self { servers, current, links, store, announced: VecDeque::new(), serving: None }
    }

    async fn attend(mut self, mut occasions: mpsc::UnboundedReceiver<Occasion>) {
        while let Some(occasion) = occasions.recv().await {
            let shown = match occasion {
                Occasion::Opened(notice) => self.announce(&notice).await,
                Occasion::Reminder(call) if let Some(review) = self.waiting(call.as_deref()).await => {
                    self.show(&review).await
                }
                Occasion::Reminder(_) => Ok(()),
            };
            shown.unwrap_or_else(|error| tracing::error!("the console cannot be served on loopback: {error}"));
        }
    }

    /// Each of a review's groups has a notice, but the owner and the others each hear of it once.
    async fn announce(&mut self, notice: &Notice) -> io::Result<()> {
        let settings = self.current.get();
        let (review, is_for_owner) = (notice.review_id(), owner(&settings).is_in_group(notice.group()));
        let announcement = (review.to_owned(), is_for_owner);
        if self.announced.contains(&announcement) {
            return Ok(());
        }
        self.announced.push_front(announcement);
        self.announced.truncate(REMEMBERED_REVIEWS);
        if is_for_owner {
            self.show(review).await?;
        } else if has_other_users(&settings) {
            let origin = self.origin().await?;
            tracing::info!("a review waits at {origin}/console/reviews/{review}");
        }
        Ok(())
    }

    /// The newest review that the owner could decide, of this call or of any.
    async fn waiting(&self, call: Option<&str>) -> Option<String> {
        let page = self.servers[0].inbox(&owner(&self.current.get())).list(None).await.ok()?;
        let mut reviews = page.items().iter().filter(|review| review.caller().user() == HOST);
        reviews.find(|review| call.is_none_or(|call| review.call_id() == call)).map(|review| review.id().into())
    }

    async fn show(&mut self, review: &str) -> io::Result<()> {
        let (origin, page) = (self.origin().await?, format!("/reviews/{review}"));
        tracing::info!("a review waits at {origin}/console{page}");
        tokio::spawn(browser::open(Door::link(&origin, &self.links.new_code(), &page)));
        Ok(())
    }

    async fn origin(&mut self) -> io::Result<String> {
        if let Some((origin, _)) = &self.serving {
            return Ok(origin.clone());
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        // Browsers share a cookie among all the ports of a host.
        let (origin, cookie) = (format!("http://{address}"), format!("mrtr_console_{}", address.port()));
        let console = Console::new(self.servers[0].clone()).beside(&self.servers[1..]);
        let (links, store, own_origin) = (self.links.clone(), self.store.clone(), origin.clone());
        let routes = self.current.routes(move |settings| {
            let mut people = settings.people.as_deref().cloned().unwrap_or_default();
            people.visitors.add(links.token(), owner(settings));
            let door = Door {
                visitors: Visitors::new(people.into(), store.clone(), cookie.clone()),
                links: Some(links.clone()),
                has_form: has_other_users(settings),
                prefix: String::new(),
                origin: own_origin.clone(),
            };
            let operators =
                if settings.people.is_none() { Some(AT_THIS_MACHINE) } else { settings.operators.as_deref() };
            let console = operators.into_iter().fold(console.clone(), Console::operators);
            door.before(if has_other_users(settings) { console } else { console.for_one_person() })
        });
        let serving = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
        Ok(self.serving.insert((origin, serving)).0.clone())
    }
}
