//! A router's calls to the clusters and to Redis, which take time and can be lost.

use super::*;

impl World {
    /// Runs `there` in the cluster and then `back` at the router, with `None` if either way is cut.
    pub(super) fn call<R: 'static>(
        &mut self,
        router: usize,
        region: usize,
        there: impl FnOnce(&mut Self) -> R + 'static,
        back: impl FnOnce(&mut Self, Option<R>) + 'static,
    ) {
        let is_open = move |world: &Self| world.now >= world.routers[router].cut_until[region];
        let [out, home] = [(); 2].map(|()| self.rng.u64(1..20 + 50 * region as u64));
        self.after(out, move |world| {
            let reply = (is_open(world) || world.rng.bool()).then(|| there(world));
            world.after(home, move |world| back(world, reply.filter(|_| is_open(world))));
        });
    }

    fn swap_record(&mut self, id: u64, change: Option<(Record, Record)>) {
        self.after(1, move |world| {
            let Some(attempt) = world.attempts.get_mut(&id) else { return };
            let Redis { life, .. } = world.redis;
            let down_until = world.routers[attempt.router].redis_cut_until;
            let record = (world.now >= down_until.max(world.redis_down_until)).then(|| {
                let is_same_life = attempt.redis_life.replace(life) == Some(life);
                world.redis.swap(attempt.key, change.filter(|_| is_same_life), world.now)
            });
            attempt.had_record |=
                attempt.started + 1 == world.now && matches!(record, Some(Record::ServedBy(_)));
            attempt.record = record.clone();
            world.step(id, Event::OnRecord(record));
        });
    }

    pub(super) fn carry_out(&mut self, id: u64, effect: Effect) {
        let Attempt { key, router, .. } = self.attempts[&id];
        match effect {
            Effect::Recall => self.swap_record(id, None),
            Effect::Record { stop, replacing } => {
                let name = self.cluster(id, stop).name().clone();
                self.swap_record(id, Some((replacing, Record::ServedBy(name))));
            }
            Effect::Find { stop, is_expected: false }
                if self.sabotage == Some(Sabotage::NoRecordMeansNew) =>
            {
                self.after(1, move |world| world.step(id, Event::Found(stop, KeyThere::Nothing)));
            }
            Effect::Find { stop, .. } => {
                let region = region_of(&self.cluster(id, stop));
                self.call(
                    router,
                    region,
                    move |world| world.regions[region].find(key),
                    move |world, found| {
                        if let Some(attempt) = world.attempts.get_mut(&id) {
                            attempt.unreached[region] |= found.is_none();
                        }
                        world.step(id, Event::Found(stop, found.unwrap_or(KeyThere::Unreached)));
                    },
                );
            }
            Effect::Ask(ask) => {
                let attempt = self.attempts.get_mut(&id).unwrap();
                attempt.asks += 1;
                let number = attempt.asks;
                self.ask(id, number, ask);
            }
            Effect::CancelAsk(_) => {
                self.count("waits left");
                self.attempts.get_mut(&id).unwrap().asks += 1;
            }
            Effect::AwaitRoom { stop, wants_room, .. } => {
                let region = region_of(&self.cluster(id, stop));
                self.after(300, move |world| {
                    let miss = Some(world.regions[region].miss())
                        .filter(|_| !wants_room || world.regions[region].ready == 0);
                    world.step(id, Event::Room(stop, miss));
                });
            }
            Effect::CountDemand(_) => {}
            Effect::Done(verdict) => self.answer(id, verdict),
        }
    }

    /// A wait asks again and again, so one of its calls may be on its way when it is left.
    fn ask(&mut self, id: u64, number: u32, ask: Ask) {
        let is_current = move |world: &Self| {
            world.attempts.get(&id).is_some_and(|attempt| attempt.asks == number)
        };
        let Attempt { key, router, .. } = self.attempts[&id];
        let region = region_of(&self.cluster(id, ask.stop));
        let there = move |world: &mut Self| {
            (ask.wait_until.is_none() || is_current(world))
                .then(|| world.regions[region].allocate(key))
        };
        self.call(router, region, there, move |world, said| {
            match said.flatten().unwrap_or(Said::InDoubt) {
                _ if !is_current(world) => {}
                Said::Miss(_) if ask.wait_until > Some(world.instant()) => {
                    world.ask(id, number, ask)
                }
                said => world.step(id, Event::Answered { stop: ask.stop, said, is_unsure: false }),
            }
        });
    }
}
