async fn charge() -> std::io::Result<String> {
    Ok("Paid".into())
}

async fn pay(ctx: mrtr::Context) -> mrtr::Result<String> {
    ctx.step("charge", |_| charge()).await
}

// None of these needs a type annotation, so none is among the errors.
async fn inferred(ctx: mrtr::Context) -> mrtr::Result<String> {
    let length = ctx.step("converted", |_| async { Ok(charge().await?) }).await?.len();
    ctx.memo("plain", || async { Ok(length) }).await?;
    ctx.step::<(), _>("diverges", |_| async { panic!() }).await?;
    ctx.step("from the result", |_| async { Ok("Paid".into()) }).await
}

fn main() {
    let _ = (mrtr::Tool::new("pay", pay), mrtr::Tool::new("inferred", inferred));
}
