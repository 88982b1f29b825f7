//! Outside writers, and the faults that are larger than one call.

use muster_model::State;

use super::{Happening, STORM, World};
use crate::{
    audit::Checked,
    store::Change,
    weather::{MILLI, Mishap, SECOND},
};

impl World {
    pub(super) fn meddle(&mut self) {
        let wanted = if self.weather.is_orderly { usize::MAX } else { self.weather.servers };
        if let Some(change) = self.store.meddle(wanted, &mut self.rng) {
            if matches!(&change, Change::Seen(server) if server.is(State::Reserved)) {
                self.audit.tally.count("servers reserved");
            }
            self.announce(&change);
        }
        if self.now < STORM {
            self.after(self.weather.outside_gap, Happening::Meddle);
        }
    }

    pub(super) fn play(&mut self) {
        if let Some(change) =
            (!self.weather.is_orderly).then(|| self.store.play(&mut self.rng)).flatten()
        {
            self.announce(&change);
        }
        if self.now < STORM {
            self.after(50 * MILLI, Happening::Play);
        }
    }

    pub(super) fn mishap(&mut self) -> Checked {
        let Some(&mishap) = self.rng.choice(&self.weather.mishaps).filter(|_| self.now < STORM)
        else {
            return Ok(());
        };
        let victim = *self.rng.choice(self.replicas.keys()).unwrap();
        let longest = if self.rng.u8(..6) == 0 { 13 * SECOND } else { SECOND };
        let until = self.now + self.rng.u64(..longest);
        let watch = &mut self.replicas.get_mut(&victim).unwrap().watch;
        match mishap {
            Mishap::WatchStalls => watch.busy_until = watch.busy_until.max(until),
            Mishap::WatchRelists if watch.is_listing => {}
            Mishap::WatchRelists => {
                watch.is_listing = true;
                self.at(until, Happening::Relist(victim));
            }
            Mishap::ApiOutage => self.api_down_until = until,
            Mishap::HandOver => self.hand_over()?,
            Mishap::Partition if self.decider_for(victim) == Some(victim) => {}
            Mishap::Partition => {
                self.audit.tally.count("partitions");
                self.cut_off(victim, until)?;
            }
            Mishap::Kill => {
                self.audit.tally.count("kills");
                let attempts = self.replicas.remove(&victim).unwrap().attempts;
                attempts.values().for_each(|attempt| self.retry(attempt.party));
                self.start_replica();
                if self.leader == Some(victim) {
                    self.lose_leader()?;
                }
            }
            Mishap::Restore if self.rng.bool() => self.backup = self.store.clone(),
            Mishap::Restore => self.restore(),
        }
        self.after(SECOND, Happening::Mishap);
        Ok(())
    }

    fn restore(&mut self) {
        self.audit.tally.count("restores");
        self.audit.restore(&self.store, &self.backup);
        self.store.restore(&self.backup);
        self.epoch += 1;
        for id in Vec::from_iter(self.replicas.keys().copied()) {
            let watch = &mut self.replicas.get_mut(&id).unwrap().watch;
            watch.is_listing = true;
            watch.was_restored = true;
            let noticed = self.now + self.rng.u64(..500 * MILLI);
            self.at(noticed, Happening::Relist(id));
        }
    }
}
