struct Session;

async fn session() -> mrtr::Result<Session> {
    Ok(Session)
}

fn main() {
    let _ = mrtr::Server::builder("a", "1").resolver("session", session);
}
