//! The context, a current user and a database session from resolvers, a prompt, resources, and a
//! tool that is added at run time.
//!
//! ```sh
//! cargo run --example bookshop
//! mrtr call --url http://127.0.0.1:8000/mcp --header 'Authorization: Bearer ada-secret' buy title=Dune
//! ```

use std::sync::Arc;

use mrtr::{
    Args, Audience, Context, Error, HttpService, Principal, Prompt, Resolve, Resource, Result, Server, ServerBuilder,
    State, Tool,
    auth::{Authorization, TokenError},
    quote,
};
use parking_lot::Mutex;

const TITLES: [&str; 3] = ["Dune", "Emma", "Ulysses"];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Book {
    /// The book's title.
    title: String,
}

/// Who bought what.
#[derive(Clone, Default)]
struct Pool(Arc<Mutex<Vec<(String, String)>>>);

#[derive(Clone)]
struct User(String);

/// Sees only its user's rows. It is not `Clone`, so it is resolved behind an `Arc`.
struct Session {
    pool: Pool,
    user: String,
}

impl Session {
    fn buy(&self, title: &str) {
        self.pool.0.lock().push((self.user.clone(), title.into()));
    }

    fn purchases(&self) -> Vec<String> {
        self.pool.0.lock().iter().filter(|(user, _)| *user == self.user).map(|(_, title)| title.clone()).collect()
    }
}

async fn current_user(ctx: Context) -> Result<User> {
    Ok(User(ctx.principal().ok_or_else(|| Error::new("Sign in first."))?.user().into()))
}

/// Opened once a round, however many take it.
async fn session(Resolve(User(user)): Resolve<User>, State(pool): State<Pool>) -> Result<Arc<Session>> {
    Ok(Arc::new(Session { pool, user }))
}

async fn buy(Args(book): Args<Book>, Resolve(session): Resolve<Arc<Session>>, ctx: Context) -> Result<String> {
    let title = TITLES.iter().find(|title| title.eq_ignore_ascii_case(book.title.trim()));
    let title = title.ok_or_else(|| Error::new(format!("We do not stock {}.", quote(&book.title))))?;
    ctx.confirm("approval", format!("Buy {}?", quote(title))).await?;
    session.buy(title);
    ctx.notify_resource_updated("shop://purchases", Audience::Caller).await;
    Ok(format!("Bought {title}"))
}

async fn take_stock(ctx: Context) -> Result<String> {
    let catalog = ctx.read_resource("shop://catalog").await?;
    let titles: Vec<_> = catalog.iter().filter_map(|content| content.as_text()).flat_map(str::lines).collect();
    for (done, title) in titles.iter().enumerate() {
        if ctx.is_cancelled() {
            return Err(Error::new("Stopped early."));
        }
        ctx.report_progress(done as f64 + 1.0, Some(titles.len() as f64), Some(title)).await;
    }
    Ok(format!("{} titles, counted for {}", titles.len(), ctx.client_name().unwrap_or("a nameless client")))
}

async fn open_reading_club(ctx: Context) -> Result<&'static str> {
    let tool = Tool::new("recommend_book", || async { TITLES[0] }).description("Recommends a book").read_only(true);
    ctx.server().add_tool(tool).await.map_err(|_| Error::new("The club is open already."))?;
    Ok("The club is open: try recommend_book")
}

fn server(pool: Pool) -> ServerBuilder {
    let review = |Args(book): Args<Book>| async move { format!("Write a review of {}.", quote(book.title)) };
    let purchases = |Resolve(session): Resolve<Arc<Session>>| async move { session.purchases().join("\n") };
    Server::builder("bookshop", "1.0")
        .instructions("Read shop://catalog before you buy.")
        .lifespan(
            move || std::future::ready(Ok(pool.clone())),
            |pool| async move { eprintln!("Sold {} books", pool.0.lock().len()) },
        )
        .resolver("user", current_user)
        .resolver("session", session)
        .tool(Tool::new("buy", buy).description("Buys a book").destructive(false))
        .tool(Tool::new("take_stock", take_stock).description("Counts the titles").read_only(true))
        .tool(Tool::new("open_reading_club", open_reading_club).description("Adds the tool recommend_book"))
        .resource(Resource::new("shop://catalog", "catalog", || async { TITLES.join("\n") }).mime_type("text/plain"))
        .resource(Resource::new("shop://purchases", "purchases", purchases))
        .prompt(Prompt::new("review", review).complete("title", |completion, _| async move {
            Ok(TITLES.into_iter().filter(|title| title.starts_with(completion.typed())).map(Into::into).collect())
        }))
}

/// Stands in for your own check of a token, or for `mrtr::auth::Jwt`.
async fn verify(token: String) -> Result<Principal, TokenError> {
    match token.as_str() {
        "ada-secret" => Ok(Principal::new("ada")),
        "bob-secret" => Ok(Principal::new("bob")),
        _ => Err(TokenError::invalid("The token is not known")),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = "http://127.0.0.1:8000/mcp";
    let mcp = HttpService::new(server(Pool::default()).build()?).authorize(Authorization::new(url, verify)?);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
    println!("Serving {url}");
    Ok(mcp.serve(listener, mrtr::shutdown_signal()?).await?)
}

#[cfg(test)]
mod tests {
    use mrtr::ProtocolVersion;
    use mrtr_testing::{Answer, Fleet, Matrix};
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_book_is_bought_once() {
        Matrix::new("buy", json!({"title": "Dune"}), [Answer::yes()])
            .principal(Principal::new("ada"))
            .run(
                async || Pool::default(),
                |pool| server(pool.clone()),
                async |pool| pool.0.lock().iter().map(|(user, title)| format!("{user} buys {title}")).collect(),
            )
            .await
            .assert_passed();
    }

    #[tokio::test]
    async fn a_test_can_be_any_user() {
        let pool = Pool::default();
        let fleet =
            Fleet::new(1, || server(pool.clone()).replace_resolver("user", || async { Ok(User("bob".into())) }));
        let client = fleet.client(ProtocolVersion::V2026_07_28);
        assert_eq!(client.call("buy", json!({"title": "emma"}), [Answer::yes()]).await.text(), "Bought Emma");
        assert_eq!(*pool.0.lock(), [("bob".into(), "Emma".into())]);
    }

    #[tokio::test]
    async fn the_club_adds_its_tool() {
        let fleet = Fleet::new(1, || server(Pool::default()));
        let client = fleet.client(ProtocolVersion::V2025_11_25);
        assert_eq!(client.call("recommend_book", json!({}), []).await.failure(), "Unknown tool: recommend_book");
        assert!(client.call("open_reading_club", json!({}), []).await.is_success());
        assert_eq!(client.call("recommend_book", json!({}), []).await.text(), "Dune");
        assert_eq!(client.call("take_stock", json!({}), []).await.text(), "3 titles, counted for mrtr");
    }
}
