//! Shares one snapshot among all who ask, and bounds the time that the page takes from allocation.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use muster_report::{Report, Snapshot};
use tokio::{sync::Mutex, task::spawn_blocking, time::sleep_until};

use crate::Source;

const SHORTEST_LIFE: Duration = Duration::from_millis(100);
/// With huge Fleets, making frames takes no more than one part in this many of the time.
const LIFE_PER_WORK: u32 = 30;
/// The same for each kind of view that is drawn from a frame.
const REST_PER_WORK: u32 = 20;

pub(crate) struct Frame {
    pub snapshot: Snapshot,
    pub report: Report,
}

pub(crate) struct Frames {
    pub source: Arc<dyn Source>,
    latest: Mutex<Option<Kept>>,
}

struct Kept {
    frame: Arc<Frame>,
    until: Instant,
}

/// When the next view of one kind may be drawn.
#[derive(Default)]
pub(crate) struct Pace(Mutex<Option<Instant>>);

impl Frames {
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self { source, latest: Mutex::default() }
    }

    pub async fn latest(&self) -> Result<Arc<Frame>, String> {
        let (mut latest, started) = (self.latest.lock().await, Instant::now());
        if let Some(kept) = latest.as_ref().filter(|kept| started < kept.until) {
            return Ok(kept.frame.clone());
        }
        let (source, old) = (self.source.clone(), latest.take());
        let make = move || {
            drop(old);
            source.snapshot().map(|snapshot| Frame { report: Report::new(&snapshot), snapshot })
        };
        let frame = Arc::new(spawn_blocking(make).await.map_err(|error| error.to_string())??);
        let until = started + SHORTEST_LIFE.max(started.elapsed() * LIFE_PER_WORK);
        *latest = Some(Kept { frame: frame.clone(), until });
        Ok(frame)
    }
}

impl Pace {
    /// Runs `draw` away from the threads that allocate, once the last has been rested from.
    pub async fn run<T: Send + 'static>(
        &self,
        draw: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, String> {
        let mut next = self.0.lock().await;
        if let Some(next) = *next {
            sleep_until(next.into()).await;
        }
        let started = Instant::now();
        let drawn = spawn_blocking(draw).await.map_err(|error| error.to_string());
        *next = Some(started + started.elapsed() * REST_PER_WORK);
        drawn
    }
}
