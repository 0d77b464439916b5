//! Large values, each on a connection to itself and with time in proportion to its size.

use std::time::Duration;

use redis::{
    Cmd, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::sleep,
};

use super::failure::{TIMEOUT, in_time, timed_out};

/// How many transfers run at once to one server. It takes several to fill a network that limits each connection, while
/// too many would crowd out the small commands.
const AT_ONCE: usize = 4;

/// The `redis` crate does not report a command's progress. So a transfer gets the time that it would take at this many
/// bytes a second, and the usual timeout starts only after that.
const SLOWEST_LINK: usize = 1_000_000;

const TICKS_A_SECOND: u32 = 10;

pub struct Transfers(Semaphore);

/// The right to run one transfer.
pub struct Turn<'a> {
    transfers: &'a Transfers,
    _permit: SemaphorePermit<'a>,
}

impl Transfers {
    pub fn new() -> Self {
        Self(Semaphore::new(AT_ONCE))
    }

    /// First come, first served. A caller that goes while it waits here has sent nothing.
    pub async fn turn(&self) -> Turn<'_> {
        Turn { transfers: self, _permit: self.0.acquire().await.expect("the semaphore is never closed") }
    }
}

impl Turn<'_> {
    /// A `PING` goes just ahead of the request, so that a connection that was already silent is found
    /// as soon as it would be by a small command, however large this one is.
    ///
    /// A server's refusal is a value.
    pub async fn send(&self, connection: &MultiplexedConnection, command: &Cmd, size: usize) -> RedisResult<Value> {
        let send = async |command| connection.clone().req_packed_command(command).await;
        let ping = redis::cmd("PING");
        tokio::select! {
            // The order of polling is the order on the wire.
            biased;
            Err(error) = in_time(send(&ping)) => Err(error),
            reply = send(command) => reply,
            () = self.overdue(size) => Err(timed_out(format!("a value of {size} bytes did not get through in time"))),
        }
    }

    async fn overdue(&self, mut bytes: usize) {
        while bytes > 0 {
            sleep(Duration::from_secs(1) / TICKS_A_SECOND).await;
            let sharing = AT_ONCE - self.transfers.0.available_permits();
            bytes = bytes.saturating_sub(SLOWEST_LINK / TICKS_A_SECOND as usize / sharing);
        }
        sleep(TIMEOUT).await;
    }
}
