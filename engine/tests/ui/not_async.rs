fn greet() -> String {
    "hello".into()
}

fn main() {
    let _ = mrtr::Tool::new("greet", greet);
}
