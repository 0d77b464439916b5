async fn greet(name: String) -> String {
    name
}

fn main() {
    let _ = mrtr::Tool::new("greet", greet);
}
