//! Buffer: so many servers beyond those in use.

use std::fmt::Write;

use muster_model::{Problem, scaler::BufferSpec};

use crate::{Amount, Situation, Verdict, amount::Headroom};

#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub(crate) headroom: Headroom,
    reserved_in_buffer: bool,
}

impl Buffer {
    pub(crate) fn new(spec: &BufferSpec) -> Result<Self, Problem> {
        let range = (spec.min_buffer_size, spec.max_buffer_size);
        let bounds = (spec.min_replicas.map(i64::from), spec.max_replicas.into());
        let headroom = Headroom::new(&spec.buffer_size, range, bounds, "Replicas")?;
        Ok(Self { headroom, reserved_in_buffer: spec.reserved_in_buffer.unwrap_or(true) })
    }

    pub fn size(&self) -> Amount {
        self.headroom.size
    }

    pub fn bounds(&self) -> (f64, f64) {
        (self.headroom.min as f64, self.headroom.max as f64)
    }

    pub(crate) fn judge(&self, situation: &Situation) -> Verdict {
        let Headroom { min, max, .. } = self.headroom;
        let (allocated, waiting) = (situation.status.allocated_replicas, situation.demand.requests);
        let mut reason = format!("{allocated} Allocated");
        let mut in_use = i128::from(allocated);
        let reserved = situation.protected() - in_use;
        if !self.reserved_in_buffer && reserved > 0 {
            in_use += reserved;
            let _ = write!(reason, " + {reserved} Reserved");
        }
        let free = self.headroom.beside(in_use);
        let mut wanted = in_use + free.amount;
        if waiting > 0 && situation.protected() > wanted {
            // Reserved servers more than fill the buffer, and a waiter can have none of them.
            wanted = situation.protected();
            let _ = write!(reason, " + {reserved} Reserved");
        } else {
            let _ = write!(reason, " + {free}");
        }
        wanted += situation.set_aside(free.amount + i128::from(waiting), &mut reason);
        if waiting > 0 {
            wanted += i128::from(waiting);
            let _ = write!(reason, " + {waiting} waiting");
        }
        let _ = write!(reason, " = {wanted}");
        Verdict::within(&(min..=max + situation.overflow_room()), wanted, reason)
    }
}
