//! A game's own changes to its counters and lists. Unlike an allocation's, they are refused rather
//! than clamped.

use muster_model::{List, Problem, Server, Text};
use muster_wire::sdk::beta;
use tonic::Status;

use super::Sidecar;

fn missing(kind: &str, name: &str) -> Status {
    Status::not_found(format!("{kind} not found: {}", Problem::quote(name)))
}

fn counter(server: &Server, name: &str) -> Result<beta::Counter, Status> {
    let counter = server.status.counters.get(name).ok_or_else(|| missing("counter", name))?;
    Ok(beta::Counter { name: name.into(), count: counter.count, capacity: counter.capacity })
}

fn list(server: &Server, name: &str) -> Result<beta::List, Status> {
    let list = server.status.lists.get(name).ok_or_else(|| missing("list", name))?;
    Ok(beta::List {
        name: name.into(),
        capacity: list.capacity,
        values: list.values.iter().map(Text::to_string).collect(),
    })
}

fn in_range(holds: bool, rule: impl std::fmt::Display) -> Result<(), Status> {
    if holds { Ok(()) } else { Err(Status::out_of_range(format!("out of range: {rule}"))) }
}

impl Sidecar {
    pub(super) fn counter(&self, name: &str) -> Result<beta::Counter, Status> {
        counter(&self.server(), name)
    }

    pub(super) fn update_counter(
        &self,
        update: beta::CounterUpdate,
    ) -> Result<beta::Counter, Status> {
        let server = self.update(|server| {
            let counter = server
                .status
                .counters
                .get_mut(update.name.as_str())
                .ok_or_else(|| missing("counter", &update.name))?;
            counter.capacity = update.capacity.unwrap_or(counter.capacity);
            in_range(counter.capacity >= 0, "the capacity must not be negative")?;
            let count = update
                .count
                .unwrap_or(counter.count.min(counter.capacity))
                .checked_add(update.count_diff);
            counter.count = count.unwrap_or(-1);
            in_range(
                (0..=counter.capacity).contains(&counter.count),
                format_args!("the count must be from 0 to {}", counter.capacity),
            )
        })?;
        counter(&server, &update.name)
    }

    pub(super) fn list(&self, name: &str) -> Result<beta::List, Status> {
        list(&self.server(), name)
    }

    /// Sets the `fields` of a list to those of `new`.
    pub(super) fn update_list(
        &self,
        new: beta::List,
        fields: &[String],
    ) -> Result<beta::List, Status> {
        self.change_list(&new.name, |list| {
            for field in fields {
                match field.as_str() {
                    "name" => {}
                    "capacity" => list.capacity = new.capacity,
                    "values" => {
                        let mut seen = std::collections::BTreeSet::new();
                        list.values = new
                            .values
                            .iter()
                            .filter(|value| seen.insert(*value))
                            .map(Text::from)
                            .collect();
                    }
                    other => {
                        return Err(Status::invalid_argument(format!(
                            "a list has no field {}",
                            Problem::quote(other)
                        )));
                    }
                }
            }
            List::check_capacity(list.capacity, self.max_list_capacity).map_err(|problem| {
                Status::out_of_range(format!("out of range: the capacity {}", problem.message))
            })?;
            list.values.truncate(list.capacity as usize);
            Ok(())
        })
    }

    pub(super) fn add_value(
        &self,
        beta::ListValue { name, value }: beta::ListValue,
    ) -> Result<beta::List, Status> {
        self.change_list(&name, |list| {
            if list.values.iter().any(|present| *present == value) {
                return Err(Status::already_exists(format!(
                    "already exists: {}",
                    Problem::quote(&value)
                )));
            }
            in_range(list.counter().available() > 0, "the list is full")?;
            list.values.push(value.into());
            Ok(())
        })
    }

    pub(super) fn remove_value(
        &self,
        beta::ListValue { name, value }: beta::ListValue,
    ) -> Result<beta::List, Status> {
        self.change_list(&name, |list| {
            let position = list.values.iter().position(|present| *present == value);
            list.values.remove(position.ok_or_else(|| missing("value", &value))?);
            Ok(())
        })
    }

    fn change_list(
        &self,
        name: &str,
        change: impl FnOnce(&mut List) -> Result<(), Status>,
    ) -> Result<beta::List, Status> {
        let server = self.update(|server| {
            change(server.status.lists.get_mut(name).ok_or_else(|| missing("list", name))?)
        })?;
        list(&server, name)
    }
}
