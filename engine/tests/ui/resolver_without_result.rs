async fn approval() -> mrtr::Elicit<mrtr::Confirmed> {
    mrtr::Elicit::confirm("Sure?")
}

fn main() {
    let _ = mrtr::Server::builder("a", "1").resolver("approval", approval);
}
