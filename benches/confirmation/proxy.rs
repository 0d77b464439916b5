//! What `mrtr proxy` adds to a call that it allows, with and without its audit.

use mrtr::Result;

use crate::{
    contestant::{Contestant, TURNS, median},
    load::Load,
    process::{Process, child_upstream},
};

pub async fn allowed_calls() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let proxy = |name, settings: String| Contestant::new(name, false, |_| Process::proxy(&settings));
    let mut rmcp = Contestant::new("Hand-written rmcp", false, |_| Process::role(&["rmcp", "ADDRESS"]))?;
    let upstream = Contestant::mrtr("No proxy", false)?;
    let child = child_upstream()?;
    let url = format!("[upstream]\nurl = \"http://{}/mcp\"", upstream.server.address);
    // Both upstreams' lists have `ttlMs: 0`, so a call that no rule allows must first read the list.
    let rule = "[[rule]]\ntools = '*'\naction = 'allow'";
    let audited = |file: &str| format!("audit = '{}'\n{child}", folder.path().join(file).display());
    let five = ["a", "b", "c", "d", "e"].map(|name| child.replace("upstream", &format!("upstreams.{name}")) + "\n");
    let mut one_of_five = proxy("One of five children, allowed by a rule", five.concat() + rule)?;
    one_of_five.load.turn_to("c");
    let mut resolved =
        proxy("A child, allowed by a resolver", format!("{child}\n{rule}\nresolver = ['echo', '{{}}']"))?;
    resolved.per_turn = 300;
    let mut all = [
        upstream,
        proxy("A child, allowed by a rule", format!("{child}\n{rule}"))?,
        proxy("A URL, allowed by a rule", format!("{url}\n{rule}"))?,
        proxy("A child, allowed by a rule, audited", format!("{}\n{rule}", audited("reads")))?,
        proxy("The same, waiting for its record", format!("{}\ntrust_annotations = false\n{rule}", audited("writes")))?,
        proxy("A child, allowed as read-only", child.clone())?,
        proxy("A URL, allowed as read-only", url)?,
        one_of_five,
        resolved,
    ];
    rmcp.load.confirm(rmcp.per_turn).await?;
    for contestant in &all {
        contestant.load.read(contestant.per_turn).await?;
    }
    let mut alone = vec![Vec::new(); all.len()];
    for _ in 0..TURNS {
        rmcp.turn(Load::confirm).await?;
        for (contestant, times) in all.iter_mut().zip(&mut alone) {
            contestant.turn(Load::read).await?;
            times.extend(contestant.load.read_in_turn(200).await?);
        }
    }
    let (direct, of_rmcp) = (median(&alone[0]), median(&rmcp.cpu));
    println!(
        "\n| Upstream | The proxy's CPU per call | Against a confirmation on rmcp ({of_rmcp:.0} µs) | Per second \
         | Time for one call | More than with no proxy ({direct:.2} ms) |"
    );
    println!("|---|---|---|---|---|---|");
    for (each, times) in all.iter().zip(&alone).skip(1) {
        let (cpu, rate, time) = (median(&each.cpu), median(&each.rates), median(times));
        let (ratio, added) = (each.times(&rmcp), time - direct);
        println!("| {} | {cpu:.0} µs | {ratio:.2}× | {rate:.0} | {time:.2} ms | {added:.2} ms |", each.name);
    }
    Ok(())
}
