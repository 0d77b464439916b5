//! What a cluster says about where its keys are.

use std::{
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use redis::{Value, cluster_routing::Slot, from_redis_value_ref};

use crate::redis::{failure::Failure, url::Address};

const SLOTS: u16 = 16384;
const GROUPS: u16 = 16;

/// The slot of each group. They are evenly spaced, so shards with equal ranges get equal shares.
pub fn of_groups() -> impl Iterator<Item = Slot> {
    (0..GROUPS).filter_map(|group| Slot::new(SLOTS / GROUPS * group + SLOTS / GROUPS / 2))
}

/// The least number whose digits, as a hash tag, lead to this slot.
pub fn tag_of(slot: Slot) -> u32 {
    static TAGS: LazyLock<HashMap<Slot, u32>> = LazyLock::new(|| {
        let (mut tags, mut numbers) = (HashMap::new(), 0_u32..);
        while let Some(number) = numbers.next().filter(|_| tags.len() < SLOTS.into()) {
            tags.entry(Slot::for_key(number.to_string())).or_insert(number);
        }
        tags
    });
    TAGS[&slot]
}

/// One entry of `CLUSTER SLOTS`.
#[derive(Debug, PartialEq)]
pub struct Range {
    pub first: u16,
    pub last: u16,
    pub primary: Address,
    replicas: Vec<Address>,
}

impl Range {
    /// A slot by which to reach its primary. A resharding starts with the lowest, so this is the highest.
    pub fn quiet_slot(&self) -> Slot {
        Slot::new(self.last.min(SLOTS - 1)).expect("the slot exists")
    }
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

    /// A slot of each primary.
    pub fn quiet_slots(&self) -> impl Iterator<Item = Slot> {
        let last_of = |primary: &Address| self.ranges.iter().rfind(|range| range.primary == *primary);
        self.primaries().filter_map(last_of).map(Range::quiet_slot)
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

/// Where a `MOVED` points. An `ASK` is not followed: the node that it names has only some of its slot's keys.
pub fn moved_to(failure: &Failure, asked: &Address) -> Option<Address> {
    let Failure::Command(error) = failure else { return None };
    let (host, port) = error.redirect_node().filter(|_| error.code() == Some("MOVED"))?.0.rsplit_once(':')?;
    address(host, port.parse().ok()?, asked)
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
        let read = |text| moved_to(&Failure::Command(reply(text).extract_error().unwrap_err()), &asked());
        assert_eq!(read("-MOVED 3 ::1:7000"), Some(("::1".into(), 7000)));
        assert_eq!(read("-MOVED 3 :7001"), Some(("seed".into(), 7001)));
        assert_eq!(read("-ASK 3 :7001"), None);
        assert_eq!(read("-CLUSTERDOWN The cluster is down"), None);
    }
}
