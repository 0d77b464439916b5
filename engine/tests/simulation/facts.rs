//! The facts that questions quote, which change while people make up their minds.

use crate::{
    World,
    handlers::{BESIDE, GUARD, PERMIT, PLAN, STRICTNESS},
};

impl World {
    pub fn change_while_someone_reads(&self, tool: usize) {
        self.maybe_fail_over();
        if !self.chance(self.weather.change) {
            return;
        }
        let script = &self.scripts[tool];
        let kinds = if script.has_reviews() { 15 } else { 12 };
        let (name, fact) = self.roll(|random| match random.u8(..kinds) {
            0 => (PERMIT.into(), 0),
            1 => (GUARD.into(), random.u8(..3)),
            2..7 => (PLAN.into(), random.u8(..3)),
            7..12 => (format!("question{}", random.usize(..script.moves.len())), random.u8(..3)),
            12 => (format!("{BESIDE}{}", random.usize(..script.moves.len())), random.u8(..3)),
            _ => (STRICTNESS.into(), random.u8(1..3)),
        });
        self.record.lock().set_fact(tool, name, fact);
    }
}
