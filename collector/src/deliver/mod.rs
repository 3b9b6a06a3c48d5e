//! The destinations: a backend, files, and the spool that may stand in front of them.

mod backend;
mod backoff;
mod batcher;
mod exporter;
mod file;
mod lines;
mod plan;
mod spool;
mod ticket;

use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use mcp_identity_proto::otlp::{Signal, request};
use tokio::sync::mpsc::UnboundedSender;

use self::exporter::Exporter;
use self::file::EventLines;
use self::lines::LineFile;
pub use self::plan::Plan;
use self::spool::Spool;
use self::ticket::Part;
pub use self::ticket::{Accepted, Patience, Ticket};
use crate::budget::Budget;
use crate::config::{Config, Setting};
use crate::insight::Events;
use crate::stats::Stats;

/// Where parts go. One that cannot be queued is dropped, which refuses it.
type Queue = Arc<dyn Fn(Part) + Send + Sync>;

fn queue(sender: UnboundedSender<Part>) -> Queue {
    Arc::new(move |part| drop(sender.send(part)))
}

pub struct Destinations {
    /// For each signal, the queues that must all take a request before it is acknowledged.
    queues: [Vec<Queue>; 3],
    events: Option<UnboundedSender<EventLines>>,
    spool: Option<Spool>,
    budget: Arc<Budget>,
}

impl Destinations {
    pub fn open(
        plan: Plan,
        config: &Config,
        budget: &Arc<Budget>,
        stats: &Arc<Stats>,
    ) -> anyhow::Result<Self> {
        let open = |path: &std::path::PathBuf, setting| {
            let file = LineFile::open(path, &config.output);
            (file.with_context(|| format!("cannot open {}", path.display())))
                .context(Setting(setting))
        };
        let output = plan
            .output
            .as_ref()
            .map(|path| open(path, "output.path"))
            .transpose()?;
        let output = output.map(|file| file::start_output(file, Arc::clone(stats)));
        let events = config
            .events
            .output
            .as_ref()
            .map(|path| open(path, "events.output"))
            .transpose()?;

        let mut queues = plan.backends.map(|backend| {
            let exporter = backend
                .map(|backend| Exporter::new(backend, Arc::clone(budget), Arc::clone(stats)));
            Vec::from_iter(
                exporter
                    .map(batcher::start)
                    .into_iter()
                    .chain(output.clone()),
            )
        });
        // The spool stands in front of the first destination alone: a file beside a backend is
        // durable as it is, and would get a copy at each retry.
        let spool = config.spool.dir.as_ref().map(|dir| {
            let behind = queues.each_mut().map(|queues| queues.first_mut());
            Spool::open(dir, config.spool.max_size.0, behind, budget, stats)
        });
        Ok(Self {
            spool: spool.transpose().context(Setting("spool.dir"))?,
            events: events.map(|file| file::start_events(file, Arc::clone(stats))),
            budget: Arc::clone(budget),
            queues,
        })
    }

    /// Whether anything would keep this signal.
    pub fn take(&self, signal: Signal) -> bool {
        !self.queues[signal as usize].is_empty()
            || signal == Signal::Traces && self.events.is_some()
    }

    pub fn send(&self, ticket: &Arc<Ticket>, request: &Bytes, items: u64) {
        for queue in &self.queues[ticket.signal as usize] {
            queue(ticket.part(request.clone(), items));
        }
    }

    /// Sends the events of the request that has `ticket`.
    pub fn send_events(&self, ticket: &Arc<Ticket>, events: Events) {
        if let Some(queue) = self.events.as_ref().filter(|_| !events.lines.is_empty()) {
            let _ = queue.send(EventLines {
                lines: self.budget.hold(events.lines),
                _ticket: Arc::clone(ticket),
            });
        }
        if !events.logs.is_empty() {
            // Under a ticket of their own, so that a backend that takes no logs cannot fail spans.
            let (ticket, _) = Ticket::new(Signal::Logs, ticket.patience, None);
            let items = request::count(Signal::Logs, &events.logs);
            self.send(&ticket, &self.budget.hold(events.logs), items);
        }
    }

    /// Empties the spool for as long as its backend takes data, and closes it.
    pub async fn finish(&self) {
        if let Some(spool) = &self.spool {
            spool.finish().await;
        }
    }
}
