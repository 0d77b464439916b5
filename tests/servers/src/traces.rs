use std::{cell::RefCell, io::Write, sync::Once};

use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

thread_local! {
    static CAPTURED: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

/// What is traced on this thread, which is all of a `#[tokio::test]`. The subscriber is global,
/// since scoped ones race with other tests over which call sites are enabled.
pub struct Traces;

impl Traces {
    pub fn capture() -> Self {
        static SUBSCRIBE: Once = Once::new();
        SUBSCRIBE.call_once(|| {
            // At TRACE, rmcp prints whole messages.
            let filter = Targets::new().with_target("mrtr", Level::TRACE).with_default(Level::DEBUG);
            tracing_subscriber::registry()
                .with(filter)
                .with(tracing_subscriber::fmt::layer().with_writer(|| Self))
                .init();
        });
        CAPTURED.set(Some(Vec::new()));
        Self
    }

    pub fn text(&self) -> String {
        CAPTURED.with_borrow(|captured| String::from_utf8_lossy(captured.as_ref().unwrap()).into())
    }
}

impl Write for Traces {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        CAPTURED.try_with(|captured| captured.borrow_mut().as_mut().map(|captured| captured.extend(bytes))).ok();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
