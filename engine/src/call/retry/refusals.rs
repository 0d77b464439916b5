//! What a retry is told when it cannot go on with its call.

use super::{Next, Retry, bad_handle};
use crate::{
    driver::{Driver, Trouble},
    ending::{Cause, Ending, NoRoom, Ran},
    log::format::Owner,
    observe::{EventKind, Refusal},
    reply::Final,
    storage::trouble,
};

impl Retry<'_> {
    /// Refuses a request that is not the call's own.
    pub(super) fn refuse_stranger(&mut self, driver: &Driver) -> Option<Final> {
        let (job, subject) = (&self.code.job, &self.code.job.subject);
        self.id = Some(driver.call.id());
        let reason = match driver.call.log.as_ref().map(|log| &log.header) {
            None => Refusal::UnknownHandle,
            Some(header) if header.server != job.env.name => Refusal::OtherServer,
            Some(header) if !Owner::is(header.principal.as_ref(), job.principal.as_ref()) => Refusal::OtherPrincipal,
            Some(header) if (header.method, &*header.name) != (subject.terms.method(), subject.terms.item.name()) => {
                Refusal::OtherItem
            }
            Some(header) if header.revision != subject.terms.revision && !job.is_provisional => Refusal::OtherRevision,
            Some(header) if header.arguments != subject.digest(&self.handle) => Refusal::OtherArguments,
            Some(_) => return None,
        };
        self.observe(EventKind::Refused(reason));
        Some(bad_handle())
    }

    /// `claiming` is the driver, if the trouble came after the call had been read.
    pub(super) fn tell_of_trouble(&self, why: Trouble, claiming: Option<&Driver>) -> Next {
        // A claim that was not written has changed no step. One that would have taken a round over is another matter.
        let is_first_claim = |driver: &&Driver| !self.visit.is_repeat && self.was_waiting && driver.call.log.is_some();
        let ran = || claiming.filter(is_first_claim).map_or(Ran::Unknown, |driver| driver.call.ran_on_record());
        match why {
            Trouble::Gone if self.visit.saw_claim => {
                self.observe(EventKind::Interrupted);
                self.tell(Cause::RunnerLost, Ran::Unknown)
            }
            // Neither of these clients has sent a handle.
            Trouble::Gone if self.request.version.is_legacy() || !self.code.job.is_resuming => {
                self.tell(Cause::LogLost, Ran::Unknown)
            }
            Trouble::Gone => {
                self.observe(EventKind::Refused(Refusal::UnknownHandle));
                bad_handle().into()
            }
            Trouble::Unreadable(why) => self.refuse(Refusal::UnreadableLog, Cause::UnreadableLog(why), Ran::Unknown),
            Trouble::AtLimit(_) => self.refuse(
                Refusal::Limit,
                Cause::NoRoom(NoRoom::OpenTasks(self.code.job.env.limits.open_tasks)),
                ran(),
            ),
            Trouble::Store(error) if self.visit.saw_claim => {
                self.tell(Cause::StoreFailedWhileWaiting(trouble(&error)), Ran::Unknown)
            }
            Trouble::Store(error) if claiming.is_some() && error.is_uncertain() => {
                self.refuse(Refusal::StoreFailed, Cause::ClaimUnconfirmed(trouble(&error)), ran())
            }
            Trouble::Store(error) => self.refuse(Refusal::StoreFailed, Cause::StoreFailed(trouble(&error)), ran()),
        }
    }

    pub(super) fn observe(&self, kind: EventKind<'_>) {
        self.code.job.observe(self.id.as_ref(), kind);
    }

    pub(super) fn tell(&self, cause: Cause, ran: Ran) -> Next {
        self.ending(cause, ran).into()
    }

    pub(super) fn ending(&self, cause: Cause, ran: Ran) -> Final {
        let mut addressee = self.code.job.addressee(self.id.as_ref());
        addressee.has_run_a_round |= self.has_run_a_round;
        Ending { cause, ran }.tell(&addressee)
    }

    pub(super) fn refuse(&self, reason: Refusal, cause: Cause, ran: Ran) -> Next {
        self.observe(EventKind::Refused(reason));
        self.tell(cause, ran)
    }
}
