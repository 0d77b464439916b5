//! An audit sink that is sometimes slow, and sometimes fails or hangs.

use std::{sync::Arc, time::Duration};

use mrtr::{
    Error, Result, ServerBuilder,
    audit::{Record, RecordKind},
};
use tokio::time::sleep;

use crate::{
    faults::Process,
    record::oversight::{Delivery, Reception},
};

pub fn serve(server: ServerBuilder, process: Arc<Process>) -> ServerBuilder {
    server.audit(move |record| receive(process.clone(), record))
}

async fn receive(process: Arc<Process>, audited: Record) -> Result<()> {
    let world = process.world();
    let tool: usize = audited.tool().parse().unwrap();
    let has_successor = audited.kind() == RecordKind::Approved && world.scripts[tool].resumable;
    let index = {
        let mut record = world.record.lock();
        let call = record.call_with(audited.call_id().unwrap(), tool);
        let delivery = Delivery { record: audited, call, sent: record.tick(), reception: Reception::Pending };
        record.oversight.deliveries.push(delivery);
        record.oversight.deliveries.len() - 1
    };
    sleep(Duration::from_millis(world.roll(|random| random.choice([1, 5, 5, 300]).unwrap()))).await;
    process.live_on().await;
    let reception = match world.suffers(world.weather.sink_fault) {
        false => Reception::Taken(world.record.lock().tick()),
        true if world.chance(0.25) => Reception::Hung,
        true => Reception::Failed,
    };
    world.record.lock().oversight.deliveries[index].reception = reception;
    // If it dies before the log says that the record was taken, a successor sends that again.
    if has_successor && world.weather.kill > 0.0 && world.suffers(0.3) {
        process.kill();
        return std::future::pending().await;
    }
    match reception {
        Reception::Taken(_) => Ok(()),
        Reception::Failed => Err(Error::new("The sink is full.")),
        Reception::Pending | Reception::Hung => std::future::pending().await,
    }
}
