//! What a cluster says about where its keys are.

use std::collections::{BTreeSet, HashMap};

use redis::{Value, cluster_routing::Slot, from_redis_value_ref};

use crate::redis::{failure::Failure, url::Address};

/// One entry of `CLUSTER SLOTS`.
#[derive(Debug, PartialEq)]
pub struct Range {
    pub first: u16,
    pub last: u16,
    pub primary: Address,
    replicas: Vec<Address>,
}

#[derive(Default)]
pub struct SlotMap {
    ranges: Vec<Range>,
    primaries: BTreeSet<Address>,
    /// The index of each slot's range. A `Slot` does not give its number, so it can only be looked up.
    range_of: HashMap<Slot, u16>,
}

impl SlotMap {
    pub fn new(ranges: Vec<Range>) -> Self {
        let mut range_of = HashMap::new();
        for (range, index) in ranges.iter().zip(0..=u16::MAX) {
            range_of.extend((range.first..=range.last).filter_map(Slot::new).map(|slot| (slot, index)));
        }
        Self { primaries: ranges.iter().map(|range| range.primary.clone()).collect(), ranges, range_of }
    }

    pub fn is_made_of(&self, ranges: &[Range]) -> bool {
        self.ranges == ranges
    }

    pub fn owner(&self, key: &str) -> Option<&Address> {
        Some(&self.ranges[usize::from(*self.range_of.get(&Slot::for_key(key))?)].primary)
    }

    pub fn primaries(&self) -> impl Iterator<Item = &Address> {
        self.primaries.iter()
    }

    /// Every node's address. A replica is repeated for each range of its shard.
    pub fn nodes(&self) -> impl Iterator<Item = &Address> {
        self.primaries().chain(self.ranges.iter().flat_map(|range| &range.replicas))
    }
}

/// The ranges that can be reached, or `None` if there are none, as from a node that has yet to join.
pub fn read_ranges(reply: Value, asked: &Address) -> Option<Vec<Range>> {
    let read_node = |node: &Value| {
        let [host, port, ..] = node.as_sequence()? else { return None };
        let host: Option<String> = from_redis_value_ref(host).ok()?;
        address(&host.unwrap_or_default(), from_redis_value_ref(port).ok()?, asked)
    };
    let read_range = |range: &Value| {
        let [first, last, primary, replicas @ ..] = range.as_sequence()? else { return None };
        Some(Range {
            first: from_redis_value_ref(first).ok()?,
            last: from_redis_value_ref(last).ok()?,
            primary: read_node(primary)?,
            replicas: replicas.iter().filter_map(read_node).collect(),
        })
    };
    let ranges: Vec<Range> = reply.as_sequence()?.iter().filter_map(read_range).collect();
    (!ranges.is_empty()).then_some(ranges)
}

/// The address of a node as the cluster names it. An empty host means the host that was asked, and `?` means that the
/// host is unknown.
fn address(host: &str, port: u16, asked: &Address) -> Option<Address> {
    match host {
        "?" => None,
        "" => Some((asked.0.clone(), port)),
        host => Some((host.trim_matches(['[', ']']).into(), port)),
    }
}

/// A `MOVED` or an `ASK`.
#[derive(Debug, PartialEq)]
pub struct Redirect {
    pub to: Address,
    pub asking: bool,
}

impl Redirect {
    pub fn read(failure: &Failure, asked: &Address) -> Option<Self> {
        let Failure::Command(error) = failure else { return None };
        let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
        Some(Self { to: address(host, port.parse().ok()?, asked)?, asking: error.code() == Some("ASK") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked() -> Address {
        ("seed".into(), 1)
    }

    fn reply(text: &str) -> Value {
        redis::parse_redis_value(format!("{}\r\n", text.replace('|', "\r\n")).as_bytes()).unwrap()
    }

    #[test]
    fn a_node_without_a_host_is_on_the_one_that_was_asked_and_an_unknown_one_is_left_out() {
        let slots = reply("*2|*4|:0|:9000|*2|$-1|:7|*2|$1|?|:8|*3|:9001|:16383|*2|$1|?|:9");
        let ranges = read_ranges(slots, &asked()).unwrap();
        assert_eq!(ranges, [Range { first: 0, last: 9000, primary: ("seed".into(), 7), replicas: vec![] }]);
        // These keys are in slots 5061 and 12182.
        let map = SlotMap::new(ranges);
        assert_eq!([map.owner("bar"), map.owner("foo")], [Some(&("seed".into(), 7)), None]);
        assert_eq!(read_ranges(reply("*0"), &asked()), None);
    }

    #[test]
    fn a_redirect_can_name_an_ipv6_address_or_only_a_port() {
        let read = |text| Redirect::read(&Failure::Command(reply(text).extract_error().unwrap_err()), &asked());
        assert_eq!(read("-MOVED 3 ::1:7000"), Some(Redirect { to: ("::1".into(), 7000), asking: false }));
        assert_eq!(read("-ASK 3 :7001"), Some(Redirect { to: ("seed".into(), 7001), asking: true }));
        assert_eq!(read("-CLUSTERDOWN The cluster is down"), None);
    }
}
