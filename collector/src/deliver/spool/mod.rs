//! Keeps enriched requests on disk until their destination has them.
//!
//! One thread owns the store. A task for each signal reads it and delivers.

mod drain;
mod keeper;
mod row;
mod salvage;
mod set_aside;
mod store;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use mcp_identity_proto::otlp::Signal;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::drain::Drain;
use self::keeper::{Command, Keeper};
use self::row::Row;
use self::store::Store;
use super::Queue;
use crate::budget::Budget;
use crate::stats::Stats;

pub struct Spool {
    commands: mpsc::UnboundedSender<Command>,
    drains: TaskTracker,
    finishing: CancellationToken,
}

impl Spool {
    /// Opens the spool in `dir`, and puts it in the place of each signal's queue in `behind`.
    pub fn open(
        dir: &Path,
        max_size: usize,
        behind: [Option<&mut Queue>; 3],
        budget: &Arc<Budget>,
        stats: &Arc<Stats>,
    ) -> anyhow::Result<Self> {
        let store = Store::open(dir, max_size as u64, Arc::clone(stats))?;
        let appended: [Arc<Notify>; 3] = Default::default();
        let keeper = Keeper::new(store, max_size as u64, appended.clone(), Arc::clone(stats))?;
        let (commands, arrivals) = mpsc::unbounded_channel();
        std::thread::spawn(move || keeper.run(arrivals));

        let spool = Self {
            commands,
            drains: TaskTracker::new(),
            finishing: CancellationToken::new(),
        };
        for ((signal, queue), appended) in Signal::ALL.into_iter().zip(behind).zip(appended) {
            let Some(queue) = queue else { continue };
            let drain = Drain {
                signal,
                destination: std::mem::replace(queue, spool.intake(Arc::clone(budget))),
                commands: spool.commands.clone(),
                appended,
                finishing: spool.finishing.clone(),
                budget: Arc::clone(budget),
            };
            spool.drains.spawn(drain.run());
        }
        spool.drains.close();
        Ok(spool)
    }

    /// Compresses on the caller's thread, which goes on while the keeper waits for the disk.
    fn intake(&self, budget: Arc<Budget>) -> Queue {
        let commands = self.commands.clone();
        Arc::new(move |part| {
            let row = Row::pack(part.items as u32, &part.bytes, &budget.spares);
            let _ = commands.send(Command::Append(part, row));
        })
    }

    /// Returns once the spool is empty or delivery has failed, and all that is known is on disk.
    pub async fn finish(&self) {
        self.finishing.cancel();
        self.drains.wait().await;
        let (done, committed) = oneshot::channel();
        let _ = self.commands.send(Command::Commit(done));
        let _ = committed.await;
    }
}
