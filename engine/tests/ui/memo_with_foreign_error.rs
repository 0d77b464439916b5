async fn price(ctx: mrtr::Context) -> mrtr::Result<String> {
    ctx.memo("price", || async { std::fs::read_to_string("price") }).await
}

fn main() {
    let _ = mrtr::Tool::new("price", price);
}
