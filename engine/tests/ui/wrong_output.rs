async fn count() -> mrtr::Result<u32> {
    Ok(1)
}

fn main() {
    let _ = mrtr::Tool::new("count", count);
}
