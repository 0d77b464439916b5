//! What the design promises, as seen from the clients and from the world.

use std::collections::BTreeSet;

use crate::{
    World,
    clients::{Exchange, Heard},
    tools::Effect,
};

pub fn check(world: &World) {
    let (exchanges, effects) = (world.exchanges.lock(), world.effects.lock());
    let calls: BTreeSet<_> = exchanges.iter().map(|exchange| &exchange.call).collect();
    assert!(effects.iter().all(|effect| calls.contains(&effect.call)), "a call that nobody answered had an effect");
    for call in calls {
        let exchanges: Vec<_> = exchanges.iter().filter(|exchange| exchange.call == *call).collect();
        let takeovers = world.takeovers.lock().iter().filter(|taken| *taken == call).count();
        let own: Vec<_> = effects.iter().filter(|effect| effect.call == *call).collect();
        effects_do_not_repeat(&own, exchanges[0].tool == "resumable", takeovers);
        for (question, allowed) in [("first", &["a", "b", "c"][..]), ("second", &["c"])] {
            let exchanges: Vec<_> =
                exchanges.iter().copied().filter(|exchange| exchange.question == question).collect();
            one_answer_wins(&exchanges, own.iter().any(|effect| allowed.contains(&effect.name)));
        }
        for exchange in &exchanges {
            match &exchange.heard {
                Heard::Done(number) => {
                    assert_eq!(effects[number.parse::<usize>().unwrap() - 1].call, *call, "a result was made up")
                }
                Heard::OutcomeUnknown | Heard::TryAgain | Heard::ConnectionLost => {
                    assert!(!world.weather.is_calm(), "with no fault, a client heard {:?}", exchange.heard);
                }
                _ => {}
            }
        }
    }
}

fn effects_do_not_repeat(effects: &[&Effect], resumable: bool, takeovers: usize) {
    let names: BTreeSet<_> = effects.iter().map(|effect| effect.name).collect();
    let keys: BTreeSet<_> = effects.iter().map(|effect| &effect.key).collect();
    let distinct: BTreeSet<_> = effects.iter().map(|effect| (effect.name, &effect.key, effect.input)).collect();
    assert!(resumable || takeovers == 0, "a tool that is not resumable was taken over");
    assert!(effects.len() <= names.len() + takeovers, "an effect repeated without a takeover to account for it");
    assert_eq!(distinct.len(), names.len(), "a step ran again with another key, or on another runner's result");
    assert_eq!(keys.len(), names.len(), "two steps shared a key");
}

fn one_answer_wins(exchanges: &[&Exchange], had_effect: bool) {
    let is_reply = |heard: &&Heard| matches!(heard, Heard::Question(..) | Heard::Done(_) | Heard::Declined);
    let replies: Vec<_> = exchanges.iter().map(|exchange| &exchange.heard).filter(is_reply).collect();
    assert!(replies.iter().all(|reply| *reply == replies[0]), "one handle got different replies");
    assert!(!had_effect || exchanges.iter().any(|exchange| exchange.said_yes), "an effect had no approval");
    match replies.first() {
        Some(Heard::Declined) => assert!(!had_effect, "an effect followed a refusal"),
        Some(_) => assert!(had_effect, "a call went on without its effect"),
        None => {}
    }
}
