async fn count(ctx: mrtr::Context) -> mrtr::Result<String> {
    let total = std::rc::Rc::new(1);
    ctx.confirm("approval", "Sure?").await?;
    Ok(total.to_string())
}

fn main() {
    let _ = mrtr::Tool::new("count", count);
}
