//! What one trial is made of.

use mrtr::{ProtocolVersion, ServerBuilder};

use super::{baseline::Baseline, twist::Twist};

pub type Build<'a, W> = &'a (dyn Fn(&W) -> ServerBuilder + Sync);

/// The test's own functions.
pub struct Subject<'a, W, New, Read, Change> {
    pub world: New,
    pub server: Build<'a, W>,
    pub effects: Read,
    pub change: Option<Change>,
    pub old_server: Option<Build<'a, W>>,
}

#[derive(Clone, Copy)]
pub struct Caller {
    pub version: ProtocolVersion,
    /// Whether it declares the Tasks extension.
    pub has_tasks: bool,
}

impl Caller {
    pub fn name_of(self, case: &str) -> String {
        format!("{case}{}", if self.has_tasks { ", with Tasks" } else { "" })
    }
}

pub struct Trial<'a> {
    pub caller: Caller,
    pub replicas: usize,
    pub twist: Twist,
    /// The undisturbed call, unless this is it.
    pub baseline: Option<&'a Baseline>,
    /// In an upgrade, the undisturbed call of the old code.
    pub old: Option<&'a Baseline>,
}
