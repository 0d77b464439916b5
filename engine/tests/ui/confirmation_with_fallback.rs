fn main() {
    let _ = mrtr::Elicit::confirm("Sure?").fallback(mrtr::Confirmed::unasked(()));
}
