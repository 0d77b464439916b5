use std::{
    net::SocketAddr,
    path::PathBuf,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use mrtr::{
    Args, Audience, Confirmed, Context, Elicit, Error, Json, Prompt, Resolve, Resource, Result, Reviewers, Server,
    ServerBuilder, State, Tool,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::effects::Effects;

/// Declares a struct that is both arguments and a form.
macro_rules! fields {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* })*) => {$(
        #[derive(Clone, Serialize, Deserialize, JsonSchema)]
        pub struct $name { $($(#[$attribute])* pub $field: $type),* }
    )*};
}

fields! {
    Id { id: String }
    Slow { id: String, #[serde(default)] delay_ms: u64 }
    Large { id: String, #[serde(default)] bytes: usize }
    Text { text: String }
    Count { n: u32 }
    Uri { uri: String }
    Name { name: String }
    Note { note: String }
    Size { #[schemars(range(min = 1, max = 10))] size: u8 }
    Paint { colour: Colour }
    Left { value: String }
    Right { value: String }
    Shapes {
        value: Value, colour: Option<Colour>, tags: Option<Vec<String>>, at: (f64, f64), #[serde(default)] force: bool
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Colour {
    Red,
    Green,
    Blue,
}

/// A customer's profile.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Profile {
    /// Postal code
    #[schemars(length(min = 5, max = 10))]
    zip: String,
    /// Where we write to you
    #[schemars(email)]
    email: Option<String>,
    /// Years lived
    #[schemars(range(min = 18))]
    age: u32,
    /// Share of your budget
    ratio: Option<f64>,
    /// Get our monthly letter
    #[serde(default)]
    newsletter: bool,
    /// Subscription
    plan: Plan,
    /// Second choice
    backup_plan: Option<Plan>,
    /// On your pizza
    #[serde(default)]
    toppings: Vec<Topping>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Plan {
    /// Free of charge
    Free,
    /// Professional
    Pro,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Topping {
    /// Smoked ham
    Ham,
    /// Fried egg
    Egg,
    /// Curly kale
    Kale,
}

#[derive(Clone)]
struct User(String);

#[derive(Clone)]
struct Address(Option<SocketAddr>);

fn confirm(id: &str, rows: u64, ending: &str) -> Elicit<Confirmed> {
    match rows {
        0 => Elicit::ready(Confirmed::unasked(())),
        _ => Elicit::confirm(format!("Delete {rows} rows from {id}?{ending}")),
    }
}

fn now() -> Result<String> {
    Ok(format!(" {}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos()))
}

pub async fn approval(Args(Id { id }): Args<Id>, State(effects): State<Effects>) -> Result<Elicit<Confirmed>> {
    Ok(confirm(&id, effects.rows(&id)?, ""))
}

async fn stamped_approval(Args(Id { id }): Args<Id>, State(effects): State<Effects>) -> Result<Elicit<Confirmed>> {
    let rows = effects.rows(&id)?;
    Ok(confirm(&id, rows, &now()?).pinned_to(rows))
}

async fn unstable_approval(Args(Id { id }): Args<Id>, State(effects): State<Effects>) -> Result<Elicit<Confirmed>> {
    Ok(confirm(&id, effects.rows(&id)?, &now()?))
}

async fn pause(ms: u64) {
    if ms > 0 {
        tokio::time::sleep(Duration::from_millis(ms)).await;
    }
}

async fn delete_records(
    Args(args): Args<Slow>,
    _: Resolve<Confirmed>,
    State(effects): State<Effects>,
) -> Result<String> {
    effects.log(&args.id, "begin")?;
    pause(args.delay_ms).await;
    let report = format!("deleted {}", effects.rows(&args.id)?);
    effects.log(&args.id, &report)?;
    Ok(report)
}

async fn delete_at_once(
    Args(Id { id }): Args<Id>,
    approval: Resolve<Confirmed>,
    effects: State<Effects>,
) -> Result<String> {
    delete_records(Args(Slow { id, delay_ms: 0 }), approval, effects).await
}

async fn archive(
    Args(Id { id }): Args<Id>,
    _: Resolve<Confirmed>,
    State(effects): State<Effects>,
    ctx: Context,
) -> Result<String> {
    ctx.step("archive", |_| async { effects.log(&id, "archived") }).await?;
    let Note { note } = ctx.elicit("note", "Add a note?").await?;
    Ok(format!("archived: {note}"))
}

async fn checkout(
    Args(args): Args<Slow>,
    _: Resolve<Confirmed>,
    State(effects): State<Effects>,
    ctx: Context,
) -> Result<&'static str> {
    for (name, delay_ms) in [("reserve", 0), ("charge", args.delay_ms), ("ship", 0)] {
        ctx.step(name, |step| async {
            effects.log(&args.id, &format!("{name} {}", step.key()))?;
            pause(delay_ms).await;
            Ok(())
        })
        .await?;
    }
    Ok("shipped")
}

async fn wizard(Args(args): Args<Large>, State(effects): State<Effects>, ctx: Context) -> Result<String> {
    if args.bytes > 1 << 30 {
        return Err(Error::new("`bytes` is over the testbed's limit of 1 GiB."));
    }
    let plan = ctx.memo("plan", || async { effects.log(&args.id, "plan").map(|()| "x".repeat(args.bytes)) }).await?;
    let Name { name } = ctx.elicit("name", "What is it called?").await?;
    let Size { size } = ctx.elicit("size", "How large is it?").await?;
    let Paint { colour } = ctx.elicit("colour", "What does it look like?").await?;
    Ok(format!("{name} {size} {} {}", format!("{colour:?}").to_lowercase(), plan.len()))
}

async fn right() -> Result<Elicit<Right>> {
    pause(20).await;
    Ok(Elicit::form("Right?"))
}

async fn crash(Args(Id { id }): Args<Id>, _: Resolve<Confirmed>, State(effects): State<Effects>) -> Result<()> {
    effects.log(&id, "begin")?;
    panic!("the testbed's crash");
}

async fn profile(ctx: Context) -> Result<Json<Profile>> {
    ctx.elicit("profile", "Tell us about yourself.").await.map(Json)
}

async fn greet(ctx: Context) -> Result<String> {
    let question = Elicit::form("Who is there?").fallback(Name { name: "stranger".into() });
    Ok(format!("hello {}", ctx.ask("name", question).await?.name))
}

async fn hello(ctx: Context) -> Result<String> {
    Ok(format!("hello {}", ctx.elicit::<Name>("name", "Who is there?").await?.name))
}

async fn connect(
    Args(Id { id }): Args<Id>,
    State(Address(address)): State<Address>,
    State(effects): State<Effects>,
    ctx: Context,
) -> Result<String> {
    let address = address.ok_or_else(|| Error::new("There is no page to open on stdio."))?;
    let value: String =
        ctx.elicit_url("connect", "Connect your account.", move |id| format!("http://{address}/connect/{id}")).await?;
    effects.log(&id, "connected")?;
    Ok(format!("connected {value}"))
}

async fn user(ctx: Context) -> Result<User> {
    Ok(User(ctx.principal().map_or("anonymous", |principal| principal.user()).into()))
}

async fn count(Args(Count { n }): Args<Count>, ctx: Context) -> &'static str {
    for done in 1..=n {
        ctx.report_progress(done.into(), Some(n.into()), None).await;
    }
    "counted"
}

async fn describe_catalog(ctx: Context) -> Result<String> {
    Ok(ctx.read_resource("catalog://genres").await?.iter().filter_map(|content| content.as_text()).collect())
}

async fn enable_recommendations(ctx: Context) -> Result<&'static str> {
    ctx.server().switch_tool("recommend_book", true).await?;
    Ok("enabled")
}

async fn touch(Args(Uri { uri }): Args<Uri>, ctx: Context) -> &'static str {
    ctx.notify_resource_updated(uri, Audience::Everyone).await;
    "touched"
}

async fn shapes(Args(shapes): Args<Shapes>) -> Result<String> {
    Ok(serde_json::to_string(&shapes)?)
}

async fn purge(Args(Id { id }): Args<Id>, State(effects): State<Effects>) -> Result<&'static str> {
    effects.log(&id, "purged")?;
    Ok("purged")
}

async fn export(
    Args(args): Args<Slow>,
    _: Resolve<Confirmed>,
    State(effects): State<Effects>,
    ctx: Context,
) -> Result<&'static str> {
    effects.log(&args.id, "begin")?;
    ctx.report_progress(0.0, Some(1.0), Some("copying")).await;
    tokio::select! {
        biased;
        () = pause(args.delay_ms) => effects.log(&args.id, "done").map(|()| "exported"),
        () = ctx.cancelled() => effects.log(&args.id, "stopped").and(Err(Error::new("The export stopped."))),
    }
}

async fn migrate(
    Args(args): Args<Slow>,
    _: Resolve<Confirmed>,
    State(effects): State<Effects>,
    ctx: Context,
) -> Result<String> {
    ctx.step("copy", |step| async {
        effects.log(&args.id, &format!("copy {}", step.key()))?;
        pause(args.delay_ms).await;
        Ok(())
    })
    .await?;
    let Size { size } = ctx.elicit("size", "How large is it?").await?;
    ctx.step("switch", |step| async { effects.log(&args.id, &format!("switch {}", step.key())) }).await?;
    Ok(format!("migrated {size}"))
}

async fn payout_review(Args(Id { id }): Args<Id>, State(effects): State<Effects>) -> Result<Elicit<Confirmed>> {
    let question = Elicit::confirm(format!("Pay {} to {id}?", effects.rows(&id)?));
    Ok(question.reviewed_by(Reviewers::group("finance").quorum(2)))
}

async fn payout(
    Args(Id { id }): Args<Id>,
    Resolve(review): Resolve<Confirmed>,
    State(effects): State<Effects>,
) -> Result<String> {
    let paid = format!("paid {}", effects.rows(&id)?);
    effects.log(&id, &paid)?;
    let mut approvers = review.approvers().to_vec();
    approvers.sort();
    Ok(format!("{paid} by {}", approvers.join(" ")))
}

async fn refund(
    Args(Id { id }): Args<Id>,
    _: Resolve<Confirmed>,
    State(effects): State<Effects>,
    ctx: Context,
) -> Result<&'static str> {
    ctx.ask("review", Elicit::confirm(format!("Refund {id}?")).reviewed_by(Reviewers::group("finance"))).await?;
    effects.log(&id, "refunded")?;
    Ok("refunded")
}

async fn remembered_approval(Args(Id { id }): Args<Id>, State(effects): State<Effects>) -> Result<Elicit<Confirmed>> {
    Ok(confirm(&id, effects.rows(&id)?, "").offer_to_remember(id, Duration::from_hours(1)))
}

async fn tidy(
    Args(Id { id }): Args<Id>,
    _: Resolve<Confirmed>,
    State(effects): State<Effects>,
) -> Result<&'static str> {
    effects.log(&id, "tidied")?;
    Ok("tidied")
}

pub fn server(dir: PathBuf, address: Option<SocketAddr>) -> ServerBuilder {
    let pair = |Resolve(left): Resolve<Left>, Resolve(right): Resolve<Right>| async move {
        format!("{} {}", left.value, right.value)
    };
    super::steps::tools()
        .into_iter()
        .fold(Server::builder("testbed", "1.0"), ServerBuilder::tool)
        .reviews()
        .state(Effects(dir.into()))
        .state(Address(address))
        .resolver("approval", approval)
        .resolver("user", user)
        .tool(Tool::new("echo", |Args(Text { text }): Args<Text>| async { text }).read_only(true))
        .tool(Tool::new("delete_records", delete_records).destructive(true))
        .tool(Tool::new("stamped", delete_at_once).resolver("approval", stamped_approval))
        .tool(Tool::new("unstable", delete_at_once).resolver("approval", unstable_approval))
        .tool(Tool::new("archive", archive))
        .tool(Tool::new("checkout", checkout).resumable())
        .tool(Tool::new("wizard", wizard))
        .tool(
            Tool::new("pair", pair)
                .resolver("left", || async { Ok(Elicit::<Left>::form("Left?")) })
                .resolver("right", right),
        )
        .tool(Tool::new("crash", crash))
        .tool(Tool::new("profile", profile))
        .tool(Tool::new("greet", greet))
        .tool(Tool::new("connect", connect))
        .tool(Tool::new("whoami", |Resolve(User(name)): Resolve<User>| async { name }))
        .tool(Tool::new("count", count))
        .tool(Tool::new("describe_catalog", describe_catalog))
        .tool(Tool::new("enable_recommendations", enable_recommendations))
        .tool(Tool::new("recommend_book", || async { "Dune" }).switched_off())
        .tool(Tool::new("touch", touch))
        .tool(Tool::new("shapes", shapes))
        .tool(Tool::new("purge", purge).scope("admin"))
        .tool(Tool::new("export", export).task())
        .tool(Tool::new("migrate", migrate).task().resumable())
        .tool(Tool::new("payout", payout).resolver("review", payout_review))
        .tool(Tool::new("refund", refund).unattended())
        .tool(Tool::new("tidy", tidy).resolver("approval", remembered_approval))
        .prompt(Prompt::new("briefing", hello))
        .resource(Resource::new("catalog://genres", "genres", || async { "fiction, non-fiction, poetry" }))
        .resource(Resource::template("report://{id}", "report", hello))
}
