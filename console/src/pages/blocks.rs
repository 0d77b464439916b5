//! The users and tools that are blocked.

use askama::Template;
use mrtr_engine::oversight::Block;

use super::{Frame, Refused, Served};
use crate::{html::Text, visit::Visit};

#[derive(Template)]
#[template(path = "blocks.html")]
struct BlocksPage<'a> {
    visit: &'a Visit<'a>,
    blocks: Vec<Block>,
    refused: Option<&'a Refused<'a>>,
}

impl BlocksPage<'_> {
    fn calls_under(&self, block: &Block) -> String {
        let filters = [("user", block.user()), ("tool", block.tool()), ("tenant", block.tenant())];
        self.visit.links().with_query("calls", filters.map(|(name, value)| (name, value.unwrap_or_default())))
    }
}

pub async fn list(frame: &Frame<'_>, visit: &Visit<'_>, refused: Option<&Refused<'_>>) -> Served {
    let blocks = visit.operator()?.blocks().await?;
    Ok(frame.page(Refused::status(refused), "Blocks", BlocksPage { visit, blocks, refused }))
}
