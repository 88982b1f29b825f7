//! The Adaptive policy, with its learner, on modelled Fleets.

#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout)]

mod days;
mod learning;
mod minutes;
mod nodes;
mod rig;
mod shape;

use muster_policy::Parameters;
use shape::Shape;

fn assert_all_are_met(shapes: &[Shape]) {
    let figures = shapes.iter().flat_map(|shape| shape(&Parameters::USUAL));
    let figures = figures.inspect(|figure| println!("{figure}"));
    let failed = Vec::from_iter(figures.filter(|figure| !figure.is_met()).map(|f| f.to_string()));
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn every_shape_of_minutes_meets_its_targets() {
    assert_all_are_met(minutes::SHAPES);
}

#[test]
fn every_shape_of_days_meets_its_targets() {
    assert_all_are_met(days::SHAPES);
}

#[test]
fn every_shape_on_nodes_meets_its_targets() {
    assert_all_are_met(nodes::SHAPES);
}
