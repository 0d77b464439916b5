//! The commands that work over a console's JSON API.

mod address;
mod api;
mod blocks;
mod calls;
mod grants;
mod listing;
mod options;
mod reply;
mod reviews;
mod shapes;
mod sheet;
mod time;
mod vote;

pub use self::options::Command;
use crate::Stop;

pub async fn run(command: &Command) -> Result<bool, Stop> {
    match command {
        Command::Reviews(options) => reviews::run(options).await,
        Command::Approve(options) => vote::approve(options).await,
        Command::Reject(options) => vote::reject(options).await,
        Command::Calls(options) => calls::run(options).await,
        Command::Revoke(options) => calls::revoke(options).await,
        Command::Settle(options) => calls::settle(options).await,
        Command::Grants(options) => grants::run(options).await,
        Command::Blocks(console) => blocks::list(console).await,
        Command::Block(options) => blocks::block(options).await,
        Command::Unblock(options) => blocks::lift(options).await,
    }
}
