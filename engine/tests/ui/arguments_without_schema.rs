#[derive(serde::Deserialize)]
struct Table {}

async fn empty(_: mrtr::Args<Table>) {}

fn main() {
    let _ = mrtr::Tool::new("empty", empty);
}
