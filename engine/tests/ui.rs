//! The compiler's words for the usual mistakes in a handler's signature. After a change of compiler,
//! `TRYBUILD=overwrite` writes them anew; read them before you commit.

#[test]
fn mistakes_get_readable_errors() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
